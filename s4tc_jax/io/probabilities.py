"""Another model's output in a file: which axis holds the classes, and how it lies on the image."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy  # its modules load on first use

from s4tc_jax.errors import InputError
from s4tc_jax.io.alignment import aligned
from s4tc_jax.io.axes import without_single_axes
from s4tc_jax.io.folders import named_files
from s4tc_jax.io.formats import PICTURES, read_stored, suffix
from s4tc_jax.io.pairing import match
from s4tc_jax.io.stored import size_text
from s4tc_jax.probabilities import check_numbers

OPTION = "data.given_layout= (train) or --given-layout (other commands)"


class ProbabilityFiles:
    """The file in `folder` for each image of these names, which are matched as masks' are."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        files = named_files(folder)
        self._folder, self.paths = folder, list(files)
        found = match(names, list(files.values()))
        self._candidates = {
            name: [self.paths[index] for index in own] for name, own in zip(names, found, strict=True)
        }

    def __getitem__(self, name: str) -> Path:
        """A picture is taken only if there is no array: beside one, it is the other model's labels."""
        if (plain := self._folder / f"{name}.npy").is_file():
            return plain
        candidates = self._candidates[name]
        candidates = [path for path in candidates if suffix(path) not in PICTURES] or candidates
        if not candidates:
            raise InputError(f"{plain}: no such file, nor a TIFF; each image needs the other model's output")
        if len(candidates) > 1:
            raise InputError(
                f"both {candidates[0]} and {candidates[1]} could be the output for {name}; keep one"
            )
        return candidates[0]


def read_probabilities(
    path: Path | str,
    space: tuple[int, ...],
    classes: int | None = None,
    layout: str | None = None,
    image: Path | None = None,
) -> np.ndarray:
    """The stored values as float32 `(*space, channels)`, resized if coarser, for `as_posterior`.

    `layout` says if the classes come "first" or "last". Given their `image`, they come in its voxel order.
    """
    path, space = Path(path), tuple(space)
    if layout not in (None, "first", "last"):
        raise InputError(f"{OPTION} takes first or last; got {layout!r}")
    stored = read_stored(path)
    values = stored.values if image is None else aligned(stored.values, path, image, same_voxels=False)
    check_numbers(values, path)
    if stored.axes and stored.axes.count("C") == 1 and not stored.planar and values.ndim == len(stored.axes):
        values, layout = np.moveaxis(values, stored.axes.index("C"), -1), "last"
    values = _classes_last(path, without_single_axes(values, len(space) + 1), space, classes, layout)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32).clip(-1e9, 1e9)
    if values.shape[:-1] == space:
        return values
    resized = np.empty((*space, values.shape[-1]), np.float32)
    zoom = np.divide(space, values.shape[:-1])
    for channel in range(values.shape[-1]):
        scipy.ndimage.zoom(
            values[..., channel], zoom, resized[..., channel], order=1, mode="nearest", grid_mode=True
        )
    return resized


def _classes_last(
    path: Path, values: np.ndarray, space: tuple[int, ...], classes: int | None, layout: str | None
) -> np.ndarray:
    shape = size_text(values.shape)
    if values.ndim == len(space):
        values, layout = values[..., None], "last"
    layouts = {"last": values, "first": np.moveaxis(values, 0, -1)}
    views = [view for name, view in layouts.items() if layout in (None, name) and view.ndim == len(space) + 1]
    coarser = [view for view in views if np.less_equal(view.shape[:-1], space).all()]
    scaled = [view for view in coarser if _in_proportion(view.shape[:-1], space)]
    if not scaled and any(_exchanged(view.shape[:-1], space) for view in views):
        raise InputError(
            f"{path}: its shape {shape} has the height and width of an image of {size_text(space)} "
            "exchanged; transpose it"
        )
    # A network may squeeze every image into one square, but hardly into fewer rows than it has classes.
    views = [view for view in coarser if view.shape[:-1] == space] or scaled
    views = views or [view for view in coarser if view.shape[-1] == min(values.shape) or classes or layout]
    if not views:
        raise InputError(
            f"{path}: its shape {shape} does not fit an image of {size_text(space)}; see {OPTION}"
        )
    fitting = [v for v in views if classes in (None, v.shape[-1]) or (classes, v.shape[-1]) == (2, 1)]
    if not fitting:
        count = min(view.shape[-1] for view in views)
        raise InputError(f"{path}: its shape {shape} gives {count} classes, but {classes} are expected")
    if len(fitting) > 1:
        raise InputError(f"{path}: the classes of {shape} could come first or last; say which with {OPTION}")
    return fitting[0]


def _in_proportion(coarse: tuple[int, ...], space: tuple[int, ...]) -> bool:
    """Whether one scale gives `coarse` from `space`, up to rounding."""
    return bool(np.max(np.subtract(coarse, 1) / space) < np.min(np.add(coarse, 1) / space))


def _exchanged(shape: tuple[int, ...], space: tuple[int, ...]) -> bool:
    others = set(itertools.permutations(space)) - {space}
    return len(set(shape)) > 1 and any(_in_proportion(shape, other) for other in others)
