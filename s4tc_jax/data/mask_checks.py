"""Masks whose values are valid, yet are not the classes that they seem: strokes, and numbered objects.

Neither shows in a mask's values alone, so these checks look at a few masks together with their images.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # its modules load on first use

from s4tc_jax.data.dataset import Example
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, name_of

FILES = 8  # how many are looked at
REACH = 512  # pixels to each side of a class's first, which bounds the work in a mosaic
BLANKS = ((0, 0, 0), (255, 255, 255))  # what painting tools fill a new mask with
NO_EDGE, FAINT, EDGE = 0.25, 0.5, 1.0  # contrasts, in standard deviations
LONG = 8  # a stroke's length over its width, at least
MANY = 10  # the fewest values that are suspected of numbering objects


class Paint(NamedTuple):
    """One class in one plane."""

    edge: float  # its contrast to the blank pixels around it
    length: float  # of its pieces, over their width
    free: float  # the share of its outline that borders blank pixels
    looks: np.ndarray  # (3, features): the quartiles of the image under it


def check_masks(coding: Coding, pixels: np.ndarray, examples: Sequence[Example]) -> None:
    """Refuses training masks that need `data.void` to say what they mean. Call it only where that is unset.

    `pixels` `(classes + 1,)` counts each class in all the masks, with void last.
    """
    examples = examples[:: -(-len(examples) // FILES)]
    commonest = int(pixels.argmax())
    if coding.n_classes >= MANY:
        _check_instances(coding, examples, int(pixels[:-1].argmax()))
    if pixels[commonest] <= pixels.sum() / 2:
        return
    if commonest == coding.n_classes:
        if coding.clear == "void":
            _check_outlines(examples)
    elif coding.n_classes > 2 and (
        (value := coding.values[commonest]) == 0 or coding.colour_of(value) in BLANKS
    ):
        _check_strokes(examples, commonest, name_of(value))


def _check_strokes(examples: Sequence[Example], blank: int, name: str) -> None:
    """An object ends at an edge in the image, and a stroke wherever the hand stopped."""
    paints = _paints(examples, blank)
    edgeless = [paint for paint in paints if paint.edge < NO_EDGE and paint.free > 0.75]
    # Dabs are as round as objects, so they count only if they lie apart and the image does tell them apart.
    dabs = (
        all(paint.free > 0.9 for paint in paints)
        and 2 * sum(paint.edge < FAINT for paint in paints) >= len(paints)
        and any(_contrast(one.looks, other.looks) > EDGE for one in paints for other in paints)
    )
    if any(dabs or paint.length > LONG for paint in edgeless):
        raise InputError(
            f"the masks look like strokes painted on {name}, which would be learnt as a class; "
            f"if {name} means unpainted, set data.void={name}, and if it is a class, data.void=none"
        )


def _check_outlines(examples: Sequence[Example]) -> None:
    paints = _paints(examples, -1)
    if paints and all(paint.edge > EDGE for paint in paints):
        raise InputError(
            "the masks look like whole objects on a clear layer, so no background would be learnt; "
            "if clear is the background, set data.void=none, and if it means unpainted, data.void=clear"
        )


def _paints(examples: Sequence[Example], blank: int) -> list[Paint]:
    """The median over the files, for each class but `blank`."""
    found = defaultdict(list)
    for example in examples:
        values, labels = example.input().values, example.labels()
        if values.shape[:-1] != labels.shape:
            continue
        for number in np.unique(labels[(labels != blank) & (labels >= 0)]):
            index = _busiest_plane(labels == number)
            if paint := _paint(values[index], labels[index] == number, labels[index] == blank):
                found[number].append(paint)
    return [Paint._make(np.median(one, 0) for one in zip(*own, strict=True)) for own in found.values()]


def _busiest_plane(painted: np.ndarray) -> tuple[slice | int, ...]:
    plane: list[slice | int] = [slice(None)] * painted.ndim
    if painted.ndim == 3:
        areas = [painted.sum(others) for others in ((1, 2), (0, 2), (0, 1))]
        axis = int(np.argmax([area.max() for area in areas]))
        plane[axis] = int(areas[axis].argmax())
    seen = painted[tuple(plane)]
    first = iter(np.unravel_index(seen.argmax(), seen.shape))
    return tuple(at if isinstance(at, int) else _around(int(next(first)), seen.ndim) for at in plane)


def _around(position: int, ndim: int) -> slice:
    reach = REACH if ndim == 2 else REACH**2
    return slice(max(0, position - reach), position + reach)


def _paint(values: np.ndarray, painted: np.ndarray, blank: np.ndarray) -> Paint | None:
    near = scipy.ndimage.binary_dilation(painted)
    outline, ring = near & ~painted, scipy.ndimage.binary_dilation(near, iterations=2) & ~near & blank
    if not ring.any():
        return None
    values = values[..., :: -(-values.shape[-1] // 8)].astype(np.float32)
    roughness = scipy.ndimage.morphological_gradient(values.mean(-1), 3)
    features = np.concatenate([values, roughness[..., None]], -1)
    inside, around = (np.percentile(features[own], [25, 50, 75], axis=0) for own in (painted, ring))
    pieces = scipy.ndimage.label(painted, np.ones([3] * painted.ndim))[1]
    length = float(outline.sum()) ** 2 / (4 * pieces * painted.sum()) if painted.ndim == 2 else 0
    chance = 1.25 * np.sqrt(1 / painted.sum() + 1 / ring.sum())  # the standard error of the contrast
    return Paint(_contrast(inside, around) - chance, length, blank[outline].mean(), inside)


def _contrast(one: np.ndarray, other: np.ndarray) -> float:
    """Cohen's d for the feature that differs most, from quartiles, since a stroke may pass near an edge."""
    deviation = (one[2] - one[0] + other[2] - other[0]) / 2 / 1.35
    return float(np.max(abs(one[1] - other[1]) / (deviation + 1e-30)))


def _check_instances(coding: Coding, examples: Sequence[Example], background: int) -> None:
    """A class may be one piece in each file too, but then it looks the same, or is as large, in all."""
    objects = [one for example in examples for one in _objects(example, background)]
    if len(objects) < MANY / 2 * len(examples) or np.mean([whole for _, whole, _ in objects]) < 0.9:
        return
    numbers, looks = np.array([one[0] for one in objects]), np.array([one[2] for one in objects])
    if repeats := len(numbers) - len(set(numbers)):
        means = {number: looks[numbers == number].mean(0) for number in set(numbers)}
        within = ((looks - [means[number] for number in numbers]) ** 2).sum(0) / repeats
        if repeats >= MANY / 2 and (within + 1e-12 < looks.var(0) / 4).any():
            return
    raise InputError(
        f"the masks hold {coding.n_classes} values that each mark one object, so they seem to be instance "
        "numbers and not classes; give all objects of a kind one value, or if they are classes, "
        "set data.void (to none, if nothing is void)"
    )


def _objects(example: Example, background: int) -> Iterator[tuple[int, bool, list[float]]]:
    """Each class's number, whether it is one piece, and its log size and mean values."""
    values, labels = example.input().values, example.labels()
    if values.shape[:-1] != labels.shape:
        return
    for number, box in enumerate(scipy.ndimage.find_objects(labels + 1)):
        if box is not None and number != background:
            own = labels[box] == number
            pieces = scipy.ndimage.label(own, np.ones([3] * own.ndim))[1]
            yield number, pieces == 1, [np.log(own.sum()), *values[box][own][:, :3].mean(0, float)]
