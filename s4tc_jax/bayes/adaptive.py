"""The default method: settings that suit the errors at hand, and the labels that follow from them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from s4tc_jax.bayes.chain import Chain, chain_posterior, fit_chain
from s4tc_jax.bayes.channel import class_shares, count_labels, error_rate, hedged
from s4tc_jax.bayes.evidence import Smoothing, Weights, evidence, posterior
from s4tc_jax.bayes.fitting import NARROWEST, fit_to_hidden
from s4tc_jax.bayes.observed import Observed, sample
from s4tc_jax.bayes.patchiness import patch_lengths, region_lengths, scene_variety

Settings = Smoothing | Chain

# Sample sizes, in sites times classes. Patchy errors vary far more from map to map than speckled ones.
SMALL_SAMPLE, LARGE_SAMPLE = 1 << 21, 1 << 25

# Chosen on MSRC's and CamVid's training and validation images, and on simulated errors.
SPECKLED = Weights(own=1.0, prior=2.0, agreement=1.0, scene=0.0, share=0.0)
PATCHY = Weights(own=0.2, prior=0.45, agreement=1.3, scene=-0.3, share=0.1)  # The scenes' variety is added.
DOUBT = 0.4


class Denoiser(NamedTuple):
    channel: Float[np.ndarray, "X Y"]
    shares: Float[np.ndarray, " X"]
    settings: Settings


def estimate(observed: Observed, channel: Float[np.ndarray, "X Y"]) -> Denoiser:
    """Settings from the unlabelled maps alone."""
    maps, seen = observed.labels, count_labels(observed.labels, channel.shape[1]).sum(0)
    channel = hedged(channel, seen, 0)
    shares = class_shares(maps, channel)
    if error_rate(channel, shares) < 1e-6:
        return Denoiser(channel, shares, Smoothing((1.0,) * maps[0].ndim, Weights(1.0, 0.0, 0.0, 0.0, 0.0)))
    lengths = patch_lengths(maps, channel, shares)
    if not any(lengths):
        likelihoods = [
            observed.likelihood(channel, *crop) for crop in sample(maps, SMALL_SAMPLE // len(channel))
        ]
        return Denoiser(channel, shares, speckled_settings(likelihoods, shares))
    # The window must outvote a patch and stay inside a region, and errs on the small side.
    between = np.cbrt(np.square(lengths) * np.maximum(region_lengths(maps, channel, shares), lengths))
    widths = tuple(np.maximum(0.9 * between, NARROWEST).tolist())
    channel = hedged(channel, seen, DOUBT)
    shares = class_shares(maps, channel)
    weights = PATCHY._replace(scene=PATCHY.scene + scene_variety(maps, channel))
    return Denoiser(channel, shares, _restrained(Smoothing(widths, weights), Observed(maps), channel, shares))


def speckled_settings(likelihoods: Sequence[np.ndarray], shares: np.ndarray) -> Settings:
    """With independent errors the prior can be fitted to the observations themselves."""
    ndim = likelihoods[0].ndim - 1
    return (
        fit_chain(likelihoods)
        if ndim == 1
        else fit_to_hidden(likelihoods, shares, Smoothing((1.5,) * ndim, SPECKLED))
    )


def _restrained(
    smoothing: Smoothing, observed: Observed, channel: np.ndarray, shares: np.ndarray
) -> Smoothing:
    """Raises a site's own weight until no more sites are overruled than the channel gets wrong."""
    margins = []
    for crop in sample(observed.labels, LARGE_SAMPLE // 4 // len(channel)):
        likelihood = observed.likelihood(channel, *crop)
        terms = evidence(likelihood, shares, smoothing.widths)[likelihood.any(-1)]
        own, context = terms[..., 0], terms[..., 1:] @ np.array(smoothing.weights[1:], np.float32)
        lead = own.max(1, keepdims=True) - own
        deficit = context - np.take_along_axis(context, own.argmax(1)[:, None], 1)
        margins.append(
            (deficit / np.where(lead > 0, lead, np.inf)).max(1)
        )  # The least weight that keeps the site.
    needed = float(np.quantile(np.concatenate(margins), max(1 - 1.1 * error_rate(channel, shares), 0)))
    return smoothing._replace(weights=smoothing.weights._replace(own=max(smoothing.weights.own, needed)))


def infer(
    likelihood: Float[np.ndarray, "*space X"], shares: np.ndarray, settings: Settings
) -> Float[np.ndarray, "*space X"]:
    """The posterior of one map."""
    if isinstance(settings, Chain):
        return chain_posterior(likelihood, settings)
    return posterior(likelihood, shares, settings)


def relabel(observed: Observed, denoiser: Denoiser) -> Iterator[np.ndarray]:
    """The most probable classes of each map in turn. Void stays void."""
    channel, shares, settings = denoiser
    for index, labels in enumerate(observed.labels):
        best = infer(observed.likelihood(channel, index), shares, settings).argmax(-1)
        yield np.where(labels < 0, -1, best).astype(np.int16)
