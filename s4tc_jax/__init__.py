"""Context for any pixel labeller."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from s4tc_jax.bayes.denoising import denoise as denoise
    from s4tc_jax.bayes.inversion import invert_channel as invert_channel
    from s4tc_jax.cascade import Model as Model
    from s4tc_jax.cascade import predict as predict
    from s4tc_jax.cascade import predict_stages as predict_stages
    from s4tc_jax.errors import InputError as InputError
    from s4tc_jax.inference.labelling import label as label
    from s4tc_jax.io.model_file import load as load
    from s4tc_jax.io.model_file import save as save
    from s4tc_jax.parts import register as register
    from s4tc_jax.scalespace.allocator import keep_freed_memory as keep_freed_memory
    from s4tc_jax.scalespace.jet import taylor_jet as taylor_jet
    from s4tc_jax.training.config import Config as Config
    from s4tc_jax.training.estimator import Segmenter as Segmenter
    from s4tc_jax.training.objective import loss as loss
    from s4tc_jax.training.train import init as init
    from s4tc_jax.training.train import train as train

# Each name is imported on first use, so that commands with no need of JAX start at once.
_HOMES = {
    "train": "training.train",
    "Config": "training.config",
    "init": "training.train",
    "loss": "training.objective",
    "Model": "cascade",
    "predict": "cascade",
    "predict_stages": "cascade",
    "label": "inference.labelling",
    "Segmenter": "training.estimator",
    "save": "io.model_file",
    "load": "io.model_file",
    "register": "parts",
    "taylor_jet": "scalespace.jet",
    "denoise": "bayes.denoising",
    "invert_channel": "bayes.inversion",
    "keep_freed_memory": "scalespace.allocator",
    "InputError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
