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


def mistakes_at_edges(problem: Problem) -> float:
    """The share of the given posterior's mistakes that lie near a boundary of the masks."""
    near, examples = [], problem.examples
    for example in examples[:: -(-len(examples) // MEASURED)]:
        labels, given = example.labels()[:SIDE, :SIDE], np.asarray(example.input().given)[:SIDE, :SIDE]
        mixed = maximum_filter(labels, 2 * BAND + 1) > minimum_filter(labels, 2 * BAND + 1)
        near.append(mixed[(labels >= 0) & (given.argmax(-1) != labels)])
    return sum(map(np.sum, near)) / max(1, sum(map(len, near)))


def edges_pay(problem: Problem) -> bool:
    """Whether there are many images with thin objects, and any given model knows all but their edges."""
    stats = problem.stats
    plenty = len(stats.files) >= FEWEST_FILES and stats.counts.sum() >= FEWEST_LABELS
    if not (plenty and stats.ndim == 2 and stats.sizes.thin):
        return False
    return not stats.given or (stats.given == stats.counts.shape[1] and mistakes_at_edges(problem) > AT_EDGES)
