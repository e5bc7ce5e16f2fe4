import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from s4tc_jax import InputError, taylor_jet
from s4tc_jax.scalespace.backend import forms_for
from s4tc_jax.scalespace.gaussian import derivatives
from s4tc_jax.scalespace.jet import jet_at, terms


def reference(field, sigmas, power):
    scale = np.prod(np.power(sigmas, power, dtype=float))
    return scale * gaussian_filter(field.astype(float), (*sigmas, 0), (*power, 0), mode="reflect", truncate=8)


# Between them these sizes meet every form of the filter, and σ far beyond the array.
@pytest.mark.parametrize(
    ("space", "order", "scales"),
    [
        ((1,), 2, 3),
        ((700,), 3, 9),
        ((5000,), 5, 8),
        ((1, 9), 1, 4),
        ((37, 150), 3, 8),
        ((150, 90), 0, 6),
        ((9, 80, 7), 3, 5),
    ],
)
def test_the_jet_agrees_with_scipy(space, order, scales):
    field = np.random.default_rng(0).random((*space, 2), np.float32)
    field[: space[0] // 3] = 1  # a step keeps wide derivatives well above the tolerance
    jet = np.asarray(taylor_jet(field, order, scales))
    assert jet.shape == (*space, scales, len(terms(len(space), order)), 2)
    for scale in range(scales):
        for term, power in enumerate(terms(len(space), order)):
            expected = reference(field, [2**scale] * len(space), power)
            np.testing.assert_allclose(jet[..., scale, term, :], expected, atol=2e-4)


@pytest.mark.parametrize("seed", range(6))
def test_any_widths_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    ndim = seed % 3 + 1
    field = random.random((*random.integers(1, [900, 160, 30][ndim - 1], ndim), 1), np.float32)
    sigmas, powers = (2 ** random.uniform(0, 5, ndim)).tolist(), terms(ndim, 2)
    for ours, power in zip(jax.jit(lambda f: derivatives(f, sigmas, powers))(field), powers, strict=True):
        np.testing.assert_allclose(ours, reference(field, sigmas, power), atol=2e-4)


@pytest.mark.parametrize("space", [(300,), (37, 70), (9, 20, 7)])
def test_the_cpus_form_and_an_accelerators_agree_with_the_models_jet(space):
    field, sigmas = np.random.default_rng(0).random((*space, 2), np.float32), (1.5, 12)

    def program():
        return jax.jit(lambda own: taylor_jet(own, np.int64(2), sigmas=sigmas)).lower(field)

    with forms_for("gpu"):
        convolved = program()
    assert "convolution" in convolved.as_text()
    assert "barrier" not in convolved.as_text()
    jet = np.asarray(program().compile()(field))
    np.testing.assert_allclose(convolved.compile()(field), jet, atol=1e-4)
    np.testing.assert_allclose(
        jet[..., 0, 1, :], reference(field, [1.5] * len(space), terms(len(space), 1)[1]), atol=2e-4
    )
    models = jax.jit(lambda own: jet_at(own, [12] * len(space), 2))(field)
    np.testing.assert_allclose(models, jet[..., 1, :, :].reshape(models.shape), atol=1e-5)


def test_a_scale_below_a_pixel_still_gives_scaled_derivatives():
    jet = taylor_jet(np.arange(21.0)[:, None] ** 2, 2, sigmas=[0.5])
    np.testing.assert_allclose(jet[10, 0, 1:, 0], [0.5 * 20, 0.25 * 2], atol=1e-3)


def test_terms_go_by_order_then_by_the_first_axis():
    assert terms(2, 2) == [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    assert terms(3, 2)[4:] == [(2, 0, 0), (1, 1, 0), (1, 0, 1), (0, 2, 0), (0, 1, 1), (0, 0, 2)]


def test_a_polynomial_gives_its_derivatives():
    y, x = (np.indices((81, 81)) - 40) / 10
    jet = np.asarray(taylor_jet((1 + 2 * y - 3 * x + 4 * y * y + 5 * y * x + x**3)[..., None], 3, 3))[40, 40]
    for scale, sigma in enumerate([0.1, 0.2, 0.4]):
        # Blurring adds σ² to y², and 3σ²x to x³.
        exact = np.array([1 + 4 * sigma**2, 2, -3 + 3 * sigma**2, 8, 5, 0, 0, 0, 0, 6])
        np.testing.assert_allclose(jet[scale, :, 0], exact * sigma ** np.sum(terms(2, 3), 1), atol=2e-4)


def test_the_jet_composes_with_vmap_and_grad():
    fields, cotangent = np.random.default_rng(0).random((2, 3, 12, 90, 2), np.float32)
    batched = jax.vmap(lambda field: taylor_jet(field, 1, 2))(fields)
    np.testing.assert_allclose(batched[2], taylor_jet(fields[2], 1, 2), atol=1e-6)

    def linear(field):
        return jnp.vdot(taylor_jet(field, 1, 2)[:, :, 1, 2], cotangent[0])

    np.testing.assert_allclose(np.vdot(jax.grad(linear)(fields[0]), fields[1]), linear(fields[1]), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "order", "scales"), [((5,), 1, 1), ((2,) * 5, 1, 1), ((5, 1), -1, 1), ((5, 1), 1, 0)]
)
def test_impossible_requests_are_refused(shape, order, scales):
    with pytest.raises(InputError):
        taylor_jet(np.zeros(shape), order, scales)
