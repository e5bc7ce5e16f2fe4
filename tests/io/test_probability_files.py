import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from s4tc_jax.errors import InputError
from s4tc_jax.io.probabilities import are_logits, as_posterior, read_probabilities

POSTERIOR = np.random.default_rng(0).dirichlet(np.ones(3), (12, 8))


@pytest.fixture
def read(tmp_path):
    def saved(values, *arguments, **options):
        np.save(tmp_path / "a.npy", values)
        return read_probabilities(tmp_path / "a.npy", *arguments, **options)

    return saved


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("values", [POSTERIOR, POSTERIOR.transpose(2, 0, 1), POSTERIOR[None]])
def test_layouts(read, values, dtype):
    result = read(values.astype(dtype), (12, 8))
    assert result.dtype == np.float32
    assert not are_logits([result])
    assert_allclose(as_posterior(result, False), POSTERIOR, atol=1e-3)


def test_both_layouts_fit(read):
    cube = POSTERIOR[:3, :3].astype(np.float32)
    with pytest.raises(InputError, match=r"data\.given_layout=.*--given-layout"):
        read(cube, (3, 3), 3)
    assert_array_equal(read(cube.transpose(2, 0, 1), (3, 3), layout="first"), cube)


@pytest.mark.parametrize("shape", [(12, 8), (12, 8, 1), (1, 12, 8)])
def test_sigmoid(read, shape):
    p = POSTERIOR[..., 0]
    for values, logits in ((p, False), (np.log(p / (1 - p)), True)):
        result = read(values.reshape(shape), (12, 8), 2)
        assert are_logits([result]) == logits
        assert_allclose(as_posterior(result, logits), np.dstack([1 - p, p]), atol=1e-6)


def test_logits_and_exact_values():
    assert_allclose(as_posterior(np.log(POSTERIOR) + 100, True), POSTERIOR, atol=1e-5)
    assert_array_equal(as_posterior(np.array([[0, 1], [0, 0]]), False), [[0, 1], [0.5, 0.5]])
    with pytest.raises(InputError, match="logits"):
        as_posterior(np.log(POSTERIOR), False)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_coarser_maps_are_resized_about_pixel_centres(read, order):
    ramp = np.broadcast_to(np.arange(12.0)[:, None, None], (12, 8, 3))
    result = read(ramp.transpose(order), (48, 32))
    assert result.shape == (48, 32, 3)
    assert_allclose(result[:, 0, 0], ((np.arange(48) + 0.5) / 4 - 0.5).clip(0, 11))


@pytest.mark.parametrize(
    ("values", "space", "message"),
    [
        (POSTERIOR, (12, 8), "3 classes, but 4"),
        (POSTERIOR, (6, 2), "does not fit"),
        (POSTERIOR * np.nan, (12, 8), "NaN"),
        (np.full((12, 8, 4), 64, np.uint8), (12, 8), "whole numbers"),
    ],
)
def test_mistakes(read, values, space, message):
    with pytest.raises(InputError, match=rf"a\.npy.*{message}"):
        read(values, space, 4)
