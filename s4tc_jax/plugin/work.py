"""What the widget's buttons do, on arrays. None of it touches the viewer, so any thread may run it."""

import copy
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy  # its modules load on first use
import tifffile

from s4tc_jax import InputError, Segmenter
from s4tc_jax.io.geotiff import nodata_tag
from s4tc_jax.io.ownership import claim
from s4tc_jax.plugin.layers import Scene, painted
from s4tc_jax.training.monitor import Monitor


class Result(NamedTuple):
    """A model, and what it makes of a scene."""

    segmenter: Segmenter
    scene: Scene
    labels: np.ndarray  # (*space,)
    entropy: np.ndarray  # (*space,), from 0 to 1
    message: str


def applied(segmenter: Segmenter, scene: Scene, message: str) -> Result:
    """Labels a scene as `s4tc predict` would its file: a 2-D model takes a stack slice by slice."""
    try:
        (posterior,) = copy.copy(segmenter).set_params(spacing=scene.millimetres).predict_proba([scene.image])
    except InputError as error:
        raise InputError(f"The model does not fit {scene.name}: {error}") from None
    values = segmenter.classes_
    if values.ndim > 1:  # A labels layer cannot hold colours.
        values = np.arange(1, len(values) + 1)
    entropy = scipy.special.entr(posterior).sum(-1) / np.float32(np.log(len(values)))
    return Result(segmenter, scene, values.astype(np.int32)[posterior.argmax(-1)], entropy, message)


def trained(quick: Segmenter, scenes: list[Scene], fully: bool, monitor: Monitor) -> Result:
    """Fits to all the scenes' paint, and labels the first. `quick` keeps the features between calls."""
    shown, scenes = scenes[0], painted(scenes)
    segmenter = (Segmenter(void=0) if fully else quick).set_params(spacing=shown.spacing)
    segmenter.fit([own.image for own in scenes], [own.paint for own in scenes], monitor=monitor)
    if not shown.millimetres:  # or a file with a real pixel size would be resampled to a made-up one
        unsized = replace(segmenter.model_.architecture, spacing=None)
        segmenter.model_ = replace(segmenter.model_, architecture=unsized)
    held_out = "".join(f" Held-out mean IoU: {own['miou']:.1f}." for own in segmenter.info_.held_out[-1:])
    message = f"Fitted {len(segmenter.classes_)} classes on {len(scenes)} image(s).{held_out}"
    return applied(copy.copy(segmenter), shown, message)


def loaded(path: Path, scene: Scene) -> Result:
    """Applies a saved model."""
    return applied(Segmenter.load(path), scene, f"Applied {path.name}.")


def save(segmenter: Segmenter, scenes: list[Scene], path: Path, again: bool = False) -> None:
    """Writes `model.safetensors`, and `images/` and `labels/` for `data=folder`.

    Saved paint is a person's work, so it is replaced only when the same viewer saves `again`.
    """
    if not again and any((path / own).exists() for own in ("model.safetensors", "images", "labels")):
        raise InputError(f"{path} already holds a model, images or labels. Choose an empty folder.")
    scenes = [own for own in scenes if own.has_paint]
    names = [f"{i}-" + re.sub(r"\W+", "-", own.name)[:80] + ".ome.tif" for i, own in enumerate(scenes, 1)]
    files = [path / kind / name for name in names for kind in ("images", "labels")]
    with claim(path) as folder:
        folder.check([path / "model.safetensors", *files], overwrite=True)
        with folder.writing(path / "model.safetensors") as draft:
            segmenter.save(draft)
        for name, scene in zip(names, scenes, strict=True):
            with folder.writing(path / "images" / name) as draft:
                _write(draft, np.moveaxis(scene.image, -1, 0), scene)
            with folder.writing(path / "labels" / name) as draft:
                paint: Any = scene.paint
                _write(draft, paint.astype(np.min_scalar_type(paint.max()))[None], scene, nodata_tag(0))


def _write(path: Path, channels: np.ndarray, scene: Scene, *tags: Any) -> None:
    axes = "ZYX"[-len(scene.space) :]
    metadata: dict[str, Any] = {"axes": f"C{axes}"}
    for axis, side in zip(axes, scene.millimetres or (), strict=False):
        metadata |= {f"PhysicalSize{axis}": side, f"PhysicalSize{axis}Unit": "mm"}
    channels = channels.astype(float) if channels.dtype in ("i8", "u8", "f2") else channels  # OME has neither
    tifffile.imwrite(
        path, channels, photometric="minisblack", compression="zlib", metadata=metadata, extratags=tags
    )
