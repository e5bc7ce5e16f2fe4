"""What the accuracy studies share: the settings of `s4tc train`, a split, and results kept between runs."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from s4tc_jax.cascade import Model
from s4tc_jax.cli.groups import opened, store_defaults
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.sets import msrc
from s4tc_jax.experiments.scoring import score
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.cache import digest
from s4tc_jax.io.model_file import load, save
from s4tc_jax.metrics import scores
from s4tc_jax.training.config import Config
from s4tc_jax.training.presets import HOME
from s4tc_jax.training.problem import Workspace
from s4tc_jax.training.train import fit_dataset


def settings(overrides: str) -> tuple[jax.Array, Config]:
    store_defaults(overrides.split())
    with initialize_config_dir(str(HOME / "conf"), version_base="1.3"):
        plain = OmegaConf.to_container(compose("config", opened(overrides.split())), resolve=True)
    return jax.random.key(plain["seed"]), Config.from_settings(plain)


def trained(dataset: Dataset, overrides: str, cache: Path | None = None) -> Model:
    key, config = settings(overrides)
    return fit_dataset(key, dataset, config, Workspace(cache=cache))[0]


def kept(path: Path, measure: Callable[[], Any]) -> Any:
    """Lets a study resume. Delete the file to measure again."""
    if not path.exists():
        result = measure()
        with atomic(path) as temporary:
            temporary.write_text(json.dumps(result))
    return json.loads(path.read_text())


def msrc_without_test(root: Path) -> Dataset:
    """Every third training or validation image is scored, since the 59 for validation are too few."""
    (dataset,) = msrc.load(root)
    return replace(dataset, train=[e for i, e in enumerate(dataset.train) if i % 3], test=dataset.train[::3])


def figures(model: Model, dataset: Dataset, cache: Path) -> dict[str, float]:
    scored = score(Labeller(model, cache), dataset)
    return scores(scored.confusions[-1], dataset.names) | {"calibration": scored.calibration_error}


def trial(dataset: Dataset, overrides: str, out: Path) -> tuple[Model, dict[str, float]]:
    """Trains and scores, unless `out` holds the outcome of the same settings on as many images."""
    name = digest([], f"{settings(overrides)[1]} {len(dataset.train)}")[:12]

    def measure() -> dict[str, float]:
        start, model = time.perf_counter(), trained(dataset, overrides, out / "cache")
        seconds = time.perf_counter() - start
        save(model, out / f"{name}.safetensors")
        return figures(model, dataset, out / "cache") | {"seconds": seconds}

    result = kept(out / f"{name}.json", measure)
    return load(out / f"{name}.safetensors"), result
