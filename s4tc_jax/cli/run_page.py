"""A run's report as one self-contained HTML page."""

import base64
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment

from s4tc_jax.cli.console import figure, stage_table


def render(title: str, metrics: dict[str, Any], pictures: dict[str, bytes], config: dict[str, Any]) -> str:
    """`pictures` runs from the best image to the worst."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = figure
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    header, rows = stage_table(metrics)
    shown = [
        (name, metrics["images"][name], base64.b64encode(png).decode()) for name, png in pictures.items()
    ]
    middle = -(-len(shown) // 2)
    return template.render(
        title=title,
        metrics=metrics,
        header=header,
        rows=rows,
        galleries={"Best images": shown[:middle], "Worst images": shown[middle:][::-1]},
        config=yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
    )
