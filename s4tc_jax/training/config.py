"""The settings of a training. The defaults are those of `data=folder`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from s4tc_jax import checks
from s4tc_jax.errors import InputError
from s4tc_jax.intensity import MODES
from s4tc_jax.parts import build, kinds
from s4tc_jax.scalespace.geometry import Geometry

SAMPLES_IN_ALL = 200_000  # for each stage, where `samples` is "auto"
SURVEYED = (("scales", "auto"), ("patch", "auto"))  # settings that wait for a look at the training files


@dataclass(frozen=True)
class Config:
    features: dict[str, dict[str, Any]] = field(
        default_factory=lambda: {"local": {"scales": "auto"}, "coordinates": {}}
    )
    context: dict[str, Any] = field(default_factory=lambda: {"kind": "jet", "scales": "auto"})
    classifier: dict[str, Any] = field(default_factory=lambda: {"kind": "mlp"})
    first_only: Sequence[str] = field(default_factory=list)  # feature sets that the later stages do not read
    stages: int = 4
    grid: int = 1
    samples: int | str = "auto"  # for each class and stage
    folds: int = 3
    unseen: float = 1  # the share of training files whose posterior comes from a model that never saw them
    damping: float | str = 0.5  # the share of the last posterior that stages 3 and up keep, or "mean"
    prior: float | None = 0.8  # the power of the class shares that calibration restores; None skips it
    copies: int = 0  # of each training file; every other one is mirrored
    zoom: float = 1  # copies are rescaled by a factor between this and its inverse
    intensity: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        checks.whole("stages", self.stages, 1, 100)
        checks.whole("folds", self.folds, 2, 100)
        checks.number("unseen", self.unseen, 0, 1)
        if self.damping != "mean":
            checks.number("damping", self.damping, 0, 0.99)
        checks.whole("copies", self.copies, 0, 100)
        checks.number("zoom", self.zoom, 1, 4)
        checks.whole("seed", self.seed, 0, 2**31 - 1)
        if self.samples != "auto":
            checks.whole("samples", self.samples, 1)
        if self.prior is not None:
            checks.number("prior", self.prior, 0, 1)
        if self.intensity not in ("auto", *MODES):
            raise InputError(f"intensity must be auto or one of {', '.join(MODES)}, not {self.intensity!r}")
        if not self.features:
            raise InputError("features names no feature set")
        if not isinstance(self.first_only, list | tuple):
            raise InputError(f"first_only must be a list of feature sets, not {self.first_only!r}")
        for name in self.first_only:
            if name not in kinds("features"):
                raise InputError(
                    f"first_only names {name!r}; the feature sets are {', '.join(kinds('features'))}"
                )
        for name, settings in self.features.items():
            if not isinstance(settings, dict):
                raise InputError(f"features.{name} takes settings, or null to leave it out, not {settings!r}")
        # Trial builds, so that a bad setting is refused before any file is read.
        Geometry((1,), 1, 2, self.grid)
        parts = [("features", {"kind": kind, **options}) for kind, options in self.features.items()]
        for family, settings in [*parts, ("stencils", self.context), ("classifiers", self.classifier)]:
            build(family, {name: value for name, value in settings.items() if (name, value) not in SURVEYED})

    def damping_at(self, stage: int) -> float:
        """Stages count from 0. With "mean", all that read context weigh the same."""
        if stage < 2:
            return 0
        return 1 - 1 / stage if isinstance(self.damping, str) else self.damping

    def per_class(self, classes: int) -> int:
        return self.samples if isinstance(self.samples, int) else max(2000, SAMPLES_IN_ALL // classes)
