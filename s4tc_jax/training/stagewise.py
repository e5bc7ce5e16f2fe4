"""The state of a training: files, folds, samples and posteriors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.cascade import Stage
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.statistics import DatasetStats
from s4tc_jax.features.dinov2 import Dinov2
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.image_state import ImageState
from s4tc_jax.inference.preprocessing import normalised
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.io.pretrained import with_weights
from s4tc_jax.metrics import scores
from s4tc_jax.parts import FeatureSet
from s4tc_jax.training.config import Config
from s4tc_jax.training.copies import with_copies
from s4tc_jax.training.fitting import Fit, fit_stage
from s4tc_jax.training.sampling import Sample, draw

Progress = Callable[[Sequence[Any], str], Iterable[Any]]  # shows how far a named loop has come
TRIAL_GAIN = 0.1  # a feature set on trial must remove this share of the first stage's held-out errors
PATCH = 32  # a lone file is held out in squares of this side


def quietly(items: Sequence[Any], what: str) -> Iterable[Any]:
    return items


class TrainingSet:
    """The training files, each with its current posterior, its fold, and its part of each stage's sample."""

    def __init__(
        self, dataset: Dataset, survey: DatasetStats, config: Config, cache: Path | None, progress: Progress
    ) -> None:
        self.config, self.progress, self.random = config, progress, np.random.default_rng(config.seed)
        architecture, labelled = survey.architecture(dataset, config), survey.counts.sum(1) > 0
        examples = [example for example, useful in zip(dataset.train, labelled, strict=True) if useful]
        run = min(dataset.run, max(1, len(examples) // 3))
        self._groups = np.repeat(np.arange(len(examples)) // run, 1 + config.copies)
        examples, self.counts = with_copies(examples, survey.counts[labelled], config, self.random)
        self.folds = self._deal()
        hands = self._groups // config.folds
        self._honest = np.ceil((hands + 1) * config.unseen) > np.ceil(hands * config.unseen)  # evenly spread
        per_class = config.per_class(architecture.geometry.classes)
        self.samples = draw(self.random, [e.labels for e in examples], self.counts, per_class, config.stages)

        def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return (normalised(architecture, example) for example in examples)

        parts, params = zip(
            *[
                with_weights(part)
                if isinstance(part, Dinov2)
                else (part, part.fit(architecture.geometry, pairs()))
                for part in architecture.features
            ],
            strict=True,
        )
        self.reader = FeatureExtractor(replace(architecture, features=parts), params, cache)
        # Stored features are read again at every stage, so they are worth more memory.
        shelf = ArrayStore(2**31) if any(part.cached for part in architecture.features) else ArrayStore()
        self._appearance = {
            (stage, part): shelf.reserve((len(sample.files), self.reader.width(part)), np.float32)
            for stage, sample in enumerate(self.samples)
            for part in self.reader.architecture.features_at(stage)
        }
        self.canvases = []
        for file, example in enumerate(progress(examples, "appearance")):
            self.canvases.append(ImageState(self.reader, example.input(), shelf))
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
        hands = np.tile(np.arange(self.config.folds), (self._groups[-1] // self.config.folds + 1, 1))
        return self.random.permuted(hands, axis=1).ravel()[self._groups]

    def table(self, stage: int, parts: Sequence[FeatureSet] = ()) -> np.ndarray:
        """The features of a stage's sample: appearance, and after the first stage the posterior's context."""
        sample, architecture = self.samples[stage], self.reader.architecture
        parts = parts or architecture.features_at(stage)
        ends = np.cumsum([0, *map(self.reader.width, parts)])
        table = np.empty(
            (len(sample.files), ends[-1] + bool(stage) * self.reader.width(architecture.stencil)), "f4"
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
        sample, classifier = self.samples[stage], self.reader.architecture.classifier
        folds, pixels = self._row_folds(sample), self.counts.sum(0)
        # A posterior from a model that saw the file would flatter the held-out score.
        judges = (self._honest if stage and self._honest.any() else np.ones_like(self._honest))[sample.files]
        judges &= sample.files % (1 + self.config.copies) == 0  # copies are not like new files
        prior, damping = self.config.prior, self.config.damping_at(stage)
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
        architecture = self.reader.architecture
        kept = [part for part in architecture.features if not part.optional]
        if len(kept) in (0, len(architecture.features)):
            return

        def errors(table: np.ndarray) -> float:
            return 100 - (
                scores(self.fit(0, table).held_out, [""] * architecture.geometry.classes)["miou"] or 0
            )

        if not self._groups[-1] or errors(self.table(0)) >= (1 - TRIAL_GAIN) * errors(self.table(0, kept)):
            self.reader.keep_only(kept)
