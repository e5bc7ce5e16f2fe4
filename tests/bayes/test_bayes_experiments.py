import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from s4tc_jax.bayes.observers import Observer
from s4tc_jax.data.dataset import from_arrays
from s4tc_jax.data.sets import scenes
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.experiment import Scorer
from s4tc_jax.experiments.bayes.observations import observe
from s4tc_jax.experiments.report import write_report
from s4tc_jax.metrics import confusion, scores

OPTIMISED = True
(SCENES,) = scenes.load(train=6, test=2, size=64)


def test_sites_are_scored_at_the_masks_resolution():
    sites = [np.random.default_rng(seed).integers(7, size=(8, 16)) for seed in range(2)]
    pixels = [one.repeat(8, 0).repeat(4, 1) for one in sites]
    counts = sum(
        confusion(example.labels(), one, 7) for example, one in zip(SCENES.test, pixels, strict=True)
    )
    assert Scorer(SCENES, [(8, 16)] * 2).pooled(sites) == scores(counts, SCENES.names)


def test_observations_read_no_test_label_and_are_cached(tmp_path):
    blind = replace(SCENES, test=[replace(example, labels=None) for example in SCENES.test])
    classifier, quantisers = (
        observe(blind, Observer(kind, 4, 16), 0, tmp_path) for kind in ("classifier", "quantisers")
    )
    assert len(list(tmp_path.iterdir())) == 1
    assert [one.words[0].shape for one in (classifier, quantisers)] == [(16, 16, 1), (16, 16, 3)]
    for one in (classifier, quantisers):
        assert Scorer(SCENES, [(16, 16)] * 2).pooled(one.test.labels)["global"] > 60


def test_data_that_is_not_photos_is_named(tmp_path):
    grey = [from_arrays("slice", np.zeros((8, 8, 1), np.uint8), np.zeros((8, 8), int))] * 2
    with pytest.raises(InputError, match=r"slice: .* colour photos"):
        observe(replace(SCENES, train=grey, test=grey), Observer(), 0, tmp_path)


def test_a_sweep_runs_and_is_reported(s4tc, tmp_path):
    small = (
        "data=scenes",
        "data.train=6",
        "data.test=2",
        "data.size=64",
        "bayes.observations={stride:4,words:16}",
    )
    methods = "bayes.method={context:image},{soft:false}"
    s4tc("train", "-m", "sweeps=eb_msrc", *small, methods, "wandb.mode=disabled", f"out={tmp_path}")
    runs = [json.loads(path.read_text()) for path in tmp_path.glob("*/metrics.json")]
    assert [list(metrics["images"]) for metrics in runs] == [["test0", "test1"]] * 4
    write_report(tmp_path, tmp_path / "report")
    assert (tmp_path / "report/eb_msrc-scenes-images.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((tmp_path / "report/runs.csv").read_text().splitlines()))
    after = [row for row in rows if row["stage"] == "2"]
    assert [(row["bayes"], row["bayes.method.context"]) for row in after] == [
        (kind, context) for kind in ("classifier", "quantisers") for context in ("default", "image")
    ]
    assert {metrics["stages"][1]["global"] for metrics in runs} == {float(row["global"]) for row in after}
