"""Context for any pixel labeller."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from s4tc_jax.bayes.denoising import denoise
    from s4tc_jax.bayes.inversion import invert_channel
    from s4tc_jax.cascade import Model, predict
    from s4tc_jax.errors import InputError
    from s4tc_jax.io.model_file import load, save
    from s4tc_jax.scalespace.jet import taylor_jet
    from s4tc_jax.training.estimator import Segmenter

__all__ = [
    "InputError",
    "Model",
    "Segmenter",
    "denoise",
    "invert_channel",
    "load",
    "predict",
    "save",
    "taylor_jet",
]

# Each name is imported on first use, so that commands with no need of JAX start at once.
_HOMES = {
    "InputError": "errors",
    "Model": "cascade",
    "Segmenter": "training.estimator",
    "denoise": "bayes.denoising",
    "invert_channel": "bayes.inversion",
    "load": "io.model_file",
    "predict": "cascade",
    "save": "io.model_file",
    "taylor_jet": "scalespace.jet",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
