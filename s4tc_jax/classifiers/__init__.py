"""Stage classifiers: one to a module."""
