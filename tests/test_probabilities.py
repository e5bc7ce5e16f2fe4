import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

from s4tc_jax.probabilities import KINDS, as_posterior, infer_kind, kind_of, reading_of, trained_kind

LOGITS = 40 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(24, 20, 3)), (2, 2, 0))
SOFT = special.softmax(LOGITS, -1)
FORMS = [
    ("probabilities", SOFT.astype(np.float16)),
    ("percentages", 100 * SOFT),
    ("0..255", (255 * SOFT).round().astype(np.uint8)),
    ("0..65535", (65535 * SOFT).astype(np.uint16)),
    ("logits", LOGITS),
    ("logits", np.log(SOFT)),
    ("logits", np.log(SOFT) + 100),
    ("logits", LOGITS - LOGITS.min(-1, keepdims=True)),
]


@pytest.mark.parametrize("trained", ["probabilities", "logits"])
@pytest.mark.parametrize(("kind", "values"), FORMS)
def test_each_kind_is_taken_for_what_it_is(kind, values, trained):
    assert kind_of(values, trained) == kind
    posterior = as_posterior(values, trained)
    assert posterior.dtype == np.float32
    assert_allclose(posterior, SOFT, atol=5e-3)


@pytest.mark.parametrize("trained", KINDS)
def test_a_posterior_is_left_alone(trained):
    for posterior in (SOFT, np.eye(3)[SOFT.argmax(-1)], np.full((1, 4), 0.25)):
        assert_allclose(as_posterior(posterior, trained), posterior, atol=1e-6)


@pytest.mark.parametrize("trained", ["probabilities", "percentages", "logits"])
def test_one_channel_is_the_second_of_two_classes(trained):
    p = special.expit(LOGITS[..., :1])
    for values in (p, 100 * p, 255 * p, LOGITS[..., :1]):
        assert_allclose(as_posterior(values, trained), np.dstack([1 - p, p]), atol=1e-5)


def test_the_data_set_decides_for_an_empty_field():
    empty, full = np.full((4, 1), 3, np.uint8), np.array([[0], [250]], np.uint8)
    assert infer_kind([empty, full]) == "0..255"
    assert_allclose(as_posterior(empty, "0..255")[:, 1], 3 / 255)
    assert_allclose(as_posterior(empty, "logits")[:, 1], special.expit(3), rtol=1e-6)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("kind", "scale"), [("probabilities", 1), ("percentages", 100)])
def test_overshoot_is_not_logits(channels, kind, scale):
    resized = ndimage.zoom(np.eye(3)[SOFT.argmax(-1)][..., :channels], (3, 3, 1), order=3)
    assert resized.min() < -0.1
    assert kind_of(scale * resized) == kind_of(scale * resized, "logits") == kind


def test_exact_zeros_and_ones():
    assert_array_equal(as_posterior(np.array([[0, 1], [0, 0]])), [[0, 1], [0.5, 0.5]])
    assert_array_equal(as_posterior(np.array([[-np.inf, 0], [0, -np.inf]])), [[0, 1], [1, 0]])


def test_traced_arrays():
    def second(values):
        return as_posterior(values, "logits")[..., 1].sum()

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        convert, gradient = jax.jit(as_posterior), jax.jit(jax.grad(second))
        for _, values in FORMS:
            assert_allclose(convert(values), SOFT, atol=5e-3)
        assert_allclose(convert(SOFT[..., :1])[..., 1], SOFT[..., 0], atol=1e-6)
        assert_allclose(gradient(LOGITS)[..., 1], SOFT[..., 1] * (1 - SOFT[..., 1]), atol=1e-5)
        assert np.isfinite(gradient(np.zeros_like(SOFT))).all()


def test_a_model_records_its_kind():
    assert [trained_kind(reading_of(kind)) for kind in KINDS] == list(KINDS)
    assert (trained_kind({"logits": True}), trained_kind({})) == ("logits", "probabilities")
