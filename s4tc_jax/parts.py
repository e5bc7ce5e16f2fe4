"""The three kinds of part that a cascade is made of, and how a name in a config or model file finds one."""

import dataclasses
import importlib
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Array, Float, Int

from s4tc_jax.checks import AUTO
from s4tc_jax.errors import InputError
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureMap, FeatureOp, Params

Examples = Iterable[tuple[np.ndarray, np.ndarray]]
P = TypeVar("P", bound="Part")
_REGISTERED: dict[str, type["Part"]] = {}


class Sizes(NamedTuple):
    """How large things are in the training files."""

    extent: float  # the median of the images' longest sides, in pixels
    thin: bool  # some class is mostly thinner than 16 pixels


def plain(value: Any) -> Any:
    """A setting in the one form that can be hashed and saved: Python's numbers, and tuples for lists."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return tuple(map(plain, value)) if type(value) in (list, tuple) else value


class Part(ABC):
    """A frozen dataclass of settings. What it learns is kept apart from it, as a flat dict of arrays."""

    family: ClassVar[str]
    joint: ClassVar[bool] = False  # it is one of joint training's own parts
    widest: ClassVar[float] = 256  # the largest σ that `scales="auto"` may give

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, plain(value))

    def settled(self, geometry: Geometry, sizes: Sizes) -> Self:
        """The part with its "auto" settings decided. Scales stop at a fifth of the longest side."""
        if getattr(self, "scales", None) != AUTO:
            return self
        scales = max(3, 1 + math.floor(math.log2(min(self.widest, sizes.extent / 5))))
        return dataclasses.replace(self, scales=scales)  # type: ignore[type-var]


class FeatureSet(Part):
    """Describes an image's appearance. Its field is the normalised image, then any given posterior."""

    family = "features"
    widest = 16
    cached: ClassVar[bool] = False  # slow to compute and small to store
    optional: ClassVar[bool] = False  # kept only if it helps on held-out files
    placed: ClassVar[bool] = False  # it depends on a pixel's place or exact value, which augmenting loses
    pretrained: ClassVar[bool] = False  # it has `weights`, `revision` and `from_checkpoint` in place of `fit`

    def fit(self, key: Array, geometry: Geometry, examples: Examples) -> Params:
        """Learns from pairs of a normalised image `(*space, channels)` and its labels `(*space,)`."""
        return {}

    @abstractmethod
    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        """A recipe for each of its feature maps."""

    def known(self, geometry: Geometry, image: Array) -> Float[Array, "*cells classes"] | None:
        """Labels that the image `(*space, channels)` settles, one-hot on the grid and zero elsewhere."""
        return None


class Stencil(Part):
    """Describes what the last stage said around each cell. Its field is that stage's posterior."""

    family = "context"
    single_pass: ClassVar[bool] = False  # it reaches so little that all stages can run on one tile

    @abstractmethod
    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        """A recipe for each of its feature maps. `params` is empty, unless joint training learns some."""

    def messages(self, geometry: Geometry, posterior: Array, image: Array) -> FeatureMap | None:
        """Its field, if not the posterior `(*cells, classes)`. With two classes, one says it all."""
        return FeatureMap(posterior[..., 1:], geometry.grid) if geometry.classes == 2 else None


class Classifier(Part):
    """Turns standardised features into a posterior."""

    family = "classifier"
    penalties: tuple[float, ...] = (0,)  # the strengths of regularisation that each stage chooses from

    def initial(self, key: Array, width: int, classes: int) -> Params:
        """Untrained weights for `width` features, if gradients can train them."""
        raise InputError(f"classifier={kind_of(type(self))} has no weights that a gradient could train")

    @abstractmethod
    def fit(
        self,
        key: Array,
        features: Float[Array, "n features"],
        labels: Int[np.ndarray, " n"],
        rows: Int[np.ndarray, " m"],
        classes: int,
        penalty: float,
    ) -> Params:
        """Learns from the `(m,)` listed rows of a table `(n, features)`. A row may repeat."""

    def fit_many(
        self,
        key: Array,
        features: Array,
        labels: np.ndarray,
        trials: Sequence[tuple[np.ndarray, float]],
        classes: int,
        optimizer: Any = None,
    ) -> list[Params]:
        """`fit` for several pairs of rows and a penalty."""
        if optimizer is not None:
            raise InputError(
                f"classifier={kind_of(type(self))} is not fitted by an optimizer; leave that out"
            )
        return [self.fit(key, features, labels, rows, classes, penalty) for rows, penalty in trials]

    @abstractmethod
    def logits(self, params: Params, features: Features) -> Float[Array, "*cells classes"]:
        """`(*cells, classes)` for an image's features, or `(n, classes)` for a table's."""

    def respond(self, params: Params, features: Features) -> tuple[Array, FeatureMap | None]:
        """The logits, and any messages that the next stage's stencil reads in place of the posterior."""
        return self.logits(params, features), None


def kind_of(part: type[Part]) -> str:
    """A part's name in configs and model files: `ms_ssl` for one of ours, `module.Class` for another."""
    if part.__module__.startswith("s4tc_jax."):
        return re.sub("(?<=.)(?=[A-Z])", "_", part.__name__).lower()
    return f"{part.__module__}.{part.__name__}"


def register(part: type[P]) -> type[P]:
    """A class decorator that lets a model with this feature set, stencil or classifier be saved and loaded.

    The class is a frozen dataclass whose fields JSON can hold. Loading imports nothing, so a program must
    have registered the class before it loads such a model.
    """
    if not (isinstance(part, type) and issubclass(part, Part) and dataclasses.is_dataclass(part)):
        raise InputError(f"{part!r} is not a dataclass derived from FeatureSet, Stencil or Classifier")
    _REGISTERED[kind_of(part)] = part
    return part


def kinds(family: type[P]) -> dict[str, type[P]]:
    """The registered parts of a family, by name."""
    importlib.import_module("s4tc_jax." + family.family.replace("classifier", "classifiers"))
    return {kind: part for kind, part in _REGISTERED.items() if issubclass(part, family)}


def build(family: type[P], settings: Mapping[str, Any]) -> P:
    """Makes a part from its `kind` and its settings. A class is still found if its module was renamed."""
    options, known = {name: plain(value) for name, value in settings.items()}, kinds(family)
    kind = str(options.pop("kind", None))
    namesakes = [part for name, part in known.items() if name.endswith("." + kind.rpartition(".")[2])]
    part: Any = known.get(kind) or (namesakes[0] if len(namesakes) == 1 else None)
    if part is None:
        raise InputError(
            f"unknown kind {kind!r} of {family.family}; choose from {', '.join(known)}. For a part from "
            "another package, first import the module that registers it (s4tc predict --import MODULE)"
        )
    if unknown := options.keys() - {field.name for field in dataclasses.fields(part)}:
        raise InputError(
            f"{kind} has no setting {', '.join(sorted(unknown))}; ~GROUP.SETTING removes a preset's"
        )
    return part(**options)


def describe(part: Any) -> dict[str, Any]:
    """The inverse of `build`."""
    return {"kind": kind_of(type(part))} | {
        name: plain(own) for name, own in dataclasses.asdict(part).items()
    }
