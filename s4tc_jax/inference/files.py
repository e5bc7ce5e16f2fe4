"""From image files to label files, pictures and probabilities."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from s4tc_jax.cascade import Model
from s4tc_jax.data.dataset import input_of
from s4tc_jax.errors import InputError
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.io import pictures
from s4tc_jax.io.areas import area_rows
from s4tc_jax.io.folders import stem
from s4tc_jax.io.images import Image, match_channels, read_image
from s4tc_jax.io.label_files import possible_paths, write_channels, write_labels
from s4tc_jax.io.model_file import coding_of
from s4tc_jax.io.ownership import OutputFolder
from s4tc_jax.io.probabilities import ProbabilityFiles, read_probabilities
from s4tc_jax.probabilities import as_posterior, kind_of, trained_kind

LONGEST = 4096  # pictures of larger images are thinned to this side


class FileLabeller:
    """Labels the files `paths` with one model.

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
        self._geometry, self._coding = model.architecture.geometry, coding_of(model)
        if bool(given) != bool(self._geometry.given):
            raise InputError(
                "--given: this model was not trained with features=given"
                if given
                else "this model refines another's output, so it needs --given DIR"
            )
        reading = json.loads(model.about)["reading"]
        self._labeller, self._measure = Labeller(model), areas
        self._probabilities = probabilities and (probabilities if self._geometry.ndim > 1 else "npy")
        self._axes, self._layout = axes or reading.get("axes"), layout or reading.get("layout")
        self._given = ProbabilityFiles(given, list(map(stem, paths))) if given else None
        self._trained_kind = trained_kind(reading)
        self.inputs = [*paths, *(self._given.paths if self._given else ())]
        self.kinds: Counter[str] = Counter()  # what the other model's files were read as
        self.areas: list[list[object]] = []  # rows of `areas.HEADER` for the files labelled so far

    def outputs(self, path: Path, out: Path) -> list[Path]:
        """Every file under `out` that labelling `path` may write."""
        return [*possible_paths(out, path), *self._beside_labels(path, out).values()]

    def label(self, path: Path, folder: OutputFolder) -> None:
        """Writes the outputs for one file. A stack with more axes than the model goes slice by slice."""
        geometry, outputs = self._geometry, self._beside_labels(path, folder.path)
        image = read_image(path, self._axes, geometry.ndim, geometry.channels)
        image = replace(image, values=match_channels(image, geometry.channels))
        if self._probabilities:
            with folder.writing(outputs["probabilities"]) as draft:
                labels, doubt = self._label_slices(image, draft.with_suffix(".npy"))
                if self._probabilities == "tif":
                    write_channels(draft, np.load(draft.with_suffix(".npy"), mmap_mode="r"), image)
        else:
            labels, doubt = self._label_slices(image, None)
        write_labels(folder, labels, self._coding, image)
        view = pictures.view(labels, LONGEST)
        overlay = pictures.overlay(image.values[view], labels[view], self._coding.colours)
        folder.write(outputs["overlays"], pictures.png(overlay))
        folder.write(outputs["entropy"], pictures.png(pictures.grey(doubt[view])))

    def _label_slices(self, image: Image, posterior_path: Path | None) -> tuple[np.ndarray, np.ndarray]:
        """Class numbers and doubt `(*space,)`. The posterior goes to disk, with zeros for nodata."""
        given, posterior, areas = self._read_given(image), None, list[list[object]]()
        labels, doubt = np.full(image.space, -1, np.int16), np.zeros(image.space, np.uint8)
        if posterior_path:
            shape = (*image.space, self._geometry.classes)
            posterior = np.lib.format.open_memmap(posterior_path, "w+", "<f4", shape)
        # A picture is never a stack of sequences.
        for index, part in image.slices(self._geometry.ndim if self._geometry.ndim > 1 else labels.ndim):
            if part.valid is None or part.valid.any():
                source = input_of(part, None if given is None else given[index])
                found = self._labeller(
                    source, False, ["entropy"], None if posterior is None else posterior[index]
                )
                labels[index], doubt[index] = found.labels, found.doubt(...)
            place = " ".join(str(i) for i in index if isinstance(i, int))
            areas += area_rows(labels[index], self._coding, part, place) if self._measure else ()
        if posterior is not None and image.valid is not None:
            posterior[~image.valid] = 0
        self.areas += areas
        return labels, doubt

    def _read_given(self, image: Image) -> np.ndarray | None:
        if self._given is None:
            return None
        path = self._given[stem(image.path)]
        stored = read_probabilities(path, image.space, self._geometry.given, self._layout, image.path)
        self.kinds[kind_of(stored, self._trained_kind)] += 1
        return as_posterior(stored, self._trained_kind)

    def _beside_labels(self, path: Path, out: Path) -> dict[str, Path]:
        suffixes = {"overlays": "png", "entropy": "png", "probabilities": self._probabilities}
        return {kind: out / kind / f"{stem(path)}.{end}" for kind, end in suffixes.items() if end}
