"""Appearance: one feature set to a module."""
