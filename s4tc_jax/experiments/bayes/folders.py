"""Reading a folder of label maps with their channel, and writing the cleaned maps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from s4tc_jax.bayes.checking import check_covers
from s4tc_jax.bayes.columns import match_columns, with_classes
from s4tc_jax.bayes.denoising import Calibration, count_confusion, with_probabilities
from s4tc_jax.bayes.observed import Observed
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, Value
from s4tc_jax.io.confusion import read_confusion
from s4tc_jax.io.folders import gather, pair, stem
from s4tc_jax.io.images import read_image
from s4tc_jax.io.infer_classes import Tally, infer_classes
from s4tc_jax.io.label_files import possible_paths, write_labels
from s4tc_jax.io.masks import check_same_size, read_labels, tally_files
from s4tc_jax.io.ownership import OutputFolder
from s4tc_jax.io.probabilities import ProbabilityFiles, read_probabilities
from s4tc_jax.probabilities import as_posterior, infer_kind


@dataclass(frozen=True)
class Reading:
    void: tuple[Value, ...] | None = None
    classes: tuple[Value, ...] | None = None
    axes: str | None = None
    layout: str | None = None


@dataclass(frozen=True)
class Batch:
    paths: list[Path]
    coding: Coding
    observed: Observed
    counts: np.ndarray
    unreadable: list[str]
    """A message for each file that was left out."""
    calibration: Calibration | None = None
    other_inputs: list[Path] = field(default_factory=list)

    def outputs(self, folder: Path) -> list[Path]:
        return [output for path in self.paths for output in possible_paths(folder, path)]


def read_with_confusion(labels: Path, csv: Path, probabilities: Path | None, reading: Reading) -> Batch:
    counts = read_confusion(csv)
    paths, tallies, unreadable = _survey(labels, reading)
    coding, pixels = _coding(tallies, reading)
    if reading.classes is not None and len(reading.classes) != len(counts):
        raise InputError(f"{csv}: has {len(counts)} classes, but --classes names {len(reading.classes)}")
    coding = match_columns(coding, pixels, counts, csv)
    observed = _observed(paths, coding, probabilities, reading)
    check_covers(counts, observed.labels, coding.names, str(csv))
    return Batch(paths, coding, observed, counts, unreadable, other_inputs=[csv])


def read_with_pairs(
    labels: Path, predicted: Path, true: Path, probabilities: tuple[Path, Path] | None, reading: Reading
) -> Batch:
    """`probabilities` holds the folders of the maps' probabilities and of the calibration maps'."""
    paths, tallies, unreadable = _survey(labels, reading)
    guesses = gather([predicted])
    if len(guesses) > 1 and true.is_file():
        raise InputError(f"{predicted} holds {len(guesses)} maps, but {true} is one file; give its folder")
    masks = [true] if true.is_file() else [mask for _, mask in pair(guesses, true)]
    coding, _ = _coding(tallies + tally_files(guesses + masks, reading.axes), reading)
    own, theirs = probabilities or (None, None)
    observed, examples = _observed(paths, coding, own, reading), _observed(guesses, coding, theirs, reading)
    _check_axes(paths[0], observed.labels[0], guesses[0], examples.labels[0])
    truths = [
        read_labels(mask, coding, reading.axes, guess) for guess, mask in zip(guesses, masks, strict=True)
    ]
    for guess, found, mask, truth in zip(guesses, examples.labels, masks, truths, strict=True):
        check_same_size(guess, found.shape, mask, truth.shape)
    counts = count_confusion(examples.labels, truths, coding.n_classes)
    return Batch(paths, coding, observed, counts, unreadable, Calibration(examples, truths), guesses + masks)


def write_maps(
    batch: Batch, cleaned: Iterable[np.ndarray], folder: OutputFolder, reading: Reading
) -> Iterator[int]:
    """Writes each map with its input's name and geometry, and yields how many of its sites changed."""
    for path, before, after in zip(batch.paths, batch.observed.labels, cleaned, strict=True):
        write_labels(folder, after, batch.coding, read_image(path, reading.axes, space=after.shape))
        yield int(np.count_nonzero(before != after))


def _survey(labels: Path, reading: Reading) -> tuple[list[Path], list[Tally], list[str]]:
    """The files that can be read, what they hold, and what is wrong with the others."""
    paths, tallies, unreadable = [], [], []
    for path in gather([labels]):
        try:
            tallies += tally_files([path], reading.axes)
            paths.append(path)
        except (InputError, OSError) as error:
            unreadable.append(str(error))
    if not paths:
        raise InputError(unreadable[0])
    return paths, tallies, unreadable


def _coding(tallies: Sequence[Tally], reading: Reading) -> tuple[Coding, np.ndarray]:
    named_255 = reading.void is None and 255 in (reading.classes or ())
    coding, pixels = infer_classes(tallies, () if named_255 else reading.void)
    return coding if reading.classes is None else with_classes(coding, reading.classes), pixels


def _check_axes(path: Path, labels: np.ndarray, other_path: Path, other: np.ndarray) -> None:
    if labels.ndim != other.ndim:
        raise InputError(
            f"{path} has {labels.ndim} axes but {other_path} has {other.ndim}; pooled maps must match"
        )


def _observed(paths: Sequence[Path], coding: Coding, folder: Path | None, reading: Reading) -> Observed:
    maps = [read_labels(path, coding, reading.axes) for path in paths]
    for path, labels in zip(paths, maps, strict=True):
        _check_axes(paths[0], maps[0], path, labels)
    if folder is None:
        return Observed(maps)
    files = ProbabilityFiles(folder, [stem(path) for path in paths])

    def stored(index: int) -> np.ndarray:
        path = paths[index]
        return read_probabilities(
            files[stem(path)], maps[index].shape, coding.n_classes, reading.layout, path
        )

    kind = infer_kind(map(stored, range(len(paths))))
    return with_probabilities(maps, lru_cache(1)(lambda index: as_posterior(stored(index), kind)))
