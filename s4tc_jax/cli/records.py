"""Runs as they lie on disk."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from s4tc_jax.errors import InputError

INCIDENTAL = ("out", "overwrite", "cache", "sweep", "wandb")  # options that cannot change a result


class Record(NamedTuple):
    path: Path
    config: dict[str, Any]
    metrics: Any  # None until the run has finished
    sweeps: list[str]


def essential(config: dict[str, Any]) -> dict[str, Any]:
    """An empty list sets nothing, so it has no part in a run's name."""
    return {key: value for key, value in config.items() if key not in INCIDENTAL and value != []}


def flattened(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict) and value
            else {prefix + key: value}
        )
    return flat


def grouped(records: Iterable[Record], key: Callable[[Record], Any]) -> dict[Any, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def alike(records: Iterable[Record], but: tuple[str, ...]) -> list[list[Record]]:
    """Groups of runs whose settings differ only in options that start as one of `but` does."""

    def settings(record: Record) -> str:
        flat = flattened(essential(record.config))
        return json.dumps(
            {key: value for key, value in flat.items() if not key.startswith(but)}, sort_keys=True
        )

    return list(grouped(records, settings).values())


def find_runs(folder: Path) -> list[Record]:
    records = []
    for path in sorted(folder.rglob("config.yaml")):
        run, finished = path.parent, path.with_name("metrics.json")
        try:
            config = yaml.safe_load(path.read_bytes())
            if isinstance(config, dict) and {"stages", "sweep", "data"} <= config.keys():
                metrics = json.loads(finished.read_bytes()) if finished.exists() else None
                records.append(Record(run, config, metrics, sorted(p.name for p in run.glob("sweeps/*"))))
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{run}: config.yaml or metrics.json is damaged ({error})") from None
    if not records:
        raise InputError(f"{folder}: holds no runs of `s4tc train`")
    return records
