"""Each preset runs on tiny data."""

import json
import runpy
import sys
from pathlib import Path

import pytest

OPTIMISED = True
HOME = Path(__file__).parents[2]
PRESETS = sorted(path.stem for path in (HOME / "conf/preset").iterdir())


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_learns(preset, command, network, tmp_path, monkeypatch):
    settings = ["data.train=4", "data.test=1", "data.size=64"]
    if preset == "refine":
        monkeypatch.setattr(sys, "argv", ["", "refining", str(tmp_path / "data")])
        runpy.run_path(str(HOME / "scripts/example_data.py"), run_name="__main__")
        settings = ["data=folder", f"data.root={tmp_path}/data"]
    settings += [f"features.dinov2.weights={network}"] * (preset == "pretrained")
    out = tmp_path / "run"
    command(
        "train", f"preset={preset}", *settings, "stages=2", "samples=300", "wandb.mode=disabled", f"out={out}"
    )
    assert json.loads((out / "metrics.json").read_text())["stages"][-1]["global"] > 50
