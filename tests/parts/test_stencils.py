import itertools
from functools import partial

import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, zoom

from s4tc_jax import taylor_jet
from s4tc_jax.parts import Stencil, build
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureMap, apply_ops, sample, upsample
from s4tc_jax.training.relevance import f_scores

GEOMETRY = Geometry((1, 1), 1, 3)
FIELD = np.random.default_rng(0).random((32, 48, 3), np.float32)


def context(field=FIELD, geometry=GEOMETRY, **settings):
    ops = build(Stencil, settings).ops(geometry, {})
    return jax.jit(lambda values: apply_ops(ops, FeatureMap(values, geometry.grid), geometry))(field)


@pytest.mark.parametrize(
    ("settings", "per_class"),
    [
        ({"kind": "jet", "order": 2}, 6 * 8),
        ({"kind": "jet", "order": 3}, 10 * 8),
        ({"kind": "ms_ssl"}, 9 * 8),
        ({"kind": "ms_ssl", "centre": False}, 8 * 8),
        ({"kind": "auto_context"}, 1 + 4 * 128),
        ({"kind": "icf", "draws": 31}, 31),
    ],
)
def test_feature_counts_are_the_papers(settings, per_class):
    blocks = jax.eval_shape(lambda: context(**settings, scales=8))
    assert sum(block.values.shape[-1] for block in blocks) == 3 * per_class


def test_the_pyramids_jet_is_close_to_the_exact_one():
    field = gaussian_filter(np.random.default_rng(1).random((96, 128, 1), np.float32), (3, 3, 0)) > 0.5
    pixels = np.random.default_rng(2).integers(8, 88, (300, 2))
    ours = sample(context(field.astype(np.float32), kind="jet", scales=6), GEOMETRY, pixels)
    exact = np.asarray(taylor_jet(field, 2, 6))[tuple(pixels.T)].reshape(ours.shape)
    np.testing.assert_allclose(ours[:, :12], exact[:, :12], atol=1e-5)
    errors = np.asarray(ours - exact).reshape(-1, 6, 6)
    assert np.sqrt((errors**2).mean(0)).max() < 0.015  # as docs/python.md states
    assert abs(errors).max() < 0.05
    assert np.sqrt(np.mean(errors**2)) < 0.1 * exact[:, np.arange(36) % 6 > 0].std()


def test_long_voxels_get_the_same_filter_in_physical_units():
    slope = np.indices((32, 64, 64)).astype(np.float32)
    field = np.stack([4 * slope[0], slope[1]], -1)  # both rise by 1 for each unit of length
    block = context(field, Geometry((4, 1, 1), 1, 2), kind="jet", order=1, scales=4)[3]
    np.testing.assert_allclose(block.values[16, 8, 8].reshape(4, 2)[1:], [[8, 0], [0, 8], [0, 0]], atol=0.02)


def test_ms_ssl_samples_the_blur_at_steps_of_sigma():
    values = context(kind="ms_ssl", scales=2)[1].values.reshape(32, 48, 9, 3)
    blurred = np.pad(gaussian_filter(FIELD, (2, 2, 0), truncate=8), [(2, 2), (2, 2), (0, 0)], "symmetric")
    for index, (down, right) in {0: (0, 0), 1: (-2, -2), 5: (0, 2), 8: (2, 2)}.items():
        np.testing.assert_allclose(values[:, :, index], blurred[2 + down :, 2 + right :][:32, :48], atol=1e-5)


def test_auto_context_reads_the_raw_posterior_out_to_its_reach():
    values = context(kind="auto_context", scales=4)[0].values.reshape(32, 48, 33, 3)
    np.testing.assert_allclose(values[:, :, 0], FIELD)
    np.testing.assert_allclose(values[:, :40, 1 + 3 * 8 + 4], FIELD[:, 8:], atol=1e-6)


def test_icf_averages_its_rectangles():
    stencil = {"kind": "icf", "scales": 6, "draws": 4}
    margin, fine = 80, 20
    padded = np.pad(FIELD[..., 0], margin, "symmetric").repeat(fine, 0).repeat(fine, 1)
    ends = np.rint((build(Stencil, stencil).rectangles(2) + np.c_[[5.5, 44.5]] + margin) * fine).astype(int)
    means = np.array([padded[y[0] : y[1], x[0] : x[1]].mean() for y, x in ends])
    expected = means[:4] - [0, means[4], 0, means[5]]
    np.testing.assert_allclose(context(**stencil)[0].values[5, 44, ::3], expected, atol=0.01)


def test_spreading_and_sampling_are_linear_interpolation():
    expected = zoom(FIELD, (4, 4, 1), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(upsample(FIELD, GEOMETRY, 4, 1), expected, atol=1e-6)
    twice = partial(zoom, zoom=(2, 2, 1), order=1, mode="nearest", grid_mode=True)
    expected = twice(twice(FIELD))  # a classifier goes an octave at a time
    pixels = np.array([[0, 0], [127, 191], [13, 77]])
    np.testing.assert_allclose(
        sample([FeatureMap(jax.numpy.asarray(FIELD), 4)], GEOMETRY, pixels),
        expected[tuple(pixels.T)],
        atol=1e-6,
    )


def test_projecting_level_by_level_equals_projecting_the_joined_features():
    random = np.random.default_rng(0)
    blocks = [FeatureMap(FIELD[:16, :24], 2), FeatureMap(FIELD, 1), FeatureMap(FIELD[16:, 24:], 2)]
    mean, gain, weights = random.random((3, 9), np.float32)
    joined = np.concatenate([upsample(block.values, GEOMETRY, block.level, 1) for block in blocks], -1)
    features = Features.of(blocks, GEOMETRY, mean, gain)
    np.testing.assert_allclose(features.joined(), (joined - mean) * gain, atol=1e-5)
    projected = features.project(lambda values, columns: values @ weights[columns, None])
    np.testing.assert_allclose(projected[..., 0], (joined - mean) * gain @ weights, atol=1e-5)


def test_f_score_of_a_worked_example():
    # Class means 1 and 7 about 4, and variances 2 and 8.
    features = np.array([[0.0, 1], [2, 3], [5, 1], [9, 3]])
    np.testing.assert_allclose(f_scores(features, np.array([0, 0, 1, 1])), [18 / 10, 0])


def test_the_guided_filter_equals_a_plain_one_and_keeps_an_edge():
    guide = (np.indices((32, 48))[1] > 20) + 0.01 * FIELD[..., 0]
    posterior = 0.5 * guide[..., None] + 0.5 * FIELD[..., 1:]

    def mean(field):
        return gaussian_filter(field, 1.5, truncate=6)

    p = posterior[..., 0]
    slope = (mean(guide * p) - mean(guide) * mean(p)) / (mean(guide**2) - mean(guide) ** 2 + 0.03**2)
    expected = mean(slope) * guide + mean(mean(p) - slope * mean(guide))
    field = np.dstack([posterior, guide]).astype(np.float32)
    ours = context(field, Geometry((1, 1), 1, 3), kind="guided", scales=1, sigmas=[1.5])[-1].values[..., 0]
    np.testing.assert_allclose(ours, expected, atol=2e-3)
    assert (ours[:, 21] - ours[:, 20]).mean() > 0.45


@pytest.mark.parametrize(("aspect", "space", "grid"), [((1, 1), (32, 48), 2), ((4, 1, 1), (6, 8, 12), 1)])
def test_projecting_in_bands_equals_projecting_whole(aspect, space, grid):
    random, geometry = np.random.default_rng(0), Geometry(aspect, 1, 3, grid)
    levels = [grid, 4 * grid, grid, 2 * grid]
    blocks = [
        FeatureMap(random.random((*np.floor_divide(space, geometry.strides(n)), 2), "f4"), n) for n in levels
    ]
    mean, gain, *weights = random.random((5, 8), "f4")
    features, weights = Features.of(blocks, geometry, mean, gain), np.transpose(weights)
    banded = features.through(weights, jax.numpy.sin)
    np.testing.assert_allclose(banded, np.sin(features.joined() @ weights), atol=1e-5)
    # Training samples its features where inference interpolates them.
    pixels = np.argwhere(np.ones(space))
    at_pixels = np.asarray(upsample(features.joined(), geometry, grid, 1)).reshape(len(pixels), -1)
    np.testing.assert_allclose(
        (np.asarray(sample(jax.device_put(blocks), geometry, pixels)) - mean) * gain, at_pixels, atol=1e-5
    )


def test_no_two_scales_of_a_coarse_grid_are_near_copies():
    maps = [
        np.asarray(own.values) for own in context(geometry=Geometry((1, 1), 1, 3, 8), kind="jet", scales=4)
    ]
    assert len(maps) == 3
    assert min(abs(a - b).max() for a, b in itertools.pairwise(maps)) > 0.1
