"""What wandb gets, read back from its offline log."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from s4tc_jax.cli.tracking import tracked

TINY = ["data.size=32", "data.train=6", "data.test=2", "samples=200"]


def leet(run, *arguments):
    (log,) = run.glob("wandb/offline-run-*/*.wandb")
    command = [Path(sys.executable).with_name("wandb"), "leet", *arguments, log]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def history(run, key):
    found = json.loads(leet(run, "history", "--keys", key))
    return found["axes"][key], [row[key] for row in found["rows"]]


def records(run, kind):
    lines = map(json.loads, leet(run, "inspect", "--json").splitlines())
    return [line[kind] for line in lines if kind in line]


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def test_scores_are_charted_by_stage(scenes_run):
    metrics = metrics_of(scenes_run)
    for key, split in (("test/miou", "stages"), ("held_out/miou", "held_out")):
        axis, values = history(scenes_run, key)
        assert (axis, values) == ("stage", pytest.approx([scores["miou"] for scores in metrics[split]]))


def test_the_tables_pictures_and_model_are_logged(scenes_run):
    (path,) = scenes_run.glob("wandb/offline-run-*/files/media/table/confusion*")
    assert [row[1:] for row in json.loads(path.read_text())["data"]] == metrics_of(scenes_run)["confusion"]
    assert json.loads(leet(scenes_run, "summary"))["history_keys"]["classes.nrows"]["last"] == 7
    assert len(list(scenes_run.glob("wandb/offline-run-*/files/media/images/pictures*"))) == 6
    assert list(scenes_run.glob("wandb/offline-run-*/files/media/images/mask/overlays*"))
    (model,) = [artifact for artifact in records(scenes_run, "artifact") if artifact["type"] == "model"]
    assert [entry["path"] for entry in model["manifest"]["contents"]] == ["model.safetensors"]


def test_steps_that_start_again_and_a_sequences_overlay_are_kept(tmp_path):
    truth = np.array([-1, 0, 1, 1], np.int8)
    with tracked({"wandb": {"mode": "offline"}}, tmp_path, {}) as tracker:
        for step, loss in [(10, 0.9), (20, 0.5), (10, 0.4)]:
            tracker.log({"step": step, "loss": loss})
        tracker.log_overlays({"trace": (np.zeros((2, 4, 3), np.uint8), truth, truth[::-1])}, ["rest", "beat"])
    assert history(tmp_path, "loss") == ("step", [0.9, 0.5, 0.4])
    masks = [np.asarray(Image.open(path)).tolist() for path in tmp_path.glob("wandb/offline*/**/*.mask.png")]
    assert sorted(masks) == [[[0, 1, 2, 2]] * 2, [[2, 2, 1, 0]] * 2]


def test_overlays_of_mixed_sizes_are_padded_with_void(tmp_path):
    overlays = {
        str(own): (np.zeros((*own, 3), np.uint8), *np.zeros((2, *own), int)) for own in [(1, 2), (2, 1)]
    }
    with tracked({"wandb": {"mode": "offline"}}, tmp_path, {}) as tracker:
        tracker.log_overlays(overlays, ["only"])
    masks = {
        str(np.asarray(Image.open(path)).tolist()) for path in tmp_path.glob("wandb/offline*/**/*.mask.png")
    }
    assert masks == {"[[1, 1], [0, 0]]", "[[1, 0], [1, 0]]"}


def test_a_sweeps_runs_share_a_group_and_are_named_by_their_overrides(command, tmp_path):
    command(
        "train", "-m", *TINY, "stages=2", "context.order=0", "context.scales=3", "seed=0,1", f"out={tmp_path}"
    )
    runs = [records(path.parent, "run")[0] for path in sorted(tmp_path.glob("*/metrics.json"))]
    assert [(run["run_group"], run["display_name"]) for run in runs] == [
        (tmp_path.name, f"seed={seed}") for seed in (0, 1)
    ]


def test_the_wandb_sweeps_command_line_runs_and_logs_its_metric(command, tmp_path):
    sweep = yaml.safe_load((Path(__file__).parents[2] / "sweeps" / "wandb.yml").read_bytes())
    drawn = {name: own.get("min") or own["values"][0] for name, own in sweep["parameters"].items()}
    _, name, *fixed, macro = sweep["command"]
    assert macro == "${args_no_hyphens}"
    agents = [f"{key}={value}" for key, value in (drawn | {"prior": None}).items()]
    command(name, *fixed, *agents, *TINY, "wandb.mode=offline", f"out={tmp_path}")
    config = yaml.safe_load((tmp_path / "config.yaml").read_bytes())
    assert (config["context"]["order"], config["stages"], config["prior"]) == (0, 2, None)
    assert config["wandb"]["mode"] == "offline"
    _, values = history(tmp_path, sweep["metric"]["name"])
    assert values[-1] == pytest.approx(metrics_of(tmp_path)["held_out"][-1]["miou"])
