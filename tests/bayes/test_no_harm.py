"""The default method may cost no class more than a point of Dice. These seeds chose none of its settings."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import softmax

from s4tc_jax import denoise
from s4tc_jax.bayes import safeguard
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.metrics import confusion

OPTIMISED = True
# A map's shape, and the sizes of its regions and of its patches of error.
SCALES = {1: ((8192,), 80, 8), 2: ((96, 96), 12, 3), 3: ((32, 32, 32), 7, 2)}


def counted(truths, found):
    return sum(confusion(true, labels, 4)[:, :-1] for true, labels in zip(truths, found, strict=True))


def gains(truths, seen, found):
    before, after = counted(truths, seen), counted(truths, found)
    return 200 * (
        after.diagonal() / (after + after.T).sum(0) - before.diagonal() / (before + before.T).sum(0)
    )


def detailed(rng, ndim, dot=3):
    """Two wide classes, lines 2 sites thick (class 2), and dots (class 3)."""
    shape, size, _ = SCALES[ndim]
    labels = regions(rng, shape, 2, size)
    for start in rng.integers(shape[0] - 2, size=20 if ndim == 1 else 1):
        labels[start : start + 2] = 2
    for corner in rng.integers(0, np.array(shape) - dot, (12, ndim)):
        labels[tuple(slice(start, start + dot) for start in corner)] = 3
    return labels


def noise(rng, shape, channels, sigma):
    field = ndimage.gaussian_filter(rng.normal(size=(*shape, channels)), (*[sigma] * len(shape), 0))
    return field / field.std()


def swapped_patches(rng, truth):
    field = noise(rng, truth.shape, 1, SCALES[truth.ndim][2])[..., 0]
    return np.where((truth < 2) & (field > 1.4), 1 - truth, truth)


def shifted_edges(rng, truth):
    places = np.indices(truth.shape) + np.moveaxis(0.8 * noise(rng, truth.shape, truth.ndim, 4), -1, 0)
    return ndimage.map_coordinates(truth, places, order=0, mode="nearest")


def sparse_speckle(rng, truth):
    return np.where(rng.random(truth.shape) < 0.01, rng.integers(4, size=truth.shape), truth)


@pytest.mark.parametrize(("ndim", "dot"), [(1, 5), (2, 1), (2, 4), (2, 9), (3, 3)])
def test_classes_that_are_never_wrong_are_untouched_and_the_others_improve(ndim, dot):
    rng = np.random.default_rng(100 + dot)
    truths = [detailed(rng, ndim, dot) for _ in range(4)]
    seen = [swapped_patches(rng, truth) for truth in truths]
    found, posteriors = denoise(seen, counted(truths, seen), return_posterior=True)
    sure = np.maximum(seen, found) > 1
    np.testing.assert_array_equal(np.array(found)[sure], np.array(seen)[sure])
    np.testing.assert_array_equal(np.argmax(posteriors, -1), found)
    assert gains(truths, seen, found)[:2].min() > 1


@pytest.mark.parametrize("ndim", SCALES)
@pytest.mark.parametrize(("spoil", "dot"), [(shifted_edges, 3), (sparse_speckle, 1)])
def test_good_labels_lose_no_detail(ndim, spoil, dot):
    rng = np.random.default_rng(110)
    truths = [detailed(rng, ndim, dot) for _ in range(4)]
    seen = [spoil(rng, truth) for truth in truths]
    assert gains(truths, seen, denoise(seen, counted(truths, seen))).min() > -1


@pytest.mark.parametrize("source", ["matrix", "pairs"])
@pytest.mark.parametrize("soft", [False, True], ids=["labels", "probabilities"])
@pytest.mark.parametrize("ndim", [1, 2])
def test_a_good_network_loses_no_detail(ndim, soft, source):
    rng = np.random.default_rng(120)
    truths = [detailed(rng, ndim) for _ in range(8)]
    given = [softmax(6 * np.eye(4)[true] + 2 * noise(rng, true.shape, 4, 3), -1) for true in truths]
    seen = [one.argmax(-1) for one in given]
    options = {"confusion": counted(truths[4:], seen[4:])}
    if source == "pairs":
        options = {"calibration": (seen[4:], truths[4:], given[4:])[: 2 + soft]}
    found = denoise(seen[:4], probabilities=given[:4] if soft else None, **options)
    assert gains(truths[:4], seen[:4], found).min() > -1


@pytest.mark.parametrize("seed", range(20))
def test_where_the_chances_are_known_no_dice_falls(seed):
    rng = np.random.default_rng(seed)
    sites = rng.integers(0, 30, (4, 4, 4, len(safeguard.LEADS))) * (1 - np.eye(4, dtype=int))[:, :, None]
    sites *= 1 + rng.integers(0, 6, (4, 4, 4, 1)) * np.eye(4, dtype=int)[:, None, :, None]
    groups, before, classes = sites.sum(0), sites.sum((2, 3)), np.arange(4)
    right, mended = sites[classes, classes], sites[classes, :, classes].swapaxes(0, 1)
    hits = before.diagonal()
    errors = safeguard.Errors(hits, before.sum(0) - hits, before.sum(1) - hits)
    allowed = safeguard.harmless(groups, right / groups.clip(1), mended / groups.clip(1), errors)
    after = (sites * ~allowed).sum((2, 3)) + (sites * allowed).sum((1, 3))
    assert after.trace() > before.trace()
    assert np.all(after.diagonal() / (after + after.T).sum(0) >= hits / (before + before.T).sum(0))
