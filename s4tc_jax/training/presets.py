"""Reads the presets and the groups of feature sets in conf/, so that Python needs no Hydra for them."""

from pathlib import Path
from typing import Any

import yaml

from s4tc_jax import checks

# A wheel holds conf/ and sweeps/ inside the package, and a checkout beside it.
HOME = next(folder for folder in Path(__file__).parents[1:3] if (folder / "conf").is_dir())


def choices(group: str) -> list[str]:
    """The names of a group's files."""
    return sorted(path.stem for path in (HOME / "conf" / group).glob("*.yaml"))


def read_choice(group: str, name: str) -> dict[str, Any]:
    """A file's settings, over those of the choices that it names. A choice with no file is a part's kind."""
    checks.choice(group, name, choices(group))
    own = yaml.safe_load((HOME / "conf" / group / f"{name}.yaml").read_bytes())
    for entry in own.pop("defaults", []):
        if isinstance(entry, str):
            own = {"kind": entry} | own
            continue
        ((key, choice),) = entry.items()
        inner = key.removeprefix("override /")
        own[inner] = (read_choice(inner, choice) if choice in choices(inner) else {"kind": choice}) | own.get(
            inner, {}
        )
    return own
