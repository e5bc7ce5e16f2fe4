"""TIFF pictures and stacks, with ImageJ's and OME's axes and spacing."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from s4tc_jax.errors import InputError
from s4tc_jax.io.stored import RGB, Stored, check_size, upright

MICRONS = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0}
MICRONS |= dict.fromkeys(("µm", "μm", "um", "\\u00B5m", "micron", "microns"), 1.0)
DAMAGE = re.compile("invalid page offset|corrupted|failed to reshape|missing|failed to read")


def read_tiff(path: Path) -> Stored:
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        first = file.series[0]
        page = first.keyframe
        # A stack saved page by page is a series per slice; series of other shapes are thumbnails.
        alike = [series for series in file.series if series.shape == first.shape]
        check_size(path, first.shape if len(alike) == 1 else (len(alike), *first.shape))
        if len(alike) == 1:
            values, axes = first.asarray(), first.axes
        elif file.is_ome:
            raise InputError(f"{path}: holds {len(alike)} separate images; save each in its own file")
        else:
            values, axes = np.empty((len(alike), *first.shape), first.dtype), "Q" + first.axes
            for index, series in enumerate(alike):
                values[index] = series.asarray()
        spacing, unit = _spacing(file)
        palette = None
        # ImageJ's colour table only tints the display of measured values.
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not file.is_imagej:
            table = np.asarray(page.colormap).T
            palette = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        if axes in ("YX", "YXS"):
            values = upright(values, page.tags.valueof("Orientation", 1))
    if "S" in axes and page.extrasamples and page.extrasamples[-1] != tifffile.EXTRASAMPLE.UNSPECIFIED:
        samples = np.moveaxis(values, axes.index("S"), 0)
        opaque = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
        if samples[-1].min() == samples[-1].max() == opaque:
            values = np.moveaxis(samples[:-1], 0, axes.index("S"))
    if "S" in axes or "C" in axes:
        axes = re.sub("[QI]", "Z", axes.replace("S", "C"))
    known = set(axes) <= set("TZYXC") and len(set(axes)) == len(axes)
    return Stored(values, axes if known else None, spacing, palette, header=unit)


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


def _spacing(file: Any) -> tuple[dict[str, float] | None, str | None]:
    """Steps by axis, all in the unit of X, and that unit."""
    if file.is_ome:
        pixels = next(ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Pixels")).attrib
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
    return {
        axis: step * MICRONS.get(own, 1) / MICRONS.get(unit or "", 1) for axis, (step, own) in steps.items()
    }, unit


def write_tiff(
    path: Path,
    values: np.ndarray,
    axes: str,
    spacing: tuple[float, ...] | None,
    unit: str | None,
    palette: tuple[RGB, ...] | None,
) -> None:
    """`axes` names the space axes; a further axis of `values` is colour."""
    steps = dict(zip(axes, spacing or (), strict=False))
    colour = values.ndim > len(axes)
    metadata: dict[str, Any] = {"axes": ("TYX" if axes == "TYX" else "ZYX"[-len(axes) :]) + "S" * colour}
    options: dict[str, Any] = {"photometric": "rgb" if colour else "minisblack"}
    if palette:
        table = np.zeros((3, np.iinfo(values.dtype).max + 1), np.uint16)
        table[:, : len(palette)] = np.array(palette).T * 257
        options = {"photometric": "palette", "colormap": table}
    imagej_holds = values.dtype.name in (("uint8",) if colour else ("uint8", "uint16", "int16", "float32"))
    if ".ome." in path.name.lower() or (steps and (palette or not imagej_holds)):
        options["ome"] = True
        for axis, step in steps.items():
            own = "µm" if MICRONS.get(unit or "", 1) == 1 else unit
            metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": own}
    elif steps:
        options |= {"imagej": True, "resolution": (1 / steps["X"], 1 / steps.get("Y", 1))}
        metadata |= {"spacing": steps.get("Z", 1), "unit": (unit or "pixel").replace("µ", "u")}
    tifffile.imwrite(path, values, metadata=metadata, compression="zlib", **options)
