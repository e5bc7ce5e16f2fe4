"""A random forest: grown by scikit-learn, kept as arrays, walked in JAX. Its gradient is zero."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.keys import generator
from s4tc_jax.parts import Classifier, register
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import Params

CHUNK = 128  # cells that descend together, and so wait for the deepest among them


def as_arrays(forest: Any, classes: int) -> Params:
    """All trees' nodes in one table. A leaf is its own child."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees])
    # Rounding the table up lets forests of like size share a compiled program.
    size = 2 ** int(roots[-1]).bit_length()
    children, feature = np.zeros((size, 2), np.int32), np.zeros(size, np.int32)
    threshold, shares = np.zeros(size, np.float32), np.zeros((size, classes), np.float32)
    for start, tree in zip(roots, trees, strict=False):
        nodes = start + np.arange(tree.node_count)
        pairs = np.stack([tree.children_left, tree.children_right], 1)
        children[nodes] = np.where(pairs < 0, nodes[:, None], start + pairs)
        feature[nodes] = np.maximum(tree.feature, 0)
        # Rounding down keeps `x <= threshold` the same for every float32 x.
        rounded = tree.threshold.astype(np.float32)
        threshold[nodes] = np.where(
            rounded > tree.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded
        )
        shares[nodes[:, None], forest.classes_] = tree.value[:, 0]
    arrays = {"children": children, "feature": feature, "threshold": threshold, "shares": shares}
    return jax.device_put(arrays | {"roots": roots[:-1].astype(np.int32)})


def probabilities(params: Params, features: Features) -> Array:
    """The trees' mean class shares, `(*cells, classes)`."""
    values = jax.lax.stop_gradient(features.joined())
    rows = values.reshape(-1, values.shape[-1])
    wanted = jnp.ones(len(rows), bool) if features.wanted is None else features.wanted.ravel()
    # Wanted cells go first, and only the chunks that hold them are walked.
    queue = jnp.nonzero(wanted, size=len(rows) + -len(rows) % CHUNK, fill_value=len(rows))[0]

    def walk(step: Array, shares: Array) -> Array:
        cells = jax.lax.dynamic_slice_in_dim(queue, step * CHUNK, CHUNK)
        chunk = rows.at[cells].get(mode="clip")

        def descend(nodes: Array) -> Array:
            right = jnp.take_along_axis(chunk, params["feature"][nodes], 1) > params["threshold"][nodes]
            return params["children"][nodes, right.astype(int)]

        roots = jnp.broadcast_to(params["roots"], (CHUNK, len(params["roots"])))
        leaves = jax.lax.while_loop(
            lambda nodes: (params["children"][nodes, 0] != nodes).any(), descend, roots
        )
        return shares.at[cells].set(params["shares"][leaves].mean(1), mode="drop")

    shares = jnp.zeros((len(rows), params["shares"].shape[1]))
    return jax.lax.fori_loop(0, -(-wanted.sum() // CHUNK), walk, shares).reshape(*values.shape[:-1], -1)


@register
@dataclass(frozen=True)
class Forest(Classifier):
    """A random forest of `trees`. Its `penalties` are the fewest samples in a leaf. Its gradient is zero."""

    trees: int = 100
    penalties: tuple[float, ...] = (10,)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("classifier.trees", self.trees, 1)
        checks.numbers("classifier.penalties", self.penalties, 1)

    def fit(
        self, key: Array, features: Array, labels: np.ndarray, rows: np.ndarray, classes: int, penalty: float
    ) -> Params:
        from sklearn.ensemble import RandomForestClassifier  # here, so that prediction starts without it

        seed = generator(key).integers(2**31)
        forest = RandomForestClassifier(
            self.trees, min_samples_leaf=int(penalty), random_state=seed, n_jobs=-1
        )
        return as_arrays(forest.fit(jax.device_get(features)[rows], labels[rows]), classes)

    def logits(self, params: Params, features: Features) -> Array:
        return jnp.log(probabilities(params, features) + 1e-9)
