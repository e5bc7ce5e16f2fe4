"""Whole folders as `data=folder` reads them, short of training."""

import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage

from s4tc_jax.data.sets.folder import load
from s4tc_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*stored as RGB")  # tifffile's default is under test
SHAPE = (48, 56)
STROKES = np.zeros(SHAPE, bool)
STROKES[8::16, 4:-4] = STROKES[9::16, 4:-4] = True
INKS = np.uint8([(0, 0, 0, 255), (255, 0, 0, 255), (0, 255, 0, 255)])


def regions(seed, classes=2):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 6)
    return np.digitize(field, np.quantile(field, np.arange(1, classes) / classes)).astype(np.uint8)


def picture(labels, seed=0):
    noise = np.random.default_rng(seed).normal(0, 8, labels.shape)
    return np.uint8((40 + 170 * (labels / max(1, labels.max())) + noise).clip(0, 255))


def put(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values)
    else:
        PIL.Image.fromarray(values).save(path, "PNG")


def fill(root, images, masks, suffix=".png"):
    for i, (image, mask) in enumerate(zip(images, masks, strict=True)):
        put(root / f"images/{i}{suffix}", image)
        put(root / f"labels/{i}{suffix}", mask)
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a{}.jpg", "masks/a{}.jpg.png"),
        ("images/a{}.png", "labels/a{}.png_mask.png"),
        ("imagesTr/case_{}_0000.png", "labelsTr/case_{}.png"),
        ("images/frame_000{}.png", "labels/frame_000{}.png"),
        ("images/a{}.png", "labels/a{}_Simple Segmentation.tif"),
        ("a{}.png", "a{}_Labels.npy"),
        ("a{}_img.tif", "a{}_masks.tif"),
        ("images/a{}.tif", "images/a{}_masks.tif"),
        ("leftImg8bit/train/ulm/ulm_{}_leftImg8bit.png", "gtFine/train/ulm/ulm_{}_gtFine_labelIds.png"),
        ("images/p{}/001.png", "labels/p{}/001.png"),
        ("p{}/images/001.png", "p{}/masks/001.png"),
        ("case{}/image.png", "case{}/mask.png"),
        ("Images/img_{}.png", "Ground Truth/mask_{}.png"),
        ("volume-{}.png", "segmentation-{}.png"),
        ("images/2{}_training.tif", "labels/2{}_manual1.png"),
    ],
)
def test_other_tools_layouts(tmp_path, image, mask):
    for i in range(3):
        put(tmp_path / image.format(i), 99 * regions(i))
        put(tmp_path / mask.format(i), regions(i))
        if "gtFine" in mask:
            put(tmp_path / mask.format(i).replace("labelIds", "color"), INKS[regions(i)])
    (dataset,) = load(tmp_path)
    assert len({example.name for example in dataset.train + dataset.test}) == 3
    for example in dataset.train + dataset.test:
        assert_array_equal(example.input().values[..., 0], 99 * example.labels())


def test_subfolders_and_lists_choose_the_test_files(tmp_path):
    for part in ("train", "test"):
        fill(tmp_path / part, [regions(0)] * 2, [regions(0)] * 2)
    assert [example.name for example in load(tmp_path)[0].test] == ["test/0", "test/1"]
    (tmp_path / "test.txt").write_text("C:\\data\\train\\1.png")
    assert [example.name for example in load(tmp_path)[0].test] == ["train/1"]


def test_an_unpainted_image_is_named_and_a_stray_mask_refused(tmp_path):
    fill(tmp_path, [regions(0)] * 2, [regions(0)] * 2)
    put(tmp_path / "images/later.png", regions(1))
    (dataset,) = load(tmp_path)
    assert len(dataset.train) == 2
    assert "No mask yet, and so left out: later.png." in dataset.notes
    put(tmp_path / "labels/latter.png", regions(1))
    with pytest.raises(InputError, match=r"no image .*latter\.png"):
        load(tmp_path)


def test_channels_in_separate_files_are_not_dropped(tmp_path):
    for name in ("imagesTr/a_0000.png", "imagesTr/a_0001.png", "labelsTr/a.png"):
        put(tmp_path / name, regions(0))
    with pytest.raises(InputError, match="several channel files"):
        load(tmp_path)


@pytest.mark.parametrize("seed", range(16))
def test_container_and_axis_order_change_nothing(tmp_path, seed):
    random = np.random.default_rng(seed)
    labels, image = regions(seed, 3), random.integers(0, 255, (*SHAPE, 3), np.uint8)
    one_hot = np.eye(3, dtype=random.choice(["u1", "f4", "?"]))[labels]
    images = [image, image.transpose(2, 0, 1), image[None, None], image.transpose(2, 0, 1)[None]]
    masks = [labels[None, None, ..., None], labels * 1.00002, one_hot, one_hot.transpose(2, 0, 1)]
    put(tmp_path / f"images/a{random.choice(['.npy', '.tif'])}", images[seed % 4])
    put(
        tmp_path / f"labels/a{random.choice(['.npy', '.tif']) if one_hot.dtype != bool else '.npy'}",
        masks[seed // 4],
    )
    (example,) = load(tmp_path)[0].train
    assert_array_equal(example.input().values, image)
    assert_array_equal(example.labels(), labels)


def test_one_slice_among_volumes_is_a_volume(tmp_path):
    volumes = [np.stack([regions(0)] * count) for count in (1, 6)]
    first, _ = load(fill(tmp_path, volumes, volumes, ".npy"))[0].train
    assert (first.input().values.shape, first.labels().shape) == ((1, *SHAPE, 1), (1, *SHAPE))


def dabs(labels):
    painted = np.zeros(SHAPE, bool)
    for number in (0, 1):
        painted.flat[ndimage.distance_transform_edt(np.pad(labels == number, 1))[1:-1, 1:-1].argmax()] = True
    return ndimage.binary_dilation(painted, iterations=3)


@pytest.mark.parametrize("painted", [lambda labels: STROKES, dabs])
def test_strokes_on_zero_stop_until_void_is_given(tmp_path, painted):
    truths = [regions(i) for i in range(4)]
    fill(tmp_path, map(picture, truths, range(4)), [(one + 1) * painted(one) for one in truths])
    with pytest.raises(InputError, match=r"data\.void=0"):
        load(tmp_path)
    assert [load(tmp_path, void)[0].coding.values for void in (0, "none")] == [(1, 2), (0, 1, 2)]


def test_thin_objects_on_a_background_are_not_strokes(tmp_path):
    masks = [(regions(i) + 1) * STROKES for i in range(4)]
    assert load(fill(tmp_path, map(picture, masks), masks))[0].coding.values == (0, 1, 2)


def test_clear_is_void_also_in_a_file_with_one_ink(tmp_path):
    truths = [regions(0, 3), regions(1, 3), 0 * regions(2)]
    (dataset,) = load(
        fill(tmp_path, map(picture, truths), [INKS[one] * STROKES[..., None] for one in truths])
    )
    assert dataset.coding.values == ((0, 0, 0), (0, 255, 0), (255, 0, 0))
    for example, truth in zip(dataset.train + dataset.test, truths, strict=True):
        assert_array_equal(example.labels(), np.where(STROKES, np.array([0, 2, 1])[truth], -1))


def test_whole_objects_on_a_clear_layer(tmp_path):
    masks = [(regions(i) + 1) * dabs(regions(i)) for i in range(4)]
    fill(tmp_path, map(picture, masks), [INKS[mask] * (mask > 0)[..., None] for mask in masks])
    with pytest.raises(InputError, match=r"data\.void=none.*data\.void=clear"):
        load(tmp_path)
    assert [load(tmp_path, void)[0].coding.n_classes for void in ("none", "clear")] == [3, 2]


def test_instance_numbers_are_told_from_many_classes(tmp_path):
    def squares(seed):
        numbers = np.random.default_rng(seed).permutation(np.arange(1, 13, dtype=np.uint8)).reshape(3, 4)
        return np.kron(numbers, np.pad(np.ones((8, 8), np.uint8), 3))

    masks = [squares(seed) for seed in range(4)]
    with pytest.raises(InputError, match="instance numbers"):
        load(fill(tmp_path, [picture(mask > 0, seed) for seed, mask in enumerate(masks)], masks))
    assert load(fill(tmp_path, map(picture, masks), masks))[0].coding.n_classes == 13


def test_class_names(tmp_path):
    fill(tmp_path, [regions(0)], [regions(0, 3)])
    (tmp_path / "classes.txt").write_text('value;name\n0 cell wall\n2;"=lumen, 2";\n9,absent', "utf-8-sig")
    assert load(tmp_path)[0].names == ("cell wall", "1", "=lumen, 2")
