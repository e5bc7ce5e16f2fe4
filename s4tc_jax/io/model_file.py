"""The model file: safetensors, with its description as JSON in the metadata."""

import json
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from s4tc_jax.cascade import Architecture, Model, Stage
from s4tc_jax.errors import InputError
from s4tc_jax.intensity import Intensity
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.cache import digest
from s4tc_jax.io.coding import Coding
from s4tc_jax.parts import build, describe
from s4tc_jax.scalespace.geometry import Geometry

FORMAT = 2
KEY = "s4tc"


def described(model: Model, coding: Coding, reading: dict[str, Any], config: dict[str, Any]) -> Model:
    """A model file gets passed on, so it holds no path from this machine. The design has the features."""
    public = {key: value for key, value in config.items() if key != "features"}
    public["data"] = {key: value for key, value in config.get("data", {}).items() if key != "root"}
    about = {"classes": coding.to_json(), "reading": reading, "config": public}
    return replace(model, about=json.dumps(about))


def coding_of(model: Model) -> Coding:
    return Coding.from_json(json.loads(model.about)["classes"])


def _checksum(tensors: dict[str, np.ndarray]) -> str:
    return digest([tensors[name] for name in sorted(tensors)], " ".join(sorted(tensors)))


def save(model: Model, path: Path | str) -> None:
    groups = {f"features.{i}": params for i, params in enumerate(model.features)}
    for i, stage in enumerate(model.stages):
        own = stage._asdict()
        groups |= {f"stages.{i}.params": own.pop("params"), f"stages.{i}": own}
    # safetensors reads memory as it lies, so the arrays must be contiguous.
    tensors = {
        f"{g}/{name}": np.asarray(a, order="C") for g, group in groups.items() for name, a in group.items()
    }
    architecture = model.architecture
    description = json.loads(model.about) | {
        "format": FORMAT,
        "checksum": _checksum(tensors),
        "stages": len(model.stages),
        "layout": asdict(architecture.geometry),
        "normalisation": asdict(architecture.intensity),
        "features": list(map(describe, architecture.features)),
        "context": describe(architecture.stencil),
        "classifier": describe(architecture.classifier),
        "inpaint": architecture.inpaint,
        "spacing": architecture.spacing,
        "first_only": architecture.first_only,
    }
    with atomic(path) as temporary:
        temporary.write_bytes(serialise(tensors, {KEY: json.dumps(description)}))


def _tuples(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}


def _model(description: dict[str, Any], tensors: dict[str, np.ndarray]) -> Model:
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, array in jax.device_put(tensors).items():
        group, _, name = key.partition("/")
        groups[group][name] = array
    architecture = Architecture(
        Geometry(**_tuples(description["layout"])),
        Intensity(**_tuples(description["normalisation"])),
        tuple(build("features", settings) for settings in description["features"]),
        build("stencils", description["context"]),
        build("classifiers", description["classifier"]),
        description["inpaint"],
        _tuples(description)["spacing"],
        tuple(description["first_only"]) if description["format"] > 1 else (),
    )
    stages = [
        Stage(params=groups[f"stages.{i}.params"], **groups[f"stages.{i}"])
        for i in range(description["stages"])
    ]
    features = [groups[f"features.{i}"] for i in range(len(architecture.features))]
    about = json.dumps({key: description[key] for key in ("classes", "reading", "config")})
    return Model(tuple(features), tuple(stages), architecture, about)


def load(path: Path | str) -> Model:
    """Reads a model for `predict`. Nothing in the file is run as code."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file; a run's model is RUN/model.safetensors")
    try:
        with safe_open(path, "np") as file:
            if KEY not in (metadata := file.metadata() or {}):
                raise InputError("it is a safetensors file, but not an s4tc model")
            description = json.loads(metadata[KEY])
            if description["format"] > FORMAT:
                raise InputError(
                    f"its format {description['format']} is newer than {FORMAT}; upgrade s4tc-jax"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if _checksum(tensors) != description["checksum"]:
            raise InputError("the weights are damaged: they do not match their checksum")
        return _model(description, tensors)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except SafetensorError as error:
        raise InputError(f"{path}: truncated, or not a model file ({error})") from None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the model's description is damaged ({error!r})") from None
