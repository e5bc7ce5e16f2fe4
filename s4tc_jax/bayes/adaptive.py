"""The default method: settings that suit the errors at hand, and the labels that follow from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from s4tc_jax.bayes import safeguard
from s4tc_jax.bayes.chain import Chain, chain_logits, fit_chain
from s4tc_jax.bayes.channel import Channel, PerClass, count_labels, hedged, own_classes
from s4tc_jax.bayes.evidence import Smoothing, Weights, smoothed_logits
from s4tc_jax.bayes.fitting import NARROWEST, fit_to_hidden
from s4tc_jax.bayes.inversion import class_shares
from s4tc_jax.bayes.observed import Cleaning, Observed, sample
from s4tc_jax.bayes.patchiness import patch_lengths, region_lengths, scene_variety

Settings = Smoothing | Chain

SMALL_SAMPLE = 1 << 21  # Sites times classes.

# Chosen on MSRC's and CamVid's training and validation images, and on simulated errors.
SPECKLED = Weights(own=1.0, prior=2.0, agreement=1.0, scene=0.0, share=0.0)
PATCHY = Weights(own=0.2, prior=0.3, agreement=1.45, scene=-0.25, share=0.05)
VARIED = Weights(own=0.15, prior=0.0, agreement=0.0, scene=1.0, share=0.0)  # Added as far as the scenes vary.
HEDGE = 0.4


class Denoiser(NamedTuple):
    """How to read a set of maps."""

    channel: Channel
    """Hedged as far as the errors call for."""
    shares: Float[np.ndarray, " X"]
    settings: Settings
    record: safeguard.Record | None = None
    """How its changes fared on calibration pairs."""


def estimate(observed: Observed, channel: Channel) -> Denoiser:
    """A denoiser from the unlabelled maps and their channel `(X, Y)` alone."""
    maps, seen = observed.labels, count_labels(observed.labels, channel.shape[1]).sum(0)
    channel = hedged(channel, seen, 0)
    shares = class_shares(maps, channel)
    lengths = patch_lengths(maps, channel, shares)
    if not any(lengths):
        crops = sample(maps, SMALL_SAMPLE // len(channel))
        likelihoods = [observed.likelihood(channel, *crop) for crop in crops]
        return Denoiser(channel, shares, speckled_settings(likelihoods, shares))
    # The window must outvote a patch and stay inside a region, and errs on the small side.
    between = np.cbrt(np.square(lengths) * np.maximum(region_lengths(maps, channel, shares), lengths))
    scale = 1.8 if len(lengths) == 1 else 0.9  # On a line, a patch fills far more of a window.
    widths = tuple(np.maximum(scale * between, NARROWEST).tolist())
    channel = hedged(channel, seen, HEDGE)
    weights = Weights(*np.add(PATCHY, np.multiply(VARIED, scene_variety(maps, channel))).tolist())
    return Denoiser(channel, class_shares(maps, channel), Smoothing(widths, weights))


def speckled_settings(likelihoods: Sequence[PerClass], shares: np.ndarray) -> Settings:
    """A prior fitted to the likelihoods `(*space, X)` themselves, as independent errors allow."""
    ndim = likelihoods[0].ndim - 1
    if ndim == 1:
        return fit_chain(likelihoods)
    return fit_to_hidden(likelihoods, shares, Smoothing((1.5,) * ndim, SPECKLED))


def infer(likelihood: PerClass, shares: np.ndarray, settings: Settings) -> PerClass:
    """The logits `(*space, X)` of one map's posterior, from its likelihood `(*space, X)`."""
    if isinstance(settings, Chain):
        return chain_logits(likelihood, settings)
    return smoothed_logits(likelihood, shares, settings)


def default_method(observed: Observed, channel: Channel, denoiser: Denoiser) -> Cleaning:
    """Gives each site its most probable class, unless the measured `channel` `(X, Y)` speaks against it."""
    maps, own, shares = observed.labels, own_classes(channel), denoiser.shares

    def logits(index: int) -> PerClass:
        return infer(observed.likelihood(denoiser.channel, index), shares, denoiser.settings)

    measured = hedged(channel, count_labels(maps, len(own)).sum(0), 0)
    joints = [shares[:, None] * one @ np.eye(len(channel))[own] for one in (measured, denoiser.channel)]
    challenges = [safeguard.challenge(logits(index), labels, own) for index, labels in enumerate(maps)]
    cleaned = safeguard.settle(challenges, joints[0], joints[1], denoiser.record)

    def posterior(index: int) -> PerClass:
        found, labels = softmax(logits(index), -1), cleaned[index]
        held = found.argmax(-1) != labels
        found[held] = safeguard.without_context(joints[0])[labels[held]]
        return found * (labels >= 0)[..., None]

    return Cleaning(cleaned, posterior, channel, denoiser.settings)
