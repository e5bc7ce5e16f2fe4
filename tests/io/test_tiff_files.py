"""TIFF's colour models, pages, units and georeferencing, and what labels keep of them."""

import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from s4tc_jax.data.dataset import input_of
from s4tc_jax.errors import InputError
from s4tc_jax.io.areas import area_rows
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.images import read_image
from s4tc_jax.io.infer_classes import infer_classes
from s4tc_jax.io.label_files import write_channels, write_labels
from s4tc_jax.io.masks import read_labels, tally_files
from s4tc_jax.io.ownership import claim
from s4tc_jax.io.raw_labels import count_labels

RGB = np.random.default_rng(0).integers(1, 255, (16, 24, 3), np.uint8)
GREY, LABELS = RGB[..., 0], RGB[..., 1] % 2
HOLE = np.pad(np.ones((3, 4), bool), ((0, 13), (0, 20)))
CODING = Coding.of_values("ab", [0, 1])


def geo(east=5e5, nodata=None):
    tags = [
        (33550, "d", 3, (10, 20, 0), True),
        (33922, "d", 6, (0, 0, 0, east, 4e6, 0), True),
        (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633), True),
        (34737, "s", 0, "WGS 84|", True),
    ]
    return {"metadata": None, "extratags": tags + [(42113, "s", 0, nodata, True)] * bool(nodata)}


@pytest.fixture
def save(tmp_path):
    def saved(values, name="a.tif", **options):
        tifffile.imwrite(tmp_path / name, values, **options)
        return tmp_path / name

    return saved


def labelled(like, labels=LABELS, coding=CODING):
    with claim(like.path.parent / "out") as folder:
        return write_labels(folder, labels, coding, like)


def test_white_is_zero(save):
    for values in (GREY, GREY * np.uint16(257)):
        assert_array_equal(read_image(save(~values, photometric="miniswhite")).values[..., 0], values)
    masks = [
        save(255 * LABELS),
        save(LABELS == 0, "bit.tif", photometric="miniswhite"),
        save(~(255 * LABELS), "byte.tif", photometric="miniswhite"),
    ]
    coding, _ = infer_classes(tally_files(masks), None)
    for mask in masks:
        assert_array_equal(read_labels(mask, coding), LABELS)
    assert_array_equal(read_labels(save(LABELS, photometric="miniswhite"), CODING), LABELS)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr"])
def test_colour_models_agree_with_pillow(tmp_path, mode):
    picture = PIL.Image.fromarray(np.dstack([RGB, GREY[::-1]][: 1 + (mode == "CMYK")]), mode)
    picture.save(tmp_path / "a.tif")
    assert_allclose(read_image(tmp_path / "a.tif").values, np.asarray(picture.convert("RGB"), int), atol=1)


def test_jpeg_compression_is_not_converted_twice(save):
    flat = np.broadcast_to(np.uint8([200, 40, 90]), RGB.shape)
    assert_allclose(read_image(save(flat, compression="jpeg")).values, flat.astype(int), atol=3)


@pytest.mark.parametrize("metadata", [None, {}])
def test_a_thumbnail_comes_first(save, metadata):
    save(RGB[::4, ::4], subfiletype=1, metadata=metadata)
    assert_array_equal(read_image(save(RGB, append=True, metadata=metadata)).values, RGB)


def test_a_binary_only_member(save):
    description = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
        '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:1"/></OME>'
    )
    path = save(GREY, "a.ome.tif", description=description, metadata=None)
    assert_array_equal(read_image(path).values[..., 0], GREY)


@pytest.mark.parametrize("shape", [(2, 3), (2, 1)])
def test_other_stack_axes_are_kept(save, shape):
    labels = np.random.default_rng(0).integers(0, 2, (*shape, 16, 24), np.uint8)
    image = read_image(save(labels, photometric="minisblack", metadata={"axes": "TRYX"}), ndim=2, channels=1)
    found = np.empty(image.space, np.int16)
    for index in image.slices(2):
        part = image.slice(index)
        assert part.space == (16, 24)
        found[index] = part.values[..., 0]
    with tifffile.TiffFile(labelled(image, found)) as file:
        assert file.series[0].axes == "TRYX"
        assert_array_equal(file.asarray(), labels)


def test_three_slices_saved_as_planar_colour(save):
    options = {"photometric": "rgb", "planarconfig": "separate"}
    volume, labels = RGB.transpose(2, 0, 1), RGB.transpose(2, 0, 1) % 2
    assert read_image(save(volume, **options), space=labels.shape).values.shape == (3, 16, 24, 1)
    assert_array_equal(read_image(save(volume, **options), space=GREY.shape).values, RGB)
    assert_array_equal(read_labels(save(labels, **options), CODING), labels)
    with pytest.raises(InputError, match=r"colours or slices.*data\.axes"):
        tally_files([save(255 * labels, **options)])
    assert tally_files([save(255 * labels, **options)], "ZYX")[0].shape == labels.shape


@pytest.mark.parametrize(
    ("unit", "millimetres"),
    [("micrometer", 1e-3), ("\\u00B5m", 1e-3), ("Microns", 1e-3), ("\\u00C5", 1e-7), ("pixel", None)],
)
def test_imagej_units(save, unit, millimetres):
    image = read_image(save(GREY, imagej=True, resolution=(4, 2), metadata={"unit": unit}))
    path = labelled(image)
    assert path.name == ("a.tif" if millimetres else "a.png")
    for own in (image, read_image(path)):
        assert own.millimetres == (millimetres and pytest.approx((millimetres / 2, millimetres / 4)))


def test_ome_units_and_areas(save):
    sizes = {"PhysicalSizeX": 2, "PhysicalSizeXUnit": "Å", "PhysicalSizeY": 3, "PhysicalSizeYUnit": "nm"}
    image = read_image(save(GREY, "a.ome.tif", metadata=sizes))
    assert read_image(labelled(image)).millimetres == pytest.approx((3e-6, 2e-7))
    *_, pixels, size, unit = list(area_rows(count_labels(LABELS), CODING, image))[1]
    assert (pixels, float(size), unit) == (LABELS.sum(), pytest.approx(60 * int(LABELS.sum())), "Å^2")


def test_a_plain_resolution_is_kept_unless_it_is_a_printers(save):
    assert labelled(read_image(save(GREY, resolution=(300, 300)))).name == "a.png"
    image = read_image(save(GREY, resolution=(2e4, 4e4), resolutionunit="centimeter"))
    with tifffile.TiffFile(path := labelled(image)) as file:
        assert (file.pages[0].resolution, file.pages[0].resolutionunit) == ((2e4, 4e4), 3)
        assert_array_equal(file.asarray(), LABELS)
        assert file.pages[0].colormap[:, :2].max(0).min() > 2**15  # Neither class looks black.
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("tag", "value"), [("-9999", -9999), ("nan", np.nan), ("-3.4e+38", np.finfo("f4").min), ("0", 0)]
)
@pytest.mark.parametrize(
    "coding", [CODING, Coding.of_values("ab", [0, 255]), Coding.of_colours("ab", [(255,) * 3, (9, 0, 0)])]
)
def test_nodata_is_void_and_labels_keep_their_place(save, tag, value, coding):
    image = read_image(save(np.where(HOLE, value, GREY.astype("f4")), **geo(nodata=tag)))
    assert_array_equal(input_of(image).valid, ~HOLE)
    assert (image.values.min(), image.values.max()) == (GREY[~HOLE].min(), GREY[~HOLE].max())
    path = labelled(image, coding=coding)
    assert_array_equal(read_labels(path, coding), np.where(HOLE, -1, LABELS.astype(int)))
    with tifffile.TiffFile(path) as ours, tifffile.TiffFile(image.path) as theirs:
        assert ours.geotiff_metadata == theirs.geotiff_metadata
        assert ours.pages[0].tags[34737].value == "WGS 84|"


def test_an_internal_mask_or_a_maps_alpha(save):
    save(GREY, **geo())
    masked = save(~HOLE, append=True, subfiletype=4, photometric="mask", metadata=None)
    outlined = save(np.dstack([RGB, np.uint8(255) * ~HOLE]), "b.tif", **geo())
    mask = save(np.where(HOLE, 7, LABELS), "mask.tif")
    for path, channels in ((masked, 1), (outlined, 3)):
        assert read_image(path).values.shape == (16, 24, channels)
        assert_array_equal(read_image(path).valid, ~HOLE)
        assert infer_classes(tally_files([mask], None, [path]), None)[0].values == (0, 1)
        assert_array_equal(read_labels(mask, CODING, None, path) < 0, HOLE)


def test_black_in_one_band_is_data(save):
    assert read_image(save(RGB * np.uint8([1, 0, 1]), **geo(nodata="0"))).valid is None


@pytest.mark.parametrize(("tag", "dtype"), [("-9999", "i2"), ("nan", "f4"), ("-3.4e38", "f4"), ("9", "u1")])
def test_a_masks_own_nodata(save, tag, dtype):
    mask = save(np.where(HOLE, float(tag), LABELS).astype(dtype), **geo(nodata=tag))
    coding, pixels = infer_classes(tally_files([mask]), None)
    assert (coding.values, pixels[-1]) == ((0, 1), HOLE.sum())
    assert_array_equal(read_labels(mask, coding) < 0, HOLE)


def test_a_background_tagged_as_nodata(save):
    tallies = tally_files([mask := save(LABELS, **geo(nodata="0"))])
    with pytest.raises(InputError, match="tags 0 as nodata"):
        infer_classes(tallies, None)
    assert_array_equal(read_labels(mask, infer_classes(tallies, ())[0]), LABELS)


def test_a_mask_of_another_place(save):
    with pytest.raises(InputError, match=r"b\.tif and .*a\.tif have different origins"):
        read_labels(save(LABELS, "b.tif", **geo(5e5 + 30)), CODING, None, save(GREY, **geo()))


def test_channels_of_a_map_are_bands(save, tmp_path):
    image, posterior = read_image(save(GREY, **geo())), np.float32(RGB / 255)
    write_channels(tmp_path / "p.tif", posterior, image)
    with tifffile.TiffFile(tmp_path / "p.tif") as file:
        assert (len(file.pages), file.is_geotiff) == (1, True)
    assert_array_equal(read_image(tmp_path / "p.tif").values, posterior)
    assert float(next(area_rows(count_labels(0 * LABELS), CODING, image))[-2]) == 200 * LABELS.size
