"""The work of one run of `s4tc train`, with what it shows and writes on the way."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from s4tc_jax.cli.console import console, progress, show_classes, show_table
from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.cli.tracking import tracked
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.sets import load_splits
from s4tc_jax.data.statistics import DatasetStats
from s4tc_jax.experiments import run_page
from s4tc_jax.experiments.cost import measured
from s4tc_jax.experiments.experiment import Experiment
from s4tc_jax.experiments.fingerprints import code_hash
from s4tc_jax.experiments.records import essential
from s4tc_jax.experiments.run_folder import RunFolder
from s4tc_jax.io.model_file import described, save
from s4tc_jax.training.config import Config


def recipe_of(config: dict[str, Any]) -> Config:
    settings = {field.name: config[field.name] for field in fields(Config)}
    settings["features"] = {kind: own for kind, own in config["features"].items() if own is not None}
    return Config(**settings)


def work(
    config: dict[str, Any], folder: RunFolder, cache: Path | None, names: dict[str, Any], swept: bool
) -> dict[str, Any]:
    """Trains or denoises as `config` says, fills `folder`, and returns the metrics. `names` go to wandb."""
    speed_up()
    recipe = recipe_of(config)
    splits = load_splits(config["data"], given="given" in recipe.features)
    folder.check(example.name for dataset in splits for example in dataset.test)
    folder.announce()
    if swept:
        folder.join()
    with tracked(config, folder.path, names) as tracker:
        with measured() as cost:
            if config["bayes"]:
                from s4tc_jax.cli import bayes

                cache = (cache or folder.path / "cache") / f"bayes-{code_hash(config)[:8]}"
                metrics = bayes.run(config["bayes"], splits[0], config["seed"], cache)
            else:
                metrics = _train(recipe, splits, config, folder, cache)
        metrics |= cost
        folder.finish(metrics)
        tracker.log_results(metrics)
    table = run_page.stage_table(metrics)
    show_table(table.header, table.rows)
    if not metrics["stages"]:
        console.print("No test score was taken: there are no test files.")
    console.print(f"Results are in {folder.path}")
    return metrics


def _train(
    recipe: Config, splits: list[Dataset], config: dict[str, Any], folder: RunFolder, cache: Path | None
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
        with folder.writing(folder.model(fold)) as draft:
            save(model, draft)
        experiment.test(model, dataset)
    metrics, pictures = experiment.metrics(splits[0]), experiment.pictures
    for name, picture in pictures.items():
        folder.write(folder.picture(name), picture)
    page = run_page.render(folder.path.name, metrics, pictures, essential(config))
    folder.write(folder.path / "report.html", page)
    return metrics
