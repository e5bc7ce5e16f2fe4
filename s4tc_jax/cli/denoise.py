"""`s4tc denoise`: clean any classifier's labels from its confusion matrix."""

import argparse
import dataclasses
import sys
from pathlib import Path

from rich.console import Console
from rich.progress import track

from s4tc_jax.bayes.adaptive import Settings
from s4tc_jax.bayes.chain import Chain
from s4tc_jax.bayes.denoising import clean
from s4tc_jax.bayes.published import CHOICES, Published
from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.bayes.folders import (
    Batch,
    Reading,
    read_with_confusion,
    read_with_pairs,
    write_maps,
)
from s4tc_jax.io.coding import name_of, parse_void
from s4tc_jax.io.confusion import write_csv
from s4tc_jax.io.ownership import OutputFolder, claim

PUBLISHED_NUMBERS = {
    "size": "the neighbourhood's radius, in sites",
    "patch": "a site's side, in pixels",
    "neighbours": "nearest contexts to pool",
    "repeats": "passes with the enriched context",
    "seed": "for ties and the approximate search",
}


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    published, reading = _published(options), _reading(options)
    speed_up()
    batch = _read(options, reading)
    with claim(options.out) as folder:
        _clean(options, batch, published, reading, folder)


def _clean(
    options: argparse.Namespace,
    batch: Batch,
    published: Published | None,
    reading: Reading,
    folder: OutputFolder,
) -> None:
    refined = options.out / "confusion.csv"
    outputs = batch.outputs(options.out) + [refined] * options.refine
    folder.check(outputs, options.overwrite, batch.paths + batch.other_inputs)

    names, void = batch.coding.names, "; ".join(map(name_of, batch.coding.void)) or "none"
    print(f"Classes: {'; '.join(names)}. Void: {void}.")
    if unmeasured := [name for name, row in zip(names, batch.counts, strict=True) if not row.any()]:
        print(f"The confusion matrix has an empty row for: {'; '.join(unmeasured)}.")
    print(f"Pooling {len(batch.paths)} map(s): each result depends on all of them.", flush=True)
    cleaning = clean(batch.observed, batch.counts, batch.calibration, options.refine, published)
    if cleaning.denoiser is not None:
        print(_described(cleaning.denoiser.settings))
    if options.refine:
        rates = zip(names, cleaning.channel, strict=True)
        with folder.writing(refined) as draft:
            write_csv(
                draft, [["", *names], *([name, *(f"{rate:.6f}" for rate in row)] for name, row in rates)]
            )
        print(f"Wrote the refined channel to {refined}.")
    written, console = write_maps(batch, cleaning.labels, folder, reading), Console(stderr=True)
    changed = sum(
        track(
            written,
            "Cleaning",
            len(batch.paths),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
    )
    sites = sum(labels.size for labels in batch.observed.labels)
    print(f"Changed {changed / sites:.1%} of the sites. Wrote {options.out / 'labels'}.")
    if batch.unreadable:
        sys.exit("\n".join(f"s4tc denoise: left out {message}" for message in batch.unreadable))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "s4tc denoise",
        description="Clean any classifier's labels by empirical Bayes. "
        "The maps are pooled: each result depends on them all.",
    )
    add = parser.add_argument
    add("labels", metavar="LABELS", type=Path, help="a label map, or a folder of them")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source(
        "--confusion",
        metavar="CSV",
        type=Path,
        help="a row per true class, a column per label, in order of value",
    )
    source(
        "--calibrate", nargs=2, metavar=("PREDICTED", "TRUE"), type=Path, help="maps to measure and tune on"
    )
    add("--out", metavar="DIR", type=Path, required=True, help="the cleaned maps go to DIR/labels")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--refine", action="store_true", help="improve a rough matrix by EM; for speckled errors only")
    add(
        "--probabilities",
        metavar="DIR",
        type=Path,
        help="the classifier's probabilities or logits, as STEM.npy",
    )
    add("--calibration-probabilities", metavar="DIR", type=Path, help="the same for PREDICTED")
    add("--given-layout", choices=("first", "last"), help="where the probabilities' class axis is")
    add("--classes", nargs="+", metavar="V", help="the value or colour of each row, if the maps lack some")
    add(
        "--void", action="append", metavar="V", help="a value (255) or colour (0,0,0) to leave alone, or none"
    )
    add("--axes", help="the axes of stacks and arrays, such as ZYX")
    add = parser.add_argument_group("the published method").add_argument
    add("--published", action="store_true", help="use it in place of the default")
    for name, choices in CHOICES.items():
        add(f"--{name}", choices=choices, help=f"default: {getattr(Published, name)}")
    for name, meaning in PUBLISHED_NUMBERS.items():
        add(f"--{name}", type=int, metavar="N", help=f"{meaning} (default: {getattr(Published, name)})")
    return parser


def _published(options: argparse.Namespace) -> Published | None:
    names = (field.name for field in dataclasses.fields(Published))
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    if given and not options.published:
        raise InputError(f"--{min(given)} is a setting of the published method; add --published")
    return Published(**given) if options.published else None


def _reading(options: argparse.Namespace) -> Reading:
    try:
        classes = parse_void(options.classes)
    except InputError as error:
        raise InputError(
            f"--classes takes values (3) or colours (128,0,0); got {' '.join(options.classes)}"
        ) from error
    return Reading(parse_void(options.void), classes, options.axes, options.given_layout)


def _read(options: argparse.Namespace, reading: Reading) -> Batch:
    own, theirs = options.probabilities, options.calibration_probabilities
    if bool(theirs) != bool(own and options.calibrate):
        raise InputError(
            "--calibration-probabilities goes with --calibrate and --probabilities: give all three"
        )
    if options.confusion:
        return read_with_confusion(options.labels, options.confusion, own, reading)
    predicted, true = options.calibrate
    return read_with_pairs(options.labels, predicted, true, (own, theirs) if own else None, reading)


def _described(settings: Settings) -> str:
    if isinstance(settings, Chain):
        return "Prior: a Markov chain fitted to the sequences."
    widths = " × ".join(f"{width:.1f}" for width in settings.widths)
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in settings.weights._asdict().items())
    return f"Window: {widths} sites. Weights: {weights}."
