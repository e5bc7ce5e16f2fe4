"""Writing labels in the masks' coding, with the name and geometry of their image."""

from pathlib import Path

import numpy as np

from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import stem
from s4tc_jax.io.formats import NIFTI, TIFF, suffix
from s4tc_jax.io.images import Image
from s4tc_jax.io.masks import encode
from s4tc_jax.io.nifti import write_nifti
from s4tc_jax.io.ownership import OutputFolder
from s4tc_jax.io.picture import write_png
from s4tc_jax.io.stored import RGB
from s4tc_jax.io.tiff import has_pixel_size, write_tiff

VIEWABLE = {"bool": "uint8", "int64": "int32", "uint64": "uint32", "float16": "float32"}


def possible_paths(out: Path, image: Path) -> list[Path]:
    """Every path under `out` that the labels of `image` could have, for checking before it is read."""
    own = suffix(image) if suffix(image) in NIFTI + TIFF else ".npy"
    return [out / "labels" / (stem(image) + end) for end in dict.fromkeys((".png", ".tif", ".npy", own))]


def _suffix(like: Image, coding: Coding) -> str:
    """PNG for 2-D unless that would lose something, and otherwise the image's format."""
    kind, ndim = suffix(like.path), len(like.space)
    if ndim == 2 and not (kind in NIFTI and len(like.stored_space) == 3):
        values = np.array(coding.values + coding.void[:1])
        placed = kind in TIFF and has_pixel_size(like.stored)
        fits = 0 <= values.min() <= values.max() < 65536 and like.valid is None
        return ".png" if fits and not placed else ".tif"
    return kind if kind in NIFTI or (kind in TIFF and ndim > 1) else ".npy"  # TIFF has no form for one axis.


def write_labels(folder: OutputFolder, labels: np.ndarray, coding: Coding, like: Image) -> Path:
    """Writes class numbers `(*space,)`, -1 for void, to `labels/`. Nodata pixels of `like` become void."""
    kind, dtype, nodata = _suffix(like, coding), coding.dtype, None
    if like.valid is not None:
        labels, (coding, nodata) = np.where(like.valid, labels, np.int16(-1)), coding.with_nodata()
    if kind == ".png":
        dtype = dtype if dtype in ("bool", "uint16") and not coding.palette else "uint8"
    elif kind != ".npy":
        dtype = VIEWABLE.get(dtype, dtype)
    axes, ndim = "YX", labels.ndim
    if kind in NIFTI or (kind in TIFF and ndim > 2):
        axes, labels = "".join(like.stored_space), labels.reshape(*like.stored_space.values())
    values = encode(labels, coding, dtype)
    if coding.as_rgb and kind not in NIFTI and ndim > 1:
        values = np.stack([values] * 3, -1)
    path = folder.path / "labels" / (stem(like.path) + kind)
    with folder.writing(path) as draft:
        if kind == ".png":
            write_png(draft, values, coding.palette if values.dtype == np.uint8 else None)
        elif kind in NIFTI:
            write_nifti(draft, values, like.stored.header)
        elif kind in TIFF:
            coloured = values.ndim > labels.ndim
            table = None if coloured or values.dtype != np.uint8 else _colour_table(coding)
            write_tiff(draft, values, axes + "S" * coloured, like.stored, table, nodata)
        else:
            np.save(draft, values)
    for stale in set(possible_paths(folder.path, like.path)) - {path}:
        folder.remove(stale)
    return path


def write_channels(path: Path, values: np.ndarray, like: Image) -> None:
    """Writes `(*space, channels)` as a TIFF on the grid of `like`, with its axes in ImageJ's order."""
    own = like.axes + "C"
    axes = "".join(sorted(own, key="TZCYX".find))
    write_tiff(path, values.transpose([own.index(axis) for axis in axes]), axes, like.stored)


def _colour_table(coding: Coding) -> tuple[RGB, ...]:
    """Class numbers would look black without one. Values that are no class keep their grey."""
    colours = {} if coding.palette else dict(zip(coding.values, coding.colours, strict=True))
    return tuple(colours.get(value, coding.colour_of(value)) for value in range(256))
