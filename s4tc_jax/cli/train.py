"""`s4tc train`: hands the arguments to Hydra, and each resolved config to a run."""

import itertools
import os
import re
import sys
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any
from unittest import mock

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from s4tc_jax.cli.groups import opened, store_defaults
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.records import key_of
from s4tc_jax.training.presets import HOME

TEXTS = ("data.root", "out", "cache", "features.dinov2.weights", "wandb.project", "wandb.entity")
MULTIRUN = ("-m", "--multirun")
UNSET = ("preset=null", "bayes=null", "sweeps=null")  # defaults that Hydra refuses as overrides
SHOWING = ("-c", "--cfg", "-i", "--info")  # Hydra refuses these in a sweep
TAKING_PATHS = ("-cd", "--config-dir", "-cp", "--config-path")

OmegaConf.register_new_resolver(
    "carrying_grid", lambda scales, most: min(2 ** (scales - 1), most), replace=True
)


def _quoted(text: str) -> str:
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()


def _literal(override: str) -> str:
    """Keeps Hydra from reading a path or a colour as its own grammar."""
    key, (left, _, value) = key_of(override), override.partition("=")
    if value == "None" and key != "data.void":  # how a W&B agent writes null
        return f"{left}=null"
    is_text = key in TEXTS or (key == "data.void" and re.fullmatch(r"#\w+|\d+,\d+,\d+", value))
    already = value == "null" or re.fullmatch("""'.*'|".*\"""", value)
    return f"{left}={_quoted(value)}" if is_text and value and not already else override


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The overrides, and Hydra's flags with their values. Its parser needs the overrides in one piece."""
    overrides: list[str] = []
    flags: list[str] = []
    for before, argument in itertools.pairwise(["", *arguments]):
        is_override = re.match("~|[^-].*=", argument) and before not in TAKING_PATHS
        (overrides if is_override else flags).append(argument)
    return overrides, flags


def _job(config: DictConfig, fixed: set[str]) -> float | None:
    """`fixed` names the settings to which the command gave a single value."""
    from s4tc_jax.cli.run import Job, run

    known = HydraConfig.get()
    overrides, choices = list(known.overrides.task), dict(known.runtime.choices)
    plain: Any = OmegaConf.to_container(config, resolve=True)
    swept = known.mode == RunMode.MULTIRUN
    job = Job(
        plain,
        overrides,
        choices={group: own for group, own in choices.items() if not group.startswith(("hydra/", "sweeps"))},
        title=" ".join(one.lstrip("+") for one in overrides if key_of(one) not in fixed),
        swept=swept,
        searched=swept and choices["hydra/sweeper"] != "basic",
    )
    return run(job)


def _composing_once() -> AbstractContextManager[Any]:
    """Hydra composes each job's config to check it and again to launch it, which slows a resumed sweep."""
    compose = ConfigLoaderImpl.load_sweep_config
    checked: dict[tuple[str, ...], DictConfig] = {}

    def once(loader: ConfigLoaderImpl, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        key = tuple(sweep_overrides)
        if key not in checked or OmegaConf.is_readonly(checked[key].hydra):  # as a launch leaves it
            checked[key] = compose(loader, master_config, sweep_overrides)
        return checked[key]

    return mock.patch.object(ConfigLoaderImpl, "load_sweep_config", once)


def _launch(overrides: list[str], swept: bool) -> None:
    parsed = OverridesParser.create().parse_overrides(overrides)
    fixed, mistakes = {one.key_or_group for one in parsed if not one.is_sweep_override()}, []

    def job(config: DictConfig) -> float | None:
        try:
            return _job(config, fixed)
        except InputError as error:
            if swept:
                raise
            mistakes.append(error)  # Hydra would first say which job failed, and there is only one.
            return None

    with _composing_once():
        hydra.main(str(HOME / "conf"), "config", version_base="1.3")(job)()
    if mistakes:
        raise mistakes[0]


def _cause(error: BaseException) -> str:
    """Hydra's message without its search path and its advice on debugging."""
    text = str(error).split("Config search path:")[0] or str(error.__cause__)
    if key := re.match(r"Could not override '(.+)'\.\nTo append", text):
        return f"unknown option {key[1]}; `s4tc train --help` lists the options"
    if "hydra/sweeper/optuna" in text:
        return "a search needs Optuna: install s4tc-jax[optuna], or in a clone run `uv sync --extra optuna`"
    return " ".join(line.strip() for line in text.splitlines() if not line.startswith("See https"))


def main(arguments: list[str]) -> None:
    """Runs the command with the words that follow its name."""
    overrides, flags = _split(arguments)
    overrides = [one for one in opened(list(map(_literal, overrides))) if one not in UNSET]
    store_defaults(overrides)
    for group in ("data", "features", "context", "classifier", "optimizer"):
        if f"{group}=null" in overrides:
            raise InputError(f"{group} cannot be null; `s4tc train --help` lists the choices")
    # A named sweep has no meaning as one run.
    swept = any(flag in MULTIRUN for flag in flags) or "sweeps" in map(key_of, overrides)
    swept &= not any(flag.partition("=")[0] in SHOWING for flag in flags)
    flags = [flag for flag in flags if flag not in MULTIRUN] + ["-m"] * swept
    overrides = [one for one in overrides if one.lstrip("+") not in ("out=", "out=null")]
    if "out" not in map(key_of, overrides):
        now = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{os.getpid()}"
        overrides.append("out=runs" if swept else f"out=runs/{now}")
    sys.argv = ["s4tc train", f"hydra.searchpath=[{_quoted(f'file://{HOME}')}]", *overrides, *flags]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors come back here, rather than as Hydra's tracebacks
    try:
        _launch(overrides, swept)
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_cause(error)) from None
