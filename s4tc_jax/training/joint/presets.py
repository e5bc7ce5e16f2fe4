"""Where the presets `refine` and `pretrained` are better served by joint training, which learns edges."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from s4tc_jax.features import Dinov2, Given
from s4tc_jax.training.config import Config
from s4tc_jax.training.problem import Problem

SOURCES = {"refine": Given, "pretrained": Dinov2}  # the feature set that joint training keeps
FREE = ("effort", "intensity", "training", "void", "spacing")  # options that serve either method
FEWEST_FILES, FEWEST_LABELS = 100, 2**22
MEASURED, SIDE = 16, 1024  # the files whose mistakes are looked at, and the most of each
BAND, AT_EDGES = 4, 0.55  # pixels from a boundary, and the share of the mistakes that must lie there


def joint_form(config: Config) -> Config | None:
    """What one of these presets comes to in joint training, if no stagewise option has been changed.

    Hydra hands over a preset's values and not its name, so it is known by those.
    """
    free: dict[str, Any] = {name: getattr(config, name) for name in FREE}
    for name, kind in SOURCES.items():
        preset, kept = (
            Config(preset=name, **free),
            [own for own in config.features or () if type(own) is kind],
        )
        features = [*kept, *(own for own in preset.features if type(own) is not kind)]
        if kept and replace(preset, features=features).settings() == config.settings():
            return Config(features=kept, **free)
    return None


def wrong_at_edges(problem: Problem) -> bool:
    """Whether images have a given posterior, and most of its mistakes lie near a boundary of the masks."""
    if problem.stats.ndim != 2 or problem.stats.given != problem.stats.counts.shape[1]:
        return False
    near, examples = [], problem.examples
    for example in examples[:: -(-len(examples) // MEASURED)]:
        labels, given = example.labels()[:SIDE, :SIDE], np.asarray(example.input().given)[:SIDE, :SIDE]
        mixed = maximum_filter(labels, 2 * BAND + 1) > minimum_filter(labels, 2 * BAND + 1)
        near.append(mixed[(labels >= 0) & (given.argmax(-1) != labels)])
    return sum(map(np.count_nonzero, near)) > AT_EDGES * sum(map(len, near))


def edges_pay(problem: Problem) -> bool:
    """Whether there are many images with thin objects, and any given model knows all but their edges."""
    stats = problem.stats
    plenty = len(stats.files) >= FEWEST_FILES and stats.counts.sum() >= FEWEST_LABELS
    return bool(
        plenty and stats.ndim == 2 and stats.sizes.thin and (not stats.given or wrong_at_edges(problem))
    )
