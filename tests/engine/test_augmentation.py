import jax
import numpy as np

from s4tc_jax.data.dataset import from_arrays
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.training.config import STAGEWISE, Config
from s4tc_jax.training.copies import with_copies

LABELS = regions(np.random.default_rng(0), (50, 70), 3, 6)


def copies(**settings):
    example = from_arrays("a", np.uint8(100 * LABELS[..., None]), LABELS, given=np.eye(3)[LABELS])
    return with_copies(
        jax.random.key(0), [example], np.bincount(LABELS.ravel())[None], Config(**settings).filled(STAGEWISE)
    )


def test_the_first_copy_is_the_mirror_image():
    (original, copy), counts = copies(copies=1)
    np.testing.assert_array_equal(copy.labels(), LABELS[:, ::-1])
    np.testing.assert_array_equal(copy.input().values, original.input().values[:, ::-1])
    np.testing.assert_array_equal(*counts)


def test_rescaled_copies_keep_their_labels_on_their_pixels():
    files, counts = copies(copies=8, zoom=1.5)
    assert counts.sum(1).min() < LABELS.size  # some shrank
    for file, row in zip(files, counts, strict=True):
        source, labels = file.input(), file.labels()
        known = labels >= 0
        assert np.bincount(labels[known]).tolist() == row.tolist()
        assert (source.given.argmax(-1) == labels)[known].mean() > 0.98
        assert (source.values[..., 0] == 100 * labels)[known].mean() > 0.8
