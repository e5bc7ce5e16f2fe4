"""The default method's settings, chosen on a few maps whose true labels are known."""

from collections.abc import Sequence

import numpy as np

from s4tc_jax.bayes import safeguard
from s4tc_jax.bayes.adaptive import HEDGE, SPECKLED, Denoiser, Settings, estimate, infer
from s4tc_jax.bayes.chain import Chain
from s4tc_jax.bayes.channel import Channel, Map, PerClass, count_labels, hedged, normalise, own_classes
from s4tc_jax.bayes.evidence import Smoothing
from s4tc_jax.bayes.fitting import fit_to_truth
from s4tc_jax.bayes.inversion import class_shares
from s4tc_jax.bayes.observed import Calibration, sample
from s4tc_jax.metrics import confusion

LARGE_SAMPLE = 1 << 25  # Sites times classes. Patchy errors vary far more between maps than speckled ones.
OTHER_HEDGES = (0.0, 0.7)


def calibrate(maps: Sequence[Map], calibration: Calibration, counts: Channel) -> Denoiser:
    """A denoiser for `maps`, from `calibration` maps like them and their confusion `counts` `(X, X)`."""
    (examples, truths), n_classes, channel = calibration, len(counts), normalise(counts)
    seen, own = count_labels(examples.labels, n_classes).sum(0), own_classes(channel)
    _, shares, guess, _ = estimate(examples, channel)
    crops = sample(truths, LARGE_SAMPLE // n_classes)
    known, shown = ([one[index][box] for index, box in crops] for one in (truths, examples.labels))
    # A channel flatters the maps it was counted on, so each crop is read through that of the others.
    parts = (confusion(true, labels, n_classes)[:, :-1] for true, labels in zip(known, shown, strict=True))
    channels = [normalise(counts - part) if 2 * part.sum() <= counts.sum() else channel for part in parts]

    def likelihoods(hedge: float) -> list[PerClass]:
        pairs = zip(channels, crops, strict=True)
        return [examples.likelihood(hedged(one, seen, hedge), *crop) for one, crop in pairs]

    def tried(hedge: float, settings: Settings) -> Denoiser:
        pairs = zip(likelihoods(hedge), shown, strict=True)
        challenges = [safeguard.challenge(infer(one, shares, settings), labels, own) for one, labels in pairs]
        used, record = hedged(channel, seen, hedge), safeguard.record(challenges, known, n_classes)
        return Denoiser(used, class_shares(maps, used), settings, record)

    start = guess if isinstance(guess, Smoothing) else Smoothing((3.0,), SPECKLED)
    fits = {HEDGE: fit_to_truth(likelihoods(HEDGE), known, shares, start, resize=True)}
    start = start._replace(widths=fits[HEDGE][1].widths)
    for hedge in OTHER_HEDGES:
        fits[hedge] = fit_to_truth(likelihoods(hedge), known, shares, start, resize=False)
    hedge = min(fits, key=lambda hedge: fits[hedge][0])
    fitted = tried(hedge, fits[hedge][1])
    return max(tried(0.0, guess), fitted, key=_gain) if isinstance(guess, Chain) else fitted


def _gain(denoiser: Denoiser) -> float:
    """How many more calibration sites it mends than it spoils."""
    assert denoiser.record is not None
    return float(np.sum((denoiser.record.mended - denoiser.record.right) * (safeguard.LEADS > 0)))
