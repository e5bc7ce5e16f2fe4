"""Hashes of what a result depends on beside its settings: the data's files and the code.

They come from bytes alone, with nothing decoded or imported, so that a finished run is recognised at once.
"""

import hashlib
import importlib.metadata
import importlib.util
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from s4tc_jax.experiments.records import flattened
from s4tc_jax.io.formats import ZARR, suffix
from s4tc_jax.io.journal import stamp

LIBRARIES = ("jax", "jaxlib", "numpy", "optax", "scikit-learn")
# Beside images: split lists, a description of the classes, and a network's weights.
READ = re.compile(r"(train|val\w*|test|classes)\.txt|dataset\.json|.*\.safetensors", re.I)


def data_hash(config: dict[str, Any], outputs: Iterable[Path]) -> str:
    """Changes with any file that training could read from the folders which `config` names.

    Folders that hold a run or a report are passed over, and so are `outputs`.
    """
    total, seen = hashlib.sha256(), {os.path.realpath(folder) for folder in outputs}
    for key, value in flattened(config).items():
        if key.endswith((".root", ".weights")) and isinstance(value, str):
            root = Path(os.path.expanduser(value))  # noqa: PTH111 (it never raises)
            total.update(_of_files(root, _inputs(root, seen)))
    return total.hexdigest()


def code_hash(config: dict[str, Any]) -> str:
    """Changes with s4tc's source, that of any package named by a `_target_`, and the numerical libraries."""
    targets = [value for key, value in flattened(config).items() if key.endswith("._target_")]
    packages = sorted({"s4tc_jax", *(str(target).partition(".")[0] for target in targets)})
    return hashlib.sha256(_versions() + b"".join(map(_of_package, packages))).hexdigest()


def _inputs(folder: Path, seen: set[str]) -> Iterator[Path]:
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and suffix(path) not in ZARR:
            ours = (path / ".s4tc").is_dir() and any((path / n).exists() for n in ("config.yaml", "runs.csv"))
            if not ours and (real := os.path.realpath(path)) not in seen:  # links may form a loop
                seen.add(real)
                yield from _inputs(path, seen)
        elif (suffix(path) or READ.fullmatch(path.name)) and path.exists():
            yield path


def _of_files(root: Path, paths: Iterable[Path]) -> bytes:
    total = hashlib.sha256()
    for path in paths:
        status = path.stat()
        total.update(os.fsencode(path.relative_to(root).as_posix()))
        if path.is_dir():  # A Zarr store may be far too large to read.
            total.update(stamp(path).encode())
        else:
            total.update(
                _of_file(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            )
    return total.digest()


@cache
def _of_file(path: Path, *status: int) -> bytes:
    """The runs of a sweep share one reading of each file, for as long as its status stays the same."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@cache
def _of_package(name: str) -> bytes:
    """Read once, as is the code that this process runs."""
    spec = importlib.util.find_spec(name) if name else None
    if spec and spec.submodule_search_locations:
        folders = map(Path, spec.submodule_search_locations)
        return b"".join(_of_files(folder, sorted(folder.rglob("*.py"))) for folder in folders)
    return _of_file(Path(spec.origin)) if spec and spec.has_location and spec.origin else b""


@cache
def _versions() -> bytes:
    return " ".join(map(importlib.metadata.version, LIBRARIES)).encode()
