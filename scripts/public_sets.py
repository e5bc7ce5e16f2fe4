"""The public sets that stand in for a user's own data, and the file that collects scores on them."""

import json
from pathlib import Path
from typing import NamedTuple


class PublicSet(NamedTuple):
    folder: str
    scored: tuple[str, ...] | None = None  # the classes whose Dice is averaged, if not all
    masks: str = "labels"  # the folder of the training masks; tests always use the dense ones
    oriented: bool = False  # a mirror image is no valid example


SETS = {
    "isbi2012": PublicSet("isbi2012", ("0",)),
    "uhcs": PublicSet("uhcs"),
    "crackforest": PublicSet("crackforest", ("1",)),
    "dubai": PublicSet("dubai"),
    "ludb": PublicSet("ludb", oriented=True),
    "hippocampus": PublicSet("hippocampus", ("1", "2"), oriented=True),
    "acdc": PublicSet("acdc", ("1", "2", "3"), oriented=True),
    "acdc-scribbles": PublicSet("acdc", ("1", "2", "3"), "scribbles", oriented=True),
    "salinas_a": PublicSet("salinas_a"),
}


def lay_out(name: str, data: Path, out: Path) -> Path:
    """A folder for `data=folder` under `out`, made of links into `data`."""
    source, root = (data / SETS[name].folder).resolve(), out / "data" / name
    if not root.exists():
        (root / "labels").mkdir(parents=True)
        for part in ("images", "train.txt", "test.txt"):
            (root / part).symlink_to(source / part)
        for split, masks in (("train", SETS[name].masks), ("test", "labels")):
            for stem in (source / f"{split}.txt").read_text().split():
                for mask in (source / masks).glob(f"{stem}.*"):
                    (root / "labels" / mask.name).symlink_to(mask)
    return root


def mean_dice(name: str, dice: dict[str, float]) -> float:
    """The set's score, from each class's Dice."""
    scored = SETS[name].scored or tuple(dice)
    return sum(dice[each] for each in scored) / len(scored)


def read_results(path: Path) -> dict[str, dict]:
    """The runs that have finished, by name."""
    return json.loads(path.read_text()) if path.exists() else {}


def add_result(path: Path, run: str, result: dict) -> None:
    """Records a finished run, so that the script can be stopped and started again."""
    path.write_text(json.dumps(read_results(path) | {run: result}, indent=1))
    print(run, result, flush=True)
