"""One data set to a module. Its `load` takes the settings in `conf/data`, and returns a split for each fold."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from s4tc_jax.errors import InputError
from s4tc_jax.host.dataset import Dataset


def load_splits(settings: Mapping[str, Any]) -> list[Dataset]:
    options = dict(settings)
    kind = options.pop("kind")
    if "root" in options:
        if options["root"] is None:
            raise InputError(f"data={kind} needs data.root=DIR")
        options["root"] = Path(options["root"]).expanduser()
        if not options["root"].is_dir():
            raise InputError(f"data.root: {options['root']} is not a folder")
    return importlib.import_module(f"{__name__}.{kind}").load(**options)
