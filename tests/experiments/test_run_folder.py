"""When a run counts as done, and what may be replaced."""

import os

import pytest

from s4tc_jax.errors import InputError
from s4tc_jax.experiments import fingerprints
from s4tc_jax.experiments.fingerprints import code_hash, data_hash
from s4tc_jax.experiments.records import Origin
from s4tc_jax.experiments.run_folder import RunFolder
from s4tc_jax.io.ownership import claim


def attempt(out, stages=1, overwrite=False, finish=True, images=("a",)):
    """A run's steps, with its number of stages for all its results."""
    config = {"stages": stages, "overwrite": overwrite, "sweep": None}
    with claim(out) as claimed:
        folder = RunFolder(claimed, config, Origin([], {}, "data", "code"))
        folder.check(images)
        folder.announce()
        for path in (folder.model(0), *map(folder.picture, images)):
            folder.write(path, str(stages))
        folder.checkpoint.touch()
        if finish:
            folder.finish({"stages": stages})
        return folder.checkpoint


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".s4tc" not in path.parts
    }


@pytest.mark.parametrize("name", ["config.yaml", "metrics.json", "model.safetensors", "pictures/a.png"])
def test_overwrite_never_takes_a_users_file(name, tmp_path):
    (tmp_path / "pictures").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        attempt(tmp_path, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_overwrite_clears_the_earlier_run_and_keeps_what_the_user_added(tmp_path):
    attempt(tmp_path)
    (tmp_path / "pictures/holiday.png").write_text("mine")
    with pytest.raises(InputError, match="overwrite=true"):
        attempt(tmp_path)
    attempt(tmp_path, 2, overwrite=True, images=["b"])
    assert {p.name: text for p, text in contents(tmp_path / "pictures").items()} == {
        "holiday.png": b"mine",
        "b.png": b"2",
    }


def test_a_killed_run_carries_on_only_with_the_same_settings(tmp_path):
    checkpoint = attempt(tmp_path, finish=False)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="overwrite=true"):
        attempt(tmp_path, 2)
    assert contents(tmp_path) == before
    assert attempt(tmp_path) == checkpoint
    assert not checkpoint.exists()
    assert attempt(tmp_path, 2, overwrite=True) != checkpoint


@pytest.mark.parametrize("changed", ["data", "code"])
def test_no_old_result_passes_for_a_new_one(changed, tmp_path):
    attempt(tmp_path)
    origin = Origin([], {}, "data", "code")
    with claim(tmp_path) as claimed:
        assert RunFolder(claimed, {}, origin).result() == {"stages": 1}
        with pytest.raises(InputError, match=f"the {changed} has changed"):
            RunFolder(claimed, {}, origin._replace(**{f"{changed}_hash": "new"})).result()


def test_the_data_hash_follows_bytes_and_names_and_nothing_else(tmp_path):
    (tmp_path / "labels").mkdir()
    mask, config = tmp_path / "labels/a.png", {"data": {"root": str(tmp_path)}}
    mask.write_bytes(b"one")
    status, seen = mask.stat(), [data_hash(config, [])]

    attempt(tmp_path / "runs/first")
    (tmp_path / "log.txt").write_text("noise")
    (tmp_path / "labels/._a.png").write_text("noise")
    (tmp_path / "labels/loop").symlink_to(tmp_path / "labels")
    mask.touch()
    assert data_hash(config, []) == seen[0]

    mask.write_bytes(b"two")
    os.utime(mask, ns=(status.st_atime_ns, status.st_mtime_ns))
    seen.append(data_hash(config, []))
    mask.rename(mask.with_name("b.png"))
    seen.append(data_hash(config, []))
    (tmp_path / "Test.txt").write_text("b")
    assert len({*seen, data_hash(config, [])}) == 4


def test_the_code_hash_follows_an_outside_parts_package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "theirs").mkdir()
    config, seen = {"context": {"_target_": "theirs.stencils.Mine"}}, {code_hash({})}
    for source in ("raise SystemExit(1)", "raise SystemExit(22)"):  # never imported
        (tmp_path / "theirs/__init__.py").write_text(source)
        fingerprints._of_package.cache_clear()
        seen.add(code_hash(config))
    assert len(seen) == 3
