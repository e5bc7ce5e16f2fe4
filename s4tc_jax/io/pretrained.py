"""Fetches pretrained weights. They go into the model file, so only training needs this."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from s4tc_jax.errors import InputError
from s4tc_jax.io.cache import digest
from s4tc_jax.scalespace.pyramid import Params

FILE = "model.safetensors"


def _download(weights: str, revision: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(weights, FILE, revision=revision))
    except Exception as error:  # its HTTP client's errors share no base with the rest, and vary by version
        raise InputError(
            f"{weights} is not a folder, is not in the Hugging Face cache, and could not be downloaded "
            f"({type(error).__name__}); connect once, or set features.dinov2.weights to a folder with {FILE}"
        ) from None


def load_pretrained(part: Any) -> tuple[Any, Params]:
    """A pretrained feature set as a model file should name it, with no path, and its weights."""
    local = Path(part.weights).expanduser()
    path = local / FILE if local.is_dir() else _download(part.weights, part.revision)
    try:
        params = part.from_checkpoint(load_file(path))
    except (SafetensorError, OSError, TypeError, KeyError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from None
    if local.is_dir():
        part = replace(part, weights=local.name, revision=digest(params[name] for name in sorted(params)))
    else:  # the hub's cache names the folder by the commit
        part = replace(part, revision=path.parent.name)
    return part, jax.device_put({name: array.astype(np.float32) for name, array in params.items()})
