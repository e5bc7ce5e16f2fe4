"""Reads napari's layers as the arrays that `Segmenter` takes."""

from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels

from s4tc_jax import InputError
from s4tc_jax.io.units import in_millimetres

MOST_PIXELS = 2**27  # the prediction, its posterior and the paint are all held in memory


class Scene(NamedTuple):
    """An image layer and its paint at one moment, so that a fit can run while the user paints on."""

    name: str
    image: np.ndarray  # (*space, channels)
    paint: np.ndarray | None  # (*space,), with 0 for unpainted
    placement: dict[str, Any]  # the arguments that lay a new layer over the image

    @property
    def space(self) -> tuple[int, ...]:
        """The image's size."""
        return self.image.shape[:-1]

    @property
    def has_paint(self) -> bool:
        """Whether any pixel is painted."""
        return self.paint is not None and bool(self.paint.any())

    @property
    def millimetres(self) -> tuple[float, ...] | None:
        """A pixel's sides, if the layer's scale has a unit."""
        units: list[Any] = [in_millimetres(str(unit)) for unit in self.placement["units"]]
        return tuple(np.abs(self.placement["scale"] * np.array(units)).tolist()) if all(units) else None

    @property
    def spacing(self) -> tuple[float, ...]:
        """A pixel's sides in mm, or else in the scale's own numbers."""
        return self.millimetres or tuple(np.abs(self.placement["scale"]).tolist())


def scene_of(image: Image | None, paint: Labels | None, channel_axis: int | None = None) -> Scene:
    """With no `channel_axis`, the channels are an RGB layer's colours, or the axis that the paint lacks."""
    if image is None:
        raise InputError("Choose an image layer.")
    data = image.data[0] if image.multiscale else image.data
    if image.rgb:
        channel_axis = -1
    elif channel_axis is None and paint is not None and paint.ndim + 1 == image.ndim:
        channel_axis = -1 if data.shape[:-1] == paint.data.shape != data.shape[1:] else 0
    axes = list(range(len(data.shape)))
    if channel_axis is not None:
        del axes[channel_axis]
    space = tuple(data.shape[axis] for axis in axes)
    if len(space) not in (2, 3):
        raise InputError(f"{image.name} has {len(space)} space axes, not 2 or 3. Set the channel axis.")
    if np.prod(space, dtype=float) > MOST_PIXELS:
        raise InputError(
            f"{image.name} has over {MOST_PIXELS:,} pixels. Paint a crop, then run s4tc predict."
        )
    values = np.asarray(data)
    values = values[..., None] if channel_axis is None else np.moveaxis(values, channel_axis, -1)
    placement = {name: np.array(getattr(image, name))[axes] for name in ("scale", "translate")} | {
        "units": tuple(image.units[axis] for axis in axes)
    }
    if len(axes) == image.ndim:
        placement |= {name: getattr(image, name) for name in ("rotate", "shear", "affine")}
    strokes = None if paint is None else _strokes(paint, image, space, channel_axis)
    return Scene(image.name, values[..., :3] if image.rgb else values, strokes, placement)


def _strokes(paint: Labels, image: Image, space: tuple[int, ...], channel_axis: int | None) -> np.ndarray:
    strokes = np.array(paint.data)
    if channel_axis is not None and strokes.ndim == len(space) + 1:  # napari's own new layer has every axis
        strokes = strokes.max(channel_axis)
    if strokes.shape != space:
        raise InputError(f"{paint.name} is {strokes.shape}, but {image.name} is {space}. Press New paint.")
    return strokes


def painted(scenes: list[Scene]) -> list[Scene]:
    """The scenes that have any paint, once it is known that two classes do."""
    scenes = [own for own in scenes if own.has_paint]
    classes = {value for own in scenes for value in np.unique(own.paint[own.paint != 0]).tolist()}  # type: ignore[index]
    if not classes:
        raise InputError("Nothing is painted yet. Paint a few strokes of each class.")
    if len(classes) == 1:
        raise InputError(f"Only class {classes.pop()} is painted. Paint the background as a class too.")
    return scenes
