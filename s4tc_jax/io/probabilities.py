"""Another model's output: probabilities or logits, in either layout."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scipy  # its modules load on first use

from s4tc_jax.errors import InputError
from s4tc_jax.io.formats import read_stored
from s4tc_jax.io.stored import size_text

OPTION = "data.given_layout= (train) or --given-layout (other commands)"
SLACK = 2e-3  # float16 rounding may leave a probability just outside 0..1


def read_probabilities(
    path: Path | str, space: tuple[int, ...], classes: int | None = None, layout: str | None = None
) -> np.ndarray:
    """The stored values as float32 `(*space, channels)`. `layout` says if classes come "first" or "last"."""
    path, space = Path(path), tuple(space)
    if layout not in (None, "first", "last"):
        raise InputError(f"{OPTION} takes first or last; got {layout!r}")
    values = read_stored(path).values
    if values.dtype.kind in "iu" and values.max() > 1:
        raise InputError(
            f"{path}: holds whole numbers up to {values.max()}; save probabilities or logits as floats"
        )
    values = _classes_last(path, values, space, classes, layout)
    if max(float(values.max()), -float(values.min())) > float(np.finfo(np.float32).max):
        raise InputError(f"{path}: holds values too large for float32")
    values = values.astype(np.float32, copy=False)
    if values.shape[:-1] == space:
        return values
    resized = np.empty((*space, values.shape[-1]), np.float32)
    zoom = np.divide(space, values.shape[:-1])
    for channel in range(values.shape[-1]):
        scipy.ndimage.zoom(
            values[..., channel], zoom, resized[..., channel], order=1, mode="nearest", grid_mode=True
        )
    return resized


def _classes_last(
    path: Path, values: np.ndarray, space: tuple[int, ...], classes: int | None, layout: str | None
) -> np.ndarray:
    shape = size_text(values.shape)
    if values.ndim == len(space) + 2 and len(values) == 1:
        values = values[0]  # a batch of one
    if values.ndim == len(space):
        views = [values[..., None]]
    else:
        layouts = {"last": values, "first": np.moveaxis(values, 0, -1)}
        views = [view for name, view in layouts.items() if layout in (None, name)]
    views = [v for v in views if v.ndim == len(space) + 1 and np.less_equal(v.shape[:-1], space).all()]
    if not views:
        raise InputError(
            f"{path}: its shape {shape} does not fit an image of {size_text(space)}; see {OPTION}"
        )
    views = [view for view in views if view.shape[:-1] == space] or views
    fitting = [v for v in views if classes in (None, v.shape[-1]) or (classes, v.shape[-1]) == (2, 1)]
    if not fitting:
        count = min(view.shape[-1] for view in views)
        raise InputError(f"{path}: its shape {shape} gives {count} classes, but {classes} are expected")
    fitting = [view for view in fitting if _in_proportion(view.shape[:-1], space)] or fitting
    if len(fitting) > 1:
        raise InputError(f"{path}: the classes of {shape} could come first or last; say which with {OPTION}")
    return fitting[0]


def _in_proportion(coarse: tuple[int, ...], space: tuple[int, ...]) -> bool:
    """Whether one scale gives `coarse` from `space`, up to rounding."""
    return bool(np.max(np.subtract(coarse, 1) / space) < np.min(np.add(coarse, 1) / space))


def are_logits(arrays: Iterable[np.ndarray]) -> bool:
    """Whether any value of a data set lies outside 0..1."""
    return any(values.min() < -SLACK or values.max() > 1 + SLACK for values in arrays)


def as_posterior(values: np.ndarray, logits: bool, source: Path | str = "the given array") -> np.ndarray:
    """`(*space, classes)` that sums to one. One channel is the second of two classes."""
    values = np.asarray(values, np.float32)
    if not np.isfinite([values.min(), values.max()]).all():
        raise InputError(f"{source}: holds NaN or infinity")
    if logits:
        if values.shape[-1] > 1 and not are_logits([values]) and (abs(values.sum(-1) - 1) < 0.01).all():
            raise InputError(f"{source}: holds probabilities, but the model was trained on logits")
        if values.shape[-1] == 1:
            return scipy.special.expit(np.concatenate([-values, values], -1))
        return scipy.special.softmax(values, -1)
    if are_logits([values]):
        raise InputError(
            f"{source}: holds values from {values.min():g} to {values.max():g}, but the model was trained on "
            "probabilities, not logits"
        )
    values = values.clip(0, 1)
    if values.shape[-1] == 1:
        return np.concatenate([1 - values, values], -1)
    values[~values.any(-1)] = 1  # No evidence for any class is equal evidence for all.
    values /= values.sum(-1, keepdims=True)
    return values
