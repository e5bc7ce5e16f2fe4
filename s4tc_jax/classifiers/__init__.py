"""Stage classifiers: one to a module."""

from s4tc_jax.classifiers.forest import Forest
from s4tc_jax.classifiers.fourier import Fourier
from s4tc_jax.classifiers.intersection import Intersection
from s4tc_jax.classifiers.linear import Linear
from s4tc_jax.classifiers.mlp import Mlp
from s4tc_jax.classifiers.residual import Residual
from s4tc_jax.parts import Classifier

__all__ = ["Classifier", "Forest", "Fourier", "Intersection", "Linear", "Mlp", "Residual"]
