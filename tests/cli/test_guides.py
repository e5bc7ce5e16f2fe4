"""The commands in the guides and the Python in the manual, run as they are written."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

HOME = Path(__file__).parents[2]


def blocks(path, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.S))


@pytest.mark.parametrize(
    "guide",
    [*sorted((HOME / "docs/guides").glob("*.md")), HOME / "docs/extending.md"],
    ids=lambda path: path.stem,
)
def test_a_guide_ends_with_good_labels(guide, command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if guide.stem == "extending":
        (tmp_path / "rings.py").write_text(blocks(guide, "python"), encoding="utf-8")
        monkeypatch.syspath_prepend(tmp_path)
    for line in blocks(guide, "sh").splitlines():
        program, *arguments = shlex.split(line.removeprefix("uv run "))
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(str(HOME / arguments[0]), run_name="__main__")
        else:
            command(*arguments)
    capsys.readouterr()
    command(*arguments, "--json")
    assert json.loads(capsys.readouterr().out)["global"] > 88


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with jax.numpy_dtype_promotion("standard"):  # as optax needs
        exec(blocks(HOME / "docs/python.md", "python"), names)
    np.testing.assert_array_equal(names["mask"], names["labels"][0])
    assert names["loss"](names["own"], names["images"][5], names["masks"][5]) < 0.3
    assert (names["labels"][0] == names["masks"][5]).mean() > 0.9
    assert names["posterior"].shape == names["deployed"].shape == (64, 64, 2)


def test_links_in_the_docs_lead_somewhere():
    for page in [HOME / "README.md", *(HOME / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)
