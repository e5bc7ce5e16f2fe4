"""Logs a run to wandb. Nothing leaves the machine unless the user sets wandb.mode=online."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from s4tc_jax.errors import InputError

MODES = ("offline", "online", "disabled")


def check_mode(config: dict[str, Any]) -> None:
    if not isinstance(config["wandb"], dict) or config["wandb"]["mode"] not in MODES:
        raise InputError(f"wandb.mode must be one of {', '.join(MODES)}")


@contextmanager
def tracked(config: dict[str, Any], out: Path) -> Iterator[Any]:
    """Yields the wandb run."""
    settings = config["wandb"]
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read when wandb is imported
    import wandb

    quiet = settings["mode"] != "online"
    try:
        run = wandb.init(
            **settings,
            name=out.name,
            group=config["sweep"],
            dir=out,
            config=config,
            reinit="create_new",
            settings=wandb.Settings(silent=quiet, console="off", login_timeout=60, x_disable_stats=quiet),
        )
    except wandb.Error as error:
        raise InputError(f"wandb: {error}") from None
    with run:
        yield run


def log_results(run: Any, metrics: dict[str, Any], out: Path) -> None:
    """A step for each stage, then the last stage's classes and the pictures."""
    import wandb

    splits = {"test": metrics["stages"], "held_out": metrics.get("held_out", [])}
    for i in range(max(map(len, splits.values()))):
        scores = {split: stages[i] for split, stages in splits.items() if stages}
        keys = ("global", "average", "miou")
        run.log(
            {"stage": i + 1} | {f"{split}/{key}": own[key] for split, own in scores.items() for key in keys}
        )
    if metrics["stages"]:
        columns = ["recall", "iou", "dice", "pixels"]
        rows = [[name, *map(own.get, columns)] for name, own in metrics["stages"][-1]["classes"].items()]
        pictures = [wandb.Image(str(path), caption=path.stem) for path in sorted(out.glob("pictures/*.png"))]
        run.log(
            {"classes": wandb.Table(["class", *columns], rows)} | ({"pictures": pictures} if pictures else {})
        )
