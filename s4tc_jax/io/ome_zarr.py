"""Zarr arrays and OME-Zarr images, of either version. The libraries load on first use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.stored import Stored, reading
from s4tc_jax.io.units import in_millimetres
from s4tc_jax.slabs import Box, boxes

TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
NAMES = {"TIME": "T", "CHANNEL": "C", "CHANNELS": "C", "BAND": "C", "LAT": "Y", "LON": "X"}
SMALLEST = 256  # a multiscale ends at the level whose sides are no longer than this
COLOURED = "s4tc_colours"  # marks class numbers that stand for the colours in their metadata


@dataclass(frozen=True)
class Axis:
    """Where the pixels lie along one axis."""

    unit: str | None = None
    scale: float = 1
    translation: float = 0


@dataclass(frozen=True, eq=False)
class ZarrHeader:
    """What labels need to lie on an image's grid."""

    version: int = 3
    axes: dict[str, Axis] = field(default_factory=dict)  # by letter in stored order, if the file names them


def read_zarr(path: Path) -> Stored:
    """The finest level of the one image in a store, left on disk. Named space axes come as TZYX."""
    import zarr

    array, axes, palette = _image(path, zarr.open(path, mode="r"))
    if np.dtype(array.dtype).kind not in "buif" or not array.ndim or not math.prod(array.shape):
        raise InputError(f"{path}: holds {array.dtype} of shape {array.shape}, not an array of real numbers")
    values, letters = Lazy.of(array, lambda: reading(path)), "".join(sorted(axes, key="TCZYX".find))
    nodata = array.attrs.get("_FillValue")
    if not isinstance(nodata, int | float):  # Zarr's own fill value is only what unwritten chunks hold.
        nodata = math.nan if array.fill_value != array.fill_value else None
    unit = axes["X"].unit if "X" in axes else None
    length = in_millimetres(unit)
    spacing = {
        letter: own.scale * ((in_millimetres(own.unit) or length) / length if length else 1)
        for letter, own in axes.items()
        if TYPES[letter] == "space"
    }
    return Stored(
        values.transpose([list(axes).index(letter) for letter in letters]) if axes else values,
        letters or None,
        spacing or None,
        unit,
        ZarrHeader(array.metadata.zarr_format, axes),
        palette,
        nodata=nodata,
        certain=bool(axes),
    )


def _image(path: Path, node: Any) -> tuple[Any, dict[str, Axis], np.ndarray | None]:
    """The array, its axes if they are named, and the colours that its values stand for."""
    attributes = node.attrs.asdict()
    if hasattr(node, "shape"):
        names = getattr(node.metadata, "dimension_names", None) or attributes.get("_ARRAY_DIMENSIONS", ())
        letters = [NAMES.get(str(name).upper(), str(name).upper()) for name in names]
        return node, dict.fromkeys(letters, Axis()) if len(TYPES.keys() & letters) == node.ndim else {}, None
    described = attributes.get("ome", attributes)
    if "multiscales" in described:
        finest, axes = _multiscale(described["multiscales"][0])
        colours = described["image-label"]["colors"] if attributes.get(COLOURED) else None
        return node[finest], axes, colours and np.array([own["rgba"][:3] for own in colours], np.uint8)
    members = {name: own for name, own in node.members() if name != "OME"}
    if len(members) != 1:
        names = ", ".join(sorted(members)[:10]) or "no array"
        raise InputError(f"{path}: holds {names}, and not one image; give the path of the one inside it")
    return _image(path, *members.values())


def _multiscale(description: dict[str, Any]) -> tuple[str, dict[str, Axis]]:
    from yaozarrs import v05

    # Versions 0.4 and 0.5 describe a multiscale alike, and differ in where they keep it.
    multiscale = v05.Multiscale.model_validate({k: own for k, own in description.items() if k != "version"})
    finest, count = multiscale.datasets[0], len(multiscale.axes)
    scale, translation = np.ones(count), np.zeros(count)
    steps: list[Any] = [*finest.coordinateTransformations, *(multiscale.coordinateTransformations or ())]
    for step in steps:
        if step.type == "scale":
            scale, translation = scale * step.scale, translation * step.scale
        else:
            translation = translation + step.translation
    named = [axis.name.upper() for axis in multiscale.axes if axis.type == "space"]
    space = iter(named if set(named) <= set("ZYX") else "ZYX"[-len(named) :])
    letters = [
        next(space) if a.type == "space" else "T" if a.type == "time" else "C" for a in multiscale.axes
    ]
    axes = map(Axis, (axis.unit for axis in multiscale.axes), scale.tolist(), translation.tolist())
    return finest.path, dict(zip(letters, axes, strict=True))


@dataclass(frozen=True)
class Multiscale:
    """An OME-Zarr image that many processes fill, each its own chunks. Its methods take axes as `axes`."""

    path: Path
    axes: str
    stored: str  # the file's axes, among which those that `axes` lacks have length 1
    shapes: tuple[tuple[int, ...], ...]  # of each level
    chunk: tuple[int, ...]

    @classmethod
    def create(
        cls,
        path: Path,
        header: ZarrHeader,
        sizes: dict[str, int],
        chunk: Sequence[int],
        dtype: Any,
        label: dict[str, Any] | None = None,
        coloured: bool = False,
    ) -> "Multiscale":
        """Describes an image of these sizes by letter, and keeps any chunks that `path` already holds.

        `label` is its `image-label` metadata. Only labels get coarser levels.
        """
        import zarr

        letters = dict.fromkeys([*(letter for letter in header.axes if letter != "C"), *sizes])
        stored = "".join(sorted(letters, key=lambda letter: "TC".find(letter) % 3))
        spatial = np.array([TYPES[letter] == "space" for letter in sizes])
        shapes, steps = [np.array(list(sizes.values()))], [np.ones(len(sizes), int)]
        valid = sum(TYPES[letter] == "space" for letter in stored) > 1  # OME has no form for a sequence.
        while label and valid and (shapes[-1] * spatial).max() > SMALLEST:
            steps.append(steps[-1] << (shapes[-1] * spatial > SMALLEST // 2))
            shapes.append(-(-shapes[0] // steps[-1]))
        made = cls(path, "".join(sizes), stored, tuple(tuple(own.tolist()) for own in shapes), tuple(chunk))
        axes = {letter: header.axes.get(letter, Axis()) for letter in stored}
        scales = [made._as_stored(own.tolist(), 1) for own in steps]
        attributes = _described(header.version, axes, scales, label) if valid else {}
        group = zarr.open_group(path, mode="a", zarr_format=header.version)  # type: ignore[arg-type]
        group.update_attributes(attributes | ({COLOURED: True} if coloured else {}))
        nested = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
        options: Any = {"dimension_names": list(stored.lower())} if header.version == 3 else nested
        for level, shape in enumerate(made.shapes):
            if str(level) not in group:
                shape, chunks = (made._as_stored(own, 1) for own in (shape, tuple(map(min, chunk, shape))))
                group.create_array(str(level), shape=shape, chunks=chunks, dtype=dtype, **options)
        return made

    def _as_stored(self, items: Sequence[Any], missing: Any) -> tuple[Any, ...]:
        return tuple(dict(zip(self.axes, items, strict=True)).get(letter, missing) for letter in self.stored)

    def _array(self, level: int) -> Any:
        import zarr

        return zarr.open_array(self.path / str(level), mode="r+")

    def write(self, box: Box, values: np.ndarray, level: int = 0) -> None:
        """Stores the values of a box that is made of whole chunks."""
        order = [self.axes.index(letter) for letter in self.stored if letter in self.axes]
        self._array(level)[self._as_stored(box, 0)] = values.transpose(order)

    def lazy(self, level: int = 0) -> Lazy:
        """What a level holds."""
        kept = Lazy.of(self._array(level))[self._as_stored([slice(None)] * len(self.axes), 0)]
        order = [letter for letter in self.stored if letter in self.axes]
        return kept.transpose([order.index(letter) for letter in self.axes])

    def chunks(self, level: int) -> list[Box]:
        """The boxes of a level's chunks."""
        return boxes(self.shapes[level], self.chunk)

    def shrink(self, level: int, box: Box) -> None:
        """Fills a chunk of a coarser level with every other pixel of the level before."""
        sides = zip(*self.shapes[level - 1 : level + 1], strict=True)
        thinned = self.lazy(level - 1)[tuple(slice(None, None, 1 + (a > b)) for a, b in sides)]
        self.write(box, np.asarray(thinned[box]), level)


def _described(
    version: int, axes: dict[str, Axis], steps: list[tuple[int, ...]], label: dict[str, Any] | None
) -> dict[str, Any]:
    """A group's attributes, for levels that keep every so-manyth pixel."""
    from yaozarrs import v04, v05

    origin = {"type": "translation", "translation": [axis.translation for axis in axes.values()]}
    scales = (np.multiply([axis.scale for axis in axes.values()], own).tolist() for own in steps)
    multiscale = {
        "axes": [{"name": a.lower(), "type": TYPES[a], "unit": own.unit} for a, own in axes.items()],
        "datasets": [
            {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}, origin]}
            for level, scale in enumerate(scales)
        ],
    }
    models = v05 if version == 3 else v04
    described = (models.LabelImage if label else models.Image).model_validate(
        {"multiscales": [multiscale]} | ({"image-label": label} if label else {})
    )
    attributes = described.model_dump(mode="json", by_alias=True, exclude_none=True)
    return {"ome": attributes} if version == 3 else attributes
