"""`s4tc evaluate`: score predicted masks against true ones."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.cli.console import console, figure, show_table
from s4tc_jax.errors import InputError
from s4tc_jax.io.class_names import with_names
from s4tc_jax.io.coding import Coding, Value, parse_void
from s4tc_jax.io.folders import gather, is_folder, named_files, pair
from s4tc_jax.io.infer_classes import extend, infer_classes, is_void_255
from s4tc_jax.io.mask_pieces import open_mask
from s4tc_jax.io.masks import check_same_size, tally_files, with_axes
from s4tc_jax.metrics import confusion, scores


def main(arguments: list[str]) -> None:
    """Prints the scores, pooled over all pairs."""
    parser = argparse.ArgumentParser("s4tc evaluate", description="Score predicted masks against true ones.")
    parser.add_argument("predicted", metavar="PREDICTED", type=Path, help="a mask, or a folder of them")
    parser.add_argument("true", metavar="TRUE", type=Path, help="a mask, or a folder paired by stem")
    parser.add_argument(
        "--void",
        action="append",
        metavar="V",
        help="a true value (255) or colour (0,0,0) to leave out, or none",
    )
    parser.add_argument("--axes", help="the axes of stacks and arrays, such as ZYX")
    parser.add_argument("--names", metavar="FILE", type=Path, help="a value and its class name on each line")
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    options = parser.parse_args(arguments)

    void = parse_void(options.void)
    pairs = _pairs(options.predicted, options.true)
    true_coding, predicted_coding = _codings(pairs, void, options.axes)
    true_coding = with_names(true_coding, options.names) if options.names else true_coding
    n = true_coding.n_classes
    counts = np.zeros((n, n + 1), np.int64)
    for predicted_path, true_path in pairs:
        predicted = open_mask(predicted_path, options.axes)
        true = open_mask(true_path, options.axes, predicted_path)
        same_axes = len(true.shape) == len(predicted.shape)
        shape = true.shape if same_axes else with_axes(true.shape, predicted.shape)
        check_same_size(predicted_path, predicted.shape, true_path, shape)
        for box in max(true.pieces, predicted.pieces, key=len) if same_axes else [()]:
            labels = predicted.labels(predicted_coding, box)
            counts += confusion(true.labels(true_coding, box).reshape(labels.shape), labels, n)
    result = scores(counts, true_coding.names)

    available = len(named_files(options.true)) if is_folder(options.true) else 1
    unlabelled = true_coding.void_text or "none"
    print(f"Scored {len(pairs)} of {available} true masks. Void: {unlabelled}.", file=sys.stderr)
    if options.json:
        print(json.dumps(result))
    else:
        _show(result)


def _pairs(predicted: Path, true: Path) -> list[tuple[Path, Path]]:
    paths = gather([predicted])
    if is_folder(true):
        return pair(paths, true)
    gather([true])
    if len(paths) > 1:
        raise InputError(f"{predicted} holds {len(paths)} masks, but {true} is one file; give its folder")
    return [(paths[0], true)]


def _codings(
    pairs: list[tuple[Path, Path]], void: Sequence[Value] | None, axes: str | None
) -> tuple[Coding, Coding]:
    """The codings of the truth and of the predictions, which number their classes alike."""
    predicted, true = (tally_files(paths, axes) for paths in zip(*pairs, strict=True))
    coding, _ = infer_classes(true, void)
    both = extend(coding, predicted)
    claimed = {mark for one in predicted for mark in one.counts}
    if coding.values == (0, 255) and both.values == (0, 255, 1) and 255 not in claimed:
        print(
            "Taking the predictions' 1 as the truth's 255; if 255 is void, pass --void 255.", file=sys.stderr
        )
        return coding, replace(coding, values=(0, 1), cut=None)
    if coding.values == (0, 1) and not coding.void and both.values == (0, 1, 255) and 1 not in claimed:
        print("Taking the predictions' 255 as the truth's 1.", file=sys.stderr)
        return coding, replace(coding, values=(0, 255))
    # A few true masks may hold only 0 and 255 where the predictions show that classes are numbered.
    if void is None and is_void_255(set(both.values)) and not (255 in claimed and 255 in coding.values):
        both = extend(infer_classes(true, [255])[0], predicted)
    return both, both


def _show(result: dict[str, Any]) -> None:
    rows = (
        [name, f"{one['pixels']:,}", *(figure(one[key]) for key in ("recall", "iou", "dice"))]
        for name, one in result["classes"].items()
    )
    show_table(["class", "pixels", "recall", "IoU", "Dice"], rows)
    titles = {"global": "global", "average": "class average", "miou": "mean IoU"}
    console.print("   ".join(f"{title} {figure(result[key])}" for key, title in titles.items()))
