"""A scikit-learn style estimator over lists of arrays."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from s4tc_jax import checks
from s4tc_jax.cascade import Model
from s4tc_jax.data.arrays import array_dataset, listed
from s4tc_jax.inference.labelling import Labeller, by_slice, label
from s4tc_jax.inference.memory import FeatureMemory
from s4tc_jax.io import model_file
from s4tc_jax.io.masks import coding_of_arrays, decode
from s4tc_jax.training.config import PARTS, Config, Options
from s4tc_jax.training.monitor import QUIET, Monitor
from s4tc_jax.training.problem import Workspace
from s4tc_jax.training.train import fit_dataset

Arrays = Sequence[Any]


@dataclass(repr=False, eq=False)
class Segmenter(BaseEstimator, Options):
    """`train` and `label` as an estimator. It takes every option of `Config`, and a `seed` for the key.

    An image is `(*space,)` or `(*space, channels)`, and its mask whole numbers `(*space,)`. After `fit`,
    `model_` and `info_` are what `train` returned, and `classes_` has each channel's mask value.
    Parts have nested parameters, such as `context__order` and `features__local__scales`. After a fit to a
    few strokes it keeps the images' features, so that the next `fit` and `predict` are quicker.
    """

    seed: int = 0

    @property
    def _cache(self) -> FeatureMemory | None:
        """Only a fit to strokes leaves features here, so other models spend no memory on them."""
        return vars(self).get("_memory") or None

    def config(self) -> Config:
        """Its options, checked."""
        return Config(**{field.name: getattr(self, field.name) for field in fields(Options)})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, and with `deep` the settings that its parts were given."""
        params = super().get_params(deep=False)
        return params | (_nested({name: params[name] for name in PARTS}) if deep else {})

    def set_params(self, **params: Any) -> Self:
        """Sets options, and under nested names the settings of parts."""
        super().set_params(
            **{
                name: own
                for name, own in params.items()
                if name.split("__")[0] not in PARTS or "__" not in name
            }
        )
        for name, value in params.items():
            part, *path = name.split("__")
            if path:
                own = getattr(self, part)
                known = dataclasses.is_dataclass(own) and part in ("context", "classifier")
                setattr(self, part, _changed(own if known else self.config().settings()[part], path, value))
        return self

    def fit(self, X: Arrays, y: Arrays, given: Arrays | None = None, monitor: Monitor = QUIET) -> Self:
        """Trains on lists of `(*space, channels)`, masks `(*space,)` and any given `(*space, classes)`."""
        key = jax.random.key(checks.whole("seed", self.seed, 0, 2**31 - 1))
        config, self._memory = self.config(), self._cache or FeatureMemory()
        dataset = array_dataset(X, y, given, config.void, config.spacing)
        model, self.info_ = fit_dataset(key, dataset, config, Workspace(monitor, self._memory))
        return self._holding(model)

    def _holding(self, model: Model) -> Self:
        self.model_, self.coding_ = model, model_file.coding_of(model)
        self.classes_ = np.array(self.coding_.values)
        return self

    def _pairs(self, X: Arrays, given: Arrays | None) -> Iterable[tuple[Any, Any]]:
        check_is_fitted(self)
        return zip(listed(X, "X"), listed(given, "given", len(X)), strict=True)

    def predict(self, X: Arrays, given: Arrays | None = None) -> list[np.ndarray]:
        """A mask `(*space,)` for each image, with the training masks' values."""
        return [
            label(self.model_, *pair, spacing=self.spacing, cache=self._cache)
            for pair in self._pairs(X, given)
        ]

    def predict_proba(self, X: Arrays, given: Arrays | None = None) -> list[np.ndarray]:
        """A posterior `(*space, classes)` for each image."""
        pairs, posterior = self._pairs(X, given), Labeller(self.model_, self._cache).posterior
        return [by_slice(self.model_, posterior, *pair, self.spacing) for pair in pairs]

    def score(self, X: Arrays, y: Arrays, given: Arrays | None = None) -> float:
        """The share of the labelled pixels of the masks `(*space,)` that are right."""
        found, y = self.predict(X, given), listed(y, "y", len(X))
        coding, _ = coding_of_arrays([*y, *found], self.coding_.void)  # `y` may hold further classes
        pairs = [
            (decode(a, coding).ravel(), decode(b, coding).ravel()) for a, b in zip(found, y, strict=True)
        ]
        return float(np.concatenate([(a == b)[b >= 0] for a, b in pairs]).mean())

    def save(self, path: Path | str) -> None:
        """Writes the model, for `load` or for `s4tc predict`."""
        check_is_fitted(self)
        model_file.save(self.model_, path)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """A fitted estimator from any model file, with the options that the file records."""
        model = model_file.load(path)
        settings, names = model_file.settings_of(model), {field.name for field in fields(cls)}
        if settings.get("optimizer") == {"kind": "custom"}:
            del settings["optimizer"]
        return cls(**{name: own for name, own in settings.items() if name in names})._holding(model)


def _nested(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, own in settings.items():
        inner = vars(own) if dataclasses.is_dataclass(own) else own if isinstance(own, Mapping) else {}
        flat |= {prefix + name: own} | _nested(inner, f"{prefix}{name}__")
    return flat


def _changed(own: Any, path: Sequence[str], value: Any) -> Any:
    """A part or its settings, with one nested setting changed."""
    if not path:
        return value
    if isinstance(own, Mapping):
        return {**own, path[0]: _changed(own.get(path[0]) or {}, path[1:], value)}
    return dataclasses.replace(own, **{path[0]: value})
