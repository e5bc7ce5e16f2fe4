"""Joint training's filters, crops and loss, each against a plain reference."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import ndimage
from scipy.special import softmax

from s4tc_jax.context import Messages
from s4tc_jax.features import Cells
from s4tc_jax.scalespace.backend import forms_for, mapped
from s4tc_jax.scalespace.cells import to_cells, to_pixels
from s4tc_jax.scalespace.geometry import APART, Geometry
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.scalespace.taps import octave_down, octave_up, short_jet
from s4tc_jax.training.joint.augmentation import (
    Crop,
    Jitter,
    Mirror,
    Window,
    augmented,
    draw_matrices,
    mirrors_of,
)
from s4tc_jax.training.joint.muon import TUNED, optimizer_for
from s4tc_jax.training.joint.step import class_sums, loss_of

RANDOM = np.random.default_rng(0)
ASPECTS = [(1,), (1, 1), (1, 2, 1), (1, APART, 1)]


def noise(*shape):
    return np.float32(RANDOM.normal(size=shape))


def test_the_short_jet_is_the_three_tap_filters_in_the_jets_order():
    field, taps = noise(6, 7, 2), [(0.25, 0.5, 0.25), (-0.5, 0, 0.5), (1, -2, 1)]
    expected = [
        ndimage.correlate(field, np.outer(taps[a], taps[b])[..., None], mode="constant")
        for a, b in terms(2, 2)
    ]
    np.testing.assert_allclose(
        jax.jit(short_jet, static_argnums=(1, 2))(field, (0, 1), 2), np.dstack(expected), atol=1e-5
    )


def test_a_higher_order_finds_a_polynomials_derivatives():
    x = np.arange(-4, 5, dtype="f4")[:, None]
    jet = jax.jit(short_jet, static_argnums=(1, 2))(x**4 + 2 * x**3, (0,), 4)
    np.testing.assert_allclose(jet[4, 3:], [12, 24], atol=1e-4)


@pytest.mark.parametrize("aspect", ASPECTS)
def test_the_adjoints_are_those_of_autodiff(aspect):
    geometry, field = Geometry(aspect, 1, 2), noise(*[4] * len(aspect), 2)
    filters = [(short_jet, geometry.spanned, 2), (octave_down, geometry, 1), (octave_up, geometry, 1)]

    def gradient(function, *settings):
        return jax.grad(lambda own: jnp.sin(function(own, *settings)).sum())

    both = jax.jit(
        lambda own: [[gradient(f, *rest)(own) for f in (each, each.fun)] for each, *rest in filters]
    )
    for ours, plain in both(field):
        np.testing.assert_allclose(ours, plain, atol=1e-4)


def test_cells_hold_their_patches_and_give_them_back():
    geometry, image = Geometry((1, 1), 3, 2), noise(4, 6, 3)
    patches = jax.jit(partial(to_cells, geometry=geometry, margin=1))(image)
    np.testing.assert_array_equal(patches[1, 1], np.pad(image, [(0, 1), (0, 0), (0, 0)])[1:5, 1:5].ravel())
    np.testing.assert_array_equal(jax.jit(lambda x: to_pixels(to_cells(x, geometry), geometry))(image), image)


def test_cells_are_whitened():
    geometry, cells = Geometry((1, 1), 1, 2), Cells(margin=0)
    image = np.float32(ndimage.gaussian_filter(noise(128, 128), 0.8))[..., None]
    (op,) = cells.ops(
        geometry, cells.fit(jax.random.key(0), geometry, [(image, np.zeros(image.shape[:-1], int))] * 8)
    )
    np.testing.assert_allclose(np.cov(np.reshape(jax.jit(op.apply)(image), (-1, 4)).T), np.eye(4), atol=0.2)


@pytest.mark.parametrize("order", [2, 3])
def test_messages_reach_as_far_as_they_say_and_no_further(order):
    geometry, stencil = Geometry((1,), 1, 2), Messages(order, scales=3, width=8)
    (op,) = stencil.ops(geometry, stencil.initial(jax.random.key(0), geometry))
    slopes = jax.jit(jax.jacrev(lambda state: op.apply(state)[32:36].sum(1)))(noise(64, 8))
    cell, read = np.nonzero(np.abs(slopes).sum(-1))
    assert 0.5 * op.reach <= 2 * abs(32 + cell - read).max() <= 0.75 * op.reach


def test_a_crop_is_scipys_affine_transform_and_void_outside_the_file():
    image, labels = noise(21, 21, 1), RANDOM.integers(3, size=(21, 21), dtype="i2")
    matrix, centre = np.float32([[0.83, 0.41], [-0.37, 1.13]]), np.float32([3, 9])
    jitter = Jitter(*np.zeros(4, "f4"), np.float32([2]), np.float32([1]), np.zeros(2, "f4"))
    crop = Crop(Window(image, np.float32([20, 18]), centre, matrix), labels, [], jitter)
    (ours,), (truth,), _ = jax.jit(augmented, static_argnums=(1, 2))(
        jax.tree.map(lambda own: own[None], crop), Geometry((1, 1), 1, 3), (12, 16)
    )
    warp = partial(
        ndimage.affine_transform, matrix=matrix, offset=centre - matrix @ [6, 8], output_shape=(12, 16)
    )
    np.testing.assert_allclose(
        ours[..., 0], 2 * warp(image[:20, :18, 0], order=1, mode="reflect") + 1, atol=1e-4
    )
    np.testing.assert_array_equal(truth, warp(labels[:20, :18], order=0, mode="grid-constant", cval=-1))


def test_focus_is_an_unsharp_mask_and_grain_is_shared_by_the_channels():
    image, labels = noise(41, 41, 2), np.zeros((41, 41), "i2")
    window = Window(image, np.float32([40, 40]), np.float32([20, 20]), np.eye(2, dtype="f4"))
    jitter = Jitter(*np.float32([0.5, 0.3, 7, 0]), np.ones(2, "f4"), *np.zeros((2, 2), "f4"))
    crops = jax.tree.map(lambda own: own[None], Crop(window, labels, [], jitter))
    (ours,) = jax.jit(augmented, static_argnums=(1, 2))(crops, Geometry((1, 1), 2, 2), (40, 40)).image
    sharpened = image[:40, :40] - 0.5 / 4 * ndimage.laplace(image[:40, :40], axes=(0, 1))
    first, second = np.moveaxis(np.asarray(ours) - sharpened, -1, 0)
    np.testing.assert_allclose(first, second, atol=1e-5)
    assert first.std() == pytest.approx(0.3, rel=0.1)
    assert not np.any(Jitter.draw(RANDOM, 9, 1, 1, np.ones((2, 1)))[:2])


def test_channels_share_most_of_their_jitter():
    jitter = Jitter.draw(RANDOM, 20_000, 2, 1, np.array([[0, 0, 0], [1, 1, 1]]))
    for own in (np.log(jitter.gain), jitter.offset):
        assert own.mean(1).std() == pytest.approx(0.2, rel=0.03)
        assert (own[:, 0] - own[:, 1]).std() == pytest.approx(0.4 * 0.2 * 2**0.5, rel=0.03)


def test_warps_mirror_only_as_allowed_and_never_mix_thick_slices():
    geometry = Geometry((1, APART, 1), 1, 2)
    assert mirrors_of(geometry) == [(0, 0), (0, 2), (2, 2)]
    assert mirrors_of(Geometry((1, 2), 1, 2)) == [(0, 0), (1, 1)]
    matrices = draw_matrices(RANDOM, 200, geometry, [Mirror(2, 2)])
    assert (matrices[:, 1] == [0, 1, 0]).all() and (matrices[:, :, 1] == [0, 1, 0]).all()
    assert (matrices[:, 0, 0] > 0).all() and 0.35 < (matrices[:, 2, 2] < 0).mean() < 0.65


def test_the_loss_is_cross_entropy_and_dice_of_the_labelled_pixels():
    logits, labels = 3 * noise(500, 3), RANDOM.integers(-1, 3, 500, dtype="i2")
    posterior, truth = softmax(logits[labels >= 0], 1), np.eye(3)[labels[labels >= 0]]
    dice = (2 * (posterior * truth).sum(0) + 1) / ((posterior + truth).sum(0) + 1)
    expected = -np.log((posterior * truth).sum(1)).mean() + 1 - dice.mean()
    assert float(jax.jit(lambda *a: loss_of(class_sums(*a)))(logits, labels)) == pytest.approx(
        expected, rel=1e-4
    )


def test_the_gradient_of_the_loss_is_that_of_autodiff():
    logits, labels = 3 * noise(200, 4), RANDOM.integers(-1, 4, 200, dtype="i2")
    ours, plain = (
        jax.jit(jax.grad(lambda own, sums=sums: loss_of(sums(own, labels))))(logits)
        for sums in (class_sums, class_sums.fun)
    )
    np.testing.assert_allclose(ours, plain, atol=1e-6)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_a_batch_is_summed_alike_in_each_back_ends_form(platform):
    batch = noise(3, 4)
    with forms_for(platform):
        np.testing.assert_allclose(mapped(jnp.square, batch), batch**2, rtol=1e-5)


def test_stacking_the_matrices_leaves_muons_updates_as_they_are():
    weights, slopes = (
        [({"head": noise(3, 2)}, {"a": noise(3, 5), "b": noise(5, 3), "c": noise(4)})] for _ in range(2)
    )
    matrix = optax.contrib.MuonDimensionNumbers()
    layout = [({"head": None}, {"a": matrix, "b": matrix, "c": None})]
    plain = optax.contrib.muon(
        lambda step: 0.2 * step / 20, muon_weight_dimension_numbers=lambda _: layout, **TUNED
    )

    @jax.jit(static_argnums=0)
    def second_update(optimizer):
        return optimizer.update(
            slopes, optimizer.update(slopes, optimizer.init(weights), weights)[1], weights
        )[0]

    ours = second_update(optimizer_for(None, 20))
    with jax.numpy_dtype_promotion("standard"):
        expected = second_update(plain)
    jax.tree.map(partial(np.testing.assert_allclose, atol=2e-5), ours, expected)


def test_cells_see_a_faint_object_beside_air():
    random, labels = np.random.default_rng(0), np.indices((64, 64))[1] // 48
    image = random.normal(0.6 + 0.02 * labels, 0.004)[..., None].astype(np.float32)
    image[:, :16] = 0
    geometry, part = Geometry((1, 1), 1, 2), Cells(margin=0)
    (op,) = part.ops(geometry, part.fit(jax.random.key(0), geometry, [(image, labels)]))
    cells = np.asarray(op.apply(jnp.asarray(image)))
    air, tissue, organ = (cells[:, own].mean((0, 1)) for own in (4, 16, 28))
    assert np.linalg.norm(organ - tissue) > 0.25 * np.linalg.norm(tissue - air)  # 0.03 with no window
