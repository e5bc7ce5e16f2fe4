"""`s4tc train`: hands the arguments to Hydra, and each resolved config to a run."""

import os
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from s4tc_jax.errors import InputError

TEXTS = ("data.root", "out", "cache", "features.dinov2.weights", "wandb.project", "wandb.entity")
MULTIRUN = ("-m", "--multirun")
UNSET = ("preset=null", "bayes=null", "sweeps=null")  # defaults that Hydra refuses as overrides
SHOWING = ("-c", "--cfg", "-i", "--info")  # Hydra refuses these in a sweep
# A wheel holds conf/ and sweeps/ inside the package, and a checkout beside it.
HOME = next(folder for folder in Path(__file__).parents[1:3] if (folder / "conf").is_dir())

OmegaConf.register_new_resolver(
    "carrying_grid", lambda scales, most: min(2 ** (scales - 1), most), replace=True
)


def _quoted(text: str) -> str:
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()


def _literal(argument: str) -> str:
    """Keeps Hydra from reading a path or a colour as its own grammar."""
    key, _, value = argument.partition("=")
    if value == "None" and key != "data.void":  # how a W&B agent writes null
        return f"{key}=null"
    is_text = key in TEXTS or (key == "data.void" and re.fullmatch(r"#\w+|\d+,\d+,\d+", value))
    already = value == "null" or re.fullmatch("""'.*'|".*\"""", value)
    return f"{key}={_quoted(value)}" if is_text and value and not already else argument


def _job(config: DictConfig) -> None:
    from hydra.core.hydra_config import HydraConfig

    from s4tc_jax.cli.run import run

    plain: Any = OmegaConf.to_container(config, resolve=True)
    run(plain, swept=HydraConfig.get().mode == RunMode.MULTIRUN)


def _cause(error: BaseException) -> str:
    """Hydra's message without its search path and its advice on debugging."""
    text = str(error).split("Config search path:")[0] or str(error.__cause__)
    if key := re.match(r"Could not override '(.+)'\.\nTo append", text):
        return f"unknown option {key[1]}; `s4tc train --help` lists the options"
    return " ".join(line.strip() for line in text.splitlines() if not line.startswith("See https"))


def main(arguments: list[str]) -> None:
    # A named sweep has no meaning as one run.
    swept = any(argument in MULTIRUN or argument.startswith("sweeps=") for argument in arguments)
    swept &= not any(argument.partition("=")[0] in SHOWING for argument in arguments)
    overrides = [_literal(argument) for argument in arguments if argument not in MULTIRUN]
    overrides = [argument for argument in overrides if argument not in UNSET]
    for group in ("data", "features", "context", "classifier"):
        if f"{group}=null" in overrides:
            raise InputError(f"{group} cannot be null; `s4tc train --help` lists the choices")
    added = [f"hydra.searchpath=[{_quoted(f'file://{HOME}')}]"]
    if not any(
        argument.startswith("out=") and argument not in ("out=", "out=null") for argument in overrides
    ):
        overrides = [argument for argument in overrides if not argument.startswith("out=")]
        added.append("out=runs" if swept else f"out=runs/{datetime.now():%Y-%m-%d_%H-%M-%S}_{os.getpid()}")
    sys.argv = ["s4tc train", *added, *overrides, *["-m"] * swept]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors come back here, rather than as Hydra's tracebacks
    try:
        hydra.main(str(HOME / "conf"), "config", version_base="1.3")(_job)()
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_cause(error)) from None
