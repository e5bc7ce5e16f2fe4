"""In-painting of Chinese characters, in KAIST2's layout. Only the hole is trained on and scored."""

from functools import partial
from pathlib import Path

import numpy as np

from s4tc_jax.data.dataset import Dataset, Example, Input
from s4tc_jax.features.inpainting import hole
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import gather, pair, read_split, stem
from s4tc_jax.io.images import match_channels, read_image
from s4tc_jax.io.masks import check_same_size

CODING = Coding.of_values(["ink", "paper"], [0, 255])


def _grey(path: Path) -> Input:
    return Input(str(path), match_channels(read_image(path), 1))


def _in_hole(image: Path, mask: Path) -> np.ndarray:
    unknown, paper = hole(_grey(image).values / 255), _grey(mask).values[..., 0] >= 128
    check_same_size(image, unknown.shape, mask, paper.shape)
    return np.where(unknown, paper, -1).astype(np.int16)


def load(root: Path) -> list[Dataset]:
    """The one split, by `train.txt` and `test.txt`."""
    images = {stem(path): path for path in gather([root / "images"])}
    train, test = (
        [
            Example(stem(image), partial(_grey, image), partial(_in_hole, image, mask))
            for image, mask in pair(
                [images[each] for each in read_split(root / name, images)], root / "labels"
            )
        ]
        for name in ("train.txt", "test.txt")
    )
    return [Dataset(CODING, train, test)]
