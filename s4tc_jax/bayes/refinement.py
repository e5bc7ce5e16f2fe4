"""A better channel from unlabelled maps, by EM."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from s4tc_jax.bayes.adaptive import SMALL_SAMPLE, Settings, infer, speckled_settings
from s4tc_jax.bayes.channel import FLOOR, Channel, Map, PerClass, label_likelihood, normalise
from s4tc_jax.bayes.inversion import class_shares
from s4tc_jax.bayes.observed import sample

ROUNDS, STEPS, FOLDS = 6, 15, 5
ANCHOR = 20  # The rough channel counts as this many sites a class, which is all that an absent class has.


def refine_channel(maps: Sequence[Map], rough: Channel) -> Channel:
    """A better `(X, Y)`: alternates between each site's prior, read from others, and the likeliest channel.

    Errors are taken to be independent between sites. Those that come in patches look like true regions, so
    their part of the channel is lost. Which class is which comes from `rough` alone.
    """
    crops = [maps[index][box] for index, box in sample(maps, SMALL_SAMPLE // len(rough))]
    seen = np.concatenate([crop[crop >= 0] for crop in crops])
    order = np.argsort(seen)
    # EM could never raise a zero.
    channel = anchor = normalise(rough + FLOOR * rough.any(1, keepdims=True)).astype(np.float32)
    for _ in range(ROUNDS):
        shares = class_shares(crops, channel)
        likelihoods = [label_likelihood(crop, channel) for crop in crops]
        settings = speckled_settings(likelihoods, shares)
        priors = np.concatenate([_held_out_priors(one, shares, settings) for one in likelihoods])
        by_label = np.split(priors[order] + 1e-6, np.searchsorted(seen[order], np.arange(1, rough.shape[1])))
        for _ in range(STEPS):
            counts = [
                q * ((1 / (group @ q + 1e-20)) @ group) for q, group in zip(channel.T, by_label, strict=True)
            ]
            channel = normalise(np.stack(counts, 1) * rough.any(1, keepdims=True) + ANCHOR * anchor)
    return channel


def _held_out_priors(likelihood: PerClass, shares: np.ndarray, settings: Settings) -> np.ndarray:
    """Unless it is hidden, a site's observation reaches its prior through its neighbours, and misleads EM."""
    indices: tuple[np.ndarray, ...] = np.indices(likelihood.shape[:-1], sparse=True)
    fold = sum(step * index for step, index in enumerate(indices, 1)) % FOLDS  # No two neighbours share one.
    priors = np.empty_like(likelihood)
    for hidden in (np.equal(fold, number) for number in range(FOLDS)):
        priors[hidden] = softmax(infer(likelihood * ~hidden[..., None], shares, settings)[hidden], -1)
    return priors[likelihood.any(-1)]
