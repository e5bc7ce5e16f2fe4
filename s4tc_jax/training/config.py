"""The settings of a training. Each default stands here, or in its part's dataclass."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from s4tc_jax import checks
from s4tc_jax.checks import AUTO
from s4tc_jax.classifiers.optimizer import Optimizer
from s4tc_jax.errors import InputError
from s4tc_jax.intensity import MODES
from s4tc_jax.parts import (
    Classifier,
    FeatureSet,
    Part,
    Stencil,
    build,
    describe,
    kind_of,
    kinds,
    plain,
    register,
)
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.training.presets import choices, read_choice

METHODS = ("joint", "stagewise", "strokes")
# What "auto" stands for in stagewise training.
STAGEWISE: dict[str, Any] = {
    "features": "local",
    "classifier": "mlp",
    "stages": 4,
    "grid": 1,
    "folds": 3,
    "unseen": 1,
    "damping": 0.5,
    "prior": 0.8,
    "copies": 0,
    "zoom": 1,
}
PARTS = ("features", "context", "classifier", "optimizer")
PYTHON_ONLY = ("preset", "void", "spacing")


@dataclass(repr=False, eq=False)
class Options:
    """The options that `Config` and `Segmenter` share."""

    features: Any = None
    context: Any = None
    classifier: Any = None
    optimizer: Any = None
    training: str = AUTO
    effort: float = 1
    stages: int = AUTO
    first_only: Any = ()
    grid: int = AUTO
    samples: int = AUTO
    folds: int = AUTO
    unseen: float = AUTO
    damping: float | str = AUTO
    prior: float | None = AUTO
    copies: int = AUTO
    zoom: float = AUTO
    intensity: str = AUTO
    preset: str | None = None
    void: Any = None
    spacing: Any = None


@dataclass(unsafe_hash=True)
class Config(Options):
    """How to train. `Config()` is the defaults of `data=folder`, and docs/settings.md explains each option.

    An option that is None or "auto" is left to the `preset`, then to the training method and the data.
    `context` and `classifier` each take a part, its name, or a mapping of its settings. `features` takes a
    list of parts, the name of a file in conf/features, or a mapping from kinds to settings. `optimizer` takes
    any optax transformation, or the name of one. `void` is the mask value of unlabelled pixels, and `spacing`
    a pixel's sides in mm.
    """

    def __post_init__(self) -> None:
        preset = read_choice("preset", self.preset) if self.preset else {}
        for field in fields(self):
            value = plain(getattr(self, field.name))
            if field.name in preset and value == field.default:
                value = plain(preset[field.name])
            elif isinstance(value, Mapping) and field.name in preset.keys() - {"features"}:
                value = value if {"kind", "_target_"} & value.keys() else preset[field.name] | dict(value)
            setattr(self, field.name, value)
        named = _features(self.features)
        self.features = None if named is None else tuple(named.values())
        self.context, self.classifier = (
            _part(Stencil, self.context or {}, "jet"),
            _classifier(self.classifier),
        )
        self.optimizer, self.first_only = (
            _optimizer(self.optimizer),
            _first_only(self.first_only, named or {}),
        )
        self._check()

    def _check(self) -> None:
        for name, bounds in {
            "stages": (1, 100),
            "folds": (2, 100),
            "copies": (0, 100),
            "samples": (1,),
        }.items():
            if getattr(self, name) != AUTO:
                checks.whole(name, getattr(self, name), *bounds)
        shares = {"unseen": (0, 1), "damping": (0, 0.99), "prior": (0, 1), "zoom": (1, 4)}
        for name, (least, most) in shares.items():
            if (value := getattr(self, name)) != AUTO and (name, value) not in [
                ("damping", "mean"),
                ("prior", None),
            ]:
                checks.number(name, value, least, most)
        checks.number("effort", self.effort, 1e-3, 1e3)
        checks.choice("training", self.training, (AUTO, *METHODS))
        checks.choice("intensity", self.intensity, (AUTO, *MODES))
        if self.grid != AUTO:
            Geometry((1,), 1, 2, self.grid)
        if self.spacing is not None:
            checks.numbers("spacing", self.spacing)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Config":
        """From the options of `s4tc train`, of which it ignores those that are not about training."""
        return cls(**{name: settings[name] for name in defaults() if name in settings})

    def settings(self) -> dict[str, Any]:
        """The inverse of `from_settings`. An optax transformation is only named as "custom"."""
        parts: dict[str, Any] = {name: {"kind": AUTO} for name in PARTS}
        parts |= {name: describe(part) for name in ("context", "classifier") if (part := getattr(self, name))}
        if self.features:
            parts["features"] = {own.pop("kind"): own for own in map(describe, self.features)}
        if self.optimizer:
            parts["optimizer"] = getattr(self.optimizer, "settings", lambda: {"kind": "custom"})()
        return parts | {name: getattr(self, name) for name in defaults() if name not in PARTS}

    def filled(self, values: Mapping[str, Any]) -> "Config":
        """The config with these values for the options that were left open."""
        blank = Options()
        return replace(
            self, **{name: own for name, own in values.items() if getattr(self, name) == getattr(blank, name)}
        )


def defaults() -> dict[str, Any]:
    """Each option of `s4tc train` that a `Config` has, with its default."""
    return {field.name: field.default for field in fields(Options) if field.name not in PYTHON_ONLY}


def _part(family: type[Part], given: Any, usual: str) -> Any:
    """From a part, a name, or settings. `_target_` names a class to import, which is then registered."""
    if isinstance(given, family):
        return given
    if isinstance(given, str):
        given = read_choice(family.family, given) if given in choices("context") else {"kind": given}
    if not isinstance(given, Mapping):
        raise InputError(f"{family.family} takes a part, its name or its settings, not {given!r}")
    settings = dict(given) | ({"kind": usual} if given.get("kind", AUTO) == AUTO else {})
    if target := settings.pop("_target_", None):
        try:
            settings["kind"] = kind_of(register(pkgutil.resolve_name(str(target))))
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"{family.family}._target_={target}: {error}") from None
    return build(family, settings)


def _classifier(given: Any) -> Any:
    return (
        None if given in (None, AUTO, {"kind": AUTO}) else _part(Classifier, given, STAGEWISE["classifier"])
    )


def _features(given: Any) -> dict[str, Any] | None:
    """The feature sets by name. Settings beside `kind: auto` change the stagewise ones."""
    if given in (None, AUTO, {"kind": AUTO}):
        return None
    if isinstance(given, str):
        given = read_choice("features", given)
    if not isinstance(given, Mapping):
        parts = [_part(FeatureSet, own, "") for own in (given if isinstance(given, tuple) else [given])]
        given = {kind_of(type(part)): part for part in parts}
        if len(given) < len(parts):
            raise InputError("features lists one kind of feature set twice")
    named = dict(given)
    if named.pop("kind", None):
        named = read_choice("features", STAGEWISE["features"]) | named
    for name, own in named.items():
        if not isinstance(own, Mapping | FeatureSet | None):
            raise InputError(f"features.{name} takes settings, or null to leave it out, not {own!r}")
    if not (named := {name: _part(FeatureSet, own, name) for name, own in named.items() if own is not None}):
        raise InputError("features names no feature set")
    return named


def _first_only(names: Any, features: Mapping[str, Any]) -> tuple[str, ...]:
    if not isinstance(names, tuple):
        raise InputError(f"first_only must be a list of feature sets, not {names!r}")
    for name in names:
        checks.choice("each of first_only", name, {*kinds(FeatureSet), *features})
    return tuple(kind_of(type(features[name])) if name in features else name for name in names)


def _optimizer(given: Any) -> Any:
    given = {"kind": given} if isinstance(given, str) else given
    if isinstance(given, Mapping):
        chosen = {
            name: own for name, own in given.items() if own is not None and (name, own) != ("kind", AUTO)
        }
        return Optimizer.from_settings(chosen) if chosen else None
    if not (given is None or isinstance(given, Optimizer) or hasattr(given, "update")):
        raise InputError(f"optimizer takes an optax transformation or the name of one, not {given!r}")
    return given
