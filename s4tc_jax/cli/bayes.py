"""One empirical Bayes run of `s4tc train`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from s4tc_jax.bayes.observers import Observer
from s4tc_jax.bayes.published import CHOICES, Published
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.experiment import Adaptive, run_experiment
from s4tc_jax.experiments.bayes.observations import observe


def run(settings: dict[str, Any], dataset: Dataset, seed: int, cache: Path) -> dict[str, Any]:
    """Runs the method that the `bayes` settings describe, and returns the contents of metrics.json."""
    observer, method = Observer(**settings["observations"]), _method(settings["method"] | {"seed": seed})
    return run_experiment(dataset, observe(dataset, observer, seed, cache), method)


def _method(settings: dict[str, Any]) -> Adaptive | Published:
    if settings["context"] not in (contexts := ("default", *CHOICES["context"])):
        raise InputError(
            f"bayes.method.context must be one of {', '.join(contexts)}, not {settings['context']!r}"
        )
    kind = Adaptive if settings["context"] == "default" else Published
    return kind(**{field.name: settings[field.name] for field in fields(kind) if field.name in settings})
