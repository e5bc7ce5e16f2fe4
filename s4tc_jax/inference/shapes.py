"""Chooses the shapes that windows are computed in, so that compiling does not grow with their variety."""

import math
import threading
from collections import Counter
from functools import lru_cache

import numpy as np

from s4tc_jax.scalespace.geometry import Geometry

COMPILING = 2**24  # pixels that could be labelled in the time that a new shape takes to compile
LARGEST = 2**22  # pixels in a shape that is chosen to hold others

Shape = tuple[int, ...]


class Shapes:
    """The first window keeps its shape. Others share a larger one, until that has cost one a compilation.

    Along each axis, every window and every shape is a multiple of its `unit`.
    """

    def __init__(self, units: Shape) -> None:
        self._units, self._lock = np.array(units), threading.Lock()
        self._known: list[Shape] = []
        self._wasted: Counter[Shape] = Counter()

    def holding(self, window: Shape) -> Shape:
        """The shape to compute a window in, which is at least as long on each axis."""
        with self._lock:
            fitting = (own for own in self._known if np.greater_equal(own, window).all())
            shape = min(fitting, key=math.prod, default=None) or self._roomy(window)
            self._wasted[window] += math.prod(shape) - math.prod(window)
            shape = window if self._wasted[window] > COMPILING else shape
            self._known += [shape] * (shape not in self._known)
            return shape

    def _roomy(self, window: Shape) -> Shape:
        """The largest of a few guesses at what will hold the windows to come."""
        longest = np.max([window, *self._known], 0)
        square = np.where(2 * longest > longest.max(), longest.max(), longest)  # Pictures come either way up.
        guesses = (1.25 * square, square, longest, 1.25 * np.array(window)) if self._known else ()
        shapes = (tuple((np.ceil(own / self._units) * self._units).astype(int).tolist()) for own in guesses)
        return next((own for own in shapes if math.prod(own) <= LARGEST), window)


@lru_cache(32)
def shapes_for(geometry: Geometry) -> Shapes:
    """One for the whole process, as JAX's compiled programs are."""
    return Shapes(geometry.strides(geometry.coarsest))
