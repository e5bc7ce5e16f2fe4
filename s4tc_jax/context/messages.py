"""Joint training's context: the jet of a few learned channels, on each level of a pyramid."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks, keys
from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Stencil, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.scalespace.linear import add_bias, dense, random_weights
from s4tc_jax.scalespace.pyramid import FeatureOp, Params
from s4tc_jax.scalespace.taps import inside, octave_down, octave_up, radius, short_jet


@register
@dataclass(frozen=True)
class Messages(Stencil):
    """Reads the last stage's state of `width` numbers a cell, at `scales` octaves from σ ≈ 1 pixel.

    Going down the pyramid, each level sets v ← v + relu(linear(jet(linear(v)))). The inner map gives the
    messages, and their jet is of this total `order`. Going up, each level adds what the coarser ones found.
    Scales finer than the grid are left out.
    """

    order: int = 2
    scales: int = AUTO
    width: int = 32

    joint = single_pass = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("context.order", self.order, 0, 6)
        checks.scales("context.scales", self.scales)
        checks.whole("context.width", self.width, 4, 1024)

    def levels(self, geometry: Geometry) -> list[int]:
        """The levels of the pyramid that it works on, the finest first."""
        finest = 2 * geometry.grid
        return [finest << i for i in range(max(1, self.scales + 1 - geometry.grid.bit_length()))]

    def initial(self, key: Array, geometry: Geometry) -> Params:
        """Untrained weights for one stage. Coarse levels have few cells, so they can afford more channels."""
        draw, count = (
            partial(random_weights, keys.generator(key)),
            len(terms(len(geometry.spanned), self.order)),
        )
        params: dict[str, np.ndarray] = {}
        finer = self.width
        for i in range(len(self.levels(geometry))):
            width, messages = self.width * min(2 + i, 4) // 2, self.width // (4 if i < 2 else 2)
            params |= {f"send{i}": draw(width, messages), f"read{i}": draw(count * messages, width)}
            params[f"bias{i}"] = np.zeros(width, np.float32)
            if width != finer:
                params[f"widen{i}"] = draw(finer, width)
            if i:
                params[f"narrow{i}"] = draw(width, finer)
            finer = width
        return jax.device_put(params)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        """One map: the state with its context added."""
        levels = self.levels(geometry)

        def informed(state: Array, i: int = 0) -> Array:
            if f"widen{i}" in params:
                state = dense(state, params[f"widen{i}"])
            jet = short_jet(inside(dense(state, params[f"send{i}"]), geometry), geometry.spanned, self.order)
            state += jax.nn.relu(add_bias(dense(jet, params[f"read{i}"]), params[f"bias{i}"]))
            if i + 1 == len(levels):
                return state
            coarse = informed(octave_down(state, geometry, levels[i]), i + 1)
            found = octave_up(dense(coarse, params[f"narrow{i + 1}"]), geometry, levels[i])
            return jax.nn.relu(state + found) if i else state + jax.nn.relu(found)

        extent = radius(self.order) * sum(levels) + sum(levels[1:])
        return [FeatureOp(informed, levels[0], levels[0], 4 / 3 * extent)]
