"""What one run shows: its scores by stage, and its page."""

from typing import Any

import yaml

from s4tc_jax.experiments.document import Table, page
from s4tc_jax.experiments.results import spread


def stage_table(metrics: dict[str, Any]) -> Table:
    """The scores by stage: on the test split, or failing that on held-out pixels.

    A refiner's table starts with the scores of the output that it was given.
    """
    keys = ("test", "stages", "given") if metrics["stages"] else ("held-out", "held_out", "given_held_out")
    split, stages, before = keys[0], metrics.get(keys[1]) or [], metrics.get(keys[2])
    named = ({"given": before} if before else {}) | {str(i): one for i, one in enumerate(stages, 1)}
    return Table(
        ["stage", f"{split} global", "class average", "mean IoU"],
        [[name, *(spread([s[key]]) for key in ("global", "average", "miou"))] for name, s in named.items()],
    )


def render(title: str, metrics: dict[str, Any], pictures: dict[str, bytes], config: dict[str, Any]) -> str:
    """The run as one HTML page. `pictures` holds PNG files, from the best image's to the worst's."""
    shown, middle = list(pictures.items()), -(-len(pictures) // 2)
    ranked = {"Best images": shown[:middle], "Worst images": shown[middle:][::-1]}
    return page(
        "run.html",
        title=title,
        metrics=metrics,
        spread=spread,
        stages=stage_table(metrics),
        galleries=ranked if metrics["stages"] else {"Training images": shown},
        config=yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
    )
