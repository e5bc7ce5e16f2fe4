"""The three kinds of part that a cascade is made of, and how a name in a config or model file finds one.

A part is a frozen dataclass of settings. `core/stencils/ms_ssl.py` holding `MsSsl` makes `kind: ms_ssl`.
"""

import dataclasses
import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
from jaxtyping import Array, Float, Int

from s4tc_jax.errors import InputError
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureOp, Params


class FeatureSet(Protocol):
    """Describes the image's appearance."""

    cached: ClassVar[bool] = False  # slow to compute and small to store
    optional: ClassVar[bool] = False  # kept only if it helps on held-out files

    def fit(self, geometry: Geometry, examples: Iterable[tuple[np.ndarray, np.ndarray]]) -> Params:
        """Learns what it needs from normalised training images and their labels."""
        return {}

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]: ...


class Stencil(Protocol):
    """Describes the posterior around each cell."""

    guided: ClassVar[bool] = False  # its field has the image's channels after the posterior's

    def ops(self, geometry: Geometry) -> list[FeatureOp]: ...


class Classifier(Protocol):
    """Turns standardised features into a posterior."""

    @property
    def penalties(self) -> tuple[float, ...]:
        """The strengths of regularisation that each stage chooses from."""

    def fit(
        self,
        key: Array,
        features: Float[Array, "n features"],
        labels: Int[np.ndarray, " n"],
        rows: Int[np.ndarray, " m"],
        classes: int,
        penalty: float,
    ) -> Params:
        """Learns from the listed rows, in which a row may repeat."""

    def logits(self, params: Params, features: Features) -> Float[Array, "*cells classes"]: ...


def kinds(family: str) -> list[str]:
    package = importlib.import_module(f"s4tc_jax.{family.replace('stencils', 'context')}")
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def build(family: str, settings: Mapping[str, Any]) -> Any:
    """Makes a part of a family ("features", "stencils", "classifiers") from its `kind` and settings."""
    options = {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
    if (kind := options.pop("kind", None)) not in kinds(family):
        raise InputError(f"unknown kind {kind!r} among the {family}; choose from {', '.join(kinds(family))}")
    module = importlib.import_module(f"s4tc_jax.{family.replace('stencils', 'context')}.{kind}")
    part = getattr(module, kind.title().replace("_", ""))
    if unknown := options.keys() - {field.name for field in dataclasses.fields(part)}:
        raise InputError(
            f"{kind} has no setting {', '.join(sorted(unknown))}; ~GROUP.SETTING removes a preset's"
        )
    return part(**options)


def describe(part: Any) -> dict[str, Any]:
    """The inverse of `build`."""
    return {"kind": type(part).__module__.rpartition(".")[2], **dataclasses.asdict(part)}
