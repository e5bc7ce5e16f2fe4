"""Gaussian filters, the jet and the pyramid, with all tuning for a back end."""
