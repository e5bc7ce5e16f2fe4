"""Where training keeps its arrays."""

import jax
import numpy as np
import pytest

from s4tc_jax import predict
from s4tc_jax.data.sets import scenes
from s4tc_jax.data.statistics import DatasetStats
from s4tc_jax.inference.labelling import Labeller, labels_of
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.training import stagewise as training_set
from s4tc_jax.training.config import Config
from s4tc_jax.training.train import train

(DATASET,) = scenes.load(4, 1, 64)
RECIPE = Config(
    {"lab_jet": {}, "ab_histogram": {"bins": 3}},
    {"kind": "jet", "scales": 3, "order": 1},
    {"kind": "mlp", "penalties": [0.01]},
    first_only=["ab_histogram"],
    stages=3,
    grid=4,
    samples=200,
)


def trained():
    return train(DATASET, DatasetStats.of(DATASET), RECIPE).model


@pytest.fixture(scope="module")
def model():
    return trained()


def test_later_stages_leave_out_the_first_only_features(model):
    colours, bins, context = 18, 9, 3 * 3 * 7
    assert [len(stage.mean) for stage in model.stages] == [
        colours + bins,
        colours + context,
        colours + context,
    ]
    source = DATASET.test[0].input()
    assert (predict(model, source.values).argmax(-1) == labels_of(Labeller(model)(source))).mean() > 0.995


@pytest.mark.parametrize("room", [0, 2**27])
def test_streamed_or_resident_the_model_is_the_same_and_no_transfer_is_stray(model, room, monkeypatch):
    monkeypatch.setattr(training_set, "Shelf", lambda *_: ArrayStore(room))
    with jax.transfer_guard("disallow"):
        again = trained()
        labels = labels_of(Labeller(again)(DATASET.test[0].input()))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), again, model)
    assert (labels == DATASET.test[0].labels()).mean() > 0.5


def test_images_that_fit_go_to_the_device_once(monkeypatch):
    sent, put = [], jax.device_put
    monkeypatch.setattr(
        jax, "device_put", lambda value: sent.append(getattr(value, "shape", ())) or put(value)
    )
    trained()
    assert [shape for shape in sent if len(shape) == 3] == [(64, 64, 3)] * len(DATASET.train)
