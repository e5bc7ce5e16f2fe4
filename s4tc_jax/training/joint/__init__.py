"""Joint training: all stages at once, on augmented crops. docs/joint.md has the method and its rules."""

from s4tc_jax.training.joint.fitting import fit, init
from s4tc_jax.training.joint.options import suits

__all__ = ["fit", "init", "suits"]
