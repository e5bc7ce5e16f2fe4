import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HOME = Path(__file__).parents[1]
UV = os.environ.get("UV") or shutil.which("uv")


@pytest.mark.skipif(not UV or not (HOME / ".git").exists(), reason="needs uv and a git checkout")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_outside_the_checkout(source, tmp_path):
    def run(*command, **more):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, **more)

    package, site = f"git+{HOME.as_uri()}", tmp_path / "site"
    if source == "wheel":
        run(UV, "build", HOME, "--out-dir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    run(UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, package)
    script, env = [sys.executable, site / "bin/s4tc", "train"], os.environ | {"PYTHONPATH": str(site)}
    assert str(site / "s4tc_jax") in run(*script, "--info", "searchpath", env=env).stdout
    assert "sweep: table2" in run(*script, "sweeps=table2", "--cfg", "job", env=env).stdout
    run(*script, "data.train=3", "data.test=1", "stages=1", "samples=200", env=env)
    (metrics,) = tmp_path.glob("runs/*/metrics.json")
    assert json.loads(metrics.read_text())["stages"][0]["global"] > 60
