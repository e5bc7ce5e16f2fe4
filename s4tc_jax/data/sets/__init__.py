"""One data set to a module. Its `load` takes the settings in `conf/data`, and returns a split a fold."""

import importlib
import inspect
import os
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.given import with_given
from s4tc_jax.errors import InputError


def load_splits(settings: Mapping[str, Any], given: bool = False) -> list[Dataset]:
    """With `given`, each example comes with another model's output from `probabilities/` under the root."""
    options = dict(settings)
    kind, layout = options.pop("kind"), options.pop("given_layout", None)
    if kind not in [module.name for module in pkgutil.iter_modules(__path__)]:
        raise InputError(f"data.kind: there is no data set {kind!r}")
    load = importlib.import_module(f"{__name__}.{kind}").load
    if unknown := options.keys() - inspect.signature(load).parameters.keys():
        raise InputError(f"data={kind} has no option data.{min(unknown)}")
    if "root" in options:
        if not options["root"]:
            raise InputError(f"data={kind} needs data.root=DIR")
        options["root"] = Path(os.path.expanduser(options["root"]))  # noqa: PTH111 (it never raises)
        if not options["root"].is_dir():
            raise InputError(f"data.root: {options['root']} is not a folder")
    elif given:
        raise InputError("features=given needs files: use data=folder")
    splits = load(**options)
    return (
        [with_given(split, options["root"] / "probabilities", layout) for split in splits]
        if given
        else splits
    )
