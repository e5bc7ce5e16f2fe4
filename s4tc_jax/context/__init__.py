"""Context: one stencil to a module."""

from s4tc_jax.context.auto_context import AutoContext
from s4tc_jax.context.guided import Guided
from s4tc_jax.context.icf import Icf
from s4tc_jax.context.jet import Jet
from s4tc_jax.context.messages import Messages
from s4tc_jax.context.ms_ssl import MsSsl
from s4tc_jax.parts import Stencil

__all__ = ["AutoContext", "Guided", "Icf", "Jet", "Messages", "MsSsl", "Stencil"]
