"""The commands in the guides, run as they are written but with less effort."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

OPTIMISED = True
HOME = Path(__file__).parents[2]


def blocks(path, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.S))


@pytest.mark.parametrize(
    "guide",
    [page for page in sorted((HOME / "docs").rglob("*.md")) if blocks(page, "sh")],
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
            command(*arguments, *["effort=0.4"] * (arguments[0] == "train"))
    capsys.readouterr()
    command(*arguments, "--json")
    assert json.loads(capsys.readouterr().out)["global"] > 88
