"""From an image file to label files, pictures and probabilities."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from s4tc_jax.cascade import Model
from s4tc_jax.data.dataset import input_of
from s4tc_jax.errors import InputError
from s4tc_jax.inference.labelling import Labeller, Labelling
from s4tc_jax.io import pictures
from s4tc_jax.io.areas import area_rows
from s4tc_jax.io.cache import digest
from s4tc_jax.io.folders import stem
from s4tc_jax.io.images import Image, match_channels, read_image
from s4tc_jax.io.journal import stamp
from s4tc_jax.io.label_files import possible_paths, write_channels, write_labels
from s4tc_jax.io.model_file import coding_of
from s4tc_jax.io.ownership import OutputFolder
from s4tc_jax.io.probabilities import ProbabilityFiles, read_probabilities
from s4tc_jax.io.raw_labels import count_labels
from s4tc_jax.probabilities import as_posterior, kind_of, trained_kind

LONGEST = 2048  # pictures of larger images are thinned to this side


class Outcome(NamedTuple):
    """What there is to tell of one file."""

    areas: Sequence[list[object]] = ()  # rows of `areas.HEADER`
    kind: str | None = None  # what the other model's output was read as
    failure: str | None = None


class FileLabeller:
    """Labels any of the files `paths` with one model. It can be sent to other processes.

    `probabilities` is "npy", "tif" or None. The other arguments are the options of `s4tc predict`.
    """

    def __init__(
        self,
        model: Model,
        paths: Sequence[Path],
        probabilities: str | None = None,
        axes: str | None = None,
        given: Path | None = None,
        layout: str | None = None,
        areas: bool = False,
    ) -> None:
        self.geometry, self.coding = model.architecture.geometry, coding_of(model)
        if bool(given) != bool(self.geometry.given):
            raise InputError(
                "--given: this model was not trained with features=given"
                if given
                else "this model refines another's output, so it needs --given DIR"
            )
        reading = json.loads(model.about)["reading"]
        self.labeller, self.areas = Labeller(model), areas
        self.probabilities = probabilities and (probabilities if self.geometry.ndim > 1 else "npy")
        self._axes, self._layout = axes or reading.get("axes"), layout or reading.get("layout")
        self._given = ProbabilityFiles(given, list(map(stem, paths))) if given else None
        self._trained_kind = trained_kind(reading)
        self.inputs = [*paths, *(self._given.paths if self._given else ())]
        self.opened: dict[str, Image] = {}  # the large file that this process is reading

    def key(self) -> str:
        """Changes with the model, the options and the other model's files."""
        model, given = self.labeller.model, map(stamp, self._given.paths if self._given else ())
        settings = model.architecture, model.about, self.probabilities, self.areas, self._axes, self._layout
        return digest(jax.device_get(jax.tree.leaves(model)), f"{settings!a} {list(given)}")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"opened": {}}

    def outputs(self, path: Path, out: Path) -> list[Path]:
        """Every file under `out` that labelling `path` may write."""
        ends = {"overlays": ["png"], "entropy": ["png"]}
        ends |= {"probabilities": [self.probabilities, "zarr"]} if self.probabilities else {}
        beside = (out / kind / f"{stem(path)}.{end}" for kind, own in ends.items() for end in own)
        return [*possible_paths(out, path), *beside]

    def read(self, path: Path) -> Image:
        """An image with the model's channels. A large one stays on disk, unless a posterior is given."""
        geometry = self.geometry
        image = read_image(path, self._axes, geometry.ndim, geometry.channels, lazily=not self._given)
        return replace(image, values=match_channels(image, geometry.channels))

    def slices(self, image: Image) -> list[tuple[Any, ...]]:
        """The index of each part that is labelled by itself. A picture is never a stack of sequences."""
        return image.slices(self.geometry.ndim if self.geometry.ndim > 1 else len(image.space))

    def label(self, image: Image, folder: OutputFolder) -> Outcome:
        """Writes the outputs for an image in memory."""
        given, kind = self._read_given(image)
        if self.probabilities:
            path = folder.path / "probabilities" / f"{stem(image.path)}.{self.probabilities}"
            with folder.writing(path) as draft:
                shape = (*image.space, self.geometry.classes)
                posterior = np.lib.format.open_memmap(draft.with_suffix(".npy"), "w+", "<f4", shape)
                found = self._label_slices(image, given, posterior)
                if image.valid is not None:
                    posterior[~image.valid] = 0
                if self.probabilities == "tif":
                    write_channels(draft, posterior, image)
                del posterior  # Windows moves no file that is mapped.
        else:
            found = self._label_slices(image, given, None)
        write_labels(folder, found.labels, self.coding, image)
        view = pictures.view(found.labels, LONGEST)
        self.write_pictures(folder, image, image.values[view], found.at(view))
        counts = ((index, count_labels(found.labels[index])) for index in self.slices(image))
        return Outcome(self.area_rows(image, counts), kind)

    def _label_slices(self, image: Image, given: Any, posterior: Any) -> Labelling:
        found = Labelling.empty(image.space, 1, ["entropy"])
        for index in self.slices(image):
            part, into = image.slice(index), found.at(index)
            if part.valid is None or part.valid.any():
                source = input_of(part, None if given is None else given[index])
                self.labeller.label_into(into, source, None if posterior is None else posterior[index])
            else:
                into.labels[...] = -1
        return found

    def write_pictures(
        self, folder: OutputFolder, image: Image, values: np.ndarray, found: Labelling
    ) -> None:
        """The overlay and the entropy, from a view of the image's `(y, x, channels)` and of its labelling."""
        overlay = pictures.overlay(values, found.labels, self.coding.colours)
        for kind, pixels in (("overlays", overlay), ("entropy", pictures.grey(found.doubt(...)))):
            folder.write(folder.path / kind / f"{stem(image.path)}.png", pictures.png(pixels))

    def area_rows(self, image: Image, counts: Any) -> list[list[object]]:
        """If areas were asked for, their rows, from pairs of a slice's index and its pixels by class."""
        return [
            row
            for index, own in (counts if self.areas else ())
            for row in area_rows(
                own, self.coding, image.slice(index), " ".join(str(i) for i in index if isinstance(i, int))
            )
        ]

    def _read_given(self, image: Image) -> tuple[np.ndarray | None, str | None]:
        if self._given is None:
            return None, None
        path = self._given[stem(image.path)]
        stored = read_probabilities(path, image.space, self.geometry.given, self._layout, image.path)
        return as_posterior(stored, self._trained_kind), kind_of(stored, self._trained_kind)
