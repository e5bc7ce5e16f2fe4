"""Writes docs/api.md from the docstrings. A test fails when the page is out of date."""

import dataclasses
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import s4tc_jax
from s4tc_jax.parts import Classifier, FeatureSet, Stencil, kinds
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureOp, by_level
from s4tc_jax.training.monitor import Monitor
from s4tc_jax.training.problem import Info

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
FAMILIES = {"features": FeatureSet, "context": Stencil, "classifiers": Classifier}


def call(name: str, thing: Any) -> str:
    """The signature without its annotations, whose shapes the docstring repeats."""
    if isinstance(thing, property) or (inspect.isclass(thing) and not is_record(thing)):
        return name
    kept = [own for own in inspect.signature(thing).parameters.values() if own.name != "self"]
    plain = [own.replace(annotation=own.empty) for own in kept]
    shown = [own.replace(default=None) if isinstance(own.default, Monitor) else own for own in plain]
    return f"{name}{inspect.Signature(shown)}"


def is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def entry(name: str, thing: Any, members: bool = True) -> Iterator[str]:
    yield f"### {name}\n\n`{call(name, thing)}`\n\n{inspect.getdoc(thing)}"
    names = [own for own in vars(thing) if own[0] != "_"] if members and inspect.isclass(thing) else []
    methods = {own: getattr(thing, own) for own in names if isinstance(vars(thing)[own], WRITTEN)}
    lines = [f"- `{call(own, it)}`: {' '.join(inspect.getdoc(it).split())}" for own, it in methods.items()]
    if lines:
        yield "\n".join(lines)


WRITTEN = (property, classmethod, type(call))


def page() -> str:
    parts = ["# Reference", "`scripts/api_reference.py` writes this page from the docstrings.", "## s4tc_jax"]
    for name in s4tc_jax.__all__:
        parts += entry(name, getattr(s4tc_jax, name))
    parts += [*entry("Info", Info), *entry("Monitor", Monitor), "## Parts"]
    for thing in (*FAMILIES.values(), FeatureOp, by_level, Geometry, Features):
        parts += entry(thing.__name__, thing)
    for package, family in FAMILIES.items():
        parts.append(f"## s4tc_jax.{package}")
        for kind, part in sorted(kinds(family).items()):
            parts += entry(part.__name__, part, members=False) if "." not in kind else ()
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
