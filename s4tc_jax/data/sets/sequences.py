"""Generated sequences in which order matters.

A plateau that follows a pulse is a response, and one that comes before a pulse a warning. The two look the
same, and last longer than any appearance feature reaches.
"""

import numpy as np

from s4tc_jax import checks
from s4tc_jax.data.dataset import Dataset, generated
from s4tc_jax.io.coding import Coding

LEVELS = {"rest": 0.0, "pulse": -2.0, "response": 1.5, "warning": 1.5}
REST, PULSE, RESPONSE, WARNING = range(4)
CODING = Coding.of_values(LEVELS, range(4))


def sequence(random: np.random.Generator, length: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy signal and its labels, each `length` steps long."""
    runs: list[int] = []
    while len(runs) < length:
        pulse, plateau = [PULSE] * random.integers(15, 30), random.integers(200, 350)
        event = pulse + [RESPONSE] * plateau if random.random() < 0.5 else [WARNING] * plateau + pulse
        runs += [REST] * random.integers(100, 250) + event
    labels = np.array(runs[:length], np.int16)
    signal = np.array(list(LEVELS.values()))[labels] + random.normal(0, 1, length)
    return signal[:, None].astype(np.float32), labels


def load(train: int = 24, test: int = 8, length: int = 4096) -> list[Dataset]:
    """One split, with so many sequences to `train` and to `test` on."""
    checks.whole("data.length", length, 512, 2**24)
    return [generated(CODING, lambda random: sequence(random, length), train, test)]
