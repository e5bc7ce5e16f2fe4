"""The loss for a training loop of one's own."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from s4tc_jax.cascade import Model, predict_stages
from s4tc_jax.errors import InputError
from s4tc_jax.io.model_file import coding_of


def loss(model: Model, image: ArrayLike, mask: ArrayLike, given: ArrayLike | None = None) -> Float[Array, ""]:
    """The cross-entropy of `predict_stages`, as a scalar mean over the stages and the labelled pixels.

    The image is `(*space, channels)`. The mask is `(*space,)` in the training masks' values, or `(*space, 3)`
    in their colours, and any other value is void. It is pure, and composes with jit, vmap and grad.
    """
    posteriors, coding, mask = predict_stages(model, image, given), coding_of(model), jnp.asarray(mask)
    values = np.array(coding.values, np.int32)
    if mask.shape != (expected := posteriors.shape[1:-1] + values.shape[1:]):
        raise InputError(f"the mask must have shape {expected}, not {mask.shape}")
    whole = (mask.round() if jnp.issubdtype(mask.dtype, jnp.floating) else mask).astype(jnp.int32)
    whole = whole.reshape(-1, 1, values.size // len(values))
    truth = (whole == values.reshape(1, len(values), -1)).all(-1).astype(jnp.float32)
    surprise = -jnp.log(posteriors + 1e-12).mean(0).reshape(truth.shape)
    return (truth * surprise).sum() / jnp.maximum(truth.sum(), 1)
