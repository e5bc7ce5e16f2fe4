"""Masks as class numbers, from files or arrays, and back to files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.census import Tally, decide, extend, tally
from s4tc_jax.io.coding import Coding, parse_void
from s4tc_jax.io.folders import stem
from s4tc_jax.io.formats import NIFTI, TIFF, suffix
from s4tc_jax.io.images import Image
from s4tc_jax.io.marks import Form, classify, read_marks, slabs, whole
from s4tc_jax.io.nifti import write_nifti
from s4tc_jax.io.picture import write_png
from s4tc_jax.io.stored import size_text
from s4tc_jax.io.tiff import write_tiff


def tally_files(paths: Iterable[Path], axes: str | None = None) -> list[Tally]:
    return [tally(*read_marks(Path(path), axes)) for path in paths]


def find_coding(
    paths: Iterable[Path], void: Any = None, axes: str | None = None
) -> tuple[Coding, np.ndarray]:
    """The classes of these masks in order of value, and the pixels of each with void last.

    `void` is None for the default rule, or anything `parse_void` takes. One file is in memory at a time.
    """
    unlabelled = parse_void(void)
    return decide(tally_files(paths, axes), unlabelled)


def extend_coding(coding: Coding, paths: Iterable[Path], axes: str | None = None) -> Coding:
    """Appends the classes that only these masks hold. Existing classes keep their numbers."""
    return extend(coding, tally_files(paths, axes))


def read_labels(path: Path | str, coding: Coding, axes: str | None = None) -> np.ndarray:
    """Class numbers `(*space,)` as int16, with -1 for void."""
    return classify(*read_marks(Path(path), axes), coding)


def mask_shape(path: Path | str, axes: str | None = None) -> tuple[int, ...]:
    return read_marks(Path(path), axes)[0].shape


def check_same_size(first: Path, shape: tuple[int, ...], second: Path, other: tuple[int, ...]) -> None:
    if tuple(shape) != tuple(other):
        raise InputError(
            f"{first} is {size_text(shape)} but {second} is {size_text(other)}; sizes must match"
        )


def coding_of_arrays(arrays: Iterable[Any], void: Any = None) -> tuple[Coding, np.ndarray]:
    """`find_coding` for arrays of whole numbers `(*space,)`."""
    return decide([tally(*_marks(array, f"mask {i}")) for i, array in enumerate(arrays)], parse_void(void))


def decode(array: Any, coding: Coding) -> np.ndarray:
    """`read_labels` for an array of whole numbers `(*space,)`."""
    return classify(*_marks(array, "the mask"), coding)


def _marks(array: Any, source: str) -> tuple[np.ndarray, Form]:
    values = np.asarray(array)
    return whole(values, source), Form(source, "values", values.dtype.name)


def encode(labels: np.ndarray, coding: Coding, dtype: Any = None) -> np.ndarray:
    """The masks' own values for these class numbers, with a last axis for colours. -1 is the first void."""
    labels = np.asarray(labels)
    if labels.min() < 0 and not coding.void:
        raise InputError("some pixels have no class, and the masks have no void value to write for them")
    values = np.array(coding.values + coding.void[: int(labels.min() < 0)])
    # A void that no mask held, or a class met later, may not fit the masks' type.
    table = values.astype(dtype or coding.dtype)
    if not np.array_equal(table, values):
        table = values.astype(np.result_type(*map(np.min_scalar_type, (values.min(), values.max()))))
    coded = np.empty(labels.shape + table.shape[1:], table.dtype)
    for rows in slabs(labels):
        coded[rows] = table[labels[rows]]
    return coded


def labels_path(folder: Path | str, input_path: Path, ndim: int, coding: Coding | None = None) -> Path:
    """Where `write_labels` writes. Given the coding, it knows that values beyond PNG's range go to TIFF."""
    if ndim == 1 and suffix(input_path) in TIFF:  # TIFF has no sound form for one axis.
        return Path(folder) / f"{stem(input_path)}.npy"
    if ndim != 2:
        return Path(folder) / (stem(input_path) + (suffix(input_path) or ".npy"))
    values = np.array(coding.values + coding.void[:1] if coding else 0)
    return Path(folder) / (
        stem(input_path) + (".png" if 0 <= values.min() <= values.max() < 65536 else ".tif")
    )


def write_labels(folder: Path | str, labels: np.ndarray, coding: Coding, like: Image) -> Path:
    """Writes class numbers in the masks' coding, with the name and geometry of the image `like`."""
    path = labels_path(folder, like.path, labels.ndim, coding)
    kind, dtype = suffix(path), coding.dtype
    if kind == ".png":
        dtype = dtype if dtype in ("bool", "uint16") and not coding.palette else "uint8"
    elif kind != ".npy":  # Few viewers read these types.
        dtype = {"bool": "uint8", "int64": "int32", "uint64": "uint32", "float16": "float32"}.get(
            dtype, dtype
        )
    values = encode(labels, coding, dtype)
    if coding.as_rgb and kind not in NIFTI and labels.ndim > 1:
        values = np.stack([values] * 3, -1)
    with atomic(path) as temporary:
        if kind == ".png":
            write_png(temporary, values, coding.palette if values.dtype == np.uint8 else None)
        elif kind in NIFTI:
            write_nifti(temporary, values, like.header)
        elif kind in TIFF:
            same = suffix(like.path) in TIFF
            axes = like.axes if same and like.axes else "ZYX"[-labels.ndim :]
            spacing, unit = (like.spacing, like.header) if same else (None, None)
            write_tiff(temporary, values, axes, spacing, unit, coding.palette)
        else:
            np.save(temporary, values)
    return path
