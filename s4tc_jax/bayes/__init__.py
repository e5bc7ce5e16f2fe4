"""Empirical Bayes: labels seen through a noisy channel Q(y|x), cleaned with a prior read from their context.

`published` joins Lazebnik and Raginsky's four steps: `contexts`, `search`, `inversion` and its own decision.
`adaptive` is the default method, whose changes `safeguard` checks. `denoising` is the way in to both.

Throughout, X counts the true classes and Y the labels, and a map holds numbers from 0, with −1 for void.
"""
