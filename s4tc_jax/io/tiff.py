"""TIFF pictures and stacks, with ImageJ's and OME's axes and spacing."""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from s4tc_jax.errors import InputError
from s4tc_jax.io import geotiff
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.stored import RGB, Stored, check_size, reading, upright
from s4tc_jax.io.units import NO_SIZE, in_millimetres, symbol
from s4tc_jax.slabs import boxes

DAMAGE = re.compile(
    "invalid page offset|(?<!shaped series metadata or )corrupted|failed to reshape|missing|failed to read"
)
FINEST_PRINT = 2400  # dots per inch; a resolution beyond it is a microscope's
LARGE = 2**26  # values, beyond which a tiled file may stay on disk
TILE, SHRINK = 512, 4  # of what is written a piece at a time: a tile's side, and the step between overviews
FROM_YCBCR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], "f4")  # ITU-R BT.601


@dataclass(frozen=True, eq=False)
class TiffHeader:
    """What places a TIFF's pixels, beside its spacing."""

    ome: bool = False
    imagej: bool = False
    resolution: tuple[Any, ...] = ()  # across, down and their unit, where plain tags give a pixel size
    georeferencing: tuple[tuple[Any, ...], ...] = ()
    affine: np.ndarray | None = None  # (4, 4), from row and column to the map
    interval: float | None = None  # between the frames of ImageJ's time series


def read_tiff(path: Path, lazily: bool = False) -> Stored:
    """The file's largest image or stack. CMYK and YCbCr become RGB. `lazily` is as for `read_stored`."""
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        first = _largest(file)
        page = first.keyframe
        # A stack saved page by page is a series per slice.
        alike = [one for one in file.series if one.shape == first.shape and not one.keyframe.is_mask]
        header, mask = _header(file, page), _internal_mask(file, page)
        if lazily and len(alike) == 1 and _readable_in_pieces(first):
            (values, valid), axes, alpha = _on_disk(path, file, first, mask, header), first.axes, None
        else:
            values, axes = _joined(path, file, alike)
            if axes in ("YX", "YXS"):
                values = upright(values, page.tags.valueof("Orientation", 1))
            valid, alpha = None if mask is None else mask.asarray() > 0, None
            if "S" in axes:
                samples, alpha = _colours(np.moveaxis(values, axes.index("S"), -1), page, header)
                values = np.moveaxis(samples, -1, axes.index("S"))
            if alpha is not None and values.shape[axes.index("S")] < page.samplesperpixel:
                valid = alpha > 0 if valid is None else valid & (alpha > 0)
        named = header.ome or header.imagej or "axes" in (file.shaped_metadata or [{}])[0]
        return Stored(
            values,
            _letters(axes),
            *_spacing(file),
            header,
            _palette(page, header),
            alpha,
            geotiff.nodata_of(page),
            valid,
            planar=axes == "SYX" and not (named or header.georeferencing),
            white=_white(page, header),
            inverting_table=page.photometric == PHOTOMETRIC.MINISWHITE and header.imagej,
            lossy=page.compression == COMPRESSION.JPEG,
        )


def _joined(path: Path, file: Any, alike: list[Any]) -> tuple[Any, str]:
    """The values of these series, and their axes."""
    first = alike[0]
    check_size(path, first.shape if len(alike) == 1 else (len(alike), *first.shape))
    if len(alike) == 1:
        return first.asarray(), first.axes
    if file.is_ome:
        raise InputError(f"{path}: holds {len(alike)} separate images; save each in its own file")
    values = np.empty((len(alike), *first.shape), first.dtype)
    for index, series in enumerate(alike):
        values[index] = series.asarray()
    return values, "Q" + first.axes


def _readable_in_pieces(series: Any) -> bool:
    """Whether it is large and tiled, and a tile needs no turning or change of colour space."""
    page = series.keyframe
    coded = page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR)
    plain = page.tags.valueof("Orientation", 1) == 1 and (not coded or page.compression == COMPRESSION.JPEG)
    whole = len(page.dataoffsets) == math.prod(page.chunked) and (_letters(series.axes) or "").count("C") < 2
    return bool(series.size > LARGE and page.is_tiled and plain and whole)


def _on_disk(path: Path, file: Any, series: Any, mask: Any, header: TiffHeader) -> tuple[Any, Any]:
    """A series' values and which are valid. A thin sample decides whether the last band is alpha."""
    import zarr

    def opened(own: Any) -> Lazy:
        # The store opens the file again, and keeps it for as long as the array lasts.
        store = tifffile.imread(path, aszarr=True, series=file.series.index(own), level=0)
        return Lazy.of(zarr.open_array(store, mode="r"), lambda: reading(path))

    values, page = opened(series), series.keyframe
    valid = None if mask is None or series.axes.strip("S") != "YX" else opened(mask).mapped(np.bool_, 2)
    if page.extrasamples:
        axis = series.axes.index("S")
        samples = np.moveaxis(values, axis, -1)  # type: ignore[type-var]
        thin = np.asarray(samples[tuple(slice(None, None, -(-side // 8)) for side in samples.shape[:-1])])
        if _colours(thin, page, header)[0].shape != thin.shape:
            values = np.moveaxis(samples[..., :-1], -1, axis)  # type: ignore[type-var]
            if valid is None and header.georeferencing and samples.ndim == 3:
                valid = samples[..., -1].mapped(np.bool_, 2)
    return values, valid


def read_placement(path: Path) -> tuple[np.ndarray | None, bool]:
    """From the tags alone: a GeoTIFF's `(4, 4)` affine, and whether any pixel may be marked as missing."""
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        page = _largest(file).keyframe
        marked = geotiff.nodata_of(page) is not None or _internal_mask(file, page) is not None
        return geotiff.affine_of(page), marked or bool(page.extrasamples and geotiff.georeferencing(page))


def _largest(file: Any) -> Any:
    """The other series are thumbnails, overviews and masks."""
    return max((series for series in file.series if not series.keyframe.is_mask), key=lambda one: one.size)


def _internal_mask(file: Any, page: Any) -> Any:
    size = page.imagelength, page.imagewidth
    return next((one for one in file.series if one.keyframe.is_mask and one.shape == size), None)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile only logs that a stack is cut short, and returns the slices it found."""
    reader = threading.get_ident()
    damage = []

    def note(record: logging.LogRecord) -> bool:
        if record.thread == reader and DAMAGE.search(record.getMessage()):
            damage.append(record)
        return record.thread != reader

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if damage:
        raise ValueError("part of the file is missing")


def _letters(axes: str) -> str | None:
    """C for colours and wavelengths. Q and I are tifffile's for axes that the file does not name."""
    axes = re.sub("[SE]", "C", axes)
    if "C" in axes:
        for letter in "ZT":
            axes = axes if letter in axes else re.sub("[QI]", letter, axes, count=1)
    space = axes.replace("C", "")
    return axes if len(set(space) - set("QI")) == len(space) else None


def _colours(samples: np.ndarray, page: Any, header: TiffHeader) -> tuple[np.ndarray, np.ndarray | None]:
    """`(..., samples)` as RGB or bands, and a picture's alpha `(Y, X)` if it is not opaque."""
    full, alpha = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1, None
    if page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED:
        last = samples[..., -1]
        opaque = last.min() == last.max() == full
        alpha = None if opaque or last.ndim > 2 else last
        # Writers mark any fourth band as alpha, so it stays unless it is opaque, or is a map's outline.
        if opaque or (header.georeferencing and alpha is not None and np.isin(last, (0, full)).all()):
            samples = samples[..., :-1]
    decoded = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and page.planarconfig == 1
    if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[-1] == 4:
        colours = (full - samples[..., :3]) * (1 - samples[..., 3:] / np.float32(full))
    elif page.photometric == PHOTOMETRIC.YCBCR and samples.shape[-1] == 3 and not decoded:
        colours = (samples - np.array([0, 1, 1], "f4") * ((full + 1) // 2)) @ FROM_YCBCR
    else:
        return samples, alpha
    return (colours if full == 1 else colours.round().clip(0, full)).astype(samples.dtype), alpha


def _palette(page: Any, header: TiffHeader) -> np.ndarray | None:
    if page.photometric != PHOTOMETRIC.PALETTE or header.imagej:  # ImageJ's only tints measured values.
        return None
    table = np.asarray(page.colormap).T
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)


def _white(page: Any, header: TiffHeader) -> int | None:
    if page.photometric != PHOTOMETRIC.MINISWHITE or header.imagej:
        return None
    return {"f": 1, "i": -1}.get(page.dtype.kind, 2**page.bitspersample - 1)


def _header(file: Any, page: Any) -> TiffHeader:
    tags = (*map(page.tags.valueof, ("XResolution", "YResolution")), page.resolutionunit)
    metric = page.resolutionunit not in (RESUNIT.NONE, RESUNIT.INCH) and page.resolution != (1, 1)
    resolution = tags if None not in tags and (metric or min(page.resolution) > FINEST_PRINT) else ()
    interval = (file.imagej_metadata or {}).get("finterval")
    return TiffHeader(
        file.is_ome,
        file.is_imagej,
        resolution,
        geotiff.georeferencing(page),
        geotiff.affine_of(page),
        interval,
    )


def _spacing(file: Any) -> tuple[dict[str, float] | None, str | None]:
    """Steps by axis, all in the unit of X, and that unit."""
    if file.is_ome:
        # A BinaryOnly member has no Pixels.
        pixels = next(
            (e.attrib for e in ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Pixels")), {}
        )
        steps = {
            axis: (float(pixels[f"PhysicalSize{axis}"]), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
            for axis in "ZYX"
            if f"PhysicalSize{axis}" in pixels
        }
    elif file.is_imagej:
        notes = file.imagej_metadata
        across, down = file.pages.first.resolution
        unit = notes.get("unit")
        if not (across and down) or (unit is None and "spacing" not in notes and across == down == 1):
            return None, None
        steps = {
            "Z": (abs(float(notes.get("spacing", 1))), notes.get("zunit", unit)),
            "Y": (1 / down, notes.get("yunit", unit)),
            "X": (1 / across, unit),
        }
    else:
        return None, None
    unit = steps.get("X", (1, None))[1]
    length = in_millimetres(unit)
    return {
        axis: step * (in_millimetres(own) or length) / length if length else step
        for axis, (step, own) in steps.items()
    }, unit


def has_pixel_size(stored: Stored) -> bool:
    """Whether a 2-D TIFF is placed or measured, which PNG could not record."""
    measured = "X" in (stored.spacing or {}) and stored.unit and stored.unit not in NO_SIZE
    return bool(stored.header.georeferencing or stored.header.resolution or measured)


def write_tiff(
    path: Path,
    values: Any,
    axes: str,
    like: Stored,
    table: tuple[RGB, ...] | None = None,
    nodata: int | None = None,
) -> None:
    """Writes `values` with the pixel size and georeferencing of `like`.

    `axes` has a letter for each axis, with S for colours and C for channels. `table` colours the values.
    `Lazy` values are written a tile at a time, and a single picture of them gets overviews.
    """
    header = like.header if isinstance(like.header, TiffHeader) else TiffHeader()
    steps = {axis: step for axis, step in (like.spacing or {}).items() if axis in axes}
    metadata: dict[str, Any] = {"axes": axes}
    options: dict[str, Any] = {"photometric": "rgb" if "S" in axes else "minisblack"}
    if table:
        colormap = np.zeros((3, np.iinfo(values.dtype).max + 1), np.uint16)
        colormap[:, : len(table)] = np.array(table).T * 257
        options = {"photometric": "palette", "colormap": colormap}
    if header.resolution:
        options |= {"resolution": header.resolution[:2], "resolutionunit": header.resolution[2]}
    types = ("uint8",) if table or "S" in axes else ("uint8", "uint16", "int16", "float32")
    imagej_holds = values.dtype.name in types and re.fullmatch("T?Z?C?YXS?", axes)
    ome = header.ome or ".ome." in path.name.lower() or (steps and not imagej_holds)
    if ome and set(axes) <= set("TZCYXS"):
        options["ome"] = True
        for axis, step in steps.items():
            own = symbol(like.unit) or "pixel"
            metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": own}
    elif imagej_holds and (steps or header.imagej):
        options["imagej"] = True
        metadata |= {"finterval": header.interval} if header.interval else {}
        if steps:
            options["resolution"] = 1 / steps["X"], 1 / steps["Y"]
            unit = re.sub(r"[^ -~]", lambda letter: f"\\u{ord(letter[0]):04X}", like.unit or "pixel")
            metadata |= {"spacing": steps.get("Z", 1), "unit": unit}
    else:
        # A map's channels are the bands of one page.
        options |= {"ome": False} | ({"planarconfig": "separate"} if axes == "CYX" else {})
    tags = [*header.georeferencing, *([] if nodata is None else [geotiff.nodata_tag(nodata)])]
    options |= {"metadata": metadata, "compression": "zlib", "extratags": tags}
    if isinstance(values, Lazy):
        _write_tiled(path, values, axes, options)
    else:
        tifffile.imwrite(path, values, **options)


def _write_tiled(path: Path, values: Lazy, axes: str, options: dict[str, Any]) -> None:
    levels, kind = [values], {name: options.pop(name) for name in ("ome", "imagej") if name in options}
    while axes.rstrip("S") == "YX" and not kind.get("imagej") and max(levels[-1].shape) > SHRINK * TILE:
        levels.append(levels[-1][::SHRINK, ::SHRINK])
    side = [TILE if axis in "YX" else 1 for axis in axes.rstrip("S")]
    look: Any = {
        name: options[name] for name in ("photometric", "colormap", "compression") if name in options
    }
    first: Any = options | {"subifds": len(levels) - 1 or None}
    # Labels compress well, but only their plain size is known beforehand.
    with tifffile.TiffWriter(path, bigtiff=values.size * values.dtype.itemsize > 2**32, **kind) as file:
        for own, settings in zip(levels, [first, *[look | {"subfiletype": 1}] * len(levels)], strict=False):
            tiles = (
                np.asarray(own[box])[(0,) * (len(side) - 2)] for box in boxes(own.shape[: len(side)], side)
            )
            file.write(tiles, shape=own.shape, dtype=own.dtype, tile=(TILE, TILE), **settings)
