"""How much of an image each class takes, in pixels and in the file's own unit."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from s4tc_jax.io.coding import Coding, name_of
from s4tc_jax.io.images import Image
from s4tc_jax.io.tiff import TiffHeader
from s4tc_jax.io.units import symbol

HEADER = ("file", "slice", "class", "value", "pixels", "size", "unit")
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}  # by TIFF's code


def area_rows(counts: Any, coding: Coding, image: Image, place: str = "") -> Iterator[list[object]]:
    """A row of `HEADER` for each class, from the pixels by class number of one image or slice."""
    size, unit = _pixel_size(image)
    for number, (name, value) in enumerate(zip(coding.names, coding.values, strict=True)):
        measured = [f"{counts[number] * size:.7g}", unit] if unit else ["", ""]
        yield [
            image.path.name,
            place,
            name,
            value if isinstance(value, int) else name_of(value),
            counts[number],
            *measured,
        ]


def _pixel_size(image: Image) -> tuple[float, str | None]:
    header, ndim = image.stored.header, len(image.space)
    if image.spacing and (unit := symbol(image.stored.unit)):
        return math.prod(image.spacing), f"{unit}^{ndim}"
    if isinstance(header, TiffHeader) and ndim == 2:
        if header.affine is not None:
            return abs(np.linalg.det(header.affine)), "map unit^2"
        if header.resolution and header.resolution[2] in RESOLUTION_UNITS:
            (across, per_x), (down, per_y), code = header.resolution
            return per_x * per_y / (across * down), f"{RESOLUTION_UNITS[code]}^2"
    return 1, None
