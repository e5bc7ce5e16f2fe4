"""Logs a run to wandb. Nothing leaves the machine unless the user sets wandb.mode=online."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.experiments.results import SCORES, figures_by_stage, of_run

MODES = ("offline", "online", "disabled")
AXES = ("step", "stage")


class Tracker:
    """The log of a run with wandb.mode=disabled, which does not wait for wandb to load."""

    def log(self, values: Mapping[str, float]) -> None:
        """Logs figures while training runs, against the `step` or the `stage` among them."""

    def log_overlays(self, overlays: Mapping[str, Sequence[Any]], classes: Sequence[str]) -> None:
        """Logs each named picture `(H, W, 3)` with its true and predicted classes `(H, W)`, −1 for void."""

    def log_results(self, metrics: dict[str, Any]) -> None:
        """Logs a finished run: its scores by stage, its tables, and the pictures and models in its folder."""


class WandbTracker(Tracker):
    """Logs to a wandb run."""

    def __init__(self, wandb: Any, run: Any, out: Path) -> None:
        self._wandb, self._run, self._out = wandb, run, out
        self._charted: set[str] = set()

    def log(self, values: Mapping[str, float]) -> None:
        # wandb drops a step lower than the last, and ours start again with each stage and fold.
        axis = next((axis for axis in AXES if axis in values), None)
        for key in values.keys() - self._charted - set(AXES):
            self._run.define_metric(key, step_metric=axis)
        self._charted |= values.keys()
        self._run.log(dict(values))

    def log_overlays(self, overlays: Mapping[str, Sequence[Any]], classes: Sequence[str]) -> None:
        names, images = dict(enumerate(["void", *classes])), []
        size = np.max([(0, 0), *(picture.shape[:2] for picture, *_ in overlays.values())], 0)
        for name, (picture, *labels) in overlays.items():
            # A sequence's picture is a band, so its labels are repeated down it.
            planes = [np.broadcast_to(own, picture.shape[:2]).astype(int) + 1 for own in labels]
            masks = {
                title: {"mask_data": _padded(plane, size), "class_labels": names}
                for title, plane in zip(("truth", "prediction"), planes, strict=True)
            }
            images.append(self._wandb.Image(_padded(picture, size), caption=name, masks=masks))
        if images:
            self._run.log({"overlays": images})

    def log_results(self, metrics: dict[str, Any]) -> None:
        live, stages = set(self._charted), figures_by_stage(metrics, None)
        for stage, figures in enumerate(stages, 1):
            if fresh := {name: value for name, value in _named(figures).items() if name not in live}:
                self.log({"stage": stage} | fresh)
        # With several folds, the last live figure was one fold's.
        self._run.summary.update(_named(of_run(metrics) | (stages[-1] if stages else {})))
        self._run.log(dict(self._media(metrics)))
        if models := sorted(self._out.glob("model*.safetensors")):
            artifact = self._wandb.Artifact(f"model-{self._run.id}", "model")
            for path in models:  # Left where it is, rather than copied into the home folder.
                artifact.add_file(str(path.resolve()), skip_cache=True, policy="immutable")
            self._run.log_artifact(artifact)

    def _media(self, metrics: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        table = self._wandb.Table
        classes = metrics["stages"][-1]["classes"] if metrics["stages"] else {}
        if classes:
            columns = ["recall", "iou", "dice", "pixels"]
            rows = [[name, *map(own.get, columns)] for name, own in classes.items()]
            yield "classes", table(["class", *columns], rows)
        if counts := metrics.get("confusion"):
            rows = [[name, *row] for name, row in zip(classes, counts, strict=True)]
            yield "confusion", table(["true class", *(f"as {name}" for name in classes)], rows)
        if radii := metrics.get("majority"):
            yield "majority_filter", table(list(radii[0]), [list(one.values()) for one in radii])
            rows = [[name, *pair] for name, pair in metrics["images"].items()]
            yield "images", table(["image", "before", "after"], rows)
        # The folder may hold the user's own pictures too.
        paths = {name: self._out / "pictures" / f"{name}.png" for name in metrics["images"]}
        if pictures := [self._wandb.Image(str(p), caption=name) for name, p in paths.items() if p.exists()]:
            yield "pictures", pictures


def _padded(picture: np.ndarray, size: np.ndarray) -> np.ndarray:
    """wandb distorts the pictures of a list if their sizes differ."""
    return np.pad(picture, [(0, extra) for extra in size - picture.shape[:2]] + [(0, 0)] * (picture.ndim - 2))


def _named(figures: Mapping[str, float]) -> dict[str, float]:
    """The results table's columns under wandb's names, such as `test/miou`. Classes go into a table."""
    kept = {name: value for name, value in figures.items() if not name.startswith("class.")}
    return {f"test/{name}" if name in SCORES else name.replace(".", "/"): own for name, own in kept.items()}


def check_mode(config: dict[str, Any]) -> None:
    """Refuses a config whose wandb.mode is none of wandb's."""
    if not isinstance(config["wandb"], dict) or config["wandb"]["mode"] not in MODES:
        raise InputError(f"wandb.mode must be one of {', '.join(MODES)}")


@contextmanager
def tracked(config: dict[str, Any], out: Path, names: dict[str, Any]) -> Iterator[Tracker]:
    """Yields the log of the run in `out`. `names` holds its `name` and `group`, unless the config does."""
    mode = config["wandb"]["mode"]
    if mode == "disabled":
        yield Tracker()
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read when wandb is imported
    import wandb

    quiet = mode != "online"
    settings = wandb.Settings(silent=quiet, console="off", login_timeout=60, x_disable_stats=quiet)
    options = names | config["wandb"] | {"dir": out, "config": config, "settings": settings}
    try:
        run = wandb.init(**options, reinit="create_new")
    except (wandb.Error, TypeError) as error:
        raise InputError(f"wandb: {error}") from None
    with run:
        yield WandbTracker(wandb, run, out)
