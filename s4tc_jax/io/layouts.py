"""Finding the images and masks of a data set in the folders that labelling tools leave."""

import re
from pathlib import Path

from s4tc_jax.errors import InputError
from s4tc_jax.io.folders import is_folder, list_images, named_files
from s4tc_jax.io.pairing import GAP, IMAGE_WORDS, MASK_WORDS, OUTPUT_WORDS

IMAGE_FOLDER = f"(jpeg|train{GAP}?)?({IMAGE_WORDS})(tr)?"
MASK_FOLDER = f"(train{GAP}?)?({MASK_WORDS})(tr|class)?"


def find_files(root: Path) -> tuple[dict[Path, str], dict[Path, str]]:
    """The images and the masks under `root`, each with its name as `named_files` gives it."""
    images: dict[Path, str] = {}
    masks: dict[Path, str] = {}
    parts = [] if _subfolder(root, "images", IMAGE_FOLDER) else _subfolders(root)
    for base in [part for part in parts if _subfolder(part, "images", IMAGE_FOLDER)] or [root]:
        prefix = "" if base == root else f"{base.name}/"
        for found, own in zip((images, masks), _in_folder(base), strict=True):
            found |= {path: prefix + name for path, name in own.items()}
    if not images or not masks:
        raise InputError(
            f"{root}: holds no {'masks' if images else 'images'}; put the images in images/ and their masks, "
            "under the same names, in labels/"
        )
    return images, masks


def _in_folder(base: Path) -> tuple[dict[Path, str], dict[Path, str]]:
    image_folder, mask_folder = (
        _subfolder(base, "images", IMAGE_FOLDER),
        _subfolder(base, "labels", MASK_FOLDER),
    )
    if mask_folder and (image_folder or list_images(base)):
        return named_files(image_folder or base), named_files(mask_folder)
    # Side by side, only a word in its name tells a mask.
    files = {
        path: name
        for path, name in named_files(image_folder or base).items()
        if not _says(OUTPUT_WORDS, name)
    }
    masks = {path: name for path, name in files.items() if _says(MASK_WORDS, name)}
    return {path: name for path, name in files.items() if path not in masks}, masks


def _says(words: str, name: str) -> bool:
    return bool(re.search(rf"(^|/|{GAP})({words})(\d|{GAP}|/|$)", name, re.I))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_folder(path) and not path.name.startswith("."))


def _subfolder(folder: Path, usual: str, pattern: str) -> Path | None:
    if (folder / usual).is_dir():
        return folder / usual
    found = [path for path in _subfolders(folder) if re.fullmatch(pattern, path.name, re.I)]
    if len(found) > 1:
        raise InputError(
            f"both {found[0]} and {found[1]} could hold the {usual}; rename the right one {usual}"
        )
    return found[0] if found else None
