"""Where training keeps its arrays."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from s4tc_jax import predict
from s4tc_jax.data.sets import scenes
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.scalespace.backend import forms_for
from s4tc_jax.training import training_set
from s4tc_jax.training.config import Config
from s4tc_jax.training.train import fit_dataset

(DATASET,) = scenes.load(4, 1, 64)
KEY = jax.random.key(0)
CONFIG = Config(
    {"lab_jet": {}, "ab_histogram": {"bins": 3}},
    {"kind": "jet", "scales": 3, "order": 1},
    {"kind": "mlp", "penalties": [0.01]},
    first_only=["ab_histogram"],
    stages=3,
    grid=4,
    samples=200,
)


def trained():
    return fit_dataset(KEY, DATASET, CONFIG)[0]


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
    assert (
        np.asarray(predict(model, source.values)).argmax(-1) == Labeller(model)(source).labels
    ).mean() > 0.995


@pytest.mark.parametrize("room", [0, 2**27])
def test_streamed_or_resident_the_model_is_the_same_and_no_transfer_is_stray(model, room, monkeypatch):
    monkeypatch.setattr(training_set, "ArrayStore", lambda *_: ArrayStore(room))
    with jax.transfer_guard("disallow"):
        again = trained()
        labels = Labeller(again)(DATASET.test[0].input()).labels
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), again, model)
    assert (labels == DATASET.test[0].labels()).mean() > 0.5


def test_images_that_fit_go_to_the_device_once(monkeypatch):
    sent, put = [], jax.device_put
    monkeypatch.setattr(
        jax, "device_put", lambda value: sent.append(getattr(value, "shape", ())) or put(value)
    )
    trained()
    assert [shape for shape in sent if shape[:2] == (64, 64)] == [(64, 64, 3)] * len(DATASET.train)


def test_an_accelerators_batched_forms_train_the_same_model(model, compiled):
    image = DATASET.test[0].input().values
    with forms_for("gpu"):
        again = trained()
        posterior = predict(again, image)
    assert any("float32[4,16,16,7]" in program for program in compiled)  # the four images went as one
    np.testing.assert_allclose(posterior, predict(model, image), atol=0.02)


def test_no_step_of_a_training_compiles_twice_for_one_shape(compiled):
    config = replace(CONFIG, features={"lab_jet": {"sigmas": [3]}}, first_only=(), stages=4, samples=90)
    first, _ = fit_dataset(KEY, DATASET, config)
    assert len(compiled) == len(set(compiled)) > 0
    compiled.clear()
    again, other = (fit_dataset(jax.random.key(seed), DATASET, config)[0] for seed in (0, 1))
    assert not compiled
    jax.tree.map(np.testing.assert_array_equal, first, again)
    assert not np.allclose(first.stages[0].params["weights"], other.stages[0].params["weights"])
