import subprocess
import sys

import pytest

from s4tc_jax.errors import InputError
from s4tc_jax.io.ownership import claim


def test_only_own_unedited_files_are_replaced(tmp_path):
    own, edited, theirs = (tmp_path / "labels" / name for name in ("é a.png", "edited.png", "theirs.png"))
    with claim(tmp_path) as folder:
        folder.write(own, "first")
        folder.write(edited, "first")
    edited.write_text("corrected")
    theirs.write_text("first")
    with claim(tmp_path) as folder:
        with pytest.raises(InputError, match="add --overwrite"):
            folder.check([own], overwrite=False)
        folder.check([own, tmp_path / "new.png"], overwrite=True)
        folder.write(own, "second")
        for path in (edited, theirs):
            with pytest.raises(InputError, match=f"{path.name}.*never overwritten"):
                folder.check([own, path], overwrite=True)
            with pytest.raises(InputError, match="never overwritten"):
                folder.write(path, "second")
            folder.remove(path)
    found = {path.name: path.read_text() for path in own.parent.iterdir()}
    assert found == {own.name: "second", edited.name: "corrected", theirs.name: "first"}


def test_an_input_is_not_replaced_under_another_name(tmp_path):
    with claim(tmp_path / "out") as folder:
        folder.write(folder.path / "a.png", "")
        (tmp_path / "link").symlink_to(folder.path)
        with pytest.raises(InputError, match="is an input"):
            folder.check([folder.path / "a.png"], True, [tmp_path / "link" / "a.png"])


def test_a_folder_is_replaced_whole(tmp_path):
    for chunk in "ab":
        with claim(tmp_path) as folder, folder.writing(tmp_path / "x.zarr") as draft:
            draft.mkdir()
            (draft / chunk).write_text(chunk)
    assert [path.name for path in (tmp_path / "x.zarr").iterdir()] == ["b"]


def test_a_failed_run_leaves_nothing(tmp_path):
    with (
        pytest.raises(KeyError),
        claim(tmp_path / "out") as folder,
        folder.writing(folder.path / "a") as draft,
    ):
        draft.write_text("half")
        raise KeyError
    assert not any(tmp_path.iterdir())


RUN = """
import sys, pathlib
from s4tc_jax.io.ownership import claim
with claim(pathlib.Path(sys.argv[1])) as folder:
    folder.write(folder.path / "labels/a", "whole")
    with folder.writing(folder.path / "labels/b") as draft:
        draft.write_text("half")
        print(flush=True)
        input()
"""


def test_a_live_run_holds_its_folder_and_a_killed_one_does_not(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", RUN, tmp_path], **pipes) as run:
        run.stdout.readline()
        with pytest.raises(InputError, match="another run"), claim(tmp_path):
            pass
        run.kill()
    with claim(tmp_path) as folder:
        folder.write(tmp_path / "labels/a", "again")
    assert [path.name for path in (tmp_path / "labels").iterdir()] == ["a"]
    assert not list(tmp_path.rglob("b"))
