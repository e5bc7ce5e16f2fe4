"""CamVid (Brostow, Fauqueur and Cipolla) as prepared for SegNet: 11 classes at 480×360."""

from pathlib import Path

from s4tc_jax.data.dataset import Dataset, from_files, with_validation
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import gather, pair

NAMES = "sky building pole road sidewalk tree sign fence car pedestrian bicyclist"
CODING = Coding.of_values(NAMES.split(), range(11), [11])


def load(root: Path, score: str = "test") -> list[Dataset]:
    """The one split: `train` and `val` against `test`, or `train` against `val`."""
    train, validation, test = (
        from_files(pair(gather([root / name]), root / f"{name}annot"), CODING, name == "val")
        for name in ("train", "val", "test")
    )
    # Consecutive frames show the same street.
    return [with_validation(CODING, train + validation, test, score, run=max(1, len(train) // 18))]
