"""Empirical Bayes: labels seen through a noisy channel, cleaned with a prior read from their context."""
