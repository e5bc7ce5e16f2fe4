"""Finding files, and matching them by name."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from s4tc_jax.errors import InputError
from s4tc_jax.io.formats import NIFTI, SUFFIXES, reading, suffix
from s4tc_jax.io.nifti import check_orientation
from s4tc_jax.io.text import composed, read_lines

MASK_ENDING = re.compile(r"[_\-. ](masks?|gt|labels?|lbl|l|seg|segmentation|annotation|truth)$", re.I)


def stem(path: Path | str) -> str:
    path = Path(path)
    return path.name[: -len(suffix(path))] if suffix(path) else path.stem


def list_images(folder: Path | str) -> list[Path]:
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    return sorted(p for p in folder.iterdir() if suffix(p) and not p.name.startswith(".") and not p.is_dir())


def gather(inputs: Sequence[Path | str]) -> list[Path]:
    """The files named and those in the folders named, each once."""
    found: dict[str, Path] = {}
    for given in map(Path, inputs):
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
        paths = list_images(given) if given.is_dir() else [given]
        if not paths:
            raise InputError(f"{given}: holds no images ({', '.join(SUFFIXES)})")
        for path in paths:
            other = found.setdefault(composed(stem(path)).casefold(), path)
            if other.resolve() != path.resolve():
                raise InputError(
                    f"{other} and {path} have the same stem, so their outputs would too; rename one"
                )
    return list(found.values())


def pair(images: Sequence[Path], masks_folder: Path | str) -> list[tuple[Path, Path]]:
    """Each image with its mask: the file of the same stem, or of that stem and an ending such as `_mask`."""
    names = {composed(stem(image)) for image in images}
    candidates = defaultdict(list)
    for mask in list_images(masks_folder):
        name = composed(stem(mask))
        candidates[name if name in names else MASK_ENDING.sub("", name)].append(mask)
    owners: dict[Path, Path] = {}
    for image in images:
        masks = candidates[composed(stem(image))]
        if not masks:
            raise InputError(f"{image}: no mask named {stem(image)} or {stem(image)}_mask in {masks_folder}")
        if len(masks) > 1:
            raise InputError(f"{image}: both {masks[0]} and {masks[1]} could be its mask; keep one")
        if owners.setdefault(masks[0], image) != image:
            raise InputError(f"{owners[masks[0]]} and {image} would share the mask {masks[0]}; rename one")
        check_aligned(image, masks[0])
    return [(image, mask) for mask, image in owners.items()]


def check_aligned(image: Path, mask: Path) -> None:
    if suffix(image) in NIFTI and suffix(mask) in NIFTI:
        with reading(Path(f"{image} or {mask}")):
            check_orientation(image, mask)


def read_split(path: Path | str, known_stems: Iterable[str]) -> list[str]:
    """The stems that a list names, one a line, in its order and each once."""
    known = {composed(name): name for name in known_stems}
    stems = []
    for number, line in enumerate(read_lines(Path(path)), 1):
        entry = line.strip().strip(",;\t ")
        if entry.startswith('"'):
            entry = "\t".join(next(csv.reader([entry[:1000]], delimiter="\t"))).strip()
        name = entry if re.search("[,;\t]|\\s\\S*[/\\\\]", entry) else re.split(r"[/\\]", entry)[-1]
        readings = [line] if line in known else [name, name[: -len(suffix(name))]] if suffix(name) else [name]
        matches = [known[reading] for reading in readings if reading in known]
        if len(matches) > 1 or (matches and suffix(line) and line in known and stem(line) in known):
            raise InputError(f"{path}, line {number}: {entry!r} could mean two images; rename one")
        if not matches and entry and not re.match("#|sep=?$", entry):
            raise InputError(
                f"{path}, line {number}: no image has the stem {entry[:80]!r}; "
                "list one name a line, with no header"
            )
        stems += matches
    if not stems:
        raise InputError(f"{path}: lists no images")
    return list(dict.fromkeys(stems))


def refuse_overwrite(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    existing = [path for path in outputs if path.exists()]
    protected = {_identity(path) for path in inputs if path.exists()}
    for path in existing:
        if _identity(path) in protected:
            raise InputError(f"{path}: is an input and would be overwritten; choose another output folder")
    if existing and not overwrite:
        raise InputError(f"{existing[0]}: already exists; choose another output folder, or pass --overwrite")


def _identity(path: Path) -> tuple[int, int]:
    """Equal for two names of one file: links, and file systems that ignore case."""
    status = path.stat()
    return status.st_dev, status.st_ino
