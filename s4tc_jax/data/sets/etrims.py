"""eTRIMS, 8 classes (Korč and Förstner). File number i in sorted order is tested in fold i mod 5."""

from pathlib import Path

from s4tc_jax import checks
from s4tc_jax.data.dataset import Dataset, from_files
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import gather, pair

FOLDS = 5
PALETTE = {
    "void": (0, 0, 0),
    "building": (128, 0, 0),
    "car": (128, 0, 128),
    "door": (128, 128, 0),
    "pavement": (128, 128, 128),
    "road": (128, 64, 0),
    "sky": (0, 128, 128),
    "vegetation": (0, 128, 0),
    "window": (0, 0, 128),
}
CODING = Coding.of_values(list(PALETTE)[1:], range(1, 9), [0], PALETTE.values())


def load(root: Path, fold: int | None = None) -> list[Dataset]:
    """A split for each fold, or for the one that is named."""
    if fold is not None:
        checks.whole("data.fold", fold, 0, FOLDS - 1)
    # The official archive keeps the files one folder deeper.
    inner = "08_etrims-ds" if (root / "images" / "08_etrims-ds").is_dir() else ""
    examples = from_files(pair(gather([root / "images" / inner]), root / "annotations" / inner), CODING)
    return [
        Dataset(CODING, [e for i, e in enumerate(examples) if i % FOLDS != held], examples[held::FOLDS])
        for held in (range(FOLDS) if fold is None else [fold])
    ]
