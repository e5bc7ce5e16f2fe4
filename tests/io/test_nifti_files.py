"""Orientation, origin and the header of NIfTI files."""

import nibabel
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt, ornt_transform
from numpy.testing import assert_allclose, assert_array_equal

from s4tc_jax.data.dataset import input_of
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.images import read_image
from s4tc_jax.io.infer_classes import infer_classes
from s4tc_jax.io.label_files import write_labels
from s4tc_jax.io.masks import read_labels, tally_files
from s4tc_jax.io.ownership import claim

LABELS = np.random.default_rng(0).integers(0, 3, (5, 6, 7), np.uint8)
AFFINE = np.array([[1.5, 0.1, 0, 5], [-0.1, 2, 0, -7], [0, 0, 3, 1], [0, 0, 0, 1]])
CODING = Coding.of_values("abc", range(3))


def save(path, file):
    file.to_filename(path)
    return path


def turned(values, codes):
    turn = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(codes))
    return nibabel.Nifti1Image(values, AFFINE).as_reoriented(turn)


def labelled(like, labels):
    with claim(like.path.parent / "out") as folder:
        return write_labels(folder, labels, CODING, like)


@pytest.mark.parametrize("seed", range(12))
def test_a_mask_in_any_orientation_lies_on_its_images_voxels(tmp_path, seed):
    random = np.random.default_rng(seed)
    own, theirs = (
        "".join(line[random.integers(2)] for line in random.permutation(["LR", "PA", "IS"])) for _ in range(2)
    )
    image, mask = (
        save(tmp_path / "a.nii", turned(LABELS, own)),
        save(tmp_path / "b.nii", turned(LABELS, theirs)),
    )
    source = input_of(read_image(image))
    assert source.orientation == own
    assert_array_equal(read_labels(mask, CODING, None, image), source.values[..., 0])


@pytest.mark.parametrize(
    "change", [np.eye(4) + 0.5 * np.eye(4, k=3), np.diag([1, 1.2, 1, 1]), np.diag([-1, 1, 1, 1])]
)
def test_a_mask_on_other_voxels_names_both_files(tmp_path, change):
    image = save(tmp_path / "a.nii", nibabel.Nifti1Image(LABELS, AFFINE))
    mask = save(tmp_path / "b.nii", nibabel.Nifti1Image(LABELS, AFFINE @ change))
    with pytest.raises(InputError, match=r"b\.nii and .*a\.nii"):
        read_labels(mask, CODING, None, image)


def test_a_mask_with_no_orientation_takes_its_images(tmp_path):
    mask = save(tmp_path / "b.nii", nibabel.Nifti1Image(LABELS, None))
    assert read_image(mask).orientation is None
    assert_array_equal(
        read_labels(mask, CODING, None, save(tmp_path / "a.nii", turned(LABELS, "RAS"))), LABELS
    )
    assert read_image(labelled(read_image(mask), LABELS)).orientation is None


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_labels_carry_the_grid_and_no_text(tmp_path, kind):
    scan = kind(LABELS, AFFINE)
    scan.set_qform(np.diag([-1.5, 2, 3, 1]), 1)
    for field in {"descrip", "aux_file", "intent_name", "db_name", "unused_str"} & set(scan.header.keys()):
        scan.header[field] = b"Jane Doe"
    scan.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Jane Doe"))
    scan.header["xyzt_units"] = 3 + 56  # microns, and a unit of time that the standard lacks
    image = read_image(save(tmp_path / "a.nii", scan))
    assert image.millimetres == pytest.approx((1.5e-3, 2e-3, 3e-3))
    path = labelled(image, LABELS)
    assert b"Jane" not in path.read_bytes()
    written = nibabel.load(path)
    assert_allclose(written.get_sform(), AFFINE, atol=1e-6)
    assert_allclose(written.get_qform(), scan.get_qform())
    assert written.header.get_xyzt_units()[0] == "micron"


def test_rgb(tmp_path):
    colours = np.stack([LABELS, 2 * LABELS, 9 + LABELS], -1)
    packed = colours.view([(band, "u1") for band in "RGB"])[..., 0]
    assert_array_equal(
        read_image(save(tmp_path / "a.nii.gz", nibabel.Nifti1Image(packed, AFFINE))).values, colours
    )


@pytest.mark.parametrize("dtype", ["int16", "uint8"])
def test_labels_stored_with_a_slope(tmp_path, dtype):
    path = save(tmp_path / "a.nii", nibabel.Nifti1Image(LABELS * 1.0, AFFINE, dtype=dtype))
    assert (nibabel.load(path).get_fdata() != LABELS).any()
    coding, _ = infer_classes(tally_files([path]), None)
    assert_array_equal(read_labels(path, coding), LABELS)


@pytest.mark.parametrize("slices", [1, 7])
def test_a_volume_for_a_flat_model_stays_a_volume(tmp_path, slices):
    path = save(tmp_path / "a.nii", nibabel.Nifti1Image(LABELS[..., :slices], AFFINE))
    image = read_image(path, ndim=2, channels=1)
    parts = [input_of(image.slice(index)) for index in image.slices(2)]
    assert [(part.values.shape, part.orientation) for part in parts] == [((5, 6, 1), "RA")] * slices
    assert_array_equal(nibabel.load(labelled(image, image.values[..., 0])).dataobj, LABELS[..., :slices])
