"""The default method's settings, chosen on a few maps whose true labels are known."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from s4tc_jax.bayes.adaptive import DOUBT, LARGE_SAMPLE, SPECKLED, Denoiser, Settings, estimate, infer
from s4tc_jax.bayes.chain import Chain
from s4tc_jax.bayes.channel import class_shares, count_labels, count_pairs, hedged, rates
from s4tc_jax.bayes.evidence import Smoothing
from s4tc_jax.bayes.fitting import fit_to_truth
from s4tc_jax.bayes.observed import Observed, sample

OTHER_DOUBTS = (0.0, 0.7)


def calibrate(
    maps: Sequence[np.ndarray],
    examples: Observed,
    truths: Sequence[np.ndarray],
    counts: Float[np.ndarray, "X Y"],
) -> Denoiser:
    """A denoiser for `maps`, from `examples` like them with their `truths` and confusion `counts`."""
    seen = count_labels(examples.labels, counts.shape[1]).sum(0)
    _, shares, guess = estimate(examples, rates(counts))
    crops = sample(truths, LARGE_SAMPLE // len(counts))
    known = [truths[index][box] for index, box in crops]
    # A channel flatters the maps it was counted on, so each crop is read through that of the others.
    own = [count_pairs([(examples.labels[i][box], truths[i][box])], counts.shape) for i, box in crops]
    channels = [rates(counts - part if 2 * part.sum() <= counts.sum() else counts) for part in own]

    def likelihoods(doubt: float) -> list[np.ndarray]:
        return [
            examples.likelihood(hedged(one, seen, doubt), *crop)
            for one, crop in zip(channels, crops, strict=True)
        ]

    def hits(choice: tuple[float, Settings]) -> int:
        found = (infer(likelihood, shares, choice[1]).argmax(-1) for likelihood in likelihoods(choice[0]))
        return sum(int(np.count_nonzero(one == true)) for one, true in zip(found, known, strict=True))

    start = guess if isinstance(guess, Smoothing) else Smoothing((3.0,), SPECKLED)
    fits = {DOUBT: fit_to_truth(likelihoods(DOUBT), known, shares, start, resize=True)}
    start = start._replace(widths=fits[DOUBT][1].widths)
    fits |= {
        doubt: fit_to_truth(likelihoods(doubt), known, shares, start, resize=False) for doubt in OTHER_DOUBTS
    }
    doubt = min(fits, key=lambda doubt: fits[doubt][0])
    choices: list[tuple[float, Settings]] = [(0.0, guess), (doubt, fits[doubt][1])]
    doubt, settings = max(choices, key=hits) if isinstance(guess, Chain) else choices[1]
    channel = hedged(rates(counts), seen, doubt)
    return Denoiser(channel, class_shares(maps, channel), settings)
