"""GeoTIFF: where the pixels lie, and which of them hold no data."""

from typing import Any

import numpy as np

SCALE, TIE_POINTS, MATRIX, NODATA = 33550, 33922, 34264, 42113
KEYS, DOUBLES, TEXTS, POLYNOMIALS = 34735, 34736, 34737, 50844


def georeferencing(page: Any) -> tuple[tuple[Any, ...], ...]:
    """A page's georeferencing, as tifffile's `extratags`."""
    codes = (SCALE, TIE_POINTS, MATRIX, KEYS, DOUBLES, TEXTS, POLYNOMIALS)
    return tuple(page.tags[code].astuple() for code in codes if code in page.tags)


def affine_of(page: Any) -> np.ndarray | None:
    """The `(4, 4)` map from row and column to map coordinates, if the page has one."""
    matrix, scale, tie = map(page.tags.valueof, (MATRIX, SCALE, TIE_POINTS))
    affine = np.eye(4)
    if matrix is not None:
        affine[:2] = np.reshape(matrix, (4, 4))[:2, [1, 0, 2, 3]]
    elif scale is not None and tie is not None:
        column, row, _, east, north = tie[:5]
        affine[:2] = [[0, scale[0], 0, east - column * scale[0]], [-scale[1], 0, 0, north + row * scale[1]]]
    else:
        return None
    return affine


def nodata_of(page: Any) -> float | None:
    """The value that GDAL's tag marks as missing."""
    text = str(page.tags.valueof(NODATA, "")).strip()
    return float(text.replace(",", ".")) if text else None


def nodata_tag(value: int) -> tuple[Any, ...]:
    """GDAL's tag, as one of tifffile's `extratags`."""
    return NODATA, "s", 0, str(value), True


def is_nodata(values: np.ndarray, nodata: float) -> np.ndarray:
    """Which pixels `(*space,)` of `(*space, channels)` the tagged value marks as missing."""
    if np.isnan(nodata):
        missing = np.isnan(values)
    elif abs(nodata) > 1e30:  # The tag is text, and often float32's limit rounded to a few digits.
        missing = values <= np.float64(0.99 * nodata) if nodata < 0 else values >= np.float64(0.99 * nodata)
    else:
        missing = values == nodata
    # Black or white in one band of several is an ordinary measurement.
    return missing.all(-1) if nodata == 0 or values.dtype == np.uint8 else missing.any(-1)
