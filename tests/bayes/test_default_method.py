import numpy as np
import pytest
from scipy.special import softmax

from s4tc_jax import denoise
from s4tc_jax.bayes.chain import Chain, chain_logits, fit_chain
from s4tc_jax.bayes.evidence import surroundings
from s4tc_jax.bayes.inversion import class_shares
from s4tc_jax.bayes.patchiness import patch_lengths
from s4tc_jax.bayes.published import Published
from s4tc_jax.bayes.refinement import refine_channel
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.experiment import majority_filter
from s4tc_jax.experiments.bayes.simulation import (
    forward_backward,
    lopsided_channel,
    markov_chain,
    regions,
    symmetric_channel,
    through,
)

OPTIMISED = True
SYMMETRIC, LOPSIDED = symmetric_channel(4, 0.3), lopsided_channel(np.random.default_rng(0), 4)
STICKY = symmetric_channel(4, 0.02)
BOTH = pytest.mark.parametrize("channel", [SYMMETRIC, LOPSIDED], ids=["symmetric", "lopsided"])


def accuracy(found, truth):
    return np.mean(np.equal(found, truth))


def simulated(channel, patch=0, count=3, seed=0):
    rng = np.random.default_rng(seed)
    truths = [regions(rng, (96, 96), len(channel), 10) for _ in range(count)]
    return truths, [through(rng, truth, channel, patch) for truth in truths]


def best_majority(seen, truths):
    return max(accuracy([majority_filter(one, 4, radius) for one in seen], truths) for radius in range(1, 9))


@pytest.mark.parametrize("shape", [(7,), (4, 5), (3, 1, 4)])
def test_the_window_is_an_exponential_sum_without_the_site(shape):
    field, widths = (
        np.random.default_rng(0).random((*shape, 2), np.float32),
        np.float32([0.7, 3, 1.5][: len(shape)]),
    )
    sites = np.array(list(np.ndindex(shape)))
    kernel = np.exp(-(abs(sites[:, None] - sites) / widths).sum(-1)) - np.eye(len(sites))
    np.testing.assert_allclose(
        surroundings(field, widths).reshape(-1, 2), kernel @ field.reshape(-1, 2), atol=1e-5
    )


def test_a_lopsided_chain_is_learnt_and_decoded_exactly():
    rng = np.random.default_rng(1)
    transition = 0.9 * np.eye(4) + 0.1 * rng.dirichlet(np.ones(4), 4)
    seen = through(rng, markov_chain(rng, transition, 16_000), SYMMETRIC)
    likelihood = SYMMETRIC.T[seen].astype(np.float32)
    found = softmax(chain_logits(likelihood, Chain(transition.astype(np.float32))), -1)
    np.testing.assert_allclose(found, forward_backward(seen, SYMMETRIC, transition), atol=1e-4)
    np.testing.assert_allclose(fit_chain(np.split(likelihood, 400)).transition, transition, atol=0.025)


@BOTH
def test_the_default_closes_the_gap_to_forward_backward(channel):
    rng = np.random.default_rng(2)
    truth = markov_chain(rng, STICKY, 16_000)
    seen = through(rng, truth, channel)
    raw, best = accuracy(seen, truth), accuracy(forward_backward(seen, channel, STICKY).argmax(1), truth)
    assert accuracy(denoise(seen, channel), truth) - raw > 0.95 * (best - raw)


@BOTH
@pytest.mark.parametrize("patch", [0, 1.2], ids=["speckled", "patchy"])
def test_the_default_tells_the_kind_of_error_and_beats_the_majority_filter(channel, patch):
    truths, seen = simulated(channel, patch)
    assert [length > 0 for length in patch_lengths(seen, channel, class_shares(seen, channel))] == [
        patch > 0
    ] * 2
    assert accuracy(denoise(seen, channel), truths) > best_majority(seen, truths)


def test_calibration_beats_the_guess_on_patchy_errors():
    truths, seen = simulated(LOPSIDED, 2, count=8)
    calibrated = denoise(seen[:4], calibration=(seen[4:], truths[4:]))
    assert accuracy(calibrated, truths[:4]) > accuracy(denoise(seen[:4], LOPSIDED), truths[:4])


def test_calibration_keeps_the_chain_where_it_is_best():
    rng = np.random.default_rng(3)
    truth = markov_chain(rng, STICKY, 32_000)
    (seen, example), (truth, known) = np.split(through(rng, truth, LOPSIDED), 2), np.split(truth, 2)
    best = accuracy(forward_backward(seen, LOPSIDED, STICKY).argmax(1), truth)
    assert accuracy(denoise(seen, calibration=(example, known)), truth) > best - 0.003


def test_probabilities_help_and_may_be_logits():
    truths, _ = simulated(SYMMETRIC)
    logits = [
        0.5 * (0.5 * np.eye(4)[true] + np.random.default_rng(i).normal(size=(96, 96, 4)))
        for i, true in enumerate(truths)
    ]
    seen = [one.argmax(-1) for one in logits]
    channel = symmetric_channel(4, 1 - accuracy(seen, truths))
    soft = denoise(seen, channel, probabilities=[softmax(one, -1) for one in logits])
    assert accuracy(soft, truths) > accuracy(denoise(seen, channel), truths) + 0.005
    assert accuracy(denoise(seen, channel, probabilities=logits), soft) > 0.999


@pytest.mark.parametrize("ndim", [1, 2])
def test_em_wins_back_most_of_what_a_wrong_channel_loses(ndim):
    rng, wrong = np.random.default_rng(4), symmetric_channel(4, 0.2)
    truths = [markov_chain(rng, STICKY, 16_000)] if ndim == 1 else simulated(LOPSIDED, count=2)[0]
    seen = [through(rng, truth, LOPSIDED) for truth in truths]
    refined = refine_channel(seen, wrong)
    right, off, mended = (accuracy(denoise(seen, channel), truths) for channel in (LOPSIDED, wrong, refined))
    assert right - off > 0.1
    assert mended - off > 0.75 * (right - off)
    assert abs(refined - LOPSIDED).max() < 0.2 * abs(wrong - LOPSIDED).max()


def test_a_rectangular_channel_maps_labels_to_fewer_classes():
    channel = (
        np.array([[3, 3, 1, 1, 1, 1], [1, 1, 3, 3, 1, 1], [1, 1, 1, 1, 3, 3], [3, 1, 3, 1, 3, 1]]) ** 2.0
    )
    truths, seen = simulated(channel / channel.sum(1, keepdims=True))
    assert accuracy(denoise(seen, channel), truths) > 0.9


def test_a_perfect_channel_changes_nothing():
    seen = simulated(symmetric_channel(4, 0.001))[1]
    np.testing.assert_array_equal(denoise(seen, np.eye(4)), seen)


def test_no_more_is_changed_than_the_channel_gets_wrong():
    truths, _ = simulated(SYMMETRIC)
    assert accuracy(denoise(truths, symmetric_channel(4, 0.3)), truths) > 1 - 1.1 * 0.3
    channel = symmetric_channel(4, 0.05)
    seen = simulated(channel, patch=3)[1]
    assert accuracy(denoise(seen, channel), seen) > 1 - 1.15 * 0.05


def test_void_counts_and_odd_arrays():
    (truth,), (seen,) = simulated(SYMMETRIC, count=1)
    seen[:20] = -1
    found = denoise(seen, SYMMETRIC)
    assert (found[:20] == -1).all()
    assert accuracy(found[20:], truth[20:]) > 0.93
    odd = np.asfortranarray(seen, np.float64)
    odd.flags.writeable = False
    np.testing.assert_array_equal(denoise(odd, SYMMETRIC * [[10], [200], [30], [4000]]), found)


@pytest.mark.parametrize("published", [None, Published(neighbours=50, search="approximate")])
def test_the_posterior_peaks_at_the_labels_and_knows_its_errors(published):
    (truth,), (seen,) = simulated(SYMMETRIC, count=1)
    seen[:20] = -1
    found, posterior = denoise(seen, SYMMETRIC, published=published, return_posterior=True)
    assert posterior.dtype == np.float32
    np.testing.assert_allclose(posterior.sum(-1), seen >= 0, atol=1e-5)
    np.testing.assert_array_equal(posterior.argmax(-1)[20:], found[20:])
    assert posterior.max(-1)[20:].mean() == pytest.approx(accuracy(found[20:], truth[20:]), abs=0.04)


@pytest.mark.parametrize("labels", [[[2]], [[2, 2, 2]], [2]])
def test_tiny_maps_are_left_alone(labels):
    assert denoise(np.array(labels), SYMMETRIC).tolist() == labels


MAP = np.array([[0, 1], [2, 3]])


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (MAP, {}, "either confusion or calibration"),
        (MAP, {"confusion": np.eye(3)}, "label 3, but the confusion matrix has only 3 columns"),
        (MAP, {"confusion": np.eye(4) - 0.1}, "negative or non-finite entry in row 0, column 1"),
        (MAP, {"confusion": np.diag([1, 1, 0, 1])}, "label 2, but its column"),
        (MAP, {"confusion": np.ones(4)}, "has shape"),
        (MAP / 2, {"confusion": np.eye(4)}, "whole numbers"),
        (MAP - 2, {"confusion": np.eye(4)}, "count from 0"),
        (MAP * 0 - 1, {"confusion": np.eye(4)}, "void"),
        ([], {"confusion": np.eye(4)}, "no maps"),
        ([MAP, MAP[0]], {"confusion": np.eye(4)}, "axes"),
        (MAP, {"calibration": (MAP, MAP[:1])}, "must match"),
        (MAP, {"calibration": (MAP, MAP * 0 - 1)}, "no site"),
        (MAP, {"calibration": (MAP, MAP), "refine": True}, "rough confusion matrix"),
        (MAP, {"confusion": np.eye(4), "probabilities": np.ones((2, 2, 3))}, r"not \(2, 2, 4\)"),
        (
            MAP,
            {"confusion": np.eye(4), "probabilities": np.eye(4)[MAP], "published": Published()},
            "hard labels",
        ),
    ],
)
def test_bad_input_is_named(labels, options, cause):
    with pytest.raises(InputError, match=cause):
        denoise(labels, **options)
