"""Every sweep runs, on small generated files in each public data set's layout."""

import csv
import json
import shutil
from unittest import mock

import numpy as np
import pytest
import yaml
from PIL import Image

from s4tc_jax.classifiers.mlp import Mlp
from s4tc_jax.data.sets import camvid, etrims, msrc
from s4tc_jax.experiments.records import find_runs
from s4tc_jax.experiments.results import as_csv, tabulate

OPTIMISED = True
SMALL = ["stages=2", "samples=100", "folds=2", "wandb.mode=disabled"]
TINY = ["data.size=32", "data.train=6", "data.test=2", "samples=200", "stages=2", "wandb.mode=disabled"]


def put(path, values, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(np.asarray(values, np.uint8))
    if palette:
        picture.putpalette(np.ravel(palette).tolist())
    picture.save(path)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("sets"), np.random.default_rng(0)
    for i, split in enumerate(["train", "train", "train", "val", "test"]):
        labels = np.roll(np.repeat([0, 1, 2, 1], 8), 8 * (i % 2))[:, None] * np.ones((1, 32), int)
        photo = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200]])[labels] + random.normal(
            0, 9, (32, 32, 3)
        )
        put(root / "msrc/Images" / f"{i}_s.bmp", photo)
        put(root / "msrc/GroundTruth" / f"{i}_s_GT.bmp", np.array(msrc.CODING.values)[labels])
        put(root / "camvid" / split / f"{i}.png", photo)
        put(root / "camvid" / f"{split}annot" / f"{i}.png", np.array(camvid.CODING.values)[labels])
        put(root / "etrims/images/08_etrims-ds" / f"{i}.jpg", photo)
        put(root / "etrims/annotations/08_etrims-ds" / f"{i}.png", labels + 1, etrims.CODING.palette)
        strokes = 255 * (labels.T == 1)
        put(root / "characters/labels" / f"{i}.bmp", strokes)
        strokes[14:18, 4:28] = 128
        put(root / "characters/images" / f"{i}.jpg", strokes)
    for name, members in {"Train": "012", "Validation": "3", "Test": "4"}.items():
        (root / "msrc" / f"{name}.txt").write_bytes("".join(f"{i}_s.bmp\r\n" for i in members).encode())
    (root / "characters/train.txt").write_text("0\n1\n2\n3\n")
    (root / "characters/test.txt").write_text("4\n")
    return root


def finished(runs):
    return {path.parent: json.loads(path.read_text()) for path in runs.glob("*/metrics.json")}


@pytest.mark.parametrize(
    ("sweep", "data", "options", "runs"),
    [
        ("table3", "msrc", ["context.scales=2"], 1),
        ("table5", "etrims", ["context.order=1", "context.scales=2"], 1),
        (
            "table6",
            "camvid",
            ["context.order=1", "context.scales=2", "classifier=fourier", "hydra/launcher=submitit_local"],
            1,
        ),
        ("table7", "characters", ["context.order=0,2", "classifier.trees=5", "hydra.launcher.n_jobs=2"], 2),
        ("stencils", "characters", ["data=characters", "classifier=linear"], 5),
    ],
)
def test_a_sweep_runs_and_is_reported(sweep, data, options, runs, root, s4tc, tmp_path):
    s4tc("train", f"sweeps={sweep}", "-m", f"data.root={root / data}", *SMALL, *options, f"out={tmp_path}")
    results = finished(tmp_path)
    assert len(results) == runs
    assert max(metrics["stages"][-1]["global"] for metrics in results.values()) > 70
    s4tc("report", tmp_path)
    table = (tmp_path / "report" / f"{sweep}-{data}.csv").read_text(encoding="utf-8")
    assert all(f"{metrics['stages'][-1]['global']:.1f}" in table for metrics in results.values())
    if sweep == "table3":
        assert yaml.safe_load((next(iter(results)) / "config.yaml").read_bytes())["grid"] == 2
    if sweep == "table5":
        assert len(next(iter(results.values()))["images"]) == 5  # each file is tested in one fold


def test_a_killed_sweep_resumes_and_its_report_says_what_is_missing(root, s4tc, tmp_path):
    shutil.copytree(root / "msrc", tmp_path / "data")
    runs = tmp_path / "runs"
    sweep = [
        "train",
        "-m",
        "sweeps=table2",
        f"data.root={tmp_path / 'data'}",
        *SMALL,
        "context.scales=2",
        f"out={runs}",
    ]
    s4tc(*sweep, "context.order=2", "seed=0,1")
    (kept, first), (killed, second) = finished(runs).items()
    (killed / "metrics.json").unlink()
    s4tc("report", runs)
    rows = list(
        csv.reader((runs / "report" / "table2-msrc.csv").read_text(encoding="utf-8-sig").splitlines())
    )
    assert [row[1] for row in rows[1:]] == ["0", "0", "1 (1 missing)", "0"]
    assert rows[1][3:5] == ["missing", "81.9/78.8"]

    cached = {path: path.stat().st_mtime_ns for path in (runs / "cache").iterdir()}
    s4tc(*sweep, "context.order=2", "seed=0,1")
    assert finished(runs)[kept] == first
    assert finished(runs)[killed]["stages"] == second["stages"]
    assert {path: path.stat().st_mtime_ns for path in (runs / "cache").iterdir()} == cached
    assert "±" in s4tc("report", runs).stdout.split("| 2 |")[1]


OUTSIDE = """
from dataclasses import dataclass
from s4tc_jax.context import Jet

@dataclass(frozen=True)
class Mine(Jet):
    order: int = 0
    mood: str = "calm"
"""


def test_an_outside_part_is_swept_and_a_finished_sweep_reads_no_image(command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "swept_part.py").write_text(OUTSIDE)
    runs = tmp_path / "runs"
    part = ["context._target_=swept_part.Mine", "+context.mood=calm,wild", "context.scales=3"]
    command("train", "-m", *TINY, *part, f"out={runs}")
    assert [(m["context"]["order"], m["context"]["scales"]) for m in finished(runs).values()] == [(0, 3)] * 2
    header, *lines = as_csv(tabulate(find_runs(runs)))
    assert [line[header.index("context.mood")] for line in lines] == ["calm", "calm", "wild", "wild"]
    monkeypatch.setattr("s4tc_jax.cli.training.load_splits", None)
    command("train", "-m", *TINY, *part, f"out={runs}")


def test_runs_share_the_stages_that_their_settings_do_not_change(command, tmp_path):
    def train(out, *more):
        with mock.patch.object(Mlp, "fit_many", autospec=True, side_effect=Mlp.fit_many) as fit:
            command("train", "-m", *TINY, *more, f"out={tmp_path / out}")
        return fit.call_count

    alone = train("alone", "context.order=1")
    assert 0 < train("both", "context.order=0,1") - train("other", "context.order=0") < alone
    (expected,) = finished(tmp_path / "alone").values()
    assert expected["stages"] in [own["stages"] for own in finished(tmp_path / "both").values()]


def test_a_search_minimises_the_held_out_error(command, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    fixed = ["context.order=0", "context.scales=3", "hydra.sweeper.n_trials=3"]
    for _ in range(2):  # the second time, it finds its trials done
        command("train", "sweeps=search", *TINY, *fixed, f"out={tmp_path}")
    errors = {
        yaml.safe_load((run / "config.yaml").read_bytes())["prior"]: 100 - metrics["held_out"][-1]["miou"]
        for run, metrics in finished(tmp_path).items()
    }
    found = yaml.safe_load((tmp_path / "hydra/optimization_results.yaml").read_bytes())
    assert len(errors) == 3
    assert list(found["best_params"]) == ["prior"]
    assert found["best_value"] == errors[found["best_params"]["prior"]] == min(errors.values())
