"""How long whole commands take, from the start of the process."""

import argparse
import statistics
from pathlib import Path

from measuring import hardware, header, row, s4tc

from s4tc_jax.io.folders import list_images


def repeated(*arguments: object) -> list[float]:
    """The medians of five runs, after one that fills the cache of compiled programs."""
    costs = [s4tc(*arguments) for _ in range(6)][1:]
    return [statistics.median(column) for column in zip(*costs, strict=True)]


def starting(data: Path, out: Path) -> None:
    row("`s4tc --help`", *repeated("--help"))
    s4tc("train", "data=folder", f"data.root={data}/isbi2012", "effort=0.05", f"out={out}/run")
    image = list_images(data / "isbi2012/images")[0]
    costs = repeated(
        "predict", out / "run/model.safetensors", image, "--out", out / "labelled", "--overwrite"
    )
    row("`s4tc predict` of one 512² image, after the first", *costs)


def paper(data: Path, out: Path) -> None:
    row("`s4tc train data=msrc`", *s4tc("train", "data=msrc", f"data.root={data}/msrc", f"out={out}/run"))


def sweep(data: Path, out: Path) -> None:
    row("`sweeps=table2`, four runs", *s4tc("train", "sweeps=table2", f"data.root={data}/msrc", f"out={out}"))


WORKS = {work.__name__: work for work in (starting, paper, sweep)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with isbi2012/ and msrc/")
    parser.add_argument("out", type=Path, help="must not exist")
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    print(hardware())
    header("command", "seconds", "peak memory, GB", "CPU seconds")
    for name in options.works:
        WORKS[name](options.data, options.out / name)
