"""From image files to label files, pictures and probabilities."""

import json
from pathlib import Path

import numpy as np

from s4tc_jax.cascade import Model
from s4tc_jax.data.dataset import input_of
from s4tc_jax.data.given import given_path
from s4tc_jax.errors import InputError
from s4tc_jax.inference.labelling import Labeller, doubt_of, labels_of
from s4tc_jax.io import pictures
from s4tc_jax.io.folders import stem
from s4tc_jax.io.images import read_image
from s4tc_jax.io.masks import labels_path, write_labels
from s4tc_jax.io.model_file import coding_of
from s4tc_jax.io.ownership import OutputFolder
from s4tc_jax.io.probabilities import as_posterior, read_probabilities

LONGEST = 4096  # pictures of larger images are thinned to this side


class FileLabeller:
    def __init__(
        self,
        model: Model,
        out: Path,
        probabilities: bool,
        axes: str | None,
        given: Path | None,
        layout: str | None,
    ) -> None:
        self._layout, self._coding, self._labeller = (
            model.architecture.geometry,
            coding_of(model),
            Labeller(model),
        )
        if bool(given) != bool(self._layout.given):
            raise InputError(
                "--given: this model was not trained with features=given"
                if given
                else "this model refines another's output, so it needs --given DIR"
            )
        reading = json.loads(model.about)["reading"]
        self._out, self._probabilities, self._given = out, probabilities, given
        self._axes, self._given_layout = axes or reading.get("axes"), layout or reading.get("layout")
        self._logits = reading.get("logits", False)

    def outputs(self, path: Path) -> dict[str, Path]:
        suffixes = {"overlays": "png", "entropy": "png"} | (
            {"probabilities": "npy"} if self._probabilities else {}
        )
        labels = labels_path(self._out / "labels", path, self._layout.ndim, self._coding)
        return {"labels": labels} | {
            kind: self._out / kind / f"{stem(path)}.{end}" for kind, end in suffixes.items()
        }

    def label(self, path: Path, folder: OutputFolder) -> None:
        image, given = read_image(path, self._axes, self._layout.ndim, self._layout.channels), None
        if self._given:
            source = given_path(self._given, stem(path))
            stored = read_probabilities(source, image.space, self._layout.given, self._given_layout)
            given = as_posterior(stored, self._logits, source)
        canvas = self._labeller(input_of(image, given))
        labels, outputs = labels_of(canvas), self.outputs(path)
        with folder.writing(outputs["labels"]) as draft:
            write_labels(draft.parent, labels, self._coding, image)
        view = pictures.view(labels, LONGEST)
        overlay = pictures.overlay(image.values[view], labels[view], self._coding.colours)
        folder.write(outputs["overlays"], pictures.png(overlay))
        folder.write(outputs["entropy"], pictures.png(pictures.grey(doubt_of(canvas)[view])))
        if self._probabilities:
            with folder.writing(outputs["probabilities"]) as draft, draft.open("wb") as file:
                header = {
                    "descr": "<f4",
                    "fortran_order": False,
                    "shape": (*canvas.space, self._layout.classes),
                }
                np.lib.format.write_array_header_1_0(file, header)
                for _, slab in canvas.posterior():
                    slab.astype("<f4").tofile(file)
