"""The work of one run of `s4tc train`, with what it shows and writes on the way."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from s4tc_jax.cascade import Model
from s4tc_jax.cli.console import console, progress, show_classes, show_table
from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.cli.tracking import Tracker, tracked
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.sets import load_splits
from s4tc_jax.experiments import run_page
from s4tc_jax.experiments.cost import measured
from s4tc_jax.experiments.experiment import run_experiment
from s4tc_jax.experiments.fingerprints import code_hash
from s4tc_jax.experiments.records import essential
from s4tc_jax.experiments.run_folder import RunFolder
from s4tc_jax.io.model_file import save
from s4tc_jax.training.config import Config
from s4tc_jax.training.monitor import Monitor
from s4tc_jax.training.problem import Problem, Workspace


class _Shown(Monitor):
    """Progress and decisions go to the terminal, and figures to the tracker."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def track(self, items: Sequence[Any], what: str) -> Iterable[Any]:
        return progress(items, what)

    def note(self, text: str) -> None:
        console.print(text)

    def log(self, values: dict[str, float]) -> None:
        self._tracker.log(values)


def work(
    config: dict[str, Any], folder: RunFolder, cache: Path | None, names: dict[str, Any], swept: bool
) -> dict[str, Any]:
    """Trains or denoises as `config` says, fills `folder`, and returns the metrics. `names` go to wandb."""
    speed_up()
    training = Config.from_settings(config)
    splits = load_splits(config["data"], given=config["features"].get("given") is not None)
    folder.check(example.name for dataset in splits for example in dataset.test or dataset.train)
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
                metrics = _train(training, splits, config, folder, cache, tracker)
        metrics |= cost
        folder.finish(metrics)
        tracker.log_results(metrics)
    table = run_page.stage_table(metrics)
    if table.rows:
        show_table(table.header, table.rows)
    if not metrics["stages"]:
        console.print("No test score was taken: there are no test files.")
    console.print(f"Results are in {folder.path}")
    return metrics


def _train(
    training: Config,
    splits: list[Dataset],
    config: dict[str, Any],
    folder: RunFolder,
    cache: Path | None,
    tracker: Tracker,
) -> dict[str, Any]:
    def show(problem: Problem) -> None:
        show_classes(problem.dataset.coding.names, problem.stats.counts.sum(0))
        for note in (*problem.dataset.notes, f"Intensity: {problem.intensity}."):
            console.print(note)

    def keep(fold: int, model: Model) -> None:
        with folder.writing(folder.model(fold)) as draft:
            save(model, draft)

    fits = cache and cache / f"fits-{code_hash(config)[:16]}"
    workspace = Workspace(_Shown(tracker), cache, folder.checkpoint, fits)
    metrics, views = run_experiment(splits, training, config["seed"], workspace, show, keep)
    pictures = {name: view.picture(splits[0].coding.colours) for name, view in views.items()}
    for name, picture in pictures.items():
        folder.write(folder.picture(name), picture)
    overlays = {name: (view.shown, view.truth, view.stages[-1]) for name, view in views.items()}
    tracker.log_overlays(overlays, splits[0].names)
    page = run_page.render(folder.path.name, metrics, pictures, essential(config))
    folder.write(folder.path / "report.html", page)
    return metrics
