"""Labels a file that stays on disk: block by block, on any workers, resuming where a killed run stopped.

Workers write their blocks into a draft in the output folder's records, and the caller's journal notes each
block that is finished. The draft moves into place only when it is whole.
"""

import itertools
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.data.dataset import input_of
from s4tc_jax.data.statistics import class_counts
from s4tc_jax.errors import naming
from s4tc_jax.inference.blocks import Block
from s4tc_jax.inference.files import LONGEST, FileLabeller, Outcome
from s4tc_jax.inference.labelling import Labelling
from s4tc_jax.inference.preprocessing import Preprocessed, framed
from s4tc_jax.inference.survey import Survey, scaling_of
from s4tc_jax.inference.workers import Workers
from s4tc_jax.io.folders import stem
from s4tc_jax.io.images import Image
from s4tc_jax.io.journal import Journal, stamp
from s4tc_jax.io.label_files import start_channels, start_labels, write_labels, zarr_header
from s4tc_jax.io.ome_zarr import Multiscale
from s4tc_jax.io.ownership import OutputFolder
from s4tc_jax.slabs import Box, shape_of, thinned

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]  # shows progress through so many items


class File(NamedTuple):
    """Names an input to a worker."""

    path: Path
    stamp: str

    def opened(self, labeller: FileLabeller) -> Image:
        """A process keeps its last file open, for the chunks that neighbouring blocks share."""
        if (image := labeller.opened.get(self.stamp)) is None:
            labeller.opened = {self.stamp: (image := labeller.read(self.path))}
        return image


class Piece(NamedTuple):
    """One block of one slice."""

    name: str
    slice: int  # its number among the image's slices
    at: tuple[Any, ...]  # its index in the image
    block: Block

    @property
    def box(self) -> Box:
        """Its pixels in the whole image."""
        sides = iter(self.block.box)
        return tuple(next(sides) if isinstance(i, slice) else slice(i, i + 1) for i in self.at)


class Drafts(NamedTuple):
    """Where blocks go."""

    labels: Multiscale
    table: np.ndarray  # what is stored for each class number, and last for nodata
    probabilities: Multiscale | None


def label_large(
    labeller: FileLabeller, path: Path, folder: OutputFolder, workers: Workers, track: Track
) -> Outcome:
    """Writes the outputs for a file that `labeller.read` leaves on disk."""
    file = File(path.absolute(), stamp(path))
    image = file.opened(labeller)
    pieces = _pieces(labeller, image)
    scalings = _scalings(labeller, file, pieces, workers, track)
    journal = Journal(folder, f"large {stem(path)}", f"{labeller.key()} {file.stamp} {pieces[0]}")
    journal.begin()
    chunk, classes = shape_of(pieces[0].box), labeller.geometry.classes
    if not journal.path.joinpath("labels").exists():  # It was moved into place, and then the run was killed.
        journal.end()
        journal.begin()
    drafts = Drafts(
        *start_labels(journal.path / "labels", labeller.coding, image, chunk),
        start_channels(journal.path / "probabilities", classes, image, chunk)
        if labeller.probabilities
        else None,
    )
    left = [piece for piece in pieces if piece.name not in journal]
    what = f"resuming after {len(pieces) - len(left)}" if len(left) < len(pieces) else "blocks"
    results = workers(partial(_label, file, drafts), [(piece, scalings[piece.slice]) for piece in left])
    for result, piece in zip(track(results, what, len(left)), left, strict=True):
        journal[piece.name] = result
    for level in range(1, len(drafts.labels.shapes)):
        list(workers(partial(_shrink, drafts.labels, level), drafts.labels.chunks(level)))
    outcome = _summarise(labeller, image, pieces, journal, folder)
    if zarr_header(image):
        _publish(folder, drafts.labels, folder.path / "labels" / f"{stem(path)}.zarr")
    else:
        write_labels(folder, drafts.labels.lazy(), labeller.coding, image)
    if drafts.probabilities:
        _publish(folder, drafts.probabilities, folder.path / "probabilities" / f"{stem(path)}.zarr")
    journal.end()
    return outcome


def _pieces(labeller: FileLabeller, image: Image) -> list[Piece]:
    """Those that share chunks of the file come one after another."""
    slices = labeller.slices(image)
    frame = framed(labeller.labeller.model.architecture, input_of(image.slice(slices[0])))[1]
    blocks = labeller.labeller.blocks(frame, lazy=True)

    def order(pair: tuple[int, int]) -> tuple[Any, ...]:
        places = zip(slices[pair[0]], image.values.chunks, strict=False)
        return [i // depth for i, depth in places if isinstance(i, int)], pair[1]

    pairs = sorted(itertools.product(range(len(slices)), range(len(blocks))), key=order)
    return [Piece(f"{i}-{j}", i, slices[i], blocks[j]) for i, j in pairs]


def _scalings(
    labeller: FileLabeller, file: File, pieces: list[Piece], workers: Workers, track: Track
) -> dict[int, Any]:
    """The black and span of each slice, from one pass over the file."""
    intensity, each = labeller.labeller.model.architecture.intensity, sum(not own.slice for own in pieces)
    surveys, scalings = defaultdict(list), {}
    found = track(workers(partial(_survey, file), pieces), "reading", len(pieces))
    for survey, piece in zip(found, pieces, strict=True):
        surveys[piece.slice].append(survey)
        if len(surveys[piece.slice]) == each:
            with naming(file.path):
                scalings[piece.slice] = scaling_of(intensity, surveys.pop(piece.slice))
    return scalings


def _survey(file: File, labeller: FileLabeller, piece: Piece) -> Survey:
    source = input_of(file.opened(labeller).slice(piece.at))
    return Survey.of(labeller.labeller.model.architecture.intensity, source, piece.block.box)


def _label(file: File, drafts: Drafts, labeller: FileLabeller, task: tuple[Piece, Any]) -> dict[str, Any]:
    """Writes a piece, and returns its pixels by class and its part of the pictures."""
    (piece, scaling), image, classes = task, file.opened(labeller), labeller.geometry.classes
    source = framed(labeller.labeller.model.architecture, input_of(image.slice(piece.at)))
    shape, inside = shape_of(piece.box), tuple(i if isinstance(i, slice) else 0 for i in piece.at)
    found = Labelling.empty(shape, 1, ["entropy"])
    posterior: Any = np.empty((*shape, classes), np.float32) if drafts.probabilities else None
    labeller.labeller.label_block(
        found.at(inside),
        Preprocessed(*source, *scaling),
        piece.block,
        drafts.probabilities and posterior[inside],
    )
    drafts.labels.write(piece.box, drafts.table[found.labels])
    if drafts.probabilities:
        posterior[found.labels < 0] = 0
        drafts.probabilities.write((*piece.box, slice(None)), posterior)
    shown = thinned(piece.box, _view(image.space))[0]
    return {
        "counts": class_counts(found.labels, classes) if labeller.areas else np.zeros(classes, int),
        "values": np.array(image.values[piece.box][shown]),
        "labels": found.labels[shown].copy(),
        "entropy": found.measures["entropy"][shown].copy(),
    }


def _shrink(labels: Multiscale, level: int, _: FileLabeller, box: Box) -> None:
    labels.shrink(level, box)


def _view(space: tuple[int, ...]) -> Box:
    """What the pictures show: the two longest axes thinned, in the middle of any others."""
    longest, step = np.argsort(space, kind="stable")[-2:], math.ceil(max(space) / LONGEST)
    return tuple(
        slice(0, size, step) if axis in longest else slice(size // 2, size // 2 + 1)
        for axis, size in enumerate(space)
    )


def _summarise(
    labeller: FileLabeller, image: Image, pieces: list[Piece], journal: Journal, folder: OutputFolder
) -> Outcome:
    """Writes the pictures and finds the areas, from the journal's entries."""
    view, slices = _view(image.space), labeller.slices(image)
    shape = image.values[view].shape
    values, found = np.empty(shape, image.values.dtype), Labelling.empty(shape[:-1], 1, ["entropy"])
    counts = np.zeros((len(slices), labeller.geometry.classes), int)
    for piece in pieces:
        entry, target = journal[piece.name], thinned(piece.box, view)[1]
        values[target], found.labels[target] = entry["values"], entry["labels"]
        found.measures["entropy"][target] = entry["entropy"]
        counts[piece.slice] += entry["counts"]
    longest = np.argsort(image.space, kind="stable")[-2:]
    plane = tuple(slice(None) if axis in longest else 0 for axis in range(len(view)))
    labeller.write_pictures(folder, image, values[plane], found.at(plane))
    return Outcome(labeller.area_rows(image, zip(slices, counts.tolist(), strict=True)))


def _publish(folder: OutputFolder, draft: Multiscale, path: Path) -> None:
    for cut_short in draft.path.rglob("*.partial"):  # what Zarr was writing when its worker was killed
        cut_short.unlink()
    with folder.writing(path) as target:
        shutil.move(draft.path, target)
