"""What a training tells the person who waits for it."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from s4tc_jax.metrics import scores

T = TypeVar("T")


class Monitor:
    """Quiet. A subclass shows progress, or logs to a tracker."""

    def track(self, items: Sequence[T], what: str) -> Iterable[T]:
        """Yields the items of a named loop."""
        return items

    def note(self, text: str) -> None:
        """A decision that was made for the user."""

    def log(self, values: dict[str, float]) -> None:
        """Live figures, with the "step" or the "stage" that they belong to."""

    def log_stage(self, number: int, held_out: np.ndarray) -> None:
        """Logs the scores of a stage, counted from 0, from its `(classes, classes + 1)` confusion matrix."""
        found = scores(held_out, [""] * len(held_out))
        self.log(
            {"stage": number + 1}
            | {f"held_out/{name}": found[name] for name in ("global", "average", "miou") if held_out.any()}
        )


QUIET = Monitor()
