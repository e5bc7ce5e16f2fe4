import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from s4tc_jax.bayes import inversion
from s4tc_jax.bayes.inversion import invert_channel, invert_plainly
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.simulation import lopsided_channel

BATCH = 8


def kl(prior, p_y, channel):
    return rel_entr(p_y, np.maximum(prior / prior.sum() @ channel, 1e-300)).sum()


def scipy_optimum(p_y, channel):
    n = len(channel)
    total = {"type": "eq", "fun": lambda prior: prior.sum() - 1}
    options = {"ftol": 1e-13, "maxiter": 300}
    return minimize(
        kl, np.ones(n) / n, (p_y, channel), "SLSQP", bounds=[(0, 1)] * n, constraints=total, options=options
    ).fun


def sparse_priors(rng, n_classes):
    priors = rng.dirichlet(np.ones(n_classes), BATCH) * (rng.random((BATCH, n_classes)) < 0.6)
    priors[0], priors[1] = np.eye(n_classes)[0], 1
    priors[:, 0] += ~priors.any(1)
    return priors / priors.sum(1, keepdims=True)


@pytest.mark.parametrize("shape", [(6, 6), (4, 9)])
def test_known_priors_are_recovered_up_to_the_edge(shape):
    rng = np.random.default_rng(0)
    channel = 0.5 * np.eye(*shape) + 0.5 * rng.dirichlet(np.ones(shape[1]), shape[0])
    priors = sparse_priors(rng, shape[0])
    np.testing.assert_allclose(invert_channel(priors @ channel, channel), priors, atol=1e-4)
    np.testing.assert_allclose(invert_plainly(priors @ channel, channel), priors, atol=1e-4)


@pytest.mark.parametrize("shape", [(6, 6), (4, 9), (9, 4)])
@pytest.mark.parametrize("kind", ["dense", "sparse", "rows alike", "twin rows", "singular"])
def test_the_kl_matches_scipys_constrained_optimum(shape, kind):
    rng = np.random.default_rng(1)
    channel = rng.dirichlet(np.full(shape[1], 0.1 if kind == "sparse" else 1), shape[0])
    if kind == "rows alike":
        channel = 0.999 * channel[0] + 0.001 * channel
    elif kind in ("twin rows", "singular"):
        channel[1] = channel[0] + (kind == "twin rows") * 1e-5 * (channel[1] - channel[0])
    p_y = np.vstack([rng.dirichlet(np.full(shape[1], 0.3), 5), sparse_priors(rng, shape[0])[:3] @ channel])
    found = np.asarray(invert_channel(p_y, channel), np.float64)
    assert found.min() >= 0
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-5)
    for prior, target in zip(found, p_y, strict=True):
        assert kl(prior, target, channel) <= scipy_optimum(target, channel) + 1e-5


def test_empty_rows_columns_and_histograms_give_finite_priors():
    channel = np.diag([1.0, 1, 1, 1, 0, 0])
    p_y = np.vstack([np.eye(6), np.ones(6), np.zeros(6)])
    found = np.asarray(invert_channel(p_y, channel))
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(found[6], [0.25] * 4 + [0, 0], atol=1e-4)


@pytest.mark.parametrize("p_y", [[0.35, 0.3, 0.35], [0.55, 0.4, 0.05]], ids=["inside", "edge"])
def test_gradients_match_finite_differences(p_y):
    channel = np.array([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0.05, 0.15, 0.8]])
    rng, p_y = np.random.default_rng(2), np.array(p_y)
    along, across, weights = rng.normal(size=3), rng.normal(size=(3, 3)), np.array([1.0, -2, 3])

    def value(step):
        return invert_channel(p_y + step * along, channel + step * across) @ weights

    with jax.enable_x64():
        expected = float(value(1e-5) - value(-1e-5)) / 2e-5
    assert abs(expected) > 0.1
    assert jax.grad(value)(0.0) == pytest.approx(expected, rel=2e-3)


def test_batches_of_any_size_agree_under_jit_and_vmap():
    rng = np.random.default_rng(3)
    channel, priors = lopsided_channel(rng, 3), rng.dirichlet(np.ones(3), (3, inversion.BATCH // 2))
    p_y = jnp.asarray(priors @ channel)
    np.testing.assert_allclose(invert_channel(p_y, channel), priors, atol=2e-3)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(invert_channel, (0, None)))(p_y[0], channel), priors[0], atol=2e-3
    )


@pytest.mark.parametrize(
    ("channel", "cause"),
    [(np.eye(3), "a column per entry"), ([[1, -0.1], [0, 1]], "negative"), ([1, 0], "shape")],
)
def test_a_bad_channel_is_named(channel, cause):
    with pytest.raises(InputError, match=cause):
        invert_channel([0.5, 0.5], channel)
