"""Matching masks and probabilities to images by name.

One rule serves other tools' layouts: two files belong together if their names are equal once the words that
say what a file is, and not which, are taken away.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from s4tc_jax.io.formats import without_suffix
from s4tc_jax.io.text import composed

IMAGE_WORDS = "images?|imgs?|raw|input|volume|imaging|leftimg8bit"
MASK_WORDS = (
    "masks?|labels?|lbl|segs?|(simple.)?segmentations?|annotations?|annot|gt|(ground.?)?truth"
    "|gt(fine|coarse)(.label(train)?ids)?"
)
OUTPUT_WORDS = "probabilit(y|ies)|probs?|logits|pred(ictions?)?"
ROLE = f"({IMAGE_WORDS}|{MASK_WORDS}|{OUTPUT_WORDS})"
GAP = r"[_\-. ]"
# CamVid's masks end in _L, and nnU-Net numbers an image's only channel 0000.
ENDING = re.compile(rf"((^|{GAP}){ROLE}|{GAP}l|_0000)$", re.I)
BEGINNING = re.compile(rf"^{ROLE}({GAP}|(?=\d))", re.I)


def match(images: Sequence[str], others: Sequence[str]) -> list[list[int]]:
    """For each image, the indices of the other files that could belong to it, closest match first.

    Names have no suffix, and may start with subfolders. Each other file goes to the images closest to it.
    """
    stems = [[name.rpartition("/")[2] for name in names] for names in (images, others)]
    if all(len(set(own)) == len(set(names)) for own, names in zip(stems, (images, others), strict=True)):
        images, others = stems  # Subfolders count only where they tell files apart.
    found: list[list[int]] = [[] for _ in images]
    left = set(range(len(others)))
    theirs = list(_readings(others))
    for depth, own in enumerate(_readings(images)):
        owners = defaultdict[str, list[int]](list)
        for index, key in enumerate(own):
            owners[key] += [index] * (not found[index])
        # A mask loses words before its image does, so that a_0000_mask finds a_0000 and not a.
        for keys in theirs[: max(depth + 1, 3)]:
            for other in sorted(left):
                for index in owners.get(keys[other], ()):
                    found[index].append(other)
                    left.discard(other)
    return found


def _readings(names: Sequence[str]) -> Iterator[list[str]]:
    """Ever shorter forms of the names."""
    paths = [composed(name).rpartition("/") for name in names]
    folders = [re.sub(rf"(?<![^/]){ROLE}/", "", folder + slash, flags=re.I) for folder, slash, _ in paths]
    stems = [stem for *_, stem in paths]
    for shorten in (str, without_suffix, _without_ending, _without_roles):
        stems = [shorten(stem) for stem in stems]
        yield [folder + stem for folder, stem in zip(folders, stems, strict=True)]
    shared = _shared_ending(stems) if len(set(stems)) > 1 else ""
    stems = [stem.removesuffix(shared) for stem in stems]
    yield [folder + stem for folder, stem in zip(folders, stems, strict=True)]


def _without_ending(stem: str) -> str:
    return without_suffix(ENDING.sub("", stem))


def _without_roles(stem: str) -> str:
    shorter = BEGINNING.sub("", _without_ending(stem))
    return stem.casefold() if shorter == stem else _without_roles(shorter)


def _shared_ending(stems: Sequence[str]) -> str:
    """Words that end every name in a folder tell none apart, as in DRIVE's 21_training and 21_manual1."""
    endings = (stems[0][word.start() :] for word in re.finditer(rf"{GAP}[^\W\d_]", stems[0]))
    return next((ending for ending in endings if all(stem.endswith(ending) for stem in stems)), "")
