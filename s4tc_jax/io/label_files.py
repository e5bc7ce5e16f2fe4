"""Writing labels in the masks' coding, with the name and geometry of their image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import stem
from s4tc_jax.io.formats import NIFTI, TIFF, is_zarr, suffix
from s4tc_jax.io.images import Image
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.masks import encode
from s4tc_jax.io.nifti import write_nifti
from s4tc_jax.io.ome_zarr import Multiscale, ZarrHeader
from s4tc_jax.io.ownership import OutputFolder
from s4tc_jax.io.picture import write_png
from s4tc_jax.io.stored import RGB
from s4tc_jax.io.tiff import has_pixel_size, write_tiff

CHUNK = {1: 2**20, 2: 1024, 3: 128}  # the side of a Zarr chunk, by the number of axes
VIEWABLE = {"bool": "uint8", "int64": "int32", "uint64": "uint32", "float16": "float32"}


def possible_paths(out: Path, image: Path) -> list[Path]:
    """Every path under `out` that the labels of `image` could have, for checking before it is read."""
    own = ".zarr" if is_zarr(image) else suffix(image) if suffix(image) in NIFTI + TIFF else ".npy"
    return [out / "labels" / (stem(image) + end) for end in dict.fromkeys((".png", ".tif", ".npy", own))]


def _suffix(like: Image, coding: Coding) -> str:
    """PNG for 2-D unless that would lose something, and otherwise the image's format."""
    kind, ndim = suffix(like.path), len(like.space)
    if zarr_header(like):
        return ".zarr"
    if ndim == 2 and not (kind in NIFTI and len(like.stored_space) == 3):
        values = np.array(coding.values + coding.void[:1])
        placed = kind in TIFF and (like.lazy or has_pixel_size(like.stored))
        fits = 0 <= values.min() <= values.max() < 65536 and like.valid is None
        return ".png" if fits and not placed else ".tif"
    return kind if kind in NIFTI or (kind in TIFF and ndim > 1) else ".npy"  # TIFF has no form for one axis.


def write_labels(folder: OutputFolder, labels: Any, coding: Coding, like: Image) -> Path:
    """Writes class numbers `(*space,)`, -1 for void, to `labels/`. Nodata pixels of `like` become void.

    Those of a TIFF that stays on disk are `Lazy` too, and must be void there already.
    """
    kind = _suffix(like, coding)
    if like.valid is not None and not like.lazy:
        labels = np.where(like.valid, labels, np.int16(-1))
    path = folder.path / "labels" / (stem(like.path) + kind)
    with folder.writing(path) as draft:
        if kind == ".zarr":
            _write_zarr(draft, labels, coding, like)
        else:
            _write_file(draft, kind, labels, coding, like)
    for stale in set(possible_paths(folder.path, like.path)) - {path}:
        folder.remove(stale)
    return path


def _write_file(path: Path, kind: str, labels: Any, coding: Coding, like: Image) -> None:
    dtype: Any = coding.dtype
    coding, nodata = (coding, None) if like.valid is None else coding.with_nodata()
    if kind == ".png":
        dtype = dtype if dtype in ("bool", "uint16") and not coding.palette else "uint8"
    elif kind != ".npy":
        dtype = VIEWABLE.get(dtype, dtype)
    axes, ndim = "YX", labels.ndim
    if kind in NIFTI or (kind in TIFF and ndim > 2):
        axes, labels = "".join(like.stored_space), labels.reshape(*like.stored_space.values())

    def coded(own: np.ndarray, dtype: Any) -> np.ndarray:
        values = encode(own, coding, dtype)
        return np.stack([values] * 3, -1) if coding.as_rgb and kind not in NIFTI and ndim > 1 else values

    if isinstance(labels, Lazy):  # Every piece needs the type that holds the void.
        widest = coded(np.array([0 if nodata is None else -1]), dtype).dtype
        values: Any = labels.mapped(lambda own: coded(own, widest), labels.ndim)
    else:
        values = coded(labels, dtype)
    if kind == ".png":
        write_png(path, values, coding.palette if values.dtype == np.uint8 else None)
    elif kind in NIFTI:
        write_nifti(path, values, like.stored.header)
    elif kind in TIFF:
        coloured = values.ndim > labels.ndim
        table = None if coloured or values.dtype != np.uint8 else _colour_table(coding)
        write_tiff(path, values, axes + "S" * coloured, like.stored, table, nodata)
    else:
        np.save(path, values)


def _write_zarr(path: Path, labels: np.ndarray, coding: Coding, like: Image) -> None:
    image, table = start_labels(path, coding, like, [CHUNK[min(labels.ndim, 3)]] * labels.ndim)
    image.write((slice(None),) * labels.ndim, table[labels])
    for level in range(1, len(image.shapes)):
        image.shrink(level, (slice(None),) * labels.ndim)


def zarr_header(image: Image) -> ZarrHeader | None:
    """The header of an image that was read from Zarr."""
    return image.stored.header if isinstance(image.stored.header, ZarrHeader) else None


def start_labels(
    path: Path, coding: Coding, like: Image, chunk: Sequence[int]
) -> tuple[Multiscale, np.ndarray]:
    """A Zarr label image on the grid of `like`, and what it stores for each class number and last for -1.

    For a file of another format it is only a draft for `write_labels`, and stores the numbers themselves.
    """
    sizes, numbers = dict(zip(like.axes, like.space, strict=True)), np.r_[: coding.n_classes, -1]
    if not (header := zarr_header(like)):
        return Multiscale.create(path, ZarrHeader(), sizes, chunk, np.int16), numbers.astype(np.int16)
    colours, coloured = coding.colours, coding.kind == "colours"
    if coloured:  # A label image has one number to a pixel, so the colours go in its metadata.
        table = np.arange(len(numbers), dtype=np.uint8)
        colours = (*colours, coding.with_nodata()[0].void[0])  # type: ignore[arg-type]
    else:
        whole = VIEWABLE.get(coding.dtype, coding.dtype) if np.dtype(coding.dtype).kind != "f" else "uint8"
        table = encode(numbers, coding, whole)
    label = {
        "colors": [
            {"label-value": a, "rgba": [*b, 255]} for a, b in zip(table.tolist(), colours, strict=False)
        ],
        "properties": [
            {"label-value": a, "name": b} for a, b in zip(table.tolist(), coding.names, strict=False)
        ],
    }
    return Multiscale.create(path, header, sizes, chunk, table.dtype, label, coloured), table


def start_channels(path: Path, count: int, like: Image, chunk: Sequence[int]) -> Multiscale:
    """A Zarr image of float32 `(*space, count)` on the grid of `like`."""
    sizes = dict(zip(like.axes + "C", (*like.space, count), strict=True))
    return Multiscale.create(path, zarr_header(like) or ZarrHeader(), sizes, (*chunk, 1), np.float32)


def write_channels(path: Path, values: np.ndarray, like: Image) -> None:
    """Writes `(*space, channels)` as a TIFF on the grid of `like`, with its axes in ImageJ's order."""
    own = like.axes + "C"
    axes = "".join(sorted(own, key="TZCYX".find))
    write_tiff(path, values.transpose([own.index(axis) for axis in axes]), axes, like.stored)


def _colour_table(coding: Coding) -> tuple[RGB, ...]:
    """Class numbers would look black without one. Values that are no class keep their grey."""
    colours = {} if coding.palette else dict(zip(coding.values, coding.colours, strict=True))
    return tuple(colours.get(value, coding.colour_of(value)) for value in range(256))
