import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_gradient_magnitude

from s4tc_jax import InputError
from s4tc_jax.features.colour import lab
from s4tc_jax.parts import FeatureSet, build
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap, apply_ops

KEY = jax.random.key(0)
PHOTO = Geometry((1, 1), 3, 2, grid=8)


def appearance(image, geometry=PHOTO, examples=(), space=None, **settings):
    features = build(FeatureSet, settings)
    ops = features.ops(geometry, features.fit(KEY, geometry, examples))
    position = geometry.position(space or image.shape[:-1])
    blocks = jax.jit(lambda values: apply_ops(ops, FeatureMap(values, 1), geometry, position))(
        np.float32(image)
    )
    return [np.asarray(block.values) for block in blocks]


def test_lab_of_known_colours():
    colours = np.array([[1, 1, 1], [0, 0, 0], [1, 0, 0], [0, 0, 1]], np.float32)
    known = [[100, 0, 0], [0, 0, 0], [53.24, 80.09, 67.2], [32.3, 79.19, -107.86]]
    np.testing.assert_allclose(100 * lab(colours), known, atol=0.05)


def test_the_msrc_features_are_955_numbers():
    image = np.zeros((16, 16, 3))
    blocks = [b for kind in ("lab_jet", "sift", "ab_histogram") for b in appearance(image, kind=kind)]
    assert sum(block.shape[-1] for block in blocks) == 955


def test_sift_puts_an_edge_in_the_right_cells_and_direction_whatever_its_contrast():
    def descriptor(contrast):
        image = np.full((48, 48, 3), 0.3)
        image[:, 29:] += contrast  # 9 px right of the patch's centre: the middle of its last column of cells
        return appearance(image, kind="sift", patches=[24])[0][2, 2].reshape(3, 4, 4, 8)

    strong = descriptor(0.6)
    assert np.linalg.norm(strong[0, :, 3, 0]) > 0.85
    assert strong[0, :, :2].max() < 0.01
    assert strong[0, ..., 1:].max() < 0.01
    assert strong[1:].max() < 0.05  # grey has no colour edges
    np.testing.assert_allclose(descriptor(0.2), strong, atol=0.03)


def test_the_ab_histogram_of_one_colour_has_that_colour_as_its_mean():
    colour = np.array([0.6, 0.4, 0.3], np.float32)
    roots = appearance(np.tile(colour, (16, 16, 1)), kind="ab_histogram")[0][1, 1].reshape(13, 13)
    shares, centres = roots**2 - 1e-4, np.linspace(-0.5, 0.5, 13)
    assert shares.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose([shares.sum(1) @ centres, shares.sum(0) @ centres], lab(colour)[1:], atol=1e-4)


def test_the_position_prior_stretches_to_any_size():
    labels = np.repeat([0, 1], 10)[:, None] * np.ones((1, 30), int)
    prior = appearance(np.zeros((128, 32, 3)), examples=[(None, labels)], kind="position_prior")[0]
    np.testing.assert_allclose(prior[[0, -1], 0], [[2, 0], [0, 2]], atol=0.01)


@pytest.mark.parametrize("rows", [33, 40, 64])
def test_padding_does_not_shift_the_position_prior(rows):
    labels = (np.arange(64) >= 24).astype(int)[:, None] * np.ones((1, 32), int)
    image, before = np.zeros((64, 32, 3)), (64 - rows) // 2
    prior = appearance(image, examples=[(None, labels)], space=(rows, 32), kind="position_prior", sigma=8)[0]
    below = prior[:, 0, 1] * labels.mean()
    assert np.interp(0.5, below, 8 + 16 * np.arange(4) - before) == pytest.approx(24 / 64 * rows, abs=1.5)


def test_local_features_hold_the_gradient_magnitude():
    image = np.random.default_rng(0).random((32, 32, 1))
    shape = appearance(
        image, Geometry((1, 1), 1, 2), [(image, np.zeros((32, 32), int))], kind="local", scales=2
    )[2]
    np.testing.assert_allclose(
        shape[..., 6], 2 * gaussian_gradient_magnitude(image[..., 0], 2, truncate=8), atol=1e-4
    )


def test_colour_features_refuse_other_data():
    with pytest.raises(InputError, match="2-D colour"):
        appearance(np.zeros((16, 16, 5)), Geometry((1, 1), 5, 2), kind="sift")


def test_many_channels_are_mixed_down_to_those_that_part_the_classes():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=(64, 64))
    image = random.normal(size=(64, 64, 3)) @ random.normal(size=(3, 9)) + 0.1 * random.normal(
        size=(64, 64, 9)
    )
    image[..., 5] = labels
    part = build(FeatureSet, {"kind": "local", "components": 2})
    axes = np.asarray(part.fit(KEY, Geometry((1, 1), 9, 2), [(image, labels)])["axes"])
    assert abs(axes[5, 0]) > 0.99


def test_textons_tell_stripes_by_direction_whatever_their_phase():
    def stripes(phase):
        return np.float32(0.5 + 0.3 * np.sin(np.indices((64, 64, 3))[0] * 0.8 + phase))

    geometry, part = Geometry((1, 1), 3, 2), build(FeatureSet, {"kind": "textons", "words": 16, "zooms": [1]})
    images = [stripes(0), stripes(2), stripes(0).swapaxes(0, 1)]
    (op,) = part.ops(geometry, part.fit(KEY, geometry, [(image, None) for image in images]))
    first, shifted, turned = (np.asarray(jax.jit(op.apply)(image))[4, 4] for image in images)
    assert np.linalg.norm(first - shifted) < 0.2 * np.linalg.norm(first - turned)
    one, other = (part.fit(jax.random.key(seed), geometry, [(images[0], None)])["filters"] for seed in (0, 1))
    assert not np.allclose(one, other)


def test_ridge_measures_tell_dark_from_bright_and_ignore_direction():
    def measures(line):
        image = 0.5 + 0.3 * line[..., None]
        shape = appearance(image, Geometry((1, 1), 1, 2), [(image, 0 * y)], kind="local", scales=2)[2]
        return shape[16, 16, 8:]

    y, x = np.indices((32, 32)) - 16
    level, slanted = np.exp(-(y**2) / 8), np.exp(-((y + x) ** 2) / 16)
    np.testing.assert_allclose(measures(level), measures(slanted), rtol=0.05)
    np.testing.assert_allclose(measures(level)[[1, 0, 2, 3]], measures(-level), rtol=1e-3)
    assert measures(level)[1] > 1.5 * measures(level)[0]
