"""Joint training's classifier: a state for each cell, and from it the logits of the cell's pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax import keys
from s4tc_jax.errors import InputError
from s4tc_jax.parts import Classifier, register
from s4tc_jax.scalespace.cells import patch_shape, to_cells, to_pixels
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.linear import add_bias, dense, random_weights
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureMap, Params, upsample

HIDDEN = 256  # a coarse map with more features than this first passes a hidden layer of its own,
PACE = 0.2  # whose weights count for this much, or so many inputs would make each step too large


@register
@dataclass(frozen=True)
class Residual(Classifier):
    """The first stage's state is relu(linear(appearance)). A later one's is what `Messages` made of that.

    A cell has two of the grid's pixels to a side. A linear head gives each of them logits of its own, so
    edges are not tied to the cells.
    """

    joint = True

    def weights(self, key: Array, geometry: Geometry, width: int, maps: Sequence[FeatureMap] = ()) -> Params:
        """Untrained weights for a state of `width`. The first stage reads the appearance's `maps`."""
        random, pixels = keys.generator(key), math.prod(patch_shape(geometry))
        params = {"head": 0.1 * random_weights(random, width, pixels * geometry.classes)}
        params["head_bias"] = np.zeros(pixels * geometry.classes, np.float32)
        for level in sorted({own.level for own in maps}):
            count = sum(own.values.shape[-1] for own in maps if own.level == level)
            if level > 2 * geometry.grid and count > HIDDEN:
                params[f"hidden{level}"] = random_weights(random, count, HIDDEN) / PACE
                params[f"hidden_bias{level}"], count = np.zeros(HIDDEN, np.float32), HIDDEN
            params[f"embed{level}"] = random_weights(
                random, count * (pixels if level == geometry.grid else 1), width
            )
            params["embed_bias"] = np.zeros(width, np.float32)
        return jax.device_put(params)

    def head(self, params: Params, state: Float[Array, "*cells width"]) -> Float[Array, "*cells outputs"]:
        """From `(*cells, width)` to the logits `(*cells, pixels · classes)`."""
        return add_bias(dense(state, params["head"]), params["head_bias"])

    def respond(self, params: Params, features: Features) -> tuple[Array, FeatureMap]:
        geometry: Any = features.geometry
        cells = 2 * geometry.grid

        def embedded(level: int) -> Array:
            values, weights = features.levels[level].values(), params[f"embed{level}"]
            if f"hidden{level}" in params:
                hidden = add_bias(
                    dense(values, PACE * params[f"hidden{level}"]), params[f"hidden_bias{level}"]
                )
                values = 2 * PACE * jax.nn.relu(hidden)
            if level < cells:
                return dense(to_cells(values, geometry), weights)
            return upsample(dense(values, weights), geometry, level, cells)

        if "embed_bias" in params:
            first, *rest = map(embedded, features.levels)
            state = jax.nn.relu(add_bias(sum(rest, first), params["embed_bias"]))
        else:
            (state,) = features.levels[cells].parts
        return to_pixels(self.head(params, state), geometry), FeatureMap(state, cells)

    def logits(self, params: Params, features: Features) -> Float[Array, "*space classes"]:
        return self.respond(params, features)[0]

    def fit(self, *arguments: Any, **more: Any) -> Params:
        raise InputError("classifier=residual is fitted by training=joint alone")
