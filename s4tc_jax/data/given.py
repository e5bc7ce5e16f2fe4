"""Joins another model's output to a data set."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from s4tc_jax.data.dataset import Dataset, Example, Input
from s4tc_jax.errors import InputError
from s4tc_jax.io.probabilities import are_logits, as_posterior, read_probabilities


def given_path(folder: Path, name: str) -> Path:
    if not (path := folder / f"{name}.npy").is_file():
        raise InputError(
            f"{path}: no such file; features=given needs the other model's output for each image"
        )
    return path


def with_given(dataset: Dataset, folder: Path, layout: str | None) -> Dataset:
    """Whether the files hold logits is decided once, from the training files."""

    def stored(example: Example, space: tuple[int, ...]) -> np.ndarray:
        return read_probabilities(given_path(folder, example.name), space, layout=layout)

    logits = are_logits(stored(example, example.input().values.shape[:-1]) for example in dataset.train)

    def read(example: Example) -> Input:
        plain = example.input()
        values = stored(example, plain.values.shape[:-1])
        return plain._replace(given=as_posterior(values, logits, given_path(folder, example.name)))

    train, test = (
        [replace(e, input=partial(read, e)) for e in part] for part in (dataset.train, dataset.test)
    )
    return replace(
        dataset, train=train, test=test, reading=dataset.reading | {"logits": logits, "layout": layout}
    )
