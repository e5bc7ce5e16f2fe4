"""Reading a folder of label maps with their channel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from s4tc_jax.bayes.channel import Channel, Map, count_confusion
from s4tc_jax.bayes.checking import check_covers
from s4tc_jax.bayes.observed import Calibration, Observed, with_probabilities
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, Value
from s4tc_jax.io.columns import match_columns, match_rows, with_classes
from s4tc_jax.io.confusion import read_confusion
from s4tc_jax.io.folders import gather, pair, stem
from s4tc_jax.io.infer_classes import Tally, infer_classes
from s4tc_jax.io.masks import check_same_size, read_labels, tally_files
from s4tc_jax.io.probabilities import ProbabilityFiles, read_probabilities
from s4tc_jax.probabilities import as_posterior, infer_kind


class Batch(NamedTuple):
    """The maps to clean, with the codings of the channel's columns (`labels`) and rows (`classes`)."""

    paths: list[Path]
    observed: Observed
    labels: Coding
    classes: Coding
    counts: Channel
    calibration: Calibration | None = None


@dataclass
class BatchReader:
    """Reads by the command's options, and keeps what the user should hear of."""

    void: tuple[Value, ...] | None = None
    classes: tuple[Value, ...] | None = None
    axes: str | None = None
    layout: str | None = None
    inputs: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    def with_confusion(self, maps: Path, csv: Path, probabilities: Path | None) -> Batch:
        """The file or folder `maps`, with a matrix `(X, Y)` and perhaps a folder of their probabilities."""
        matrix = read_confusion(csv)
        counts, (paths, tallies) = matrix.counts, self._survey(maps)
        self.inputs.append(csv)
        if self.classes is not None and len(self.classes) != counts.shape[1]:
            raise InputError(f"{csv}: has {counts.shape[1]} columns, but --classes names {len(self.classes)}")
        coding = match_columns(*self._coding(tallies), counts, csv)
        labels = self._maps(paths, coding)
        check_covers(counts, labels, coding.names, str(csv))
        observed = self._observed(paths, labels, probabilities, len(counts))
        return Batch(paths, observed, coding, match_rows(coding, matrix), counts)

    def with_pairs(
        self, maps: Path, predicted: Path, true: Path, own: Path | None, theirs: Path | None
    ) -> Batch:
        """`maps` with calibration pairs, and the folders of their `own` probabilities and of the pairs'."""
        (paths, tallies), guesses = self._survey(maps), gather([predicted])
        if len(guesses) > 1 and true.is_file():
            raise InputError(f"{predicted} has {len(guesses)} maps, but {true} is one file; give its folder")
        masks = [true] if true.is_file() else [mask for _, mask in pair(guesses, true)]
        self.inputs += guesses + masks
        coding, _ = self._coding(tallies + tally_files(guesses + masks, self.axes))
        both = self._maps(paths + guesses, coding)
        labels, examples, truths = both[: len(paths)], both[len(paths) :], []
        for guess, example, mask in zip(guesses, examples, masks, strict=True):
            truths.append(read_labels(mask, coding, self.axes, guess))
            check_same_size(guess, example.shape, mask, truths[-1].shape)
        counts = count_confusion(examples, truths, coding.n_classes)
        check_covers(counts, labels)
        calibration = Calibration(self._observed(guesses, examples, theirs, len(counts)), truths)
        observed = self._observed(paths, labels, own, len(counts))
        return Batch(paths, observed, coding, coding, counts, calibration)

    def _survey(self, maps: Path) -> tuple[list[Path], list[Tally]]:
        paths, tallies = [], []
        for path in gather([maps]):
            self.inputs.append(path)
            try:
                tallies += tally_files([path], self.axes)
                paths.append(path)
            except (InputError, OSError) as error:
                self.unreadable.append(str(error))
        if not paths:
            raise InputError(self.unreadable[0])
        return paths, tallies

    def _coding(self, tallies: Sequence[Tally]) -> tuple[Coding, np.ndarray]:
        named_255 = self.void is None and 255 in (self.classes or ())
        coding, pixels = infer_classes(tallies, () if named_255 else self.void)
        return coding if self.classes is None else with_classes(coding, self.classes), pixels

    def _maps(self, paths: Sequence[Path], coding: Coding) -> list[Map]:
        maps = [read_labels(path, coding, self.axes) for path in paths]
        for path, labels in zip(paths, maps, strict=True):
            if labels.ndim != maps[0].ndim:
                axes = f"{paths[0]} has {maps[0].ndim} axes but {path} has {labels.ndim}"
                raise InputError(f"{axes}; pooled maps must match")
        return maps

    def _observed(self, paths: list[Path], maps: list[Map], folder: Path | None, n_classes: int) -> Observed:
        if folder is None:
            return Observed(maps)
        files = ProbabilityFiles(folder, [stem(path) for path in paths])
        self.inputs += files.paths

        def stored(index: int) -> np.ndarray:
            path = paths[index]
            return read_probabilities(files[stem(path)], maps[index].shape, n_classes, self.layout, path)

        kind = infer_kind(map(stored, range(len(paths))))
        self.notes.append(f"The values in {folder} are read as {kind}.")
        return with_probabilities(maps, lru_cache(1)(lambda index: as_posterior(stored(index), kind)))
