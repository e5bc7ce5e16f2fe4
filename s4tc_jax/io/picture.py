"""PNG, JPEG, BMP and the other 2-D formats of Pillow."""

from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
from PIL.ExifTags import Base

from s4tc_jax.errors import InputError
from s4tc_jax.io.stored import RGB, Stored, check_size, upright

PIL.Image.MAX_IMAGE_PIXELS = None  # Pillow's limit refuses ordinary mosaics; `check_size` takes its place.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "TIFF")


def read_picture(path: Path) -> Stored:
    with PIL.Image.open(path, formats=FORMATS) as file:
        check_size(path, (file.height, file.width, len(file.getbands())))
        lossy = file.format in ("JPEG", "MPO")
        if not lossy and getattr(file, "is_animated", False):
            raise InputError(f"{path}: holds several frames; save a stack as .tif")
        if file.format == "PNG" and file.mode in ("RGB", "RGBA") and ";16" in str(file.tile[0].args):
            values = imagecodecs.png_decode(path.read_bytes())  # Pillow would cut these to 8 bits.
        else:
            values = np.asarray(file.convert("RGB") if file.mode in ("CMYK", "YCbCr") else file)
        palette = None
        if file.mode == "P":
            entries = np.array(file.getpalette(), np.uint8).reshape(-1, 3)
            palette = np.pad(entries, ((0, 256 - len(entries)), (0, 0)))
        values = upright(values, file.getexif().get(Base.Orientation, 1))
    if values.dtype == bool:
        values = values.view(np.uint8) > 0  # Pillow's true is the byte 255.
    alpha = None
    if values.ndim == 3 and values.shape[-1] in (2, 4):
        values, alpha = values[..., :-1], values[..., -1]
    return Stored(values, "YXC"[: values.ndim], palette=palette, alpha=alpha, picture=True, lossy=lossy)


def write_png(path: Path, values: np.ndarray, palette: tuple[RGB, ...] | None) -> None:
    if values.ndim == 3 and values.dtype == np.uint16:
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
        return
    picture = PIL.Image.fromarray(values)
    if palette:
        picture.putpalette(np.array(palette, np.uint8).tobytes())
    picture.save(path)
