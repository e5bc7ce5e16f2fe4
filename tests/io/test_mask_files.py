import json

import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, parse_void
from s4tc_jax.io.images import Image, read_image
from s4tc_jax.io.infer_classes import extend, infer_classes
from s4tc_jax.io.label_files import possible_paths, write_labels
from s4tc_jax.io.masks import coding_of_arrays, decode, encode, read_labels, tally_files
from s4tc_jax.io.ownership import claim

COLOURS = np.array([[0, 0, 0], [0, 128, 0], [128, 128, 128], [200, 0, 0]], np.uint8)


def blobs(n, shape=(96, 80), seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 8)
    return np.digitize(field, np.quantile(field, np.arange(1, n) / n)).astype(np.uint8)


def save(path, values, palette=None, **options):
    if path.suffix == ".npy":
        np.save(path, values)
        return path
    picture = PIL.Image.fromarray(values)
    if palette is not None:
        picture.putpalette(palette.tobytes())
    picture.save(path, **options)
    return path


def find_coding(paths, void=None):
    return infer_classes(tally_files(paths), parse_void(void))


def extend_coding(coding, paths):
    return extend(coding, tally_files(paths))


def mask_shape(path, axes=None):
    return tally_files([path], axes)[0].shape


def write(root, labels, coding, like=None):
    with claim(root / "out") as folder:
        return write_labels(folder, labels, coding, like or Image(labels[..., None], root / "x.y.jpg"))


@pytest.mark.parametrize(
    ("values", "palette"),
    [
        (np.uint8([0, 1, 2]), None),
        (np.uint8([0, 255]), None),
        (np.uint8([0, 128, 255]), None),
        (np.uint8([3, 7, 42]), None),
        (np.uint16([0, 300, 65535]), None),
        (np.uint16([0, 1, 2]), None),
        (np.array([False, True]), None),
        (np.uint8([0, 1, 3]), COLOURS),
        (np.uint8([0, 1]), np.uint8([[0] * 3, [255] * 3])),
        (COLOURS, None),
        (np.uint8([[0] * 3, [255] * 3]), None),
    ],
)
def test_masks_are_written_as_they_were_read(tmp_path, values, palette):
    labels = blobs(len(values))
    path = save(tmp_path / "a.png", values[labels], palette)
    coding, counts = find_coding([path])
    assert_array_equal(counts, [*np.bincount(labels.ravel()), 0])
    assert_array_equal(read_labels(path, coding), labels.astype(np.int16), strict=True)
    restored = Coding.from_json(json.loads(json.dumps(coding.to_json())))
    assert {restored} == {coding}
    assert len(set(coding.colours)) == len(values)
    with PIL.Image.open(write(tmp_path, labels, restored)) as written, PIL.Image.open(path) as original:
        assert written.mode == original.mode
        assert_array_equal(written, original)
        assert_array_equal(written.convert("RGB"), original.convert("RGB"))


@pytest.mark.parametrize("seed", range(24))
def test_any_values_survive_a_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    low, high = [(0, 256), (0, 65536), (-500, 500), (0, 10**6)][seed % 4]
    values = np.sort(rng.choice(high - low, 4, replace=False)) + low
    labels = rng.integers(-1, 3, rng.integers(5, 12, 1 + seed % 3))
    np.save(tmp_path / "a.npy", values[labels].astype(rng.choice(["int64", "float32", "float64"])))
    coding, _ = find_coding([tmp_path / "a.npy"], [values[-1]])
    labels = read_labels(tmp_path / "a.npy", coding)
    assert set(coding.values) <= set(values[:3])
    like = read_image(tmp_path / "a.npy", ndim=labels.ndim)
    path = write(tmp_path, labels, coding, like)
    assert path in possible_paths(tmp_path / "out", like.path)
    assert_array_equal(read_image(path, ndim=labels.ndim).values, like.values)
    assert_array_equal(read_labels(path, coding), labels)


@pytest.mark.parametrize(
    ("present", "void", "classes", "unlabelled"),
    [
        ([0, 1, 2, 255], None, (0, 1, 2), (255,)),
        ([0, 15, 255], None, (0, 15), (255,)),
        ([0, 1, 2, 255], "none", (0, 1, 2, 255), ()),
        ([0, 1, 2, 255], 0, (1, 2, 255), (0,)),
        ([0, 255], None, (0, 255), ()),
        ([0, 128, 255], "#000000", (128, 255), (0,)),
    ],
)
def test_void_rule(tmp_path, present, void, classes, unlabelled):
    mask = np.uint8(present)[blobs(len(present))]
    path = save(tmp_path / "a.png", mask)
    for coding, counts in (find_coding([path], void), coding_of_arrays([mask], void)):
        assert (coding.values, coding.void) == (classes, unlabelled)
        assert counts[-1] == np.isin(mask, unlabelled).sum()
        assert_array_equal(decode(mask, coding) < 0, np.isin(mask, unlabelled))


def test_scribbles_an_unpainted_mask_and_a_tiny_class(tmp_path):
    mask = np.zeros((96, 80), np.uint8)
    blank = save(tmp_path / "a.png", mask)
    mask[5], mask[9, :12] = 1, 2
    coding, counts = find_coding([blank, save(tmp_path / "b.png", mask)], 0)
    assert list(counts[:2]) == [80, 12]
    assert (read_labels(blank, coding) == -1).all()
    with pytest.raises(InputError, match="every pixel"):
        find_coding([blank], 0)


@pytest.mark.parametrize(
    "forms",
    ["palette rgb", "palette index", "palette index rgb", "palette index_rgb", "rgb rgba", "index index_rgb"],
)
def test_mixed_folder(tmp_path, forms):
    labels = blobs(4)
    arrays = {
        "rgb": COLOURS[labels],
        "rgba": np.dstack([COLOURS[labels], np.full_like(labels, 255)]),
        "index_rgb": np.dstack([labels] * 3),
    }
    paths = [
        save(tmp_path / f"{form}.png", arrays.get(form, labels), COLOURS if form == "palette" else None)
        for form in forms.split()
    ]
    coding, _ = find_coding(paths)
    assert coding.n_classes == 4
    for path in paths:
        assert_array_equal(read_labels(path, coding), labels)


def test_black_and_white_in_every_form(tmp_path):
    labels = blobs(2)
    paths = [
        save(tmp_path / "bit.png", labels > 0),
        save(tmp_path / "grey.png", 255 * labels),
        save(tmp_path / "rgb.bmp", np.dstack([255 * labels] * 3)),
        save(tmp_path / "palette.png", 1 - labels, np.uint8([[255] * 3, [0] * 3])),
        save(tmp_path / "layer.png", np.dstack([0 * labels] * 3 + [255 * labels])),
    ]
    coding, _ = find_coding(paths)
    assert (coding.values, coding.void) == ((0, 255), ())
    for path in paths:
        assert_array_equal(read_labels(path, coding), labels)


def test_all_grey_file_among_coloured_ones(tmp_path):
    paths = [save(tmp_path / "a.png", COLOURS[blobs(4)]), save(tmp_path / "b.png", 128 * blobs(2))]
    assert_array_equal(read_labels(paths[1], find_coding(paths)[0]), 2 * blobs(2))
    with pytest.raises(InputError, match=r"c\.png: holds class numbers"):
        find_coding([*paths, save(tmp_path / "c.png", blobs(4))])


def test_reordered_palettes_name_two_files(tmp_path):
    first, second = (
        save(tmp_path / "a.png", blobs(4), COLOURS),
        save(tmp_path / "b.png", 3 - blobs(4), COLOURS[::-1]),
    )
    with pytest.raises(InputError, match=r"a\.png and .*b\.png"):
        find_coding([first, second])
    with pytest.raises(InputError, match=r"b\.png"):
        read_labels(second, find_coding([first])[0])


def test_class_met_only_later_is_appended(tmp_path):
    coding, _ = find_coding([save(tmp_path / "a.png", np.uint8([3, 42])[blobs(2)])])
    later = save(tmp_path / "b.png", np.uint8([3, 42, 7])[blobs(3)])
    with pytest.raises(InputError, match=r"b\.png: holds 7"):
        read_labels(later, coding)
    extended = extend_coding(coding, [later])
    assert extended.names == ("3", "42", "7")
    assert_array_equal(read_labels(later, extended), blobs(3))


def soften(folder, mask, how):
    if isinstance(how, int):
        return save(folder / "a.jpg", mask, quality=how)
    return save(folder / "a.png", ndimage.gaussian_filter(mask, how, axes=(0, 1)))


@pytest.mark.parametrize("how", [30, 75, 95, 100, 0.5, 2.0])
@pytest.mark.parametrize("rgb", [False, True])
def test_soft_black_and_white_is_cut_at_half(tmp_path, how, rgb):
    path = soften(tmp_path, np.dstack([255 * blobs(2)] * 3) if rgb else 255 * blobs(2), how)
    coding, counts = find_coding([path])
    expected = read_image(path).values[..., 0] >= 128
    assert (coding.values, coding.void, counts[1]) == ((0, 255), (), expected.sum())
    assert_array_equal(read_labels(path, coding), expected)
    sharp, _ = find_coding([save(tmp_path / "b.png", 255 * blobs(2))])
    assert_array_equal(read_labels(path, extend_coding(sharp, [path])), expected)


@pytest.mark.parametrize("how", [30, 75, 95, 0.5, 1.0])
@pytest.mark.parametrize("values", [COLOURS, np.uint8([0, 128, 255]), np.uint8([0, 60, 120, 180, 255])])
def test_many_blurred_classes_are_refused(tmp_path, values, how):
    with pytest.raises(InputError, match="blurred"):
        find_coding([soften(tmp_path, values[blobs(len(values))], how)])


def test_a_softened_square_has_few_values_between(tmp_path):
    coding, counts = find_coding([soften(tmp_path, np.pad(np.full((24, 24), 255, np.uint8), 20), 0.6)])
    assert (coding.values, counts[1]) == ((0, 255), 24 * 24)


def test_a_sequence_in_tiff_is_written_as_npy(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.arange(3.0))
    path = write(
        tmp_path, np.array([1, 0, 1]), Coding.of_values("ab", [3, 7]), read_image(tmp_path / "a.tif")
    )
    assert_array_equal(np.load(path), [7, 3, 7])


def test_class_numbers_in_jpeg_are_refused(tmp_path):
    with pytest.raises(InputError, match="blurred"):
        find_coding([soften(tmp_path, 3 * blobs(3), 75)])


def test_many_sharp_classes_are_kept(tmp_path):
    mask = np.zeros((200, 200), np.uint8)
    mask[:60, :60] = np.arange(100, 250, 1.5).astype(np.uint8).reshape(10, 10).repeat(6, 0).repeat(6, 1)
    assert find_coding([save(tmp_path / "a.png", mask)])[0].n_classes == 101


def test_fractions_are_no_labels(tmp_path):
    with pytest.raises(InputError, match=r"a\.npy.*0\.5"):
        find_coding([save(tmp_path / "a.npy", blobs(2) / 2)])
    with pytest.raises(InputError, match="whole numbers"):
        coding_of_arrays([np.array([0, np.nan])])


def test_mask_with_exif_rotation_is_upright(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / "a.png", np.rot90(blobs(3)), exif=exif)
    assert mask_shape(path) == (96, 80)
    assert_array_equal(read_labels(path, find_coding([path])[0]), blobs(3))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_geometry_is_written_back(tmp_path, name):
    affine = np.array([[0, -2, 0, 5], [1.5, 0, 0, -7], [0, 0, 3, 1], [0, 0, 0, 1]])
    scan = nibabel.Nifti1Image(np.ones((5, 6, 7, 2), np.int16), affine)
    scan.header.set_slope_inter(0.5, 100)
    scan.to_filename(tmp_path / name)
    labels = blobs(3, (5, 6, 7))
    coding = Coding.of_values("abc", [3, 7, 42])
    written = nibabel.load(write(tmp_path, labels, coding, read_image(tmp_path / name)))
    assert_allclose(written.affine, affine)
    assert written.header.get_zooms() == (1.5, 2, 3)
    assert_array_equal(np.asanyarray(written.dataobj), np.uint8([3, 7, 42])[labels], strict=True)


@pytest.mark.parametrize(
    "coding",
    [
        Coding.of_values("abc", [0, 1, 2]),
        Coding.of_values("abc", [-1, 0, 10**6]),
        Coding.of_values("abc", [0, 1, 2], palette=COLOURS),
        Coding.of_colours("abc", COLOURS[:3]),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {"metadata": {"axes": "ZYX"}},
        {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "ZYX", "spacing": 3, "unit": "um"}},
        {
            "ome": True,
            "metadata": {"axes": "ZYX", "PhysicalSizeX": 1, "PhysicalSizeY": 2, "PhysicalSizeZ": 3},
        },
    ],
)
def test_stack_spacing_is_written_back(tmp_path, coding, options):
    labels = blobs(3, (3, 9, 7))
    tifffile.imwrite(tmp_path / "a.tif", labels, photometric="minisblack", **options)
    like = read_image(tmp_path / "a.tif")
    path = write(tmp_path, labels, coding, like)
    assert read_image(path).spacing == pytest.approx(like.spacing)
    assert_array_equal(read_labels(path, coding), labels)


def test_axes_of_the_images_apply_to_masks(tmp_path):
    path = save(tmp_path / "a.npy", blobs(2, (9, 7, 3)))
    assert [mask_shape(path, axes) for axes in (None, "CYX", "ZYX", "CZYX")] == [(9, 7)] * 2 + [(9, 7, 3)] * 2


def test_void_that_the_masks_type_cannot_hold(tmp_path):
    coding = Coding(("a", "b"), (0, 1), (255,), dtype="bool")
    assert_array_equal(
        read_image(write(tmp_path, np.array([[0, 1, -1]]), coding)).values.ravel(), [0, 1, 255]
    )
    assert_array_equal(encode(np.array([1, -1]), Coding.of_values("ab", [0, 255])), [255, 254])


def test_parse_void():
    assert parse_void(None) is None
    assert parse_void("None") == parse_void([]) == ()
    assert parse_void(255) == parse_void("255") == parse_void(np.uint8(255)) == (255,)
    assert parse_void(["0, 0,1", "#ff0010", [1, 2, 3], -1]) == ((0, 0, 1), (255, 0, 16), (1, 2, 3), -1)
    for bad in ("red", "1,2", "0,0,256", 0.5, True, ""):
        with pytest.raises(InputError, match="--void"):
            parse_void(bad)


@pytest.mark.parametrize("fineness", [1, 4])
def test_a_halved_mask_has_two_classes(fineness):
    halved = np.asarray(PIL.Image.fromarray(255 * blobs(2, (256, 256))[::fineness, ::fineness]).reduce(2))
    assert len(np.unique(halved)) == 5
    assert_array_equal(decode(halved, coding_of_arrays([halved])[0]), halved >= 128)


def test_three_halved_classes_are_refused():
    with pytest.raises(InputError, match="blurred"):
        coding_of_arrays([PIL.Image.fromarray(np.uint8([0, 128, 255])[blobs(3)]).reduce(2)])


def test_an_inverting_palette_among_plain_masks(tmp_path):
    inverting = np.arange(256, dtype=np.uint8)[::-1].repeat(3)
    paths = [save(tmp_path / "a.png", 255 * blobs(2), inverting), save(tmp_path / "b.png", 255 * blobs(2))]
    with pytest.raises(InputError, match=r"a\.png has an inverting palette.*b\.png"):
        find_coding(paths)
    paths = [save(tmp_path / "a.png", blobs(3), inverting), save(tmp_path / "b.png", blobs(3))]
    assert_array_equal(read_labels(paths[0], find_coding(paths)[0]), blobs(3))


def test_strokes_on_a_palettes_clear_entry(tmp_path):
    path = save(tmp_path / "a.png", blobs(4), COLOURS, transparency=0)
    assert_array_equal(read_labels(path, find_coding([path])[0]), blobs(4).astype(int) - 1)
    coding, _ = find_coding([save(path, blobs(2), COLOURS, transparency=0)])
    assert (coding.kind, coding.values) == ("palette", (0, 1))
    assert_array_equal(read_labels(path, coding), blobs(2))


@pytest.mark.parametrize(
    "form",
    [
        lambda labels: labels[None, None, ..., None],
        lambda labels: labels * 1.00002,
        lambda labels: np.eye(4, dtype=np.uint8)[labels],
        lambda labels: np.moveaxis(np.eye(4)[labels], -1, 0),
        lambda labels: COLOURS[labels],
    ],
)
@pytest.mark.parametrize("shape", [(96, 80), (9, 12, 10)])
def test_arrays_follow_the_rules_of_files(form, shape):
    mask = form(labels := blobs(4, shape))
    assert_array_equal(decode(mask, coding_of_arrays([mask])[0]), labels)


def test_numbers_in_the_red_channel_are_not_one_hot(tmp_path):
    path = save(tmp_path / "a.png", blobs(2)[..., None] * np.uint8([1, 0, 0]))
    assert_array_equal(read_labels(path, find_coding([path])[0]), blobs(2))


def test_arrays_of_three_slices_and_with_negative_void():
    for mask in (blobs(3, (9, 8, 3)), blobs(3).astype(int) - 1):
        coding, counts = coding_of_arrays([mask])
        assert_array_equal(encode(decode(mask, coding), coding), mask)
        assert counts[-1] == (mask < 0).sum()


def test_one_hot_masks_with_pixels_in_no_channel():
    labels = blobs(8, (9, 12, 10)).astype(int) - 1
    mask = np.eye(8)[labels][..., :7]
    assert_array_equal(decode(mask, coding_of_arrays([mask])[0]), labels)
    with pytest.raises(InputError, match="no channel"):
        coding_of_arrays([mask[..., :2]])
