"""Fits a model to labelled images."""
