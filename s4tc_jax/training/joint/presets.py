"""Where the presets `refine` and `pretrained` are better served by joint training, which learns edges."""

from dataclasses import replace
from typing import Any

from s4tc_jax.features import Dinov2, Given
from s4tc_jax.training.config import Config
from s4tc_jax.training.problem import Problem

SOURCES = {"refine": Given, "pretrained": Dinov2}  # the feature set that joint training keeps
FREE = ("effort", "intensity", "training", "void", "spacing")  # options that serve either method
FEWEST_FILES, FEWEST_LABELS = 100, 2**22


def joint_form(config: Config) -> Config | None:
    """What one of these presets comes to in joint training, if no stagewise option has been changed.

    Hydra hands over a preset's values and not its name, so it is known by those.
    """
    free: dict[str, Any] = {name: getattr(config, name) for name in FREE}
    for name, kind in SOURCES.items():
        if kept := [own for own in config.features or () if type(own) is kind]:
            preset = Config(preset=name, **free)
            features = [*kept, *(own for own in preset.features if type(own) is not kind)]
            if replace(preset, features=features).settings() == config.settings():
                return Config(features=kept, **free)
    return None


def edges_pay(problem: Problem) -> bool:
    """Whether there are many images with thin objects, and any given model knows all but their edges."""
    stats = problem.stats
    plenty = len(stats.files) >= FEWEST_FILES and stats.counts.sum() >= FEWEST_LABELS
    return bool(plenty and stats.ndim == 2 and stats.sizes.thin and (not stats.given or stats.wrong_at_edges))
