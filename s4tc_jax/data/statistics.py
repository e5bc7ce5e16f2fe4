"""One pass over the training files, which settles the design: shapes, classes, range, spacing and scales."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.cascade import Architecture
from s4tc_jax.data.dataset import Dataset, Example
from s4tc_jax.errors import InputError
from s4tc_jax.inference.preprocessing import slabs
from s4tc_jax.intensity import Intensity, moments, thinning
from s4tc_jax.io.images import true_channels
from s4tc_jax.io.masks import check_same_size
from s4tc_jax.parts import build
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.training.config import Config

RANGE_RATIO = 8  # files whose contrast and level both differ this much are on different scales
THIN = 8  # pixels; a class is thin if most of what lies this far along some axis is of another class


class ImageStats(NamedTuple):
    name: str
    space: tuple[int, ...]
    channels: int
    distinct_channels: int  # 1 for grey saved as RGB
    given: int
    spacing: tuple[float, ...] | None
    eight_bit: bool
    peak: float
    typical: float  # the median magnitude
    mean: np.ndarray
    deviation: np.ndarray
    counts: np.ndarray  # pixels of each class
    neighbours: np.ndarray  # (2, axes, classes): labelled pixels that lie THIN further on, and those alike


def _neighbours(labels: np.ndarray, axis: int, classes: int) -> list[np.ndarray]:
    lines = np.atleast_2d(np.moveaxis(labels, axis, -1))[::5]
    near, far = lines[..., :-THIN], lines[..., THIN:]
    return [np.bincount(near[own] + 1, minlength=classes + 1)[1:] for own in (far >= 0, far == near)]


def _glance(example: Example, classes: int) -> ImageStats:
    (name, values, spacing, given, *_), labels = example.input(), example.labels()
    check_same_size(name, values.shape[:-1], "its mask", labels.shape)  # type: ignore[arg-type]
    counts = sum(
        np.bincount(labels[rows].ravel() + 1, minlength=classes + 1)[1:] for rows in slabs(labels.shape)
    )
    channels = (values.shape[-1], true_channels(values), 0 if given is None else given.shape[-1])
    peak = max(float(values.max()), -float(values.min()))
    if not math.isfinite(peak):
        raise InputError(f"{name}: holds NaN or infinity")
    return ImageStats(
        name,
        labels.shape,
        *channels,
        spacing,
        values.dtype == np.uint8,
        peak,
        float(np.median(abs(values[thinning(values)].astype(np.float32)))),
        *moments(values),
        np.asarray(counts),
        np.stack([_neighbours(labels, axis, classes) for axis in range(labels.ndim)], 1),
    )


@dataclass(frozen=True)
class DatasetStats:
    files: list[ImageStats]

    @classmethod
    def of(cls, dataset: Dataset) -> "DatasetStats":
        survey = cls([_glance(example, dataset.coding.n_classes) for example in dataset.train])
        if (survey.counts.sum(0) > 0).sum() < 2:
            raise InputError("the training masks hold fewer than two classes; check them, and data.void")
        return survey

    @property
    def counts(self) -> np.ndarray:
        """Pixels, by file and class."""
        return np.stack([file.counts for file in self.files])

    def _shared(self, what: str, values: list[int]) -> int:
        for file, value in zip(self.files, values, strict=True):
            if value != values[0]:
                raise InputError(f"{file.name} has {value} {what}, but {self.files[0].name} has {values[0]}")
        return values[0]

    def _intensity(self, mode: str, channels: int, ndim: int) -> Intensity:
        peak = max(file.peak for file in self.files)
        means = np.array([file.mean[:channels] for file in self.files])
        deviations = np.array([file.deviation[:channels] for file in self.files])
        if mode == "auto":
            # A file with nothing but background has less contrast too, but the same background.
            sizes = deviations.mean(1), np.array([file.typical for file in self.files])
            if all(file.eight_bit for file in self.files) and peak > 64:
                mode = "8-bit"
            elif ndim == 3 or all(size.max() >= RANGE_RATIO * size.min() for size in sizes):
                mode = "per-image"  # scanners share no scale
            else:
                mode = "fixed"
        if mode != "fixed":
            return Intensity(mode)
        deviation = np.sqrt((deviations**2).mean(0) + means.var(0))
        deviation[deviation <= 1e-5 * abs(means).max(0) + 1e-14] = 1e30  # a flat channel taught nothing
        return Intensity(mode, tuple(means.mean(0).tolist()), tuple(deviation.tolist()), peak)

    def architecture(self, dataset: Dataset, config: Config) -> Architecture:
        ndim = self._shared("space axes", [len(file.space) for file in self.files])
        grey = all(file.distinct_channels == 1 for file in self.files)
        channels = 1 if grey else self._shared("channel(s)", [file.channels for file in self.files])
        given = self._shared("given classes", [file.given for file in self.files])
        spacings = [file.spacing for file in self.files if file.spacing]
        spacing = tuple(np.median(spacings, 0).tolist()) if spacings else None
        aspect = tuple(round(side / min(spacing), 3) for side in spacing) if spacing else (1.0,) * ndim
        if dataset.inpaint and (config.grid, config.zoom) != (1, 1):
            raise InputError("in-painting fixes single pixels, so it needs grid=1 and zoom=1")
        extent = np.median([np.multiply(file.space, aspect).max() for file in self.files])

        def part(family: str, settings: dict[str, Any], widest: float) -> Any:
            if settings.get("scales") == "auto":
                settings = settings | {"scales": max(3, 1 + math.floor(math.log2(min(widest, extent / 5))))}
            if settings.get("patch") == "auto":
                labelled, alike = np.sum([file.neighbours for file in self.files], 0)
                settings = settings | {"patch": 10 if (alike < labelled / 2).any() else 16}
            return build(family, settings)

        return Architecture(
            Geometry(aspect, channels, dataset.coding.n_classes, config.grid, given),
            self._intensity(config.intensity, channels, ndim),
            tuple(
                part("features", {"kind": kind, **options}, 16) for kind, options in config.features.items()
            ),
            part("stencils", config.context, 256),
            build("classifiers", config.classifier),
            dataset.inpaint,
            spacing,
            tuple(config.first_only),
        )
