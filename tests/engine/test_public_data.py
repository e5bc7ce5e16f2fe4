"""The public data sets are read as their makers describe them."""

import numpy as np
import pytest

from s4tc_jax.data.sets import load_splits

OPTIMISED = True
pytestmark = pytest.mark.data


@pytest.mark.parametrize(
    ("kind", "folds", "train", "test", "classes"),
    [
        ("msrc", 1, 335, 256, 21),
        ("etrims", 5, 48, 12, 8),
        ("camvid", 1, 468, 233, 11),
        ("characters", 1, 300, 100, 2),
    ],
)
def test_splits_and_classes(data, kind, folds, train, test, classes):
    splits = load_splits({"kind": kind, "root": data / kind})
    assert [(len(split.train), len(split.test)) for split in splits] == [(train, test)] * folds
    assert len({example.name for split in splits for example in split.test}) == folds * test
    for split in splits:
        assert not {example.name for example in split.train} & {example.name for example in split.test}
    seen = np.unique(np.concatenate([np.unique(example.labels()) for example in splits[0].train]))
    assert seen.tolist() == list(range(-1, classes))


def test_validation_scoring_never_touches_a_test_file(data):
    (usual,), (tuning,) = (
        load_splits({"kind": "msrc", "root": data / "msrc", "score": score})
        for score in ("test", "validation")
    )
    assert sorted(e.name for e in tuning.train + tuning.test) == [e.name for e in usual.train]


def test_only_a_characters_hole_is_labelled(data):
    (split,) = load_splits({"kind": "characters", "root": data / "characters"})
    assert {int((example.labels() >= 0).sum()) for example in split.train} == {400}
