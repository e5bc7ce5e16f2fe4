"""One run of `s4tc train`: its folder, its training, and what it leaves behind."""

import hashlib
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from s4tc_jax.cli import run_page
from s4tc_jax.cli.console import console, progress, show_classes, show_table, stage_table
from s4tc_jax.cli.records import essential
from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.cli.tracking import check_mode, log_results, tracked
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.sets import load_splits
from s4tc_jax.data.statistics import DatasetStats
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.experiment import Experiment
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.model_file import described, save
from s4tc_jax.io.pictures import write_picture
from s4tc_jax.training.config import Config


def _name(config: dict[str, Any]) -> str:
    """Equal settings get equal names, so a sweep resumes, and sweeps into one folder share their runs."""
    settings = hashlib.sha256(json.dumps(essential(config), sort_keys=True).encode()).hexdigest()[:8]
    method = "bayes" if config["bayes"] else config["context"]["kind"]
    return f"{config['data']['kind']}-{method}-seed{config['seed']}-{settings}"


def recipe_of(config: dict[str, Any]) -> Config:
    settings = {field.name: config[field.name] for field in fields(Config)}
    settings["features"] = {kind: own for kind, own in config["features"].items() if own is not None}
    return Config(**settings)


def _write(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _refuse_overwrite(out: Path) -> None:
    """Only the config of a run that failed before it had a model may be replaced."""
    for name in ("model.safetensors", "metrics.json", "report.html", "pictures", "config.yaml"):
        if (path := out / name).exists() and (name != "config.yaml" or b"\nbayes:" not in path.read_bytes()):
            raise InputError(f"{path} exists already; choose another out=, or add overwrite=true")


def _claim(out: Path, config: dict[str, Any]) -> None:
    """metrics.json marks a finished run. An earlier one stays whole until there is a new one."""
    (out / "metrics.json").unlink(missing_ok=True)
    _write(out / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def _train(
    recipe: Config, splits: list[Dataset], config: dict[str, Any], out: Path, cache: Path | None
) -> dict[str, Any]:
    experiment = Experiment(recipe, cache, progress)
    for fold, dataset in enumerate(splits):
        survey = DatasetStats.of(dataset)
        if not fold:
            show_classes(dataset.coding.names, survey.counts.sum(0))
            for note in dataset.notes:
                console.print(note)
            console.print(f"Intensity: {survey.architecture(dataset, recipe).intensity.mode}.")
        model = described(
            experiment.train(dataset, survey), dataset.coding, dataset.reading, essential(config)
        )
        _claim(out, config)
        save(model, out / (f"model-fold{fold}.safetensors" if fold else "model.safetensors"))
        experiment.test(model, dataset)
    metrics, pictures = experiment.metrics(splits[0]), experiment.pictures
    for stale in out.glob("pictures/*.png") if config["overwrite"] else ():
        stale.unlink()
    for name, picture in pictures.items():
        write_picture(out / "pictures" / f"{name}.png", picture)
    _write(out / "report.html", run_page.render(out.name, metrics, pictures, essential(config)))
    return metrics


def _reuse(config: dict[str, Any], data: str, out: Path, membership: Path) -> None:
    metrics = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
    if metrics["data"] != data:
        raise InputError(f"the data has changed since {out} ran; choose another out=, or add overwrite=true")
    console.print(f"{out} is already done.")
    if not membership.exists():
        with tracked(config, out) as tracker:
            log_results(tracker, metrics, out)
        _write(membership, "")


def run(config: dict[str, Any], swept: bool) -> None:
    speed_up()
    check_mode(config)
    if not isinstance(config["overwrite"], bool):
        raise InputError(f"overwrite must be true or false, not {config['overwrite']!r}")
    out, cache = Path(config["out"]).expanduser(), config["cache"] and Path(config["cache"]).expanduser()
    if swept:
        out, cache = out / _name(config), cache or out / "cache"
    elif not config["overwrite"]:
        _refuse_overwrite(out)
    recipe = recipe_of(config)
    splits = load_splits(config["data"], given="given" in recipe.features)
    data = splits[0].fingerprint() if swept else None

    membership, finished = out / "sweeps" / str(config["sweep"] or "unnamed"), (out / "metrics.json").exists()
    if finished and not config["overwrite"]:
        _reuse(config, str(data), out, membership)
        return
    if not finished:
        _claim(out, config)
    if swept:
        _write(membership, "")
    with tracked(config, out) as tracker:
        if config["bayes"]:
            from s4tc_jax.cli import bayes

            metrics = bayes.run(config["bayes"], splits[0], recipe.seed, out, cache or out / "cache", tracker)
            _claim(out, config)
        else:
            metrics = _train(recipe, splits, config, out, cache)
        log_results(tracker, metrics, out)
    _write(out / "metrics.json", json.dumps(metrics | {"data": data}, indent=1))
    show_table(*stage_table(metrics))
    if not metrics["stages"]:
        console.print("No test score was taken: there are no test files.")
    console.print(f"Results are in {out}")
