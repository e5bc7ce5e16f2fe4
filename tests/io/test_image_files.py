import struct
import subprocess
import sys
import tracemalloc
import zlib

import imagecodecs
import nibabel
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from numpy.testing import assert_array_equal

from s4tc_jax.errors import InputError
from s4tc_jax.io.images import match_channels, read_image, true_channels


def noise(*shape, dtype=np.uint8, high=256):
    return np.random.default_rng(0).integers(0, high, shape).astype(dtype)


def save(path, values, **options):
    if path.suffix == ".npy":
        np.save(path, values)
    elif ".nii" in path.name:
        nibabel.Nifti1Image(values, np.eye(4)).to_filename(path)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values, **options)
    else:
        PIL.Image.fromarray(values).save(path, **options)
    return path


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.tif", "a.npy", "é, [1] #.png"])
@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3), (1, 7), (1, 1, 3)])
def test_lossless_formats(tmp_path, name, shape):
    image = read_image(save(tmp_path / name, noise(*shape)))
    assert_array_equal(image.values, np.atleast_3d(noise(*shape)), strict=True)
    assert image.spacing is None


def test_webp(tmp_path):
    assert_array_equal(
        read_image(save(tmp_path / "a.webp", noise(9, 7, 3), lossless=True)).values, noise(9, 7, 3)
    )


def test_lzw_with_dpi(tmp_path):
    image = read_image(save(tmp_path / "a.tif", noise(9, 7, 3), compression="lzw", resolution=(72, 300)))
    assert_array_equal(image.values, noise(9, 7, 3))
    assert image.spacing is None


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.JPG", "a.png"])
def test_exif_rotation_is_as_viewers_show_it(tmp_path, orientation, name):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / name, noise(9, 7, 3), exif=exif)
    with PIL.Image.open(path) as file:
        assert_array_equal(read_image(path).values, PIL.ImageOps.exif_transpose(file))


def test_alpha_palette_and_grey_as_rgb(tmp_path):
    assert_array_equal(read_image(save(tmp_path / "a.png", noise(9, 7, 4))).values, noise(9, 7, 4)[..., :3])
    assert_array_equal(read_image(save(tmp_path / "b.png", noise(9, 7, 2))).values, noise(9, 7, 2)[..., :1])
    paletted = PIL.Image.fromarray(noise(9, 7, 3)).quantize(8)
    for name in ("c.png", "c.tif", "c.bmp"):
        paletted.save(tmp_path / name)
        assert_array_equal(read_image(tmp_path / name).values, paletted.convert("RGB"))
    grey = read_image(save(tmp_path / "d.png", noise(9, 7, 1).repeat(3, -1)))
    assert true_channels(grey.values) == 1
    assert_array_equal(match_channels(grey, 1), noise(9, 7, 1))
    assert_array_equal(match_channels(grey, 3), grey.values)


def test_one_bit_is_black_and_white(tmp_path):
    bits = noise(9, 7) > 128
    assert_array_equal(read_image(save(tmp_path / "a.png", bits)).values[..., 0], 255 * bits)


def test_tiff_keeps_a_fourth_band_unless_it_is_opaque_alpha(tmp_path):
    bands = noise(9, 7, 4)
    assert_array_equal(read_image(save(tmp_path / "a.tif", bands, photometric="rgb")).values, bands)
    bands[..., 3] = 255
    assert_array_equal(read_image(save(tmp_path / "b.tif", bands, photometric="rgb")).values, bands[..., :3])


def test_other_channel_count_gives_both(tmp_path):
    with pytest.raises(InputError, match=r"a\.png: has 3 channels, but the model takes 1"):
        match_channels(read_image(save(tmp_path / "a.png", noise(9, 7, 3))), 1)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png(tmp_path, channels):
    values = noise(9, 7, channels, dtype=np.uint16, high=4096)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    assert_array_equal(read_image(tmp_path / "a.png").values, values[..., : 1 if channels < 3 else 3])


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "a.nii.gz"])
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64", ">i2"])
def test_negative_and_float_values_are_kept(tmp_path, name, dtype):
    values = (noise(9, 7, dtype=float) * 7.3 - 900).astype(dtype)
    read = read_image(save(tmp_path / name, values)).values
    assert_array_equal(read[..., 0], values)
    assert read.dtype == np.dtype(dtype).newbyteorder("=")


def test_scaled_nifti(tmp_path):
    file = nibabel.Nifti1Image(noise(5, 6, 7, 2, dtype=np.int16), np.diag([1, 2, 3, 1]))
    file.header.set_slope_inter(0.5, -10)
    file.to_filename(tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    assert_array_equal(image.values, noise(5, 6, 7, 2, dtype=np.float32) / 2 - 10, strict=True)
    assert image.spacing == (1, 2, 3)


def test_stack_spacing_is_in_one_unit(tmp_path):
    notes = {"axes": "ZCYX", "spacing": 2000, "unit": "um", "zunit": "nm"}
    image = read_image(
        save(tmp_path / "a.tif", noise(3, 2, 9, 7), imagej=True, resolution=(4, 2), metadata=notes)
    )
    assert_array_equal(image.values, np.moveaxis(noise(3, 2, 9, 7), 1, -1))
    assert image.spacing == pytest.approx((2, 0.5, 0.25))
    notes = {
        "axes": "ZYX",
        "PhysicalSizeX": 1,
        "PhysicalSizeY": 2,
        "PhysicalSizeZ": 3,
        "PhysicalSizeZUnit": "mm",
    }
    image = read_image(save(tmp_path / "b.ome.tif", noise(3, 9, 7), metadata=notes), ndim=2, channels=3)
    assert (image.space, image.spacing) == ((3, 9, 7), (3000, 2, 1))


def test_stack_saved_page_by_page(tmp_path):
    for page in noise(6, 9, 7):
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    assert_array_equal(read_image(tmp_path / "a.tif").values[..., 0], noise(6, 9, 7))


@pytest.mark.parametrize(
    ("shape", "hints", "expected"),
    [
        ((50,), {}, (50, 1)),
        ((50, 3), {"ndim": 1}, (50, 3)),
        ((3, 50), {"space": (50,)}, (50, 3)),
        ((50, 3), {"axes": "xc"}, (50, 3)),
        ((9, 7, 40), {"ndim": 2}, (9, 7, 40)),
        ((9, 7, 40), {}, (9, 7, 40, 1)),
        ((40, 9, 7), {"ndim": 2, "channels": 40}, (9, 7, 40)),
        ((3, 9, 7), {"space": (9, 7)}, (9, 7, 3)),
        ((3, 9, 7), {"space": (3, 9, 7)}, (3, 9, 7, 1)),
        ((3, 9, 7), {"axes": "CYX", "ndim": 3}, (9, 7, 3)),
        ((9, 7), {"axes": "CYX"}, (9, 7, 1)),
        ((2, 5, 9, 7), {"ndim": 3}, (5, 9, 7, 2)),
    ],
)
def test_hints_settle_axes(tmp_path, shape, hints, expected):
    assert read_image(save(tmp_path / "a.npy", noise(*shape)), **hints).values.shape == expected


@pytest.mark.parametrize("axes", [None, "YX", "YYX", "ABC"])
@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
def test_untold_axes_name_the_option(tmp_path, name, axes):
    with pytest.raises(InputError, match=r"data\.axes=.*--axes"):
        read_image(save(tmp_path / name, noise(3, 9, 7), photometric="minisblack"), axes)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_values(tmp_path, value):
    with pytest.raises(InputError, match=r"a\.npy: holds NaN or infinity"):
        read_image(save(tmp_path / "a.npy", np.array([1, value, 2])))


@pytest.mark.parametrize(
    "values", [np.zeros((0, 4)), np.array(["a"]), np.array([{}]), np.ones(3, complex), 1]
)
def test_arrays_that_are_no_image(tmp_path, values):
    with pytest.raises(InputError, match=r"a\.npy"):
        read_image(save(tmp_path / "a.npy", values))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif", "a.npy", "a.nii", "a.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_truncated(tmp_path, name, share):
    path = save(tmp_path / name, noise(64, 64))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_image(path)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_truncated_stack_is_not_read_as_fewer_slices(tmp_path, options, compression):
    path = save(tmp_path / "a.tif", noise(8, 32, 32), compression=compression, **options)
    whole = path.read_bytes()
    for size in range(500, 8000, 500):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"a\.tif"):
            read_image(path, ndim=3)


def test_size_limit_is_read_from_the_header(tmp_path):
    data = bytearray(save(tmp_path / "a.png", noise(4, 4, 3)).read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.png.*past the limit"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.nii", "a.nii.gz"])
def test_a_volume_is_read_in_about_its_own_size(tmp_path, name):
    path = save(tmp_path / name, np.zeros((256, 256, 256), np.int16))
    tracemalloc.start()
    size = read_image(path).values.nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * size


def test_evaluate_starts_without_jax():
    code = "import sys, s4tc_jax.cli.evaluate; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("unit", "step", "expected"),
    [("um", 0.5, (5e-4, 5e-4)), ("nm", 500, (5e-4, 5e-4)), ("inch", 1 / 72, None)],
)
def test_spacing_compares_across_units(tmp_path, unit, step, expected):
    options = {"imagej": True, "resolution": (1 / step, 1 / step), "metadata": {"unit": unit}}
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8), np.uint8), **options)
    assert read_image(tmp_path / "a.tif").millimetres == pytest.approx(expected)


@pytest.mark.parametrize(
    ("magic", "shape"), [("P2", (9, 7)), ("P5", (9, 7)), ("P3", (9, 7, 3)), ("P6", (9, 7, 3))]
)
@pytest.mark.parametrize("maximum", [2, 255, 4095, 65535])
def test_pgm_and_ppm_keep_their_numbers(tmp_path, magic, shape, maximum):
    values = noise(*shape, dtype=">u2" if maximum > 255 else "u1", high=maximum + 1)
    body = values.tobytes() if magic > "P3" else " ".join(map(str, values.ravel())).encode()
    (tmp_path / "a.ppm").write_bytes(f"{magic}\n# note\n7 9\n{maximum}\n".encode() + body)
    assert_array_equal(read_image(tmp_path / "a.ppm").values, np.atleast_3d(values))


@pytest.mark.parametrize(
    ("shape", "channels", "expected"),
    [
        ((6, 20, 24), 1, (6, 20, 24, 1)),
        ((60, 20, 24), 1, (60, 20, 24, 1)),
        ((20, 24, 12), 1, (20, 24, 12)),
        ((6, 20, 24, 3), 3, (6, 20, 24, 3)),
        ((6, 3, 20, 24), 3, (6, 20, 24, 3)),
        ((1, 1, 20, 24, 1), 1, (20, 24, 1)),
    ],
)
def test_a_stack_for_a_flat_model_is_told_from_bands(tmp_path, shape, channels, expected):
    assert read_image(save(tmp_path / "a.npy", noise(*shape)), None, 2, channels).values.shape == expected


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_pillows_size_guard_stays_on_and_does_not_bind_us(tmp_path, monkeypatch, name):
    assert PIL.Image.MAX_IMAGE_PIXELS
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 4)
    assert read_image(save(tmp_path / name, noise(9, 7, 3))).space == (9, 7)
