import csv
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from s4tc_jax.cli import bayes_report
from s4tc_jax.data.dataset import from_arrays
from s4tc_jax.data.sets import scenes
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.experiment import Scorer
from s4tc_jax.experiments.bayes.observations import Observer, observe
from s4tc_jax.metrics import confusion, scores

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
    runs = [
        SimpleNamespace(
            path=path.parent,
            config=yaml.safe_load(path.with_name("config.yaml").read_text()),
            metrics=json.loads(path.read_text()),
        )
        for path in tmp_path.glob("*/metrics.json")
    ]
    assert [list(run.metrics["images"]) for run in runs] == [["test0", "test1"]] * 4
    text = bayes_report.write(
        [*runs, SimpleNamespace(path=tmp_path / "killed", config={}, metrics=None)], tmp_path
    )
    assert "killed" in text
    assert (tmp_path / "bayes-scenes.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((tmp_path / "bayes.csv").read_text().splitlines()))
    assert [row["method"] for row in rows] == [
        "alone",
        "majority filter",
        "published: image",
        "default, hard labels",
    ] * 2
    assert {run.metrics["stages"][1]["global"] for run in runs} <= {float(row["global"]) for row in rows}
