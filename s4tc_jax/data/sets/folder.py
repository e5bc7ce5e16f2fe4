"""A user's own data: images and masks, and optionally `probabilities/`, split lists and `classes.txt`."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.data.dataset import Dataset, Example, Input, input_of
from s4tc_jax.data.excerpts import excerpts
from s4tc_jax.data.mask_checks import check_masks
from s4tc_jax.errors import InputError
from s4tc_jax.io.class_names import with_names
from s4tc_jax.io.coding import MISSING, Coding, parse_void
from s4tc_jax.io.folders import masks_of, read_split, stem
from s4tc_jax.io.formats import PICTURES, SMALL_ZARR, TIFF, ZARR, suffix
from s4tc_jax.io.images import read_image
from s4tc_jax.io.infer_classes import check_polarity, extend, infer_classes
from s4tc_jax.io.layouts import find_files
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.mask_pieces import open_mask
from s4tc_jax.io.masks import check_same_size, read_labels, tally_files, with_axes

HELD_OUT = 5  # without split lists, one file in this many is a test file


@dataclass(frozen=True)
class _Pair:
    image: Path
    mask: Path
    shape: tuple[int, ...]  # the mask's
    ndim: int  # the data set's
    coding: Coding
    axes: str | None

    def input(self, lazily: bool = False) -> Input:
        space = self.shape if len(self.shape) == self.ndim else None
        image = read_image(self.image, self.axes, self.ndim, space=space, lazily=lazily)
        check_same_size(self.image, image.space, self.mask, space or with_axes(self.shape, image.space))
        return input_of(image)

    def labels(self) -> np.ndarray:
        labels = read_labels(self.mask, self.coding, self.axes, self.image)
        return labels if labels.ndim == self.ndim else labels.reshape(self.input().values.shape[:-1])

    def examples(self, name: str, testing: bool) -> list[Example]:
        """One, or for an image that stays on disk its excerpts."""
        chunked = suffix(self.image) in ZARR + TIFF and len(self.shape) == self.ndim
        if chunked and math.prod(self.shape) > SMALL_ZARR and isinstance(self.input(True).values, Lazy):
            mask = open_mask(self.mask, self.axes, self.image)
            return excerpts(name, partial(self.input, True), mask, self.coding, testing)
        return [Example(name, self.input, self.labels)]


def load(root: Path, void: Any = None, axes: str | None = None) -> list[Dataset]:
    """The one split of the images under `root`. `void` and `axes` are the options of docs/files.md."""
    unlabelled = parse_void(void)
    train, test, notes = _split(root)
    files = train | test
    images, masks = zip(*files.values(), strict=True)
    tallies = tally_files(masks, axes, images)
    check_polarity(tallies)
    coding, pixels = infer_classes(tallies[: len(train)], unlabelled)
    scored = extend(coding, tallies[len(train) :])
    if (names := root / "classes.txt").exists():
        coding, scored = with_names(coding, names), with_names(scored, names)

    # One slice among volumes is a volume, and one row among pictures a picture.
    least = 2 if any(suffix(image) in PICTURES for image in images) else 1
    ndim = max(least, *(sum(side > 1 for side in one.shape) for one in tallies))
    pairs = (
        _Pair(*own, one.shape, ndim, scored, axes) for own, one in zip(files.values(), tallies, strict=True)
    )
    examples = {name: own.examples(name, name in test) for name, own in zip(files, pairs, strict=True)}
    training, testing = ([own for name in names for own in examples[name]] for names in (train, test))
    if unlabelled is None:
        check_masks(coding, pixels, training)

    notes.append(f"Void: {scored.void_text or 'nothing'}. Set data.void to change that.")
    if missing := sum(one.counts[MISSING] for one in tallies):
        notes.append(f"{missing:,} pixels are marked as nodata, and so are void.")
    if test_only := scored.names[coding.n_classes :]:
        notes.append(f"Only the test masks hold {'; '.join(test_only)}, which will be scored as missed.")
    return [Dataset(coding, training, testing, test_only, reading={"axes": axes}, notes=tuple(notes))]


def _split(root: Path) -> tuple[dict[str, tuple[Path, Path]], dict[str, tuple[Path, Path]], list[str]]:
    """The training and the test files, as an image and its mask by name, and what to tell the user."""
    images, masks = find_files(root)
    paired, stems = masks_of(images, masks), Counter(map(stem, images))
    by_name = {stem(path) if stems[stem(path)] == 1 else name: path for path, name in images.items()}
    painted = [name for name, path in by_name.items() if path in paired]
    _check_channel_files(images, paired)
    train, test = (
        read_split(root / name, by_name) if (root / name).exists() else None
        for name in ("train.txt", "test.txt")
    )
    notes = []
    if orphans := [str(mask) for mask in masks if mask not in set(paired.values())]:
        if train is None or not paired:
            raise InputError(f"no image has the name of the mask {_listed(orphans)}; rename or remove it")
        notes.append(f"Masks with no image, and so left out: {_listed(orphans)}.")
    if train is None and test is None:
        test = _held_out({name: images[by_name[name]] for name in painted})
        notes += [f"Held out for testing: {_listed(test)}. Write train.txt and test.txt to choose."] * bool(
            test
        )
    test = test or []
    train = train or [name for name in by_name if name not in test]
    if both := set(train) & set(test):
        raise InputError(f"{root}: train.txt and test.txt both list {min(both)}")
    if left := sorted(set(by_name) - {*train, *test}):
        notes.append(f"In no split list, and so left out: {_listed(left)}.")
    if unpainted := [by_name[name].name for name in train + test if by_name[name] not in paired]:
        notes.append(f"No mask yet, and so left out: {_listed(unpainted)}.")
    training, testing = (
        {name: (by_name[name], paired[by_name[name]]) for name in names if by_name[name] in paired}
        for names in (train, test)
    )
    if not training:
        raise InputError(f"{root}: train.txt and test.txt leave no image with a mask to train on")
    return training, testing, notes


def _held_out(paths: dict[str, str]) -> list[str]:
    """Those in a subfolder named for testing, if the rest is not empty, or else every fifth."""
    for folders in (("test", "testing"), ("val", "valid", "validation")):
        test = [name for name, path in paths.items() if "/" in path and path.split("/")[0].lower() in folders]
        if 0 < len(test) < len(paths):
            return test
    return list(paths)[HELD_OUT // 2 :: HELD_OUT]


def _check_channel_files(images: dict[Path, str], paired: dict[Path, Path]) -> None:
    """nnU-Net keeps each channel in a file of its own, and training on the first alone would go unnoticed."""
    names = set(images.values())
    for path, mask in paired.items():
        if images[path].endswith("_0000") and "_0000" not in mask.name and f"{images[path][:-1]}1" in names:
            raise InputError(
                f"{path} is one of several channel files for {mask}; join them along a last axis, in one file"
            )


def _listed(names: list[str], most: int = 50) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
