"""The scaling of an image that stays on disk, from one pass over its boxes in any order."""

from typing import NamedTuple

import numpy as np

from s4tc_jax.data.dataset import Input
from s4tc_jax.exposure import LENGTH, RUNS, run_index
from s4tc_jax.intensity import Intensity, thinning, value_range
from s4tc_jax.slabs import Box, thinned


class Survey(NamedTuple):
    """The very pixels that `Intensity` would look at in the whole image, as far as some boxes hold them."""

    extremes: np.ndarray  # (n, 1)
    pixels: np.ndarray  # (n, channels), evenly spread
    runs: np.ndarray  # (n, channels), the valid pixels of the exposure's runs
    places: np.ndarray  # (n,), where those lie among the runs

    @classmethod
    def of(cls, intensity: Intensity, source: Input, box: Box) -> "Survey":
        """Reads one box."""
        values = np.asarray(source.values[box])
        valid = None if source.valid is None else np.asarray(source.valid[box])
        extremes = np.array(value_range(values, valid) if valid is None or valid.any() else (), values.dtype)
        pixels, runs, places = *np.empty((2, 0, values.shape[-1]), values.dtype), np.empty(0, int)
        if intensity.mode == "per-image":
            index = thinned(box, thinning(source.values))[0]
            pixels = (
                values[index].reshape(-1, values.shape[-1]) if valid is None else values[index][valid[index]]
            )
        if intensity.exposure:
            taken = run_index(source.values.shape[:-1], intensity.exposure.axis)
            points = np.stack([along.ravel() - side.start for along, side in zip(taken, box, strict=True)], 1)
            places = np.flatnonzero(((points >= 0) & (points < np.array(values.shape[:-1]))).all(1))
            places = places if valid is None else places[valid[tuple(points[places].T)]]
            runs = values[tuple(points[places].T)]
        return cls(extremes[:, None], pixels, runs, places)


def scaling_of(intensity: Intensity, surveys: list[Survey]) -> tuple[np.ndarray, np.ndarray]:
    """`Intensity.scaling`, after its check, for the image that these surveys cover."""
    extremes, pixels, found, places = map(np.concatenate, zip(*surveys, strict=True))
    intensity.check(extremes)
    runs, seen = np.zeros((RUNS * LENGTH, found.shape[-1]), found.dtype), np.zeros(RUNS * LENGTH, bool)
    runs[places], seen[places] = found, True
    # Without a mean to take, the extremes say all that is asked of the image.
    sample = pixels if len(pixels) else np.resize(extremes.max(initial=0), (1, found.shape[-1]))
    return intensity.scaling(sample, runs=(runs.reshape(RUNS, LENGTH, -1), seen.reshape(RUNS, -1).all(1)))
