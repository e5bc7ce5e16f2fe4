"""Pictures for people: overlays, and an example's way through the stages."""

import io
import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from s4tc_jax.io.stored import RGB

BAND = 48  # a sequence is shown as a band of this height
PANEL = (280, 240)  # the largest width and height of a panel in a strip


def view(labels: np.ndarray, longest: int) -> tuple[slice | int, ...]:
    """An index that cuts something to show out of arrays like `labels`: a volume's busiest slice, thinned."""
    if labels.ndim > 3:  # a time series of volumes
        return 0, *view(labels[0], longest)
    index: list[slice | int] = [slice(None, None, -(-max(labels.shape) // longest))] * labels.ndim
    if labels.ndim == 3:
        axis = int(np.argmin(labels.shape))
        rarer = [
            (plane != np.bincount(plane.ravel() + 1).argmax() - 1).sum()
            for plane in np.moveaxis(labels, axis, 0)
        ]
        index[axis] = int(np.argmax(rarer))
    return tuple(index)


def _rgb(pixels: np.ndarray) -> np.ndarray:
    """From (*space, 1 or 3)."""
    space = pixels.shape[:-1] if pixels.ndim == 3 else (BAND, len(pixels))
    return np.broadcast_to(pixels, (*space, 3)).astype(np.uint8)


def shown(values: np.ndarray) -> np.ndarray:
    """`(*space, channels)` as `(Y, X, 3)`: 8-bit values as they are, others stretched between percentiles."""
    values = values[..., :3] if values.shape[-1] >= 3 else values[..., :1]
    if values.dtype != np.uint8 or values.max() <= 64:
        low, high = np.percentile(values.astype(np.float32), [0.5, 99.5])
        values = (255 * (values.astype(np.float32) - low) / (high - low or 1)).clip(0, 255)
    return _rgb(values)


def coloured(labels: np.ndarray, colours: Sequence[RGB]) -> np.ndarray:
    """Class numbers `(*space,)` as `(Y, X, 3)`. Void, and a class that has no colour, are black."""
    return _rgb(np.array([*colours, (0, 0, 0)], np.uint8)[np.minimum(labels, len(colours))])


def overlay(values: np.ndarray, labels: np.ndarray, colours: Sequence[RGB]) -> np.ndarray:
    """`(Y, X, 3)`: values `(*space, channels)` blended with the colours of class numbers `(*space,)`."""
    return shown(values) // 2 + coloured(labels, colours) // 2


def grey(values: np.ndarray) -> np.ndarray:
    """8-bit values `(*space,)` as `(Y, X, 3)`."""
    return _rgb(values[..., None])


def png(pixels: np.ndarray) -> bytes:
    """`(Y, X, 3)` as the bytes of a PNG file."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def strip(panels: dict[str, np.ndarray]) -> bytes:
    """Captioned panels side by side, as PNG."""
    height, width, _ = next(iter(panels.values())).shape
    scale = min(PANEL[0] / width, PANEL[1] / height)
    size = max(8, round(width * scale)), max(BAND, round(height * scale))
    # Sheets of one size line up in wandb.
    sheet = Image.new("RGB", (len(panels) * (PANEL[0] + 4), PANEL[1] + 24), "white")
    for i, (caption, pixels) in enumerate(panels.items()):
        left = i * (max(size[0], 70) + 4)
        sheet.paste(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST), (left, 24))
        ImageDraw.Draw(sheet).text((left + 2, 2), caption, "black", font_size=16)
    return png(np.asarray(sheet))
