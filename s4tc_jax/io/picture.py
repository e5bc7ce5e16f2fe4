"""PNG, JPEG, BMP and the other 2-D formats of Pillow."""

import math
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import PIL.Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import Base
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from s4tc_jax.errors import InputError
from s4tc_jax.io.stored import RGB, Stored, check_size, upright


def read_picture(path: Path) -> Stored:
    """Upright values `(Y, X)` or `(Y, X, colours)` at full precision, with alpha and palette kept apart."""
    with path.open("rb") as stream, _opened(stream) as file:
        check_size(path, (file.height, file.width, len(file.getbands())))
        if getattr(file, "is_animated", False):
            raise InputError(f"{path}: holds several frames; save a stack as .tif")
        values = upright(_pixels(file, path), file.getexif().get(Base.Orientation, 1))
        palette, alpha, clear = None, None, file.info.get("transparency")
        if file.mode == "P":
            entries = np.array(file.getpalette(), np.uint8).reshape(-1, 3)
            palette = np.pad(entries, ((0, 256 - len(entries)), (0, 0)))
    if values.dtype == bool:
        values = values.view(np.uint8) > 0  # Pillow's true is the byte 255.
    elif values.ndim == 3 and values.shape[-1] in (2, 4):
        values, alpha = values[..., :-1], values[..., -1]
    elif isinstance(clear, bytes):  # an opacity for each entry of the palette
        alpha = np.frombuffer(clear.ljust(256, b"\xff"), np.uint8)[values]
    elif clear is not None:  # one value or colour that is clear
        alpha = (np.atleast_3d(values) != clear).any(-1).view(np.uint8)
    lossy = file.format == "JPEG"
    return Stored(values, "YXC"[: values.ndim], palette=palette, alpha=alpha, picture=True, lossy=lossy)


def _opened(stream: IO[bytes]) -> Any:
    """`PIL.Image.open` refuses ordinary mosaics, and its limit can be lifted only for the whole process."""
    for kind in (PngImageFile, JpegImageFile, BmpImageFile, GifImageFile, PpmImageFile, TiffImageFile):
        with suppress(SyntaxError):  # Pillow's sign for another format
            return kind(stream)
        stream.seek(0)
    return WebPImageFile(stream)


def _pixels(file: Any, path: Path) -> np.ndarray:
    """Pillow would cut 16-bit colour to 8 bits, and stretch PGM and PPM to their stated maximum."""
    if file.format == "PNG" and file.mode in ("RGB", "RGBA") and ";16" in str(file.tile[0].args):
        return imagecodecs.png_decode(path.read_bytes())
    if file.format != "PPM" or file.mode not in ("L", "I", "RGB"):
        return np.asarray(file.convert("RGB") if file.mode in ("CMYK", "YCbCr") else file)
    codec, _, offset, arguments = file.tile[0]
    shape = (file.height, file.width, *[3] * (file.mode == "RGB"))
    dtype = ">u2" if file.mode == "I" or (codec != "raw" and arguments[-1] > 255) else "u1"
    separator = " " * (codec == "ppm_plain")
    with path.open("rb") as stream:
        stream.seek(offset)
        values = np.fromfile(stream, int if separator else dtype, math.prod(shape), separator)
    return values.astype(dtype, copy=False).reshape(shape)


def write_png(path: Path, values: np.ndarray, palette: tuple[RGB, ...] | None) -> None:
    """Writes `(Y, X)` or `(Y, X, 3)` of 1, 8 or 16 bits."""
    if values.ndim == 3 and values.dtype == np.uint16:
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
        return
    picture = PIL.Image.fromarray(values)
    if palette:
        picture.putpalette(np.array(palette, np.uint8).tobytes())
    picture.save(path, compress_type=zlib.Z_RLE)  # Labels are runs, and no search finds much more.
