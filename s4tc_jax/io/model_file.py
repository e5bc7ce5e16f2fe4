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

from s4tc_jax.cascade import Architecture, Model, Stage, predict
from s4tc_jax.errors import InputError
from s4tc_jax.exposure import Exposure
from s4tc_jax.intensity import Intensity
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.cache import digest
from s4tc_jax.io.coding import Coding
from s4tc_jax.parts import Classifier, FeatureSet, Stencil, build, describe, kind_of, kinds, plain
from s4tc_jax.scalespace.geometry import Geometry

FORMAT = 3
KEY = "s4tc"
Tensors = dict[str, np.ndarray]


def described(model: Model, coding: Coding, reading: dict[str, Any], settings: dict[str, Any]) -> Model:
    """The model with what its file will say of it. The features' settings may hold paths, and stay out."""
    public = {key: value for key, value in settings.items() if key != "features"}
    return replace(
        model, about=json.dumps({"classes": coding.to_json(), "reading": reading, "config": public})
    )


def coding_of(model: Model) -> Coding:
    """How the training masks wrote the model's classes."""
    return Coding.from_json(json.loads(model.about)["classes"])


def settings_of(model: Model) -> dict[str, Any]:
    """The options that the model was trained with."""
    settings = json.loads(model.about)["config"]
    settings["features"] = None
    if settings.get("training") not in ("joint", "strokes"):
        settings["features"] = {own.pop("kind"): own for own in map(describe, model.architecture.features)}
    for own in settings.values():
        if isinstance(own, dict):
            own.pop("_target_", None)  # or fitting again would import what the file names
    return settings


def _checksum(tensors: Tensors, description: dict[str, Any]) -> str:
    """From format 3 on, it covers the description too."""
    text = " ".join(sorted(tensors))
    if description["format"] > 2:
        text += json.dumps(
            {key: own for key, own in description.items() if key != "checksum"}, sort_keys=True
        )
    return digest([tensors[name] for name in sorted(tensors)], text)


def save(model: Model, path: Path | str) -> None:
    """Writes a model, whole or not at all. A part from another package must have been registered."""
    architecture = model.architecture
    for part in (*architecture.features, architecture.stencil, architecture.classifier):
        if kind_of(type(part)) not in kinds(FeatureSet) | kinds(Stencil) | kinds(Classifier):
            raise InputError(f"{type(part).__name__} cannot be saved until its class has s4tc_jax.register")
    groups = {f"features.{i}": params for i, params in enumerate(model.features)}
    for i, stage in enumerate(model.stages):
        own = stage._asdict()
        groups |= {f"stages.{i}.{name}": own.pop(name) for name in ("params", "context")} | {
            f"stages.{i}": own
        }
    # safetensors reads memory as it lies, so the arrays must be contiguous.
    tensors = {
        f"{g}/{name}": np.asarray(a, order="C") for g, group in groups.items() for name, a in group.items()
    }
    description = json.loads(model.about) | {
        "format": FORMAT,
        "stages": len(model.stages),
        "geometry": asdict(architecture.geometry),
        "normalisation": asdict(architecture.intensity),
        "features": list(map(describe, architecture.features)),
        "context": describe(architecture.stencil),
        "classifier": describe(architecture.classifier),
        **{name: getattr(architecture, name) for name in ("spacing", "orientation", "first_only")},
    }
    description = json.loads(json.dumps(description))  # as loading will see it
    description["checksum"] = _checksum(tensors, description)
    with atomic(path) as temporary:
        temporary.write_bytes(serialise(tensors, {KEY: json.dumps(description)}))


def _migrated(description: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """From format 1 or 2."""
    context = description["context"]
    features = [own | {"stagger": 0} if own["kind"] == "fisher" else own for own in description["features"]]
    changes = {
        "geometry": description["layout"] | {"margins_count": True},
        "context": {"finest": 1} | context if context["kind"] in ("jet", "guided") else context,
        "features": features + [{"kind": "inpainting"}] * description["inpaint"],
        "orientation": None,
    }
    trust = {f"stages.{i}/trust": np.zeros((), np.float32) for i in range(description["stages"])}
    return {"first_only": []} | description | changes, tensors | trust


def _made(kind: Any, settings: dict[str, Any]) -> Any:
    return kind(**{name: plain(value) for name, value in settings.items()})


def _model(description: dict[str, Any], tensors: Tensors) -> Model:
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, array in jax.device_put(tensors).items():
        group, _, name = key.partition("/")
        groups[group][name] = array
    exposure = description["normalisation"].get("exposure")
    architecture = Architecture(
        _made(Geometry, description["geometry"]),
        _made(Intensity, description["normalisation"] | {"exposure": exposure and _made(Exposure, exposure)}),
        tuple(build(FeatureSet, settings) for settings in description["features"]),
        build(Stencil, description["context"]),
        build(Classifier, description["classifier"]),
        *(plain(description[name]) for name in ("spacing", "orientation", "first_only")),
    )
    stages = [
        Stage(
            params=groups[f"stages.{i}.params"],
            context=groups[f"stages.{i}.context"],
            **groups[f"stages.{i}"],
        )
        for i in range(description["stages"])
    ]
    features = [groups[f"features.{i}"] for i in range(len(architecture.features))]
    about = json.dumps({key: description[key] for key in ("classes", "reading", "config")})
    return Model(tuple(features), tuple(stages), architecture, about)


def _try_out(model: Model) -> None:
    """Raises if the description does not fit the weights, which an older checksum cannot show."""
    geometry = model.architecture.geometry
    image, given = (
        jax.ShapeDtypeStruct((*(8,) * geometry.ndim, n), "f4") for n in (geometry.channels, geometry.given)
    )
    posterior = jax.eval_shape(predict, model, image, given if geometry.given else None)
    if not posterior.shape[-1] == geometry.classes == coding_of(model).n_classes:
        raise ValueError("the number of classes")


def load(path: Path | str) -> Model:
    """Reads a model of any released format. It runs no code, and imports nothing that the file names."""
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
        if _checksum(tensors, description) != description["checksum"]:
            raise InputError(
                "it is damaged or edited: the weights and the description do not match their checksum"
            )
        if description["format"] == FORMAT:
            return _model(description, tensors)
        _try_out(model := _model(*_migrated(description, tensors)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except SafetensorError as error:
        raise InputError(f"{path}: truncated, or not a model file ({error})") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the model's description is damaged ({error!r})") from None
    return model
