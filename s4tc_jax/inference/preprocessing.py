"""From a file's values to the cascade's: the model's orientation, spacing and range, with margins."""

import logging
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.cascade import Architecture, check_shapes
from s4tc_jax.data.dataset import Input
from s4tc_jax.data.orientation import reoriented_input
from s4tc_jax.errors import InputError, naming
from s4tc_jax.inference.survey import Survey, scaling_of
from s4tc_jax.inference.tiles import Tile, cells, whole
from s4tc_jax.io.images import true_channels
from s4tc_jax.io.lazy import Lazy, grown
from s4tc_jax.scalespace.gaussian import reflected
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.slabs import Box, boxes, shape_of

SAME_SPACING = 0.1  # voxels whose sides differ from the model's by less than this share are taken as they are
SURVEYED = 2**24  # values of a lazy array that are read at once


class Frame(NamedTuple):
    """Where an image's own pixels lie in the array that the cascade works on."""

    space: tuple[int, ...]  # the image's size, in the model's orientation
    working: tuple[int, ...]  # its size at the model's spacing
    corner: tuple[int, ...]  # where it starts, after the margins
    padded: tuple[int, ...]

    def locate(self, pixels: np.ndarray) -> np.ndarray:
        """The working pixels `(n, ndim)` that hold the image's pixels `(n, ndim)`."""
        return ((pixels + 0.5) * self.working / self.space).astype(int) + self.corner

    def positions(self, box: Box) -> list[np.ndarray]:
        """Along each axis, where a box of working pixels lies in the image. Margins reflect it."""
        sides = zip(box, self.corner, self.space, self.working, strict=True)
        return [_rescaled(reflected(np.r_[side] - start, n), n, own) for side, start, own, n in sides]

    def within(self, window: Box) -> "Frame":
        """The frame that is only this box of it."""
        corner = tuple(start - side.start for start, side in zip(self.corner, window, strict=True))
        return self._replace(corner=corner, padded=shape_of(window))

    def position(self, geometry: Geometry) -> np.ndarray:
        """Where its coarsest cells lie, as `(*cells, ndim)` from 0 to 1 across the image."""
        sides = zip(geometry.padding(self.working), self.corner, self.padded, strict=True)
        window = tuple(slice(before - start, before - start + size) for (before, _), start, size in sides)
        return geometry.position(self.working, cells(window, geometry, geometry.coarsest))

    def restore(self, values: np.ndarray, tile: Tile, limits: Box = ()) -> tuple[Box, np.ndarray]:
        """The box of the image that a tile owns, and there the `(*window, channels)` values of its window.

        The box stays within any `limits`.
        """
        box, positions = [], []
        sides = zip(*tile, limits or whole(self.space), self.corner, self.space, self.working, strict=True)
        for window, owned, limit, start, own, n in sides:
            ends = np.ceil((np.array([owned.start, owned.stop]) - start) * own / n - 0.5)
            box.append(slice(*ends.clip(limit.start, limit.stop).astype(int).tolist()))
            position = _rescaled(np.r_[box[-1]], own, n) + start - window.start
            positions.append(position.clip(0, window.stop - window.start - 1))
        return tuple(box), resampled(values, positions)


class Preprocessed(NamedTuple):
    """An input that is ready to be read a box at a time, so that no copy of a large one is made."""

    source: Input
    frame: Frame
    black: np.ndarray
    span: np.ndarray

    def read(self, box: Box) -> np.ndarray:
        """The float32 `(*box, channels)` normalised image and any given posterior, in a box of the frame."""
        positions, source = self.frame.positions(box), self.source
        values = resampled(source.values, positions)
        exact = values.dtype.itemsize <= 2 or values.dtype == np.float32  # else an offset could cost digits
        black, span = (own.astype(np.float32 if exact else float) for own in (self.black, self.span))
        values = ((values - black) / span).astype(np.float32, copy=False)
        if source.valid is not None:
            values[resampled(source.valid, positions) < 0.999] = 0.5
        if source.given is None:
            return values
        return np.concatenate([values, resampled(source.given, positions)], -1, dtype=np.float32)


def _rescaled(index: np.ndarray, size: int, length: int) -> np.ndarray:
    """Where some of `size` pixels lie on an axis of `length` pixels that spans the same distance."""
    return index if length == size else np.clip((index + 0.5) * length / size - 0.5, 0, length - 1)


def resampled(values: Any, positions: list[np.ndarray]) -> np.ndarray:
    """`(*space, ...)` at these positions along each space axis. Fractional ones interpolate linearly."""
    spans = [
        slice(int(own.min()), int(np.ceil(own.max())) + 1) if len(own) else slice(0, 0) for own in positions
    ]
    values = np.asarray(values[tuple(spans)])
    for axis, (position, span) in enumerate(zip(positions, spans, strict=True)):
        position = position - span.start
        if position.dtype.kind == "f":
            low, high = np.floor(position).astype(int), np.ceil(position).astype(int)
            share = (position - low).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
            values = (1 - share) * values.take(low, axis) + share * values.take(high, axis)
        elif not np.array_equal(position, np.arange(values.shape[axis])):
            values = values.take(position, axis)
    return values


def _working_space(architecture: Architecture, source: Input) -> tuple[int, ...]:
    space = source.values.shape[:-1]
    if source.spacing is None or architecture.spacing is None:
        return space
    zoom = np.divide(source.spacing, architecture.spacing)
    if not 1 / 10 <= zoom.min() <= zoom.max() <= 10:
        raise InputError(
            f"its spacing of {source.spacing} mm is far from the model's {architecture.spacing}; "
            "correct the file's metadata, or save it without any"
        )
    return tuple(
        n if abs(z - 1) < SAME_SPACING else max(1, round(n * z)) for n, z in zip(space, zoom, strict=True)
    )


def framed(architecture: Architecture, source: Input) -> tuple[Input, Frame]:
    """An input in the model's channels and orientation, and its frame at the model's spacing."""
    geometry = architecture.geometry
    if source.orientation and not architecture.orientation:
        logging.getLogger(__name__).warning(
            "%s: the model recorded no orientation, so voxels are read in stored order (%s), which must be "
            "that of its training files",
            source.name,
            source.orientation,
        )
    source = reoriented_input(source, architecture.orientation)
    if geometry.channels == 1 == true_channels(source.values):
        source = source._replace(values=source.values[..., :1])
    with naming(source.name):
        check_shapes(geometry, source.values.shape, None if source.given is None else source.given.shape)
        working = _working_space(architecture, source)
    corner, after = zip(*geometry.padding(working), strict=True)
    frame = Frame(
        source.values.shape[:-1], working, corner, tuple(map(sum, zip(corner, working, after, strict=True)))
    )
    return source, frame


def preprocess(architecture: Architecture, source: Input) -> Preprocessed:
    """Brings an input to the model's channels, orientation, spacing and intensity, or refuses it."""
    (source, frame), intensity = framed(architecture, source), architecture.intensity
    with naming(source.name):
        if isinstance(source.values, Lazy):
            side = grown(source.values.chunks, source.values.shape, SURVEYED)[:-1]
            scaling = scaling_of(
                intensity, [Survey.of(intensity, source, box) for box in boxes(frame.space, side)]
            )
        else:
            intensity.check(source.values, source.valid)
            scaling = intensity.scaling(source.values, source.valid)
    return Preprocessed(source, frame, *scaling)
