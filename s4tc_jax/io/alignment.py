"""Bringing a mask onto its image's voxels, where both files say where their voxels lie."""

import itertools
from pathlib import Path

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.formats import NIFTI, TIFF, suffix
from s4tc_jax.io.nifti import read_grid
from s4tc_jax.io.stored import reading
from s4tc_jax.io.tiff import read_placement

TOLERANCE = 0.25  # voxels; headers round their numbers


def aligned(values: np.ndarray, path: Path, image: Path, same_voxels: bool = True) -> np.ndarray:
    """The array `(*space, channels)` of the file `path`, flipped and transposed into the order of `image`.

    With `same_voxels`, an origin or spacing that is not the image's is refused.
    """
    if suffix(path) in TIFF and suffix(image) in TIFF:
        own, theirs = (_geo_affine(one) for one in (path, image))
        if same_voxels and own is not None and theirs is not None:
            _check_same_voxels(np.linalg.solve(theirs, own), values.shape[:2], path, image)
    if suffix(path) not in NIFTI or suffix(image) not in NIFTI:
        return values
    with reading(image):
        (own, _), (theirs, space) = read_grid(path), read_grid(image)
    if own is None or theirs is None:
        return values
    from nibabel import orientations

    step = np.linalg.solve(theirs, own)  # from this file's indices to the image's
    turn, volume = orientations.io_orientation(step), values[:, :, None] if values.ndim == 3 else values
    turned = orientations.apply_orientation(volume, turn)
    if same_voxels and turned.shape[: len(space)] == space:  # Another size has its own message.
        _check_same_voxels(step @ orientations.inv_ornt_aff(turn, volume.shape), space, path, image)
    return turned[:, :, 0] if values.ndim == 3 and turned.shape[2] == 1 else turned


def _geo_affine(path: Path) -> np.ndarray | None:
    with reading(path):
        affine = read_placement(path)[0]
    return affine if affine is not None and np.linalg.det(affine) else None


def _check_same_voxels(step: np.ndarray, space: tuple[int, ...], path: Path, image: Path) -> None:
    ends = [(0, side - 1) for side in (*space, 1, 1)[:3]]
    corners = np.array(list(itertools.product(*ends, [1])))
    if (distance := abs(corners @ step.T - corners).max()) > TOLERANCE:
        raise InputError(
            f"{path} and {image} have different origins, spacings or directions, so their voxels lie up to "
            f"{distance:.3g} apart; resample one onto the other, or copy the header if they do match"
        )
