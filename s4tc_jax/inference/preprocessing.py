"""From a file's values to what the cascade reads: the model's channels, spacing and range, with margins."""

from typing import Any

import numpy as np

from s4tc_jax.cascade import Architecture, check_shapes
from s4tc_jax.data.dataset import Example, Input
from s4tc_jax.errors import InputError
from s4tc_jax.intensity import thinning
from s4tc_jax.io.images import true_channels
from s4tc_jax.scalespace.gaussian import reflected

SLAB = 2**22  # values handled at once
SAME_SPACING = 0.1  # voxels whose sides differ from the model's by less than this share are taken as they are


def slabs(shape: tuple[int, ...]) -> list[slice]:
    rows = max(1, SLAB * shape[0] // int(np.prod(shape)))
    return [slice(start, min(start + rows, shape[0])) for start in range(0, shape[0], rows)]


def checked(architecture: Architecture, source: Input) -> Input:
    """Refuses what the model would label wrongly."""
    values = source.values
    if architecture.geometry.channels == 1 == true_channels(values):
        values = values[..., :1]
    try:
        check_shapes(
            architecture.geometry, values.shape, None if source.given is None else source.given.shape
        )
        architecture.intensity.check(float(values.min()), float(values.max()))
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    return source._replace(values=values)


def working_space(architecture: Architecture, source: Input) -> tuple[int, ...]:
    """The size that the input has at the model's spacing."""
    space = source.values.shape[:-1]
    if source.spacing is None or architecture.spacing is None:
        return space
    zoom = np.divide(source.spacing, architecture.spacing)
    if not 1 / 10 <= zoom.min() <= zoom.max() <= 10:
        raise InputError(
            f"{source.name}: its spacing of {source.spacing} mm is far from the model's "
            f"{architecture.spacing}; correct the file's metadata, or save it without any"
        )
    return tuple(
        n if abs(z - 1) < SAME_SPACING else max(1, round(n * z)) for n, z in zip(space, zoom, strict=True)
    )


def source_positions(index: np.ndarray, length: int, size: int) -> np.ndarray:
    """Where some of `size` pixels lie on an axis of `length` pixels that spans the same distance."""
    return index if length == size else np.clip((index + 0.5) * length / size - 0.5, 0, length - 1)


def resampled(values: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """The values at these positions along each space axis, interpolated linearly."""
    for axis, position in enumerate(positions):
        before: tuple[Any, ...] = (slice(None),) * axis
        if position.dtype.kind == "i":
            values = values[(*before, position)]
            continue
        low, high = np.floor(position).astype(int), np.ceil(position).astype(int)
        share = (position - low).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
        values = (1 - share) * values[(*before, low)] + share * values[(*before, high)]
    return values


def normalise_into(
    out: np.ndarray, architecture: Architecture, source: Input, space: tuple[int, ...]
) -> None:
    """Fills the padded array a slab at a time."""
    black, span = architecture.intensity.black_and_range(source.values)
    sides = zip(source.values.shape, space, architecture.geometry.padding(space), strict=False)
    first, *rest = (source_positions(reflected(np.arange(-a, n + b), n), own, n) for own, n, (a, b) in sides)
    for rows in slabs(out.shape):
        at = [first[rows], *rest]
        out[rows, ..., : len(black)] = (resampled(source.values, at) - black) / span
        if source.given is not None:
            out[rows, ..., len(black) :] = resampled(source.given, at)


def normalised(architecture: Architecture, example: Example) -> tuple[np.ndarray, np.ndarray]:
    """An image and its labels for feature sets to learn from: no margins, and a huge image thinned."""
    values = checked(architecture, example.input()).values
    black, span = architecture.intensity.black_and_range(values)
    return ((values[thinning(values)] - black) / span).astype(np.float32), example.labels()[thinning(values)]
