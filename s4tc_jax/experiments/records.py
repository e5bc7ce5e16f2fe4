"""Runs as they lie on disk."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from s4tc_jax.errors import InputError

INCIDENTAL = ("out", "overwrite", "cache", "sweep", "wandb")  # options that cannot change a result
UNNAMED = "unnamed"  # stands for the name of a sweep that has none

Setting = float | str


class Origin(NamedTuple):
    """What made a run, beside its settings: the contents of origin.json."""

    overrides: list[str]
    choices: dict[str, str | None]  # the file that each config group took
    data_hash: str
    code_hash: str


class Record(NamedTuple):
    """One run, finished or not."""

    name: str  # its folder, below the one that was searched
    settings: dict[str, Setting]  # by the names of their overrides
    asked: set[str]  # the settings that its command named
    sweeps: list[str]
    metrics: Any  # None until the run has finished


def essential(config: dict[str, Any]) -> dict[str, Any]:
    """The part of a resolved config on which the result depends."""
    return {key: value for key, value in config.items() if key not in INCIDENTAL}


def key_of(override: str) -> str:
    """The setting that an override names: `stages` for `++stages=2`."""
    return override.lstrip("+~").partition("=")[0]


def flattened(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config as one level with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, dict) and value
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def read_origin(run: Path) -> Origin:
    """The origin of the run in a folder, which is blank if the run recorded none."""
    path = run / "origin.json"
    return Origin(**json.loads(path.read_bytes())) if path.exists() else Origin([], {}, "", "")


def find_runs(folder: Path) -> list[Record]:
    """Every run of `s4tc train` in or below `folder`."""
    records = []
    for parent, children, files in os.walk(folder):
        # wandb keeps a config.yaml of its own.
        children[:] = sorted(child for child in children if child not in ("wandb", ".s4tc"))
        run = Path(parent)
        if "config.yaml" in files and b"\nsweep:" in (run / "config.yaml").read_bytes():
            try:
                records.append(_read(run, run.relative_to(folder).as_posix()))
            except (yaml.YAMLError, ValueError, KeyError, TypeError) as error:
                raise InputError(f"{run}: the run's YAML or JSON files are damaged ({error})") from None
    if not records:
        raise InputError(f"{folder}: holds no runs of `s4tc train`")
    return records


def _read(run: Path, name: str) -> Record:
    config, origin = yaml.safe_load((run / "config.yaml").read_bytes()), read_origin(run)
    kinds = {group: config[group].get("kind") for group in ("data", "context", "classifier")}
    hashes = {"data_hash": origin.data_hash[:8], "code_hash": origin.code_hash[:8]}
    groups = kinds | origin.choices
    settings = groups | flattened(essential(config)) | hashes
    finished = run / "metrics.json"
    return Record(
        name,
        {key: _plain(value) for key, value in settings.items()},
        set(map(key_of, origin.overrides)),
        sorted(path.name for path in run.glob("sweeps/[!.]*")) or [UNNAMED],
        json.loads(finished.read_bytes()) if finished.exists() else None,
    )


def _plain(value: Any) -> Setting:
    """pandas would read "null" as a gap, and leave those runs out of its groups."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return "none" if value is None else value
