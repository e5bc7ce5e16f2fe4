"""`s4tc predict`: label images with a trained model."""

import argparse
import importlib
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from s4tc_jax.errors import InputError


def main(arguments: list[str]) -> None:
    """Labels every readable input, and exits with the messages of the others."""
    parser = argparse.ArgumentParser("s4tc predict", description="Label images with a trained model.")
    parser.add_argument("model", metavar="MODEL", type=Path, help="RUN/model.safetensors")
    parser.add_argument("inputs", metavar="INPUT", type=Path, nargs="+", help="files or folders")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="gets labels/, overlays/, entropy/"
    )
    parser.add_argument(
        "--given", metavar="DIR", type=Path, help="the other model's STEM.npy or .tif, for features=given"
    )
    parser.add_argument(
        "--given-layout", choices=["first", "last"], help="where those files have their classes"
    )
    parser.add_argument("--probabilities", action="store_true", help="also write probabilities/STEM.npy")
    parser.add_argument("--tiff-probabilities", action="store_true", help="write them as STEM.tif instead")
    parser.add_argument(
        "--areas", action="store_true", help="also write areas.csv: each class's size by file"
    )
    parser.add_argument("--axes", help="the axes of stacks and arrays, such as ZYX or CYX")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier outputs")
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--workers", metavar="N", type=int, help="share the work among N local processes")
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="share it among a dask scheduler's workers")
    parser.add_argument(
        "--import",
        metavar="MODULE",
        action="append",
        default=[],
        dest="modules",
        help="one that registers a part from another package",
    )
    options = parser.parse_args(arguments)
    if options.workers is not None and options.workers < 1:
        raise InputError(f"--workers must be at least 1, not {options.workers}")

    # Imported here, so that --help need not wait for JAX.
    from s4tc_jax.cli.console import console, progress
    from s4tc_jax.cli.runtime import speed_up
    from s4tc_jax.inference.batch import label_files
    from s4tc_jax.inference.files import FileLabeller
    from s4tc_jax.inference.workers import cluster_for, threads_for
    from s4tc_jax.io.folders import gather
    from s4tc_jax.io.model_file import load
    from s4tc_jax.io.ownership import claim

    speed_up()
    for module in options.modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"--import {module}: {error}") from None
    model, paths = load(options.model), gather(options.inputs)
    probabilities = "tif" if options.tiff_probabilities else "npy" if options.probabilities else None
    labeller = FileLabeller(
        model, paths, probabilities, options.axes, options.given, options.given_layout, options.areas
    )
    if options.workers or options.scheduler:
        workers = partial(cluster_for, labeller, options.workers, options.scheduler, speed_up)
    else:
        workers = partial(threads_for, labeller, labeller.labeller.threads)
    with claim(options.out) as folder:
        outcomes = label_files(labeller, paths, folder, options.overwrite, workers, progress)
    failures = [f"s4tc predict: {own.failure}" for own in outcomes if own.failure]
    for kind, count in Counter(own.kind for own in outcomes if own.kind).items():
        console.print(f"The other model's output was read as {kind} in {count} of {len(paths)}.")
    console.print(f"Labelled {len(paths) - len(failures)} of {len(paths)} into {options.out / 'labels'}")
    if failures:
        sys.exit("\n".join(failures))
