"""Scribbles that fence in their objects say that all beyond the fence is background."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.training.joint.files import File

SPARSE = 0.2  # the labelled share below which masks are scribbles
FEWEST, MEASURED, LARGEST = 4, 12, 2**24  # files that it takes, files that are looked at, and a file's pixels
FENCED = 0.9  # the share of distant pixels whose nearest stroke is the background's
GATHERED = 0.2  # the spread of the objects' strokes, as a share of each side; it is 0.29 if they lie anywhere
FILLED = 0.1  # the share of distant pixels that are labelled; all of them would swamp the strokes


def _pieces(labels: np.ndarray, geometry: Geometry) -> list[np.ndarray]:
    """Views of the slices that hold any stroke."""
    apart = [axis for axis in range(labels.ndim) if axis not in geometry.spanned]
    labels = np.moveaxis(labels, apart, range(len(apart)))
    return [labels[index] for index in np.ndindex(labels.shape[: len(apart)]) if labels[index].max() >= 0]


def _nearest(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance from each pixel to a stroke, and that stroke's class."""
    distances, index = distance_transform_edt(labels < 0, return_indices=True)
    return distances, labels[tuple(index)]


def fenced_background(files: list[File], geometry: Geometry) -> int | None:
    """The background's class, if its strokes surround the others, which lie in one part of every file.

    Strokes that may lie anywhere could mark only some of the objects, and then nothing follows from them.
    """
    if len(files) < FEWEST or max(np.prod(file.space) for file in files) > LARGEST:
        return None
    pieces = [
        own for file in files[:: -(-len(files) // MEASURED)] for own in _pieces(file.labels(), geometry)
    ]
    if not pieces or np.mean([(own >= 0).mean() for own in pieces]) > SPARSE:
        return None
    pieces = pieces[:: -(-len(pieces) // (4 * MEASURED))]
    distant = np.concatenate([near[far >= np.median(far)] for far, near in map(_nearest, pieces)])
    background = int(np.bincount(distant).argmax())
    places = np.concatenate([np.argwhere((own >= 0) & (own != background)) / own.shape for own in pieces])
    gathered = len(places) and places.std(0).max() < GATHERED
    return background if gathered and (distant == background).mean() >= FENCED else None


def fill_background(random: np.random.Generator, file: File, geometry: Geometry, background: int) -> None:
    """Labels some of the pixels whose nearest stroke is the background's, and that lie beyond it."""
    for labels in _pieces(file.labels(), geometry):
        distances, nearest = _nearest(labels)
        beyond, objects = (labels < 0) & (nearest == background), (labels >= 0) & (labels != background)
        if objects.any() and (labels == background).any():
            to_objects = distance_transform_edt(~objects)
            beyond &= to_objects > np.maximum(np.median(to_objects[labels == background]), distances)
        labels[beyond & (random.random(labels.shape) < FILLED)] = background
