"""Joins another model's output to a data set."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from s4tc_jax.data.dataset import Dataset, Example, Input
from s4tc_jax.io.probabilities import ProbabilityFiles, read_probabilities
from s4tc_jax.probabilities import as_posterior, infer_kind, reading_of


def with_given(dataset: Dataset, folder: Path, layout: str | None) -> Dataset:
    """Each input gains a posterior `(*space, classes)`. The training files decide the kind of output."""
    files = ProbabilityFiles(folder, [example.name for example in dataset.train + dataset.test])

    def stored(example: Example, source: Input) -> np.ndarray:
        return read_probabilities(
            files[example.name], source.values.shape[:-1], None, layout, Path(source.name)
        )

    kind = infer_kind(stored(example, example.input()) for example in dataset.train)

    def read(example: Example) -> Input:
        source = example.input()
        return source._replace(given=as_posterior(stored(example, source), kind))

    train, test = (
        [replace(e, input=partial(read, e)) for e in part] for part in (dataset.train, dataset.test)
    )
    reading = dataset.reading | reading_of(kind) | {"layout": layout}
    notes = (*dataset.notes, f"The other model's output is read as {kind}.")
    return replace(dataset, train=train, test=test, reading=reading, notes=notes)
