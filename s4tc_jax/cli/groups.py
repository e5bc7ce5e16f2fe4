"""Gives Hydra the defaults of `Config` and of the parts, so that the YAML in conf/ holds only choices."""

import dataclasses
import re
from typing import Any

from hydra.core.config_store import ConfigStore

from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Classifier, Stencil, kinds
from s4tc_jax.training.config import PARTS, defaults

OPTIMIZERS = ("adam", "adamw", "lion", "muon", "sgd")  # those that --help lists; any of optax's may be named


def store_defaults(overrides: list[str]) -> None:
    """Stores the options, and a choice for each stencil, classifier and optimiser."""
    store = ConfigStore.instance().store
    store("options", {name: own for name, own in defaults().items() if name not in PARTS})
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
    """Lets any setting of a part be set with or without a `+`. The part itself refuses one that it lacks."""
    keys = [one.lstrip("+").partition("=")[0] for one in overrides]
    # A stencil from another package has defaults of its own, which the jet's must not replace.
    blank = ["context=outside"] * ("context._target_" in keys and "context" not in keys)
    inner = tuple(f"{part}." for part in PARTS)
    return blank + [f"++{one.lstrip('+')}" if one.lstrip("+").startswith(inner) else one for one in overrides]
