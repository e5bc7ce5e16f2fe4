"""Fetches pretrained weights. They go into the model file, so only training needs this."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from s4tc_jax.errors import InputError
from s4tc_jax.features.dinov2 import Dinov2
from s4tc_jax.features.transformer import LAYER
from s4tc_jax.io.cache import digest
from s4tc_jax.scalespace.pyramid import Params

FILE = "model.safetensors"
NEEDED = {"embeddings.cls_token", f"{LAYER}0.layer_scale1.lambda1", f"{LAYER}0.mlp.fc1.weight"}


def _download(part: Dinov2) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(part.weights, FILE, revision=part.revision)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{part.weights} is not a folder, is not in the Hugging Face cache, and could not be downloaded "
            f"({type(error).__name__}); connect once, or set features.dinov2.weights to a folder with {FILE}"
        ) from None


def with_weights(part: Dinov2) -> tuple[Dinov2, Params]:
    """The part as the model file should name it, and its weights with the layers stacked."""
    local = Path(part.weights).expanduser()
    path = local / FILE if local.is_dir() else _download(part)
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from None
    if not tensors.keys() >= NEEDED or "embeddings.register_tokens" in tensors:
        raise InputError(f"{path}: not the weights of DINOv2 small, base or large")
    params, layers = {}, defaultdict(dict)  # type: ignore[var-annotated]
    for name, array in tensors.items():
        if numbered := re.fullmatch(rf"{LAYER}(\d+)\.(.+)", name):
            layers[LAYER + numbered[2]][int(numbered[1])] = array
        else:
            params[name] = array
    params |= {name: np.stack([arrays[i] for i in sorted(arrays)]) for name, arrays in layers.items()}
    if local.is_dir():
        part = replace(part, weights=local.name, revision=digest(params[name] for name in sorted(params)))
    return part, jax.device_put({name: array.astype(np.float32) for name, array in params.items()})
