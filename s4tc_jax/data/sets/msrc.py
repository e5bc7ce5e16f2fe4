"""MSRC-21 (Shotton, Winn, Rother and Criminisi) with the TextonBoost split, as BMP or PNG."""

from pathlib import Path

from s4tc_jax.data.dataset import Dataset, Example, from_files, with_validation
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import gather, pair, read_split, stem

COLOURS = {
    "building": (128, 0, 0),
    "grass": (0, 128, 0),
    "tree": (128, 128, 0),
    "cow": (0, 0, 128),
    "sheep": (0, 128, 128),
    "sky": (128, 128, 128),
    "aeroplane": (192, 0, 0),
    "water": (64, 128, 0),
    "face": (192, 128, 0),
    "car": (64, 0, 128),
    "bicycle": (192, 0, 128),
    "flower": (64, 128, 128),
    "sign": (192, 128, 128),
    "bird": (0, 64, 0),
    "book": (128, 64, 0),
    "chair": (0, 192, 0),
    "road": (128, 64, 128),
    "cat": (0, 192, 128),
    "dog": (128, 192, 128),
    "body": (64, 64, 0),
    "boat": (192, 64, 0),
}
# Unlabelled, and the two classes that the benchmark leaves out: horse and mountain.
CODING = Coding.of_colours(COLOURS, COLOURS.values(), [(0, 0, 0), (128, 0, 128), (64, 0, 0)])


def load(root: Path, score: str = "test") -> list[Dataset]:
    """The one split: the training and validation lists against the test list, or against each other."""
    images = {stem(path): path for path in gather([root / "Images"])}

    def listed(name: str) -> list[Example]:
        paths = [images[each] for each in read_split(root / f"{name}.txt", images)]
        return from_files(pair(paths, root / "GroundTruth"), CODING, name == "Validation")

    # Names start with the scene's category, so their order deals each category evenly over the folds.
    train = sorted(listed("Train") + listed("Validation"), key=lambda example: example.name)
    return [with_validation(CODING, train, listed("Test"), score)]
