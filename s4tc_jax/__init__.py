"""Context for any pixel labeller."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from s4tc_jax.core.bayes.inversion import invert_channel
    from s4tc_jax.core.cascade import Model, predict
    from s4tc_jax.core.jet import taylor_jet
    from s4tc_jax.errors import InputError
    from s4tc_jax.host.bayes.denoising import denoise
    from s4tc_jax.host.estimator import Segmenter
    from s4tc_jax.host.modelfile import load, save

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
    "Model": "core.cascade",
    "Segmenter": "host.estimator",
    "denoise": "host.bayes.denoising",
    "invert_channel": "core.bayes.inversion",
    "load": "host.modelfile",
    "predict": "core.cascade",
    "save": "host.modelfile",
    "taylor_jet": "core.jet",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
