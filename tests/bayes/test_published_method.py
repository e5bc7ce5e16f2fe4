import numpy as np
import pytest
from scipy import ndimage, sparse
from sklearn.neighbors import NearestNeighbors

from s4tc_jax import denoise
from s4tc_jax.bayes import search
from s4tc_jax.bayes.contexts import neighbourhood_contexts, site_counts
from s4tc_jax.bayes.published import Published, published_method
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.experiment import majority_filter
from s4tc_jax.experiments.bayes.simulation import lopsided_channel, regions, symmetric_channel, through


@pytest.mark.parametrize("shape", [(9,), (5, 6), (3, 4, 5)])
def test_a_context_counts_the_neighbours_and_not_the_site(shape):
    labels = np.random.default_rng(0).integers(3, size=shape)
    found = neighbourhood_contexts(labels[..., None], 3, 2).reshape(*shape, 3)
    for site in np.ndindex(shape):
        counts = np.bincount(labels[tuple(slice(max(i - 2, 0), i + 3) for i in site)].ravel(), minlength=3)
        counts[labels[site]] -= 1
        np.testing.assert_allclose(found[site], counts / counts.sum(), atol=1e-6)


def test_a_patch_counts_its_pixels_and_skips_void():
    labels = np.array([[0, 1, 1], [-1, 1, 0]])
    assert site_counts(labels[..., None], 2, 2).toarray().tolist() == [[1, 2], [1, 1]]


def test_the_exact_search_matches_scikit_learn_across_blocks(monkeypatch):
    monkeypatch.setattr(search, "BLOCK", 5000)
    rng = np.random.default_rng(1)
    contexts, counts = rng.random((400, 5)), np.eye(4)[rng.integers(4, size=400)]
    nearest = NearestNeighbors(n_neighbors=30).fit(contexts).kneighbors(contexts, return_distance=False)
    pooled = search.exact_search(contexts, sparse.csr_array(counts), 30)
    np.testing.assert_allclose(pooled.histograms[pooled.groups], counts[nearest].mean(1), atol=1e-6)


@pytest.mark.parametrize("dimensions", [3, 60])
def test_the_approximate_search_is_as_near_the_truth_as_the_exact(dimensions, monkeypatch):
    monkeypatch.setattr(search, "PROBED", 8)
    monkeypatch.setattr(search, "CLUSTERS", 48)
    rng = np.random.default_rng(2)
    truth = rng.dirichlet(np.ones(3), 4000)
    contexts = (truth @ np.linalg.qr(rng.normal(size=(dimensions, 3)))[0].T).astype(np.float32)
    counts = sparse.csr_array(rng.multinomial(1, truth))
    exact, rough = (
        search.exact_search(contexts, counts, 100),
        search.approximate_search(contexts, counts, 100),
    )
    errors = [abs(pooled.histograms[pooled.groups] - truth).mean() for pooled in (exact, rough)]
    assert errors[1] < 1.25 * errors[0]
    assert set(np.bincount(rough.groups)) <= {2, 3}


@pytest.mark.parametrize(
    ("shape", "method"),
    [
        ((3000,), Published(size=5, neighbours=100)),
        ((56, 56), Published(search="approximate", neighbours=100, inverse="plain")),
        ((56, 56), Published(size=1, patch=2, neighbours=20)),
        ((56, 56), Published("enriched", search="approximate", neighbours=100)),
        ((20, 20, 20), Published(size=1, search="approximate")),
    ],
)
def test_every_form_removes_most_speckled_errors(shape, method):
    rng = np.random.default_rng(3)
    truth, channel = regions(rng, shape, 3, 10), lopsided_channel(rng, 3)
    seen = through(rng, truth, channel)
    (found,) = published_method([seen[..., None]], [channel], method).labels
    assert np.mean(found != truth) < 0.5 * np.mean(seen != truth)


def test_the_whole_image_context_is_plsa_with_fixed_topics():
    rng = np.random.default_rng(4)
    channels = [rng.dirichlet(np.ones(size), 3) for size in (5, 7, 4)]
    truths = [rng.choice(3, 400, p=prior) for prior in ([0.8, 0.2, 0], [0.1, 0.3, 0.6])]
    maps = [np.stack([through(rng, truth, channel) for channel in channels], -1) for truth in truths]
    for words, found in zip(maps, published_method(maps, channels, Published("image")).labels, strict=True):
        each = np.stack([channel.T[words[:, f]] for f, channel in enumerate(channels)])
        topics = np.ones(3) / 3
        for _ in range(500):
            topics = (each * topics / (each @ topics)[..., None]).mean((0, 1))
        assert np.mean(found == (each.prod(0) * topics).argmax(1)) > 0.99


def test_void_stays_void_and_tiny_maps_work():
    maps = [np.array([[0, -1, 1]]), np.array([[1]]), np.array([[-1]])]
    found = denoise(maps, symmetric_channel(2, 0.01), published=Published("enriched", size=np.int64(2)))
    assert [one.tolist() for one in found] == [one.tolist() for one in maps]


@pytest.mark.parametrize("settings", [{"context": "ring"}, {"size": 0}, {"neighbours": 2.5}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Published(**settings)


def test_the_majority_filter_matches_scipys_median_on_two_classes():
    labels = np.random.default_rng(5).integers(2, size=(20, 20))
    np.testing.assert_array_equal(
        majority_filter(labels, 2, 2)[2:-2, 2:-2], ndimage.median_filter(labels, 5)[2:-2, 2:-2]
    )
