"""Empirical Bayes on whole sets of maps: checking inputs, files, observation models and experiments."""
