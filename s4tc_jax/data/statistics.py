"""One pass over the training files, which finds their shapes, classes, range, spacing and orientation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from s4tc_jax.data.dataset import Dataset, Input
from s4tc_jax.data.orientation import reoriented, reoriented_input
from s4tc_jax.errors import InputError
from s4tc_jax.exposure import LENGTH, run_index
from s4tc_jax.intensity import moments, value_range
from s4tc_jax.io.images import true_channels
from s4tc_jax.io.masks import check_same_size
from s4tc_jax.parts import Sizes
from s4tc_jax.slabs import slabs

THIN = 8  # pixels; a class is thin if most of what lies this far along some axis is of another class
RUN_VALUES = 2**25  # kept of all the files' runs of pixels
MEASURED, SIDE = 16, 1024  # the files whose given posterior is checked, and the most of each
BAND, AT_EDGES = 4, 0.55  # pixels from a boundary, and the share of its mistakes that must lie there


class ImageStats(NamedTuple):
    """What training needs to know of one file, after it was turned to the data set's orientation."""

    name: str
    space: tuple[int, ...]
    channels: int
    distinct_channels: int  # 1 for grey saved as RGB
    given: int
    spacing: tuple[float, ...] | None
    orientation: str | None  # as stored
    eight_bit: bool
    low: float
    high: float
    mean: np.ndarray
    deviation: np.ndarray
    counts: np.ndarray  # pixels of each class
    neighbours: np.ndarray  # (2, axes, classes): labelled pixels that lie THIN further on, and those alike
    runs: np.ndarray  # (n, LENGTH, channels) pixels that show the exposure
    run_labels: np.ndarray


class DatasetStats(NamedTuple):
    """The training files' statistics, and the axis along which their runs of pixels were taken."""

    files: list[ImageStats]
    orientation: str | None
    axis: int
    wrong_at_edges: bool  # images have a given posterior, and most of its mistakes lie near a boundary

    @property
    def counts(self) -> np.ndarray:
        """Pixels, as `(files, classes)`."""
        return np.stack([file.counts for file in self.files])

    @property
    def ndim(self) -> int:
        """The number of space axes."""
        return len(self.files[0].space)

    @property
    def channels(self) -> int:
        """Those that a model reads: one, if all files are grey."""
        grey = all(file.distinct_channels == 1 for file in self.files)
        return 1 if grey else _shared(self.files, "channel(s)", [file.channels for file in self.files])

    @property
    def given(self) -> int:
        """The classes of another model's posterior, or 0."""
        return _shared(self.files, "given classes", [file.given for file in self.files])

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The median, of the files that state one."""
        spacings = [file.spacing for file in self.files if file.spacing]
        return tuple(np.median(spacings, 0).tolist()) if spacings else None

    @property
    def aspect(self) -> tuple[float, ...]:
        """A pixel's length along each axis; the shortest is 1."""
        spacing = self.spacing or (1.0,) * self.ndim
        return tuple(round(side / min(spacing), 3) for side in spacing)

    @property
    def sizes(self) -> Sizes:
        """How large the images and their objects are."""
        aspect, (labelled, alike) = self.aspect, np.sum([file.neighbours for file in self.files], 0)
        extent = np.median([np.multiply(file.space, aspect).max() for file in self.files])
        return Sizes(float(extent), bool((alike < labelled / 2).any()))


def _shared(files: Sequence[ImageStats | Input], what: str, values: list[int]) -> int:
    for file, value in zip(files, values, strict=True):
        if value != values[0]:
            raise InputError(f"{file.name} has {value} {what}, but {files[0].name} has {values[0]}")
    return values[0]


def class_counts(labels: np.ndarray, classes: int) -> np.ndarray:
    """The `(classes,)` pixels of each class among labels of any shape, in which −1 is void."""
    counts = [
        np.bincount(labels[rows].ravel() + 1, minlength=classes + 1)[1:] for rows in slabs(labels.shape)
    ]
    return sum(counts, np.zeros(classes, int))


def _neighbours(labels: np.ndarray, axis: int, classes: int) -> list[np.ndarray]:
    lines = np.atleast_2d(np.moveaxis(labels, axis, -1))[::5]
    near, far = lines[..., :-THIN], lines[..., THIN:]
    return [class_counts(near[own], classes) for own in (far >= 0, far == near)]


def _mistakes(given: Any, labels: np.ndarray) -> np.ndarray:
    """An image's given posterior's mistakes near a boundary, and all of them."""
    given, labels = np.asarray(given[:SIDE, :SIDE]), labels[:SIDE, :SIDE]
    side = 2 * BAND + 1
    mixed = scipy.ndimage.maximum_filter(labels, side) > scipy.ndimage.minimum_filter(labels, side)
    near = mixed[(labels >= 0) & (given.argmax(-1) != labels)]
    return np.array([near.sum(), len(near)])


def _image_stats(
    source: Input, labels: np.ndarray, stored: str | None, classes: int, axis: int, files: int
) -> ImageStats:
    values, valid = source.values, source.valid
    try:
        low, high = value_range(values, valid)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    kept = max(256, RUN_VALUES // (files * LENGTH * values.shape[-1]))
    index = tuple(along[:kept] for along in run_index(labels.shape, axis))
    usable = slice(None) if valid is None else valid[index].all(1)
    return ImageStats(
        source.name,
        labels.shape,
        values.shape[-1],
        true_channels(values),
        0 if source.given is None else source.given.shape[-1],
        source.spacing,
        stored,
        values.dtype == np.uint8,
        low,
        high,
        *moments(values, valid),
        class_counts(labels, classes),
        np.stack([_neighbours(labels, along, classes) for along in range(labels.ndim)], 1),
        values[index][usable],
        labels[index][usable][:, LENGTH // 2],
    )


def dataset_stats(dataset: Dataset) -> DatasetStats:
    """Reads each training file once. The first that has an orientation sets the data set's."""
    files: list[ImageStats] = []
    orientation, axis, classes = None, 0, dataset.coding.n_classes
    mistakes, step = np.zeros(2, int), -(-len(dataset.train) // MEASURED)
    for number, example in enumerate(dataset.train):
        stored, labels = example.input(), example.labels()
        check_same_size(stored.name, stored.values.shape[:-1], "its mask", labels.shape)  # type: ignore[arg-type]
        orientation = orientation or stored.orientation
        source, labels = (
            reoriented_input(stored, orientation),
            reoriented(labels, stored.orientation, orientation),
        )
        if files:
            _shared([files[0], source], "space axes", [len(files[0].space), labels.ndim])
        else:  # of the finest axes, the last that is long enough
            steps = source.spacing or (1,) * labels.ndim
            axis = min(range(labels.ndim), key=lambda a: (labels.shape[a] < LENGTH, steps[a], -a))
        files.append(_image_stats(source, labels, stored.orientation, classes, axis, len(dataset.train)))
        if labels.ndim == 2 and files[-1].given == classes and number % step == 0:
            mistakes += _mistakes(source.given, labels)
    stats = DatasetStats(files, orientation, axis, bool(mistakes[0] > AT_EDGES * mistakes[1]))
    if (stats.counts.sum(0) > 0).sum() < 2:
        raise InputError("the training masks hold fewer than two classes; check them, and data.void")
    return stats
