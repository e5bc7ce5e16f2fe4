import os
import subprocess
import sys

import numpy as np
import pytest

from s4tc_jax.cli.runtime import cache_folder, trim


@pytest.mark.parametrize("value", ["", "relative"])
def test_the_cache_never_lands_in_the_working_folder(monkeypatch, tmp_path, value):
    monkeypatch.setenv("XDG_CACHE_HOME", value)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_folder() == tmp_path / ".cache/s4tc/programs"


def test_the_oldest_entries_go_first(tmp_path):
    for time, name in enumerate("bca"):
        (tmp_path / f"{name}-cache").write_bytes(bytes(10))
        os.utime(tmp_path / f"{name}-cache", (time, time))
    trim(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-cache", "c-cache"]


COMPILE_TWICE = """
import jax, numpy
from s4tc_jax.cli.runtime import cache_folder, speed_up
speed_up()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for _ in range(2):
    jax.clear_caches()
    jax.jit(jax.numpy.sin)(numpy.ones(3))
    (entry,) = cache_folder().iterdir()
    print(entry.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:99])
"""


def test_a_truncated_entry_is_replaced(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", COMPILE_TWICE], env=environment, capture_output=True, text=True
    )
    assert [int(size) > 99 for size in done.stdout.split()] == [True, True]
    assert "compilation cache" not in done.stderr


def test_output_redirected_under_cp1252(s4tc, monkeypatch, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(2))
    (tmp_path / "names.txt").write_text("1 细胞", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert "\\u7ec6" in s4tc("evaluate", "a.npy", "a.npy", "--names", "names.txt", cwd=tmp_path).stdout
