"""Bringing pixel values to about 0..1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError

MODES = ("8-bit", "fixed", "per-image")
SPAN = 5  # standard deviations that make up the range 0..1


def thinning(image: Any) -> tuple[slice, ...]:
    """An index of every n-th pixel along each axis, so that a few million values remain."""
    step = int((image.size / 2**22) ** (1 / (image.ndim - 1))) + 1
    return (slice(None, None, step),) * (image.ndim - 1)


def moments(image: Any) -> tuple[Any, Any]:
    """Each channel's mean and standard deviation, from a NumPy or a JAX array."""
    pixels = image[thinning(image)].reshape(-1, image.shape[-1])
    pixels = pixels.astype(np.float64 if isinstance(image, np.ndarray) else np.float32)
    mean = pixels.mean(0, keepdims=True)
    # The floor keeps a flat channel flat, and its gradient finite.
    return mean[0], (((pixels - mean) ** 2).mean(0) + 1e-12 * mean[0] ** 2 + 1e-30) ** 0.5


@dataclass(frozen=True)
class Intensity:
    mode: str = "8-bit"
    mean: tuple[float, ...] = ()  # of each channel over the training images, where the mode is "fixed"
    deviation: tuple[float, ...] = ()
    peak: float = 255  # the largest magnitude in them

    def check(self, low: float, high: float) -> None:
        """Refuses values on another scale than the training files', which would be labelled wrongly."""
        if not np.isfinite([low, high]).all():
            raise InputError("the image holds NaN or infinity")
        peak = max(high, -low)
        if self.mode == "8-bit" and (low < -0.5 or 300 < high <= 2**14 or high > 2**16):
            trained = "8-bit images"
        elif self.mode == "fixed" and peak and not self.peak / 3000 < peak < self.peak * 50:
            trained = f"values up to {self.peak:g}"
        else:
            return
        raise InputError(
            f"its values run from {low:g} to {high:g}, but the model was trained on {trained}; "
            "rescale it, or train with intensity=per-image"
        )

    def black_and_range(self, image: Any) -> tuple[Any, Any]:
        """For each channel: the normalised image is (image − black) / range."""
        xp = image.__array_namespace__()
        if self.mode == "8-bit":
            # The same picture may arrive as floats in 0..1, or with 16 bits.
            peak = image.max()
            unit = (peak <= 2) & xp.isdtype(image.dtype, "real floating")
            white = xp.where(unit, 1.0, xp.where(peak.astype(np.float32) > 2**14, 65535.0, 255.0))
            return xp.zeros(image.shape[-1]), xp.full(image.shape[-1], white)
        mean, deviation = (
            moments(image) if self.mode == "per-image" else map(xp.asarray, (self.mean, self.deviation))
        )
        return mean - SPAN / 2 * deviation, SPAN * deviation
