"""What the accuracy studies share: the settings of `s4tc train`, and results that are kept between runs."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from s4tc_jax.cli.run import recipe_of
from s4tc_jax.cli.train import HOME
from s4tc_jax.host.dataset import Dataset
from s4tc_jax.host.files.atomic import atomic
from s4tc_jax.host.labelling import Labeller
from s4tc_jax.host.recipe import Recipe
from s4tc_jax.host.survey import Survey
from s4tc_jax.host.training import train


def recipe(overrides: str) -> Recipe:
    with initialize_config_dir(str(HOME / "conf"), version_base="1.3"):
        return recipe_of(OmegaConf.to_container(compose("config", overrides.split()), resolve=True))


def trained(dataset: Dataset, overrides: str, cache: Path | None = None) -> Labeller:
    return Labeller(train(dataset, Survey.of(dataset), recipe(overrides), cache).model, cache)


def kept(path: Path, measure: Callable[[], Any]) -> Any:
    """Lets a study resume. Delete the file to measure again."""
    if not path.exists():
        result = measure()
        with atomic(path) as temporary:
            temporary.write_text(json.dumps(result))
    return json.loads(path.read_text())
