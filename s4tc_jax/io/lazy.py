"""Arrays that stay in their file, and are read a piece at a time."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from s4tc_jax.slabs import Box

CELL_VALUES = 2**18  # small chunks are read together, up to about this many values
CACHE_BYTES = 2**28  # of decoded chunks, which neighbouring pieces and slices share


@dataclass(frozen=True, eq=False)
class Lazy:
    """A view of a chunked array. Basic indices and transposes give another view, and `np.asarray` reads."""

    read: Callable[[Box], np.ndarray]  # a box of the source, whose steps are positive
    dtype: np.dtype
    grain: tuple[int, ...]  # the source's chunks
    ranges: tuple[range, ...]  # what the view keeps of each of the source's axes, then of added ones
    axes: tuple[int, ...]  # which of the ranges each of the view's axes is

    @classmethod
    def of(cls, array: Any, guard: Callable[[], Any] | None = None) -> "Lazy":
        """A view of all of a Zarr, dask or HDF5 array. Each read happens in the context of `guard()`."""
        chunks = getattr(array, "chunksize", None) or array.chunks or (1,) * len(array.shape)
        grain, dtype = grown(chunks, array.shape, CELL_VALUES), np.dtype(array.dtype).newbyteorder("=")

        def fetch(box: Box) -> np.ndarray:
            return np.asarray(array[box], dtype)

        read = _through_cache(guard()(fetch) if guard else fetch, grain, dtype)
        return cls(read, dtype, grain, tuple(map(range, array.shape)), tuple(range(len(grain))))

    @property
    def shape(self) -> tuple[int, ...]:
        """As NumPy's."""
        return tuple(len(self.ranges[axis]) for axis in self.axes)

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of the boxes that are decoded at once."""
        return tuple(self.grain[axis] if axis < len(self.grain) else 1 for axis in self.axes)

    @property
    def ndim(self) -> int:
        """As NumPy's."""
        return len(self.axes)

    @property
    def size(self) -> int:
        """As NumPy's."""
        return math.prod(self.shape)

    def __getitem__(self, index: Any) -> "Lazy":
        index = index if isinstance(index, tuple) else (index,)
        index = index if ... in index else (*index, ...)
        rest, at = self.ndim - len(index) + index.count(None) + 1, index.index(...)
        ranges, axes, old = list(self.ranges), [], iter(self.axes)
        for item in (*index[:at], *[slice(None)] * rest, *index[at + 1 :]):
            if item is None:
                axes.append(len(ranges))
                ranges.append(range(1))
            elif isinstance(item, slice):
                axes.append(axis := next(old))
                ranges[axis] = ranges[axis][item]
            else:
                place = ranges[axis := next(old)][item]
                ranges[axis] = range(place, place + 1)
        return replace(self, ranges=tuple(ranges), axes=tuple(axes))

    def transpose(self, order: Sequence[int]) -> "Lazy":
        """The view with its axes in this order."""
        return replace(self, axes=tuple(self.axes[axis] for axis in order))

    def squeeze(self, axis: int) -> "Lazy":
        """The view without an axis of length 1."""
        return self[(*[slice(None)] * axis, 0)]

    def reshape(self, *shape: int) -> "Lazy":
        """The view with other axes of length 1, which is all that may change."""
        if [side for side in shape if side != 1] != [side for side in self.shape if side != 1]:
            raise ValueError(f"cannot view {self.shape} as {shape}")
        long = self[tuple(0 if side == 1 else slice(None) for side in self.shape)]
        return long[tuple(None if side == 1 else slice(None) for side in shape)]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if not self.size:
            return np.empty(self.shape, dtype or self.dtype)
        ranges = self.ranges[: len(self.grain)]
        rising = (own if own.step > 0 else own[::-1] for own in ranges)
        values = self.read(tuple(slice(own[0], own[-1] + 1, own.step) for own in rising))
        values = np.flip(values, tuple(axis for axis, own in enumerate(ranges) if own.step < 0))
        kept = [axis for axis in self.axes if axis < len(ranges)]
        return np.asarray(np.moveaxis(values, kept, range(len(kept))).reshape(self.shape), dtype)

    def mapped(self, function: Callable[..., Any], ndim: int, *others: "Lazy") -> "Lazy":
        """A function of each pixel, for arrays whose first `ndim` axes are the same space."""
        arrays = (self, *others)
        probe = function(*(np.zeros((1,) * ndim + own.shape[ndim:], own.dtype) for own in arrays))

        def read(box: Box) -> np.ndarray:
            return function(*(np.asarray(own[box[:ndim]]) for own in arrays))[
                (slice(None),) * ndim + box[ndim:]
            ]

        shape, grain = (own[:ndim] + probe.shape[ndim:] for own in (self.shape, self.chunks))
        return Lazy(read, probe.dtype, grain, tuple(map(range, shape)), tuple(range(len(shape))))


def unread(array: Any) -> Any:
    """A `Lazy` view of an array of Zarr, dask, HDF5 or the like. Any other is returned as it is."""
    chunked = not isinstance(array, Lazy) and isinstance(getattr(array, "chunks", None), tuple)
    return Lazy.of(array) if chunked else array


def grown(chunks: Any, shape: tuple[int, ...], values: int) -> tuple[int, ...]:
    """The shape of whole chunks that hold at least so many values. xarray lists every chunk's length."""
    grain = np.minimum([np.max(own) for own in chunks], shape)
    while grain.prod() < values and (grain < shape).any():
        axis = np.where(grain < shape, grain, np.inf).argmin()
        grain[axis] = min(2 * grain[axis], shape[axis])
    return tuple(grain.tolist())


def _through_cache(
    fetch: Callable[[Box], np.ndarray], grain: tuple[int, ...], dtype: np.dtype
) -> Callable[[Box], np.ndarray]:
    @functools.lru_cache(max(1, CACHE_BYTES // max(1, math.prod(grain) * dtype.itemsize)))
    def cell(corner: tuple[int, ...]) -> np.ndarray:
        return fetch(tuple(slice(start, start + side) for start, side in zip(corner, grain, strict=True)))

    def along(side: slice, length: int) -> list[tuple[int, slice, slice]]:
        """Each cell's corner, what is wanted of it, and where that goes."""
        wanted = range(side.start, side.stop, side.step)
        corners = range(side.start - side.start % length, side.stop, length)
        cuts = [len(range(side.start, min(end, side.stop), side.step)) for end in (*corners, side.stop)]
        return [
            (corner, slice(wanted[low] - corner, wanted[high - 1] + 1 - corner, side.step), slice(low, high))
            for corner, low, high in zip(corners, cuts, cuts[1:], strict=False)
            if low < high
        ]

    def read(box: Box) -> np.ndarray:
        values = np.empty([len(range(side.start, side.stop, side.step)) for side in box], dtype)
        for sides in itertools.product(*map(along, box, grain)):
            corner, source, target = zip(*sides, strict=True)
            values[target] = cell(corner)[source]
        return values

    return read
