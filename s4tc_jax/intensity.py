"""Bringing pixel values to about 0..1."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.exposure import Exposure

MODES = ("8-bit", "fixed", "per-image")
SPAN = 5  # standard deviations that make up the range 0..1


def thinning(image: Any) -> tuple[slice, ...]:
    """An index of every n-th pixel of `(*space, channels)`, so that a few million values remain."""
    step = int((image.size / 2**22) ** (1 / (image.ndim - 1))) + 1
    return (slice(None, None, step),) * (image.ndim - 1)


def moments(image: Any, valid: np.ndarray | None = None) -> tuple[Any, Any]:
    """The `(channels,)` mean and standard deviation of `(*space, channels)`, at its `valid` pixels."""
    pixels = image[thinning(image)].reshape(-1, image.shape[-1])
    if valid is not None and (kept := valid[thinning(image)].ravel()).any():
        pixels = pixels[kept]
    pixels = pixels.astype(np.float64 if isinstance(image, np.ndarray) else np.float32)
    mean = pixels.mean(0, keepdims=True)
    # The floor keeps a flat channel flat, and its gradient finite.
    return mean[0], (((pixels - mean) ** 2).mean(0) + 1e-12 * mean[0] ** 2 + 1e-30) ** 0.5


def value_range(image: Any, valid: np.ndarray | None = None) -> tuple[float, float]:
    """The least and the greatest value of `(*space, channels)`, at its `valid` pixels, if finite."""
    image = jax.device_get(image)
    if image.dtype.kind not in "buif":
        raise InputError(f"the image holds {image.dtype}, not real numbers")
    image = image if valid is None else image[valid]
    low, high = (float(image.min()), float(image.max())) if image.size else (0.0, 0.0)
    if not np.isfinite([low, high]).all():
        raise InputError("the image holds NaN or infinity")
    return low, high


@dataclass(frozen=True)
class Intensity:
    """How a model scales its input. With an `exposure`, an image is first matched to the training files'."""

    mode: str = "8-bit"
    mean: tuple[float, ...] = ()  # of each channel over the training images, where the mode is "fixed"
    deviation: tuple[float, ...] = ()
    peak: float = 255  # the largest magnitude in them
    exposure: Exposure | None = None

    def __str__(self) -> str:
        if self.exposure is None:
            return self.mode
        which = "each image" if self.exposure.usual >= 1 else "an unusually dark or bright image"
        return f"{self.mode}, after {which} is matched to the training files' exposure"

    def check(self, image: Any, valid: np.ndarray | None = None) -> None:
        """Refuses an image `(*space, channels)` on a scale that the model would label wrongly."""
        low, high = value_range(image, valid)
        peak, rigid = max(high, -low), self.exposure is None
        if self.mode == "8-bit" and (low < -0.5 or (rigid and (300 < high <= 2**14 or high > 2**16))):
            trained = "8-bit images"
        elif self.mode == "fixed" and rigid and peak and not self.peak / 3000 < peak < self.peak * 50:
            trained = f"values up to {self.peak:g}"
        else:
            return
        raise InputError(
            f"the image's values run from {low:g} to {high:g}, but the model was trained on {trained}; "
            "rescale it, or train with intensity=per-image"
        )

    def scaling(self, image: Any, valid: np.ndarray | None = None, runs: Any = None) -> tuple[Any, Any]:
        """`(channels,)` black and span for `(*space, channels)`: the model reads (image − black) / span.

        Where `image` is only a sample of a larger one, `runs` is what `Exposure.runs_of` gives for that.
        """
        xp, white = image.__array_namespace__(), np.float32(1)
        if self.mode == "8-bit":
            # The same picture may arrive as floats in 0..1, or with 16 bits.
            peak = (image.max() if valid is None else image[valid].max(initial=0)).astype(np.float32)
            unit = (peak <= 2) & xp.isdtype(image.dtype, "real floating")
            white = xp.where(unit, 1.0, xp.where(peak > 2**14, 65535.0, 255.0)).astype(np.float32)
            mean, deviation = xp.full(image.shape[-1], 0.5), xp.full(image.shape[-1], 1 / SPAN)
        elif self.mode == "per-image":
            mean, deviation = moments(image, valid)
        else:
            mean, deviation = xp.asarray(self.mean), xp.asarray(self.deviation)
        if self.exposure:
            white = white * self.exposure.factor_of(runs or self.exposure.runs_of(image, valid), white)
        return white * (mean - SPAN / 2 * deviation), white * (SPAN * deviation)
