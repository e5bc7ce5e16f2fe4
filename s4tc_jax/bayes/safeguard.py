"""Which of the posterior's changes may be made without costing a class any of its Dice.

Context cannot tell a thin line from an error. The channel can, on the whole: it says how many sites hold a
label wrongly, and how many of a class are missed. So the changes are grouped by the class that a site has,
its best rival, and the rival's lead in log-probability, and each group's worth is estimated warily.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from s4tc_jax.bayes.channel import Map, PerClass, normalise

Groups = Float[np.ndarray, "own rival leads"]
Joint = Float[np.ndarray, "true own"]

STEP = 0.5
LEADS = np.arange(-3.25, 6, STEP)  # The middle of each bin. The outer two are open.

# Chosen on MSRC's and CamVid's validation images, on other sets' training files, and on generated maps.
SLOPE, TRUSTING, WARY = 0.7, 0.5, -2.0  # The log-odds that a label is wrong: per unit of lead, and at none.
THIRD_CLASS = 1.0  # Taken from those odds for the rival being right, as a wrong label may hide any class.
GOOD, POOR = 0.1, 0.3  # The error rates at which doubt is full, and gone.
FEWEST, MOST_OUT, MOST_IN = 0.4, 1.4, 2.0  # Changes per expected error, where they look like those errors.
SLACK = 2  # How many times its measured errors a class may have.
IMAGINED = 50  # The estimate counts as this many calibration sites in each group.


class Record(NamedTuple):
    """The sites of each group: all, those whose own class is true, and those whose rival is."""

    sites: Groups
    right: Groups
    mended: Groups


class Errors(NamedTuple):
    """How many sites of each class the channel expects to be found, falsely claimed and missed."""

    found: Float[np.ndarray, " X"]
    false: Float[np.ndarray, " X"]
    missed: Float[np.ndarray, " X"]


def challenge(logits: PerClass, labels: Map, own: Int[np.ndarray, " Y"]) -> Map:
    """Each site's group `(*space,)`, or −1 where void. `own` is the class that each label stands for."""
    classes, others = own[labels][..., None], logits.copy()
    np.put_along_axis(others, classes, -np.inf, -1)
    rivals = others.argmax(-1, keepdims=True)
    lead = np.take_along_axis(logits, rivals, -1) - np.take_along_axis(logits, classes, -1)
    bins = np.ceil((lead - LEADS[0]) / STEP - 0.5).clip(0, len(LEADS) - 1).astype(int)
    groups = (classes * logits.shape[-1] + rivals) * len(LEADS) + bins
    return np.where(labels < 0, -1, groups[..., 0]).astype(np.int32)


def record(challenges: Sequence[Map], truths: Sequence[Map], n_classes: int) -> Record:
    """Counts the groups of maps `(*space,)` whose true classes are known."""
    groups, true = (np.concatenate([one.ravel() for one in maps]) for maps in (challenges, truths))
    own, rival = np.divmod(groups // len(LEADS), n_classes)
    return Record(*(_count([groups[where]], n_classes) for where in (true >= 0, true == own, true == rival)))


def settle(challenges: Sequence[Map], measured: Joint, hedged: Joint, known: Record | None) -> list[Map]:
    """The class of each site, `(*space,)` for each map: its rival where that is safe, and else its own.

    The joints `(X, X)` of true and own class come from the channel as it was measured, and as it is used.
    """
    sites = _count(challenges, len(measured))
    errors = expected_errors(sites.sum((1, 2)), measured, hedged)
    right, mended = _chances(sites, errors)
    if known is not None:
        right = (known.right + IMAGINED * right) / (known.sites + IMAGINED)
        mended = (known.mended + IMAGINED * mended) / (known.sites + IMAGINED)
    own, rival, _ = np.indices(sites.shape, np.int16)
    outcomes = np.append(np.where(harmless(sites, right, mended, errors), rival, own), np.int16(-1))
    return [outcomes[groups] for groups in challenges]


def expected_errors(seen: Float[np.ndarray, " X"], measured: Joint, hedged: Joint) -> Errors:
    """The errors among `seen` sites of each class `(X,)`. Hedging adds none to a class that had none."""
    wrong = 1 - np.eye(len(seen))
    likely, most = normalise(hedged.T).T * seen * wrong, SLACK * seen.sum() * measured * wrong
    false, missed = (np.minimum(likely.sum(axis), most.sum(axis)) for axis in (0, 1))
    return Errors(seen - false, false, missed)


def harmless(sites: Groups, right: Groups, mended: Groups, errors: Errors) -> Bool[np.ndarray, "X X leads"]:
    """The groups `(X, X, leads)` that may change, given the chances that their class or its rival is true.

    Dice D = 2 found / (claimed + true) holds as long as 2 Δfound ≥ D Δclaimed. A class that would fall short
    is spared every group that costs it anything, which may leave another short in its turn.
    """
    dice = _dice(errors)
    leaving, joining = sites * (dice[:, None, None] - 2 * right), sites * (2 * mended - dice[:, None])
    allowed = (LEADS > 0) & (mended > 0)
    while True:
        short = (leaving * allowed).sum((1, 2)) + (joining * allowed).sum((0, 2)) < 0
        if not short.any():
            return allowed
        allowed &= ~(short[:, None, None] & (leaving < 0) | short[:, None] & (joining < 0))


def without_context(joint: Joint) -> Float[np.ndarray, "own X"]:
    """The posterior `(X, X)` of a site that keeps its class: the channel's, raised to peak at that class."""
    chances = normalise(joint.T)
    return normalise(chances + np.diag(chances.max(1) - chances.diagonal() + 1e-3))


def _count(challenges: Iterable[Map], n_classes: int) -> Groups:
    counts = np.zeros((n_classes, n_classes, len(LEADS)))
    for groups in challenges:
        counts += np.bincount(groups[groups >= 0], minlength=counts.size).reshape(counts.shape)
    return counts


def _dice(errors: Errors) -> Float[np.ndarray, " X"]:
    return 2 * errors.found / np.maximum(2 * errors.found + errors.false + errors.missed, 1)


def _doubt(changes: Groups, errors: Errors) -> Float[np.ndarray, " X"]:
    """From 0 to 1, how far to fear that what context would change in a class is its true detail.

    There is no doubt if the changes look like the channel's errors, both out of the class and into it: a thin
    class only shrinks. Otherwise it grows with the map's or the class's accuracy, since the errors of a good
    map lie along its edges, where context knows no better.
    """
    out, into = changes.sum((1, 2)) / (errors.false + 1), changes.sum((0, 2)) / (errors.missed + 1)
    alike = (np.minimum(out, into) > FEWEST) & (out < MOST_OUT) & (into < MOST_IN)
    overall = errors.false.sum() / (errors.false + errors.found).sum()
    return ~alike * np.interp(np.minimum(overall, 2 - 2 * _dice(errors)), (GOOD, POOR), (1, 0))


def _chances(sites: Groups, errors: Errors) -> tuple[Groups, Groups]:
    """The chances that a group's own class is true, and that its rival is."""
    changes = sites * (LEADS > 0)
    doubt = _doubt(changes, errors)[:, None]
    odds = SLOPE * LEADS + TRUSTING + doubt * (WARY - TRUSTING)
    # A class has only so many false labels, and under doubt they lie anywhere that it is not held firmly.
    loose = (sites.sum(1) * (doubt * (LEADS[0] + STEP / 2) < LEADS)).sum(1)
    least = 1 - errors.false / np.maximum(loose, 1)
    precision = errors.found / np.maximum(errors.found + errors.false, 1)  # Context is no worse than chance.
    right = np.clip(expit(-odds), least[:, None], precision[:, None])[:, None]
    mended = np.minimum(expit(odds - THIRD_CLASS), 1 - right)
    supply = SLACK * errors.missed / np.maximum((changes * mended).sum((0, 2)), 1e-9)
    return right, mended * np.minimum(supply, 1)[:, None]
