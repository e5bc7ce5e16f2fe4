"""What training reads: examples that load when asked for, so that a data set is never in memory at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax import checks
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import stem
from s4tc_jax.io.images import Image, read_image
from s4tc_jax.io.masks import read_labels


class Input(NamedTuple):
    """All that a model sees of one example."""

    name: str  # for messages
    values: Any  # (*space, channels), as stored: a NumPy array, or for labelling a `Lazy` one
    spacing: tuple[float, ...] | None = None
    given: np.ndarray | None = None  # another model's posterior
    orientation: str | None = None  # where each space axis points, in nibabel's codes, such as "LPS"
    valid: Any = None  # (*space,), false at pixels that are tagged as nodata


@dataclass(frozen=True)
class Example:
    """An input and its labels `(*space,)`, each read when it is called for."""

    name: str
    input: Callable[[], Input]
    labels: Callable[[], np.ndarray]  # class numbers, −1 for void
    validation: bool = False  # in the data set's own validation split


@dataclass(frozen=True)
class Dataset:
    """One split into training and test examples."""

    coding: Coding
    train: list[Example]
    test: list[Example]
    test_only: tuple[str, ...] = ()  # classes that no training mask holds, numbered after the others
    run: int = 1  # neighbouring training files that resemble each other, and so are held out together
    reading: dict[str, Any] = field(default_factory=dict)  # how to read new files, such as their axes
    notes: tuple[str, ...] = ()  # decisions to tell the user about

    @property
    def names(self) -> tuple[str, ...]:
        """Of all classes, in order of number."""
        return self.coding.names + self.test_only


def input_of(image: Image, given: np.ndarray | None = None) -> Input:
    """What a model sees of an image, in stored voxel order. `given` is a posterior `(*space, classes)`."""
    return Input(str(image.path), image.values, image.millimetres, given, image.orientation, image.valid)


def read_input(path: Path) -> Input:
    """`input_of` a file that needs no hints."""
    return input_of(read_image(path))


def from_files(pairs: Iterable[tuple[Path, Path]], coding: Coding, validation: bool = False) -> list[Example]:
    """An example for each image and its mask."""
    return [
        Example(stem(image), partial(read_input, image), partial(read_labels, mask, coding), validation)
        for image, mask in pairs
    ]


def from_arrays(name: str, values: np.ndarray, labels: np.ndarray, **more: Any) -> Example:
    """From values `(*space, channels)`, class numbers `(*space,)` and any other fields of `Input`."""
    return Example(name, lambda: Input(name, values, **more), lambda: labels)


def with_validation(
    coding: Coding, train: list[Example], test: list[Example], score: str, run: int = 1
) -> Dataset:
    """The usual split, or for choosing settings the one that never opens a test file."""
    if score == "validation":
        train, test = [e for e in train if not e.validation], [e for e in train if e.validation]
    elif score != "test":
        raise InputError(f"data.score must be test or validation, not {score!r}")
    return Dataset(coding, train, test, run=run)


def generated(
    coding: Coding,
    make: Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]],
    train: int,
    test: int,
) -> Dataset:
    """The same examples on every call: a run's seed changes the training, and never the data."""
    checks.whole("data.train", train, 1)
    checks.whole("data.test", test, 0)
    splits = [
        [from_arrays(f"{name}{i}", *make(np.random.default_rng([part, i]))) for i in range(count)]
        for part, (name, count) in enumerate([("train", train), ("test", test)])
    ]
    return Dataset(coding, splits[0], splits[1])
