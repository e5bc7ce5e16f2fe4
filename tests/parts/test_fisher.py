import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from s4tc_jax import InputError
from s4tc_jax.features.fisher import Fisher, fisher_vectors
from s4tc_jax.scalespace.geometry import Geometry


def test_the_vector_is_the_whitened_gradient_of_the_likelihood():
    random = np.random.default_rng(0)
    points, means = np.float32(random.normal(size=(30, 3))), np.float32(random.normal(size=(4, 3)))
    deviations, shares = np.float32(random.uniform(0.5, 2, (4, 3))), np.float32(random.dirichlet([3] * 4))

    def likelihood(means, deviations):
        each = norm.logpdf(points[:, None], means[None], deviations[None]).sum(-1)
        return logsumexp(each + jnp.log(shares)[None], 1).mean()

    by_mean, by_deviation = jax.grad(likelihood, (0, 1))(means, deviations)
    expected = np.hstack([by_mean * deviations, by_deviation * deviations / 2**0.5]) / shares[:, None] ** 0.5
    np.testing.assert_allclose(
        fisher_vectors(points[None], means, deviations**2, shares)[0], expected, atol=1e-4
    )


def test_stripes_differ_by_direction_whatever_their_phase_and_black_stays_finite():
    def stripes(phase):
        return np.float32(0.5 + 0.3 * np.sin(np.indices((160, 160, 1))[0] * 0.8 + phase))

    geometry, part = Geometry((1, 1), 1, 2), Fisher(words=1)
    noise = np.random.default_rng(0).normal(0, 0.02, (3, 160, 160, 1))
    images = np.float32(noise + np.stack([stripes(0), stripes(2), stripes(0).swapaxes(0, 1)]))
    gradients, _ = part.ops(
        geometry, part.fit(jax.random.key(0), geometry, [(image, None) for image in images])
    )
    first, shifted, turned, black = (  # of a cell that the border does not reach
        jax.jit(gradients.apply)(image)[5, 5] for image in [*images, 0 * images[0]]
    )
    assert np.linalg.norm(first - shifted) < 0.5 * np.linalg.norm(first - turned)
    assert np.isfinite(black).all()


def test_a_volume_is_refused():
    with pytest.raises(InputError, match="3-D"):
        Fisher().fit(jax.random.key(0), Geometry((1, 1, 1), 1, 2), [])
