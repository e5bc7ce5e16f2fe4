"""Arrays in memory as inputs and as a data set."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from s4tc_jax import checks
from s4tc_jax.data.dataset import Dataset, Example, Input
from s4tc_jax.data.mask_checks import check_masks
from s4tc_jax.data.orientation import LINES
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.masks import coding_of_arrays, decode, with_axes
from s4tc_jax.parts import plain
from s4tc_jax.probabilities import as_posterior, check_numbers, infer_kind, reading_of


def listed(arrays: Any, name: str, count: int | None = None) -> Sequence[Any]:
    """Refuses all but a list of arrays, of `count` if that is given. None then stands for as many Nones."""
    if arrays is None and count:
        return [None] * count
    if not isinstance(arrays, list | tuple) or not arrays:
        raise InputError(f"{name} must be a list of arrays, one for each image; for one image pass [array]")
    if count not in (None, len(arrays)):
        raise InputError(f"{name} has {len(arrays)} arrays, but there are {count} images")
    return arrays


def array_input(name: str, image: Any, ndim: int, spacing: Any = None, orientation: Any = None) -> Input:
    """From `(*space,)` or `(*space, channels)` with `ndim` space axes. Masked pixels are nodata."""
    values: Any = image if isinstance(image, Lazy) else np.asarray(np.ma.filled(image, 0))
    hidden = np.ma.getmask(image)
    if values.dtype == bool:
        values = values.mapped(np.uint8, ndim) if isinstance(image, Lazy) else values.view(np.uint8)
    values = values[..., None] if values.ndim == ndim else values
    if (spacing := plain(spacing)) is not None:
        checks.numbers("spacing", spacing)
        if len(spacing) != ndim:
            raise InputError(f"spacing must be {ndim} positive numbers, not {spacing}")
    if (codes := "".join(orientation or "")) and not (
        set(codes) <= set(LINES) and len(codes) == len({*map(LINES.get, codes)}) == ndim
    ):
        raise InputError(
            f'orientation must have a letter for each of {ndim} axes, as in "RAS", not {codes!r}'
        )
    valid = ~hidden.reshape(values.shape).any(-1) if hidden.any() else None
    return Input(name, values, spacing, None, codes or None, valid)


def _labels(mask: Any, image: Any, coding: Coding) -> np.ndarray:
    """Class numbers in the image's shape, which a mask's axes of length 1 need not follow. Nodata is void."""
    labels, shape, hidden = decode(mask, coding), np.shape(mask), np.ma.getmask(image)
    if shape == np.shape(image)[: len(shape)] and 1 in shape[:-1] and len(shape) <= 3:
        labels = labels.reshape(with_axes(labels.shape, shape))
    return np.where(hidden.reshape(*labels.shape, -1).any(-1), -1, labels) if hidden.any() else labels


def array_dataset(images: Any, masks: Any, given: Any, void: Any, spacing: Any) -> Dataset:
    """A training set from lists of images `(*space, channels)`, masks `(*space,)` and any given outputs."""
    count = len(listed(images, "images"))
    coding, pixels = coding_of_arrays(listed(masks, "masks", count), void)
    labels = [partial(_labels, mask, image, coding) for mask, image in zip(masks, images, strict=True)]
    sources = [array_input(f"image {i}", images[i], own().ndim, spacing) for i, own in enumerate(labels)]
    outputs = [] if given is None else list(map(given_array, listed(given, "given", count), sources))
    kind = infer_kind(outputs) if outputs else ""

    def source(i: int) -> Input:
        return sources[i]._replace(given=as_posterior(outputs[i], kind) if outputs else None)

    examples = [Example(f"image {i}", partial(source, i), own) for i, own in enumerate(labels)]
    if void is None:
        check_masks(coding, pixels, examples)
    return Dataset(coding, examples, [], reading=reading_of(kind) if outputs else {})


def given_array(given: Any, source: Input) -> np.ndarray:
    """Another model's output for an input, as `(*space, classes)`. One channel needs no axis."""
    check_numbers(given := np.asarray(given), f"the given output for {source.name}")
    return given[..., None] if given.shape == source.values.shape[:-1] else given
