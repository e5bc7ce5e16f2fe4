"""The state of a training: files, folds, samples and posteriors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.core.cascade import Stage
from s4tc_jax.core.features.dinov2 import Dinov2
from s4tc_jax.core.metrics import scores
from s4tc_jax.core.parts import FeatureSet
from s4tc_jax.host.augmentation import with_copies
from s4tc_jax.host.canvas import Canvas
from s4tc_jax.host.dataset import Dataset
from s4tc_jax.host.fitting import Fit, fit_stage
from s4tc_jax.host.prepare import normalised
from s4tc_jax.host.pretrained import with_weights
from s4tc_jax.host.reader import Reader
from s4tc_jax.host.recipe import Recipe
from s4tc_jax.host.sampling import Sample, draw
from s4tc_jax.host.shelf import Shelf
from s4tc_jax.host.survey import Survey

Progress = Callable[[Sequence[Any], str], Iterable[Any]]  # shows how far a named loop has come
TRIAL_GAIN = 0.1  # a feature set on trial must remove this share of the first stage's held-out errors
PATCH = 32  # a lone file is held out in squares of this side


def quietly(items: Sequence[Any], what: str) -> Iterable[Any]:
    return items


class TrainingSet:
    """The training files, each with its current posterior, its fold, and its part of each stage's sample."""

    def __init__(
        self, dataset: Dataset, survey: Survey, recipe: Recipe, cache: Path | None, progress: Progress
    ) -> None:
        self.recipe, self.progress, self.random = recipe, progress, np.random.default_rng(recipe.seed)
        design, labelled = survey.design(dataset, recipe), survey.counts.sum(1) > 0
        examples = [example for example, useful in zip(dataset.train, labelled, strict=True) if useful]
        run = min(dataset.run, max(1, len(examples) // 3))
        self._groups = np.repeat(np.arange(len(examples)) // run, 1 + recipe.copies)
        examples, self.counts = with_copies(examples, survey.counts[labelled], recipe, self.random)
        self.folds = self._deal()
        hands = self._groups // recipe.folds
        self._honest = np.ceil((hands + 1) * recipe.unseen) > np.ceil(hands * recipe.unseen)  # evenly spread
        per_class = recipe.per_class(design.layout.classes)
        self.samples = draw(self.random, [e.labels for e in examples], self.counts, per_class, recipe.stages)

        def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return (normalised(design, example) for example in examples)

        parts, params = zip(
            *[
                with_weights(part) if isinstance(part, Dinov2) else (part, part.fit(design.layout, pairs()))
                for part in design.features
            ],
            strict=True,
        )
        self.reader = Reader(replace(design, features=parts), params, cache)
        # Stored features are read again at every stage, so they are worth more memory.
        shelf = Shelf(2**31) if any(part.cached for part in design.features) else Shelf()
        self._appearance = {
            (stage, part): shelf.reserve((len(sample.files), self.reader.width(part)), np.float32)
            for stage, sample in enumerate(self.samples)
            for part in self.reader.design.features_at(stage)
        }
        self.canvases = []
        for file, example in enumerate(progress(examples, "appearance")):
            self.canvases.append(Canvas(self.reader, example.input(), shelf))
            for part in parts:
                self._sample_appearance(file, part)

    def _sample_appearance(self, file: int, part: FeatureSet) -> None:
        """For all stages at once, since most feature sets are not stored."""
        samples = {stage: own for stage, own in enumerate(self.samples) if (stage, part) in self._appearance}
        pixels = [sample.pixels[sample.of_file(file)] for sample in samples.values()]
        rows = self.canvases[file].appearance_at(part, np.concatenate(pixels))
        by_stage = np.split(rows, np.cumsum(list(map(len, pixels)))[:-1])
        for (stage, sample), own in zip(samples.items(), by_stage, strict=True):
            self._appearance[stage, part]()[sample.of_file(file)] = own

    def _deal(self) -> np.ndarray:
        """Each file's fold. Neighbours in the list go to different folds, which keeps the folds alike."""
        hands = np.tile(np.arange(self.recipe.folds), (self._groups[-1] // self.recipe.folds + 1, 1))
        return self.random.permuted(hands, axis=1).ravel()[self._groups]

    def table(self, stage: int, parts: Sequence[FeatureSet] = ()) -> np.ndarray:
        """The features of a stage's sample: appearance, and after the first stage the posterior's context."""
        sample, design = self.samples[stage], self.reader.design
        parts = parts or design.features_at(stage)
        ends = np.cumsum([0, *map(self.reader.width, parts)])
        table = np.empty(
            (len(sample.files), ends[-1] + bool(stage) * self.reader.width(design.stencil)), "f4"
        )
        for part, start, end in zip(parts, ends, ends[1:], strict=False):
            table[:, start:end] = self._appearance[stage, part]()
        for file, canvas in enumerate(
            self.progress(self.canvases, f"stage {stage + 1}: context") if stage else ()
        ):
            table[sample.of_file(file), ends[-1] :] = canvas.context_at(sample.pixels[sample.of_file(file)])
        return table

    def _row_folds(self, sample: Sample) -> np.ndarray:
        return self.folds[sample.files] if self._groups[-1] else (sample.pixels // PATCH).sum(1) % 3

    def fit(self, stage: int, table: np.ndarray) -> Fit:
        sample, classifier = self.samples[stage], self.reader.design.classifier
        folds, pixels = self._row_folds(sample), self.counts.sum(0)
        # A posterior from a model that saw the file would flatter the held-out score.
        judges = (self._honest if stage and self._honest.any() else np.ones_like(self._honest))[sample.files]
        judges &= sample.files % (1 + self.recipe.copies) == 0  # copies are not like new files
        prior, damping = self.recipe.prior, self.recipe.damping_at(stage)
        rows = (
            canvas.posterior_at(sample.pixels[sample.of_file(i)]) for i, canvas in enumerate(self.canvases)
        )
        last = np.concatenate(list(rows)) if damping else None
        return fit_stage(
            classifier, self.random, table, sample.labels, folds, judges, pixels, prior, damping, last
        )

    def _unseen(self, fit: Fit, file: int) -> Stage:
        """A posterior from a model that saw the file is too good, and the next stage would overtrust it."""
        elsewhere = self.counts[self.folds != self.folds[file]].any(0)
        if not self._honest[file] or not elsewhere[self.counts[file] > 0].all():
            return fit.stage
        return fit.unseen.get(self.folds[file], fit.stage)

    def advance(self, stage: int, fit: Fit) -> None:
        for file, canvas in enumerate(self.progress(self.canvases, f"stage {stage + 1}: posteriors")):
            canvas.advance(self._unseen(fit, file))
        # With the same folds again, a stage would learn each fold model's own quirks, and lose accuracy.
        self.folds = self._deal()

    def settle_trials(self) -> None:
        """Drops the feature sets on trial, unless held-out files show that they help."""
        design = self.reader.design
        kept = [part for part in design.features if not part.on_trial]
        if len(kept) in (0, len(design.features)):
            return

        def errors(table: np.ndarray) -> float:
            return 100 - (scores(self.fit(0, table).held_out, [""] * design.layout.classes)["miou"] or 0)

        if not self._groups[-1] or errors(self.table(0)) >= (1 - TRIAL_GAIN) * errors(self.table(0, kept)):
            self.reader.keep_only(kept)
