"""Gives Hydra the defaults of `Config` and of the parts, so that the YAML in conf/ holds only choices."""

import dataclasses
import re
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from s4tc_jax.checks import AUTO
from s4tc_jax.experiments.records import key_of
from s4tc_jax.parts import Classifier, Stencil, kinds
from s4tc_jax.training.config import PARTS, defaults

OPTIMIZERS = ("adam", "adamw", "lion", "muon", "sgd")  # those that --help lists; any of optax's may be named


def store_defaults(overrides: list[str]) -> None:
    """Stores the options, and a choice for each stencil, classifier and optimiser."""
    store = ConfigStore.instance().store
    options = OmegaConf.create(defaults() | {part: {} for part in PARTS})
    for group in PARTS:  # Hydra lets a part take any setting, and the part itself refuses one that it lacks.
        OmegaConf.set_struct(options[group], False)
    store("options", options)
    for group in ("features", "classifier"):
        store(AUTO, {"kind": AUTO}, group)
    store("outside", {}, "context")
    for family in (Stencil, Classifier):
        for kind, part in kinds(family).items():
            settings: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(part)}  # type: ignore[arg-type]
            if "." not in kind:
                store(
                    kind,
                    {"kind": kind} | settings | ({"seed": "${seed}"} if "seed" in settings else {}),
                    family.family,
                )
    named = [
        name for one in overrides if one.startswith("optimizer=") for name in re.findall(r"\w+", one)[1:]
    ]
    for kind in {AUTO, *OPTIMIZERS, *named}:
        store(kind, {"kind": kind, "rate": None, "schedule": None}, "optimizer")


def opened(overrides: list[str]) -> list[str]:
    """The overrides, so that a part's settings mean the same with or without a `+`."""
    keys, inner = list(map(key_of, overrides)), tuple(f"{part}." for part in PARTS)
    # A part from another package has defaults of its own, which those of ours must not replace.
    blanks = {"context": "outside", "classifier": AUTO}
    choices = [
        f"{part}={own}" for part, own in blanks.items() if f"{part}._target_" in keys and part not in keys
    ]
    return choices + [one.lstrip("+") if key_of(one).startswith(inner) else one for one in overrides]
