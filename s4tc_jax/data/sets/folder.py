"""A user's own data: `images/` and `labels/`, and optionally `probabilities/`, `train.txt` and `test.txt`."""

from functools import partial
from pathlib import Path
from typing import Any

from s4tc_jax.data.dataset import Dataset, Example, Input, input_of
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import name_of
from s4tc_jax.io.folders import gather, pair, read_split, stem
from s4tc_jax.io.images import read_image
from s4tc_jax.io.masks import check_same_size, extend_coding, find_coding, mask_shape, read_labels

HELD_OUT = 5  # without split lists, one file in this many is a test file


def _split(root: Path, stems: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The training stems, the test stems, and what to tell the user."""
    train, test = (
        read_split(root / name, stems) if (root / name).exists() else None
        for name in ("train.txt", "test.txt")
    )
    if train is None and test is None:
        test = stems[HELD_OUT // 2 :: HELD_OUT]
        notes = (
            [f"Held out for testing: {', '.join(test)}. Write train.txt and test.txt to choose."]
            if test
            else []
        )
        return [name for name in stems if name not in test], test, notes
    train = train or [name for name in stems if name not in (test or [])]
    if both := set(train) & set(test or []):
        raise InputError(f"{root}: train.txt and test.txt both list {min(both)}")
    if not train:
        raise InputError(f"{root / 'test.txt'} lists every image, which leaves none to train on")
    left = sorted(set(stems) - {*train, *(test or [])})
    return train, test or [], [f"In no split list, and so left out: {', '.join(left)}."] * bool(left)


def load(root: Path, void: Any = None, axes: str | None = None) -> list[Dataset]:
    images = {stem(path): path for path in gather([root / "images"])}
    train, test, notes = _split(root, list(images))
    masks = {
        stem(image): mask for image, mask in pair([images[name] for name in train + test], root / "labels")
    }
    coding, _ = find_coding([masks[name] for name in train], void, axes)
    scored = extend_coding(coding, [masks[name] for name in test], axes)
    notes.append(f"Void: {'; '.join(map(name_of, scored.void)) or 'nothing'}. Set data.void to change that.")
    if test_only := scored.names[coding.n_classes :]:
        notes.append(f"Only the test masks hold {'; '.join(test_only)}, which will be scored as missed.")

    def read(name: str, space: tuple[int, ...]) -> Input:
        image = read_image(images[name], axes, len(space), space=space)
        check_same_size(image.path, image.space, masks[name], space)
        return input_of(image)

    examples = {
        name: Example(
            name, partial(read, name, mask_shape(mask, axes)), partial(read_labels, mask, scored, axes)
        )
        for name, mask in masks.items()
    }
    train_examples, test_examples = ([examples[name] for name in names] for names in (train, test))
    return [
        Dataset(coding, train_examples, test_examples, test_only, reading={"axes": axes}, notes=tuple(notes))
    ]
