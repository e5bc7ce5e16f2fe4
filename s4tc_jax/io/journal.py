"""What a run has finished, kept in its output folder so that a killed one can resume."""

import hashlib
import importlib.metadata
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.ownership import RECORDS, UNFINISHED, OutputFolder


def stamp(path: Path) -> str:
    """Changes whenever a file, or any file in a Zarr store, is written. It reads none of them."""
    total = hashlib.sha256(os.fsencode(path.resolve()))
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        status = part.stat()
        total.update(f"{part.name!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
    return total.hexdigest()


class Journal:
    """Named entries of arrays for one `job`. Those made under another `key`, or version, do not count."""

    def __init__(self, folder: OutputFolder, job: str, key: str) -> None:
        job, key = map(_hashed, (job, key + importlib.metadata.version("s4tc-jax")))
        self.path = folder.path.resolve() / RECORDS / UNFINISHED / job / key  # may hold drafts too

    def begin(self) -> None:
        """Makes room, by deleting what the job left under other keys."""
        self.path.mkdir(parents=True, exist_ok=True)
        for other in set(self.path.parent.iterdir()) - {self.path}:
            shutil.rmtree(other)

    def __contains__(self, name: str) -> bool:
        return (self.path / f"{name}.npz").exists()

    def __getitem__(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self.path / f"{name}.npz") as entry:
            return dict(entry)

    def __setitem__(self, name: str, arrays: dict[str, Any]) -> None:
        with atomic(self.path / f"{name}.npz") as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    def end(self) -> None:
        """Deletes it."""
        shutil.rmtree(self.path.parent)
        with suppress(OSError):  # Another job is unfinished.
            self.path.parent.parent.rmdir()


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
