"""Empirical Bayes on files and data sets, and on simulated errors."""
