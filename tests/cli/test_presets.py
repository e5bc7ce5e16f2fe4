"""Each preset runs on tiny data."""

import json
from pathlib import Path

import pytest

PRESETS = sorted(path.stem for path in (Path(__file__).parents[2] / "conf/preset").iterdir())
TINY = ["data.train=4", "data.test=1", "data.size=64", "stages=2", "samples=300", "wandb.mode=disabled"]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_learns(preset, command, network, tmp_path):
    offline = [f"features.dinov2.weights={network}"] * (preset == "pretrained")
    command("train", f"preset={preset}", *TINY, *offline, f"out={tmp_path}")
    assert json.loads((tmp_path / "metrics.json").read_text())["stages"][-1]["global"] > 50
