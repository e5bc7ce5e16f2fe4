"""The forward pass of a DINOv2 vision transformer (Oquab and others), from its Hugging Face weights."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.gaussian import along
from s4tc_jax.scalespace.linear import add_bias, matmul
from s4tc_jax.scalespace.pyramid import Params

PATCH = 14
HEAD = 64  # the width of an attention head
QUERIES = 96
LAYER = "encoder.layer."  # weights under this prefix are stacked over the layers


def _dense(x: Array, params: Params, name: str) -> Array:
    return add_bias(matmul(x, params[f"{name}.weight"].T), params[f"{name}.bias"])


def _norm(x: Array, params: Params, name: str) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    standard = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-6)
    return add_bias(standard * params[f"{name}.weight"][None], params[f"{name}.bias"])


def _cubic(size: int, length: int) -> np.ndarray:
    """Stretches `length` points to `size` by Keys's cubic with a = −0.75, as the reference does."""
    position = (np.arange(size)[:, None] + 0.5) * length / size - 0.5
    taps = np.floor(position).astype(int) + np.arange(-1, 3)
    d = abs(position - taps)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((size, length))
    np.add.at(matrix, (np.arange(size)[:, None], taps.clip(0, length - 1)), weights)
    return matrix


def _attend(head: list[Array]) -> Array:
    """A few queries at a time, so that their scores stay in cache."""
    queries, keys, values = head[0] / HEAD**0.5, barrier(head[1].T), head[2]

    def mix(some: Array) -> Array:
        scores = matmul(some, keys)
        # The floor keeps denormal numbers, which are slow, out of the product.
        weights = jnp.exp(jnp.maximum(scores - scores.max(-1, keepdims=True), -30))
        return matmul(weights, values) / weights.sum(-1, keepdims=True)

    groups = jnp.pad(queries, [(0, -len(queries) % QUERIES), (0, 0)]).reshape(-1, QUERIES, HEAD)
    return jax.lax.map(mix, groups).reshape(-1, HEAD)[: len(queries)]


def _layer(x: Array, params: Params) -> tuple[Array, None]:
    normed = _norm(x, params, "norm1")
    parts = [_dense(normed, params, f"attention.attention.{name}") for name in ("query", "key", "value")]
    heads = jax.lax.map(_attend, [part.reshape(len(x), -1, HEAD).swapaxes(0, 1) for part in parts])
    mixed = _dense(heads.swapaxes(0, 1).reshape(x.shape), params, "attention.output.dense")
    x += params["layer_scale1.lambda1"][None] * mixed
    hidden = _dense(_norm(x, params, "norm2"), params, "mlp.fc1")
    hidden *= 0.5 + 0.5 * jax.lax.erf(hidden * 0.5**0.5)  # GELU; JAX's own takes four times as long
    return x + params["layer_scale2.lambda1"][None] * _dense(hidden, params, "mlp.fc2"), None


def patch_features(params: Params, pixels: Float[Array, "y x 3"]) -> Float[Array, "rows columns width"]:
    """The last layer's patch tokens `(rows, columns, width)`.

    The pixels `(y, x, 3)` are normalised, and their sides multiples of 14.
    """
    rows, columns = len(pixels) // PATCH, pixels.shape[1] // PATCH
    patches = (
        pixels.reshape(rows, PATCH, columns, PATCH, 3).transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)
    )
    projection = params["embeddings.patch_embeddings.projection.weight"]
    x = add_bias(
        matmul(patches, jax.lax.collapse(projection, 1).T),
        params["embeddings.patch_embeddings.projection.bias"],
    )
    positions = params["embeddings.position_embeddings"][0]
    side = round((len(positions) - 1) ** 0.5)
    grid = along(
        _cubic(rows, side), along(_cubic(columns, side), positions[1:].reshape(side, side, -1), 1), 0
    )
    x = jnp.concatenate([params["embeddings.cls_token"][0] + positions[:1], x + grid.reshape(x.shape)])
    layers = {name.removeprefix(LAYER): value for name, value in params.items() if name.startswith(LAYER)}
    return _norm(jax.lax.scan(_layer, x, layers)[0], params, "layernorm")[1:].reshape(rows, columns, -1)
