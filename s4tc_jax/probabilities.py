"""What another model's output is, and the posterior that it stands for. For NumPy and for traced arrays."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from s4tc_jax.errors import InputError

SCALES = {"probabilities": 1, "percentages": 100, "0..255": 255, "0..65535": 65535}
KINDS = (*SCALES, "logits")  # Log-probabilities are logits too.
OVERSHOOT = 0.6  # of the scale: cubic resizing rings by up to about half around a small sharp object
Values = TypeVar("Values")


def as_posterior(values: Values, trained_kind: str = "probabilities") -> Values:
    """The float32 posterior `(*space, classes)` for a model's output `(*space, classes)` of any of `KINDS`.

    One channel is the second of two classes. The values say what kind they are; where they could be several,
    as an empty field in one channel can, `trained_kind` decides. A posterior is unchanged, to rounding.
    """
    scores, xp = _scores(values)
    kind = _kind(scores, trained_kind, xp)
    logits, scale = kind == len(SCALES), xp.asarray([*SCALES.values(), 0], xp.float32)[kind]
    if scores.shape[-1] == 1:
        scores = xp.concat([xp.where(logits, 0, scale - scores), scores], axis=-1)
    weights = xp.where(logits, xp.exp(scores - scores.max(-1, keepdims=True)), scores.clip(0, scale))
    weights = xp.where(weights.any(-1, keepdims=True), weights, 1)  # No evidence is equal evidence.
    return weights / weights.sum(-1, keepdims=True)


def kind_of(values: Any, trained_kind: str = "probabilities") -> str:
    """Which of `KINDS` `as_posterior` takes a concrete array `(*space, classes)` for."""
    return KINDS[int(_kind(_scores(np.asarray(values))[0], trained_kind, np))]


def infer_kind(arrays: Iterable[Any]) -> str:
    """The kind of a data set: the widest that any of its arrays `(*space, classes)` needs."""
    return max(map(kind_of, arrays), key=KINDS.index)


def reading_of(kind: str) -> dict[str, Any]:
    """The entries by which a model's `reading` records the kind that it was trained on."""
    return {"logits": kind == "logits", "given": kind}


def trained_kind(reading: Mapping[str, Any]) -> str:
    """The kind in a model's `reading`. Formats 1 and 2 say only whether it was logits."""
    return str(reading.get("given", "logits" if reading.get("logits") else "probabilities"))


def check_numbers(values: np.ndarray, source: object) -> None:
    """Refuses what is no model's output. Infinity passes, as the logit of an exact 0 or 1."""
    if values.dtype.kind not in "buif" or values.size == 0:
        raise InputError(f"{source}: holds {values.dtype} of shape {values.shape}, not probabilities")
    if np.isnan(values.min()):
        raise InputError(f"{source}: holds NaN")


def _scores(values: Any) -> tuple[Any, Any]:
    """Finite float32 values, and NumPy or `jax.numpy` to match."""
    xp = values.__array_namespace__()
    with np.errstate(over="ignore"):
        return values.astype(xp.float32).clip(-1e9, 1e9), xp


def _kind(scores: Any, trained_kind: str, xp: Any) -> Any:
    """The index in `KINDS`, found without branching on the values."""
    scales, trained = xp.asarray(list(SCALES.values()), xp.float32), KINDS.index(trained_kind)
    low, high, totals, single = scores.min(), scores.max(), scores.sum(-1), scores.shape[-1] == 1
    fractional = (scores != scores.round()).any()
    within = (low >= -OVERSHOOT * scales) & (high <= (1 + OVERSHOOT) * scales)
    # Overshoot is negative along edges only, and logits over whole regions.
    fits = within & (fractional | (high <= scales)) & (-xp.minimum(scores, 0).mean() <= 0.02 * high)
    spans = fits & (low <= 0.1 * scales) & (high >= 0.8 * scales)
    summing = xp.stack([(abs(totals - scale) < 0.1 * scale).sum() for scale in SCALES.values()])
    sums = within & (summing > (totals != 0).sum() // 10 * 9) & (not single)
    unit, as_trained = (xp.arange(len(SCALES)) == index for index in (0, trained))
    # From the surest sign to the weakest; the first that holds decides, and if none does they are logits.
    signs = xp.concat(
        [
            sums,
            spans & unit & fractional,
            fits & as_trained,
            fits & unit,
            spans,
            fits & (single and trained_kind != "logits"),
        ]
    )
    return xp.where(signs.any(), signs.argmax() % len(SCALES), len(SCALES))
