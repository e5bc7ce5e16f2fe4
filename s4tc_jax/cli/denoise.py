"""`s4tc denoise`: clean any classifier's labels from its confusion matrix."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from s4tc_jax.bayes.channel import own_classes
from s4tc_jax.bayes.denoising import clean
from s4tc_jax.bayes.evidence import Smoothing
from s4tc_jax.bayes.observed import Cleaning
from s4tc_jax.bayes.published import CHOICES, NUMBERS, Published
from s4tc_jax.cli.console import console, progress
from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.folders import Batch, BatchReader
from s4tc_jax.io.coding import name_of, parse_void
from s4tc_jax.io.confusion import write_csv
from s4tc_jax.io.folders import stem
from s4tc_jax.io.images import read_image
from s4tc_jax.io.label_files import possible_paths, write_labels
from s4tc_jax.io.ownership import OutputFolder, claim


def main(arguments: list[str]) -> None:
    """Runs the command. A map that cannot be read is left out, and makes the exit status non-zero."""
    options = _parser().parse_args(arguments)
    published, reader = _published(options), _reader(options)
    speed_up()
    batch = _read(options, reader)
    refined = options.out / "confusion.csv"
    posteriors = [options.out / "posterior" / f"{stem(path)}.npy" for path in batch.paths]
    outputs = [output for path in batch.paths for output in possible_paths(options.out, path)]
    outputs += [refined] * options.refine + posteriors * options.posterior
    with claim(options.out) as folder:
        folder.check(outputs, options.overwrite, reader.inputs)
        console.print(*reader.notes, *_inputs_described(batch), sep="\n")
        cleaning = clean(batch.observed, batch.counts, batch.calibration, options.refine, published)
        if options.refine:
            _write_channel(folder, refined, batch, cleaning.channel)
        for index in progress(range(len(batch.paths)), "writing"):
            labels = cleaning.labels[index]
            like = read_image(batch.paths[index], options.axes, space=labels.shape)
            write_labels(folder, labels, batch.classes, like)
            if options.posterior:
                with folder.writing(posteriors[index]) as draft:
                    np.save(draft, cleaning.posterior(index))
            elif posteriors[index] not in reader.inputs:
                folder.remove(posteriors[index])  # An earlier run's would no longer match the labels.
    console.print(*_results_described(batch, cleaning), f"Wrote {options.out / 'labels'}.", sep="\n")
    if reader.unreadable:
        sys.exit("\n".join(f"s4tc denoise: left out {message}" for message in reader.unreadable))


def _parser() -> argparse.ArgumentParser:
    about = "Clean any classifier's labels by empirical Bayes. Each result depends on all the maps given."
    parser = argparse.ArgumentParser("s4tc denoise", description=about)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--confusion", metavar="CSV", type=Path, help="a row per true class, a column per label, by value")
    add("--calibrate", nargs=2, metavar=("PREDICTED", "TRUE"), type=Path, help="maps to measure and tune on")
    add = parser.add_argument
    add("labels", metavar="LABELS", type=Path, help="a label map, or a folder of them")
    add("--out", metavar="DIR", type=Path, required=True, help="the cleaned maps go to DIR/labels")
    add("--posterior", action="store_true", help="also write DIR/posterior/STEM.npy")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--refine", action="store_true", help="improve a rough matrix by EM; for speckled errors only")
    add("--probabilities", metavar="DIR", type=Path, help="the classifier's output, as STEM.npy or TIFF")
    add("--calibration-probabilities", metavar="DIR", type=Path, help="the same for PREDICTED")
    add("--given-layout", choices=("first", "last"), help="where the probabilities' class axis is")
    add("--classes", nargs="+", metavar="V", help="the value or colour of each column, if the maps lack some")
    add("--void", action="append", metavar="V", help="a value (255) or colour (0,0,0) to skip, or none")
    add("--axes", help="the axes of stacks and arrays, such as ZYX")
    add = parser.add_argument_group("the published method").add_argument
    add("--published", action="store_true", help="use it in place of the default")
    for name, choices in CHOICES.items():
        add(f"--{name}", choices=choices, help=f"default: {getattr(Published, name)}")
    for name, meaning in NUMBERS.items():
        add(f"--{name}", type=int, metavar="N", help=f"{meaning} (default: {getattr(Published, name)})")
    return parser


def _published(options: argparse.Namespace) -> Published | None:
    given = {name: value for name in (*CHOICES, *NUMBERS) if (value := getattr(options, name)) is not None}
    if given and not options.published:
        raise InputError(f"--{min(given)} is a setting of the published method; add --published")
    return Published(**given) if options.published else None


def _reader(options: argparse.Namespace) -> BatchReader:
    try:
        classes = parse_void(options.classes)
    except InputError as error:
        given = " ".join(options.classes)
        raise InputError(f"--classes takes values (3) or colours (128,0,0); got {given}") from error
    return BatchReader(parse_void(options.void), classes, options.axes, options.given_layout)


def _read(options: argparse.Namespace, reader: BatchReader) -> Batch:
    own, theirs = options.probabilities, options.calibration_probabilities
    if bool(theirs) != bool(own and options.calibrate):
        raise InputError("--calibration-probabilities needs --calibrate and --probabilities: give all three")
    if options.confusion:
        return reader.with_confusion(options.labels, options.confusion, own)
    predicted, true = options.calibrate
    return reader.with_pairs(options.labels, predicted, true, own, theirs)


def _write_channel(folder: OutputFolder, path: Path, batch: Batch, channel: np.ndarray) -> None:
    rows = zip(batch.classes.names, channel.astype(float).round(6).tolist(), strict=True)
    with folder.writing(path) as draft:
        write_csv(draft, [["", *batch.labels.names], *([name, *rates] for name, rates in rows)])
    console.print(f"Wrote the refined channel to {path}.")


def _inputs_described(batch: Batch) -> Iterator[str]:
    names = batch.classes.names
    yield f"Classes: {'; '.join(names)}. Void: {batch.labels.void_text or 'none'}."
    if batch.classes != batch.labels:
        values = "; ".join(map(name_of, batch.classes.values))
        yield f"The matrix is {len(names)} × {batch.labels.n_classes}, and its rows are written as {values}."
    if unmeasured := [name for name, row in zip(names, batch.counts, strict=True) if not row.any()]:
        yield f"The confusion matrix has an empty row for: {'; '.join(unmeasured)}."
    yield f"Pooling {len(batch.paths)} map(s): each result depends on all of them."


def _results_described(batch: Batch, cleaning: Cleaning) -> Iterator[str]:
    if isinstance(settings := cleaning.settings, Smoothing):
        widths = " × ".join(f"{width:.1f}" for width in settings.widths)
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in settings.weights._asdict().items())
        yield f"Window: {widths} sites. Weights: {weights}."
    elif settings is not None:
        yield "Prior: a Markov chain fitted to the sequences."
    own = np.append(own_classes(cleaning.channel), -1)
    pairs = zip(batch.observed.labels, cleaning.labels, strict=True)
    changed = sum(np.count_nonzero(own[before] != after) for before, after in pairs)
    yield f"Changed {changed / sum(labels.size for labels in cleaning.labels):.1%} of the sites."
