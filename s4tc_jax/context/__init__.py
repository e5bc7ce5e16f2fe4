"""Context: one stencil to a module."""
