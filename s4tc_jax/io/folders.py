"""Finding files, and matching them by name."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from s4tc_jax.errors import InputError
from s4tc_jax.io.formats import SUFFIXES, ZARR, is_zarr, suffix, without_suffix
from s4tc_jax.io.ownership import RECORDS
from s4tc_jax.io.pairing import match
from s4tc_jax.io.text import composed, read_lines

# What cellpose and Cityscapes keep beside a mask.
BY_PRODUCT = re.compile(r"_(flows|gt(Fine|Coarse)_(color|instance(Train)?Ids))$")


def stem(path: Path | str) -> str:
    """The file's name without its suffix, which may have two parts as in .nii.gz."""
    path = Path(path)
    return without_suffix(path.name) if suffix(path) else path.stem


def is_folder(path: Path) -> bool:
    """Whether this is a folder of files. A Zarr store is one image."""
    return path.is_dir() and not is_zarr(path)


def list_images(folder: Path | str) -> list[Path]:
    """The files in `folder` whose format is read, without hidden ones."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    named = (path for path in folder.iterdir() if suffix(path) and not path.name.startswith("."))
    return sorted(path for path in named if path.is_dir() == (suffix(path) in ZARR))


def named_files(folder: Path) -> dict[Path, str]:
    """`list_images` with their stems. A folder with none gives its subfolders', as "subfolder/stem"."""
    if paths := list_images(folder):
        return {path: stem(path) for path in paths if not BY_PRODUCT.search(stem(path))}
    inner = (path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith("."))
    return {
        path: f"{subfolder.name}/{name}"
        for subfolder in inner
        if not (subfolder / RECORDS).exists() and subfolder.resolve() not in (folder / "_").resolve().parents
        for path, name in named_files(subfolder).items()
    }


def gather(inputs: Sequence[Path | str]) -> list[Path]:
    """The files named and those in the folders named, each once."""
    found: dict[str, Path] = {}
    for given in map(Path, inputs):
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
        paths = list_images(given) if is_folder(given) else [given]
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
    """Each image with its mask, as `pairing.match` finds it. The folder may hold more masks."""
    masks = masks_of({image: stem(image) for image in images}, named_files(Path(masks_folder)))
    for image in images:
        if image not in masks:
            raise InputError(f"{image}: no mask named {stem(image)} or {stem(image)}_mask in {masks_folder}")
    return list(masks.items())


def masks_of(images: dict[Path, str], masks: dict[Path, str]) -> dict[Path, Path]:
    """The mask of each image that has one, from the files' names. An unclear pair is refused."""
    paths, owners = list(masks), dict[Path, Path]()
    for image, found in zip(images, match(list(images.values()), list(masks.values())), strict=True):
        own = [paths[index] for index in found]
        if len(own) > 1:
            raise InputError(f"{image}: both {own[0]} and {own[1]} could be its mask; keep one")
        if own and owners.setdefault(own[0], image) != image:
            raise InputError(f"{owners[own[0]]} and {image} would share the mask {own[0]}; rename one")
    return {image: mask for mask, image in owners.items()}


def read_split(path: Path | str, known_stems: Iterable[str]) -> list[str]:
    """The stems that a list names, one a line, in its order and each once."""
    known = {composed(name): name for name in known_stems}
    stems = []
    for number, line in enumerate(read_lines(Path(path)), 1):
        entry = line.strip().strip(",;\t ")
        if entry.startswith('"'):
            entry = "\t".join(next(csv.reader([entry[:1000]], delimiter="\t"))).strip()
        name = entry if re.search("[,;\t]|\\s\\S*[/\\\\]", entry) else re.split(r"[/\\]", entry)[-1]
        # Where stems repeat, a known name starts with its subfolders.
        parts = re.split(r"[/\\]", entry)
        tails = ("/".join(parts[start:]) for start in range(len(parts) - 1))
        name = next((tail for tail in tails if without_suffix(tail) in known), name)
        readings = [line] if line in known else dict.fromkeys([name, without_suffix(name)])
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
