"""What unlabelled maps and their channel reveal about the errors and the scenes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from s4tc_jax.bayes.channel import Channel, Map, count_labels, normalise
from s4tc_jax.bayes.inversion import invert_channel

EXCESS = 0.1  # Less excess agreement than this may be nothing more than a slightly wrong channel.
PAIRS = 1 << 20  # The most pairs of sites compared in one map at one lag.


def patch_lengths(maps: Sequence[Map], channel: Channel, shares: np.ndarray) -> tuple[float, ...]:
    """How far errors stay alike along each axis, in sites; zero where speckled. `shares` is `(X,)`.

    With independent errors, two sites agree at most as often as two of the same class, Σ_x P(x) Σ_y Q(y|x)².
    Agreement beyond that comes from shared errors, and the length is the lag at which it has faded.
    """
    independent = float(shares @ (channel**2).sum(1))
    limit = independent + EXCESS * (1 - independent)
    return tuple(_fading_lag(maps, axis, limit) for axis in range(maps[0].ndim))


def region_lengths(maps: Sequence[Map], channel: Channel, shares: np.ndarray) -> tuple[float, ...]:
    """How far true classes stay alike along each axis: until agreement is halfway down to strangers'."""
    independent, strangers = shares @ (channel**2).sum(1), ((shares @ channel) ** 2).sum()
    return tuple(_fading_lag(maps, axis, float(independent + strangers) / 2) for axis in range(maps[0].ndim))


def _fading_lag(maps: Sequence[Map], axis: int, limit: float) -> float:
    lag, (agreement, pairs) = 1, _agreement(maps, axis, 1)
    if agreement <= limit + 1 / np.sqrt(max(pairs, 1)):  # Two standard errors, at their largest.
        return 0.0
    while (further := round(1.5 * lag)) <= max(labels.shape[axis] for labels in maps) // 4:
        less, _ = _agreement(maps, axis, further)
        if less <= limit:
            return lag + (further - lag) * (agreement - limit) / (agreement - less)
        lag, agreement = further, less
    return float(lag)


def _agreement(maps: Sequence[Map], axis: int, lag: int) -> tuple[float, int]:
    same = pairs = 0
    for labels in maps:
        lines = np.moveaxis(labels, axis, 0)
        step = 1 + labels.size // PAIRS
        first, second = lines[:-lag:step], lines[lag::step]
        both = (first >= 0) & (second >= 0)
        same += int(np.count_nonzero(both & (first == second)))
        pairs += int(np.count_nonzero(both))
    return same / max(pairs, 1), pairs


def scene_variety(maps: Sequence[Map], channel: Channel) -> float:
    """The part of a site's class entropy that knowing its map removes: 0 if all maps hold the same mix."""
    counts = count_labels(maps, channel.shape[1])
    sizes = normalise(counts.sum(1))
    priors = np.asarray(invert_channel(counts, channel))
    return float(1 - (sizes @ entr(priors).sum(1) + 1e-3) / (entr(sizes @ priors).sum() + 1e-3))
