"""Masks of any size, read a box at a time."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.io.alignment import aligned
from s4tc_jax.io.coding import MAX_CLASSES, Coding
from s4tc_jax.io.decoding import classify
from s4tc_jax.io.formats import read_stored
from s4tc_jax.io.images import read_valid
from s4tc_jax.io.infer_classes import Tally, tally
from s4tc_jax.io.lazy import Lazy, grown
from s4tc_jax.io.raw_labels import Form, channels_apart, on_image, raw_labels_of, without_nodata
from s4tc_jax.slabs import Box, boxes, shape_of

PIECE = 2**22  # pixels


class Mask(NamedTuple):
    """A mask file. A large Zarr array or tiled TIFF stays on disk."""

    shape: tuple[int, ...]
    pieces: list[Box]  # cover it; there is one unless it is on disk
    raw: Callable[[Box], tuple[np.ndarray, Form]]  # as `read_raw_labels`, in a box

    def labels(self, coding: Coding, box: Box) -> np.ndarray:
        """The class numbers in a box, with -1 for void."""
        return classify(*self.raw(box), coding)

    def tally(self) -> Tally:
        """What it holds."""
        parts = [tally(*self.raw(box)) for box in self.pieces]
        total = next((one for one in parts if one.form.kind == "colours"), parts[0])
        for one in parts:
            if one is not total:  # A piece of a coloured mask may happen to be all grey.
                grey = 0x010101 if one.form.kind != total.form.kind else 1
                one = one.relabelled({x: x * grey if x > 0 else x for x in one.counts}, total.form)
                total.counts.update(one.counts)
                total.inner.update(one.inner)
        return replace(total, shape=self.shape)


def open_mask(path: Path, axes: str | None = None, image: Path | None = None) -> Mask:
    """The arguments are those of `read_raw_labels`."""
    stored = read_stored(path, lazily=True)
    if not isinstance(stored.values, Lazy):
        labels, form = on_image(stored, path, axes, image)
        return Mask(labels.shape, boxes(labels.shape, labels.shape), lambda box: (labels[box], form))
    if image is not None:
        aligned(stored.values, path, image)  # type: ignore[arg-type]
    values: Any = channels_apart(stored, str(path), axes, MAX_CLASSES + 1)
    shape = values.shape[:-1]
    valid = None if image is None else read_valid(image, axes, shape)

    def raw(box: Box) -> tuple[np.ndarray, Form]:
        own = None if stored.valid is None else np.asarray(stored.valid[box])
        piece = replace(stored, values=np.asarray(values[box]), valid=own, certain=True)
        labels, form = raw_labels_of(replace(piece, axes="ZYX"[-len(box) :] + "C"), str(path))
        return without_nodata(labels.reshape(shape_of(box)), None if valid is None else valid[box]), form

    # A file of one huge chunk still goes in pieces, so that the work on it stays small.
    side = grown(np.minimum(values.chunks[:-1], round(4 * PIECE ** (1 / len(shape)))), shape, PIECE)
    return Mask(shape, boxes(shape, side), raw)
