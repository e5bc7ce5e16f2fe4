"""The cascade: one stage, and stage after stage, each reading the context of the last."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Shaped

from s4tc_jax.errors import InputError
from s4tc_jax.intensity import Intensity
from s4tc_jax.parts import Classifier, FeatureSet, Stencil, kind_of
from s4tc_jax.probabilities import as_posterior, check_numbers, trained_kind
from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.gaussian import reflected
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.linear import add_bias
from s4tc_jax.scalespace.planes import softmax
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureMap, Params, apply_ops, upsample

FLOOR = 1e-4  # added to a given probability, so that context can overrule even a sure one
Appearance = list[list[FeatureMap]]  # the maps of each feature set
Stored = Sequence[list[FeatureMap]]  # those of each slow one


@dataclass(frozen=True)
class Architecture:
    """All that is fixed before the first stage is fitted."""

    geometry: Geometry
    intensity: Intensity
    features: tuple[FeatureSet, ...]
    stencil: Stencil
    classifier: Classifier
    spacing: tuple[float, ...] | None = None  # of the training files, in mm
    orientation: str | None = None  # where their axes point, such as "RAS"
    first_only: tuple[str, ...] = ()  # kinds of feature set that the later stages do not read

    def features_at(self, number: int) -> list[FeatureSet]:
        """The feature sets that a stage reads. Stages count from 0."""
        return [part for part in self.features if not number or kind_of(type(part)) not in self.first_only]


class Stage(NamedTuple):
    """One stage's weights. The last three calibrate its output; the next stage reads it raw."""

    mean: Float[Array, " features"]
    gain: Float[Array, " features"]  # one over the standard deviation
    params: Params  # the classifier's
    context: Params  # the stencil's
    damping: Float[Array, ""]  # the share of the last posterior that is carried over
    sharpness: Float[Array, ""]  # the logits are multiplied by this,
    shift: Float[Array, " classes"]  # then shifted,
    trust: Float[Array, ""]  # and a given posterior's logits are added this many times

    @classmethod
    def uncalibrated(cls, mean: Any, gain: Any, params: Params, context: Params, classes: int) -> "Stage":
        """A stage whose output is its raw posterior. `mean` and `gain` are `(features,)`."""
        zero, one = np.float32(0), np.float32(1)
        return cls(*jax.device_put((mean, gain, params, context, zero, one, np.zeros(classes, "f4"), zero)))


class State(NamedTuple):
    """What a stage hands to the next."""

    posterior: FeatureMap  # (*cells, classes), on the grid
    messages: FeatureMap | None

    @property
    def field(self) -> FeatureMap:
        """What the next stage's stencil reads."""
        return self.messages or self.posterior


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """A trained cascade, as a pytree whose leaves are the weights of its feature sets and its stages."""

    features: tuple[Params, ...]
    stages: tuple[Stage, ...]
    architecture: Architecture = field(metadata={"static": True})
    about: str = field(default="{}", metadata={"static": True})  # JSON: the classes' coding, the config


def stage(
    architecture: Architecture,
    weights: Stage,
    appearance: Sequence[FeatureMap],
    context: Sequence[FeatureMap],
    image: Float[Array, "*space channels"],
    last: FeatureMap | None,
) -> State:
    """One stage of S⁴TC: classifies each cell from its appearance joined with its context.

    `image` is normalised and padded, `(*space, channels)`. `last` is the stage before's posterior, and
    `context` the stencil's maps of that stage's field. The first stage has neither.
    """
    geometry = architecture.geometry
    features = Features.of([*appearance, *context], geometry, weights.mean, weights.gain)
    settled = [own for part in architecture.features if (own := part.known(geometry, image)) is not None]
    wanted = ~settled[0].any(-1) if settled else None
    logits, messages = architecture.classifier.respond(weights.params, features._replace(wanted=wanted))
    posterior = softmax(logits)
    if wanted is not None:
        posterior = jnp.where(wanted[..., None], posterior, settled[0])
    if last is not None and messages is None:  # Messages carry the past, so earlier heads need not run.
        posterior += jnp.clip(weights.damping, 0, 1) * (last.values.astype(posterior.dtype) - posterior)
    messages = messages or architecture.stencil.messages(geometry, posterior, image)
    return State(FeatureMap(posterior, geometry.grid), messages)


def appearance_of(model: Model, image: FeatureMap, position: Any = None, stored: Stored = ()) -> Appearance:
    """Each feature set's maps of a normalised, padded image, on the finest level that any feature reads.

    `stored` has those of the slow feature sets, in order, if they are at hand.
    """
    geometry, ready = model.architecture.geometry, iter(stored)
    return [
        next(ready)
        if stored and part.cached
        else apply_ops(part.ops(geometry, params), image, geometry, position)
        for part, params in zip(model.architecture.features, model.features, strict=True)
    ]


def stage_states(
    model: Model, image: FeatureMap, appearance: Appearance, position: Any = None
) -> list[State]:
    """What each stage makes of an image, from its `appearance_of`."""
    architecture, geometry = model.architecture, model.architecture.geometry
    maps = dict(zip(architecture.features, appearance, strict=True))
    first, later = ([own for part in architecture.features_at(i) for own in maps[part]] for i in (0, 1))

    def refine(last: State, weights: Stage) -> tuple[State, State]:
        context = apply_ops(
            architecture.stencil.ops(geometry, weights.context), last.field, geometry, position
        )
        state = stage(architecture, weights, later, context, image.values, last.posterior)
        return state, state

    states, rest = [stage(architecture, model.stages[0], first, [], image.values, None)], model.stages[1:]
    # A loop compiles the later stages once, which pays only where there are several.
    if len(rest) > 2 and not architecture.stencil.single_pass:
        last, all_states = jax.lax.scan(refine, states[0], jax.tree.map(_stacked, *rest))
        return [*states, *(jax.tree.map(itemgetter(i), all_states) for i in range(len(rest) - 1)), last]
    for weights in rest:
        states.append(refine(states[-1], weights)[0])
    return states


def run_stages(
    model: Model, image: Float[Array, "*space channels"], position: Any = None, stored: Stored = ()
) -> list[Array]:
    """Each stage's raw posterior `(*cells, classes)`, for a normalised, padded `(*space, channels)`."""
    appearance = appearance_of(model, source := FeatureMap(image, 1), position, stored)
    return [state.posterior.values for state in stage_states(model, source, appearance, position)]


def _stacked(*arrays: Array) -> Array:
    """Stacks one array from each stage; forests differ in length."""
    if arrays[0].ndim == 0:
        return jnp.stack(arrays)
    longest, rest = max(map(len, arrays)), [(0, 0)] * (arrays[0].ndim - 1)
    return jnp.stack([jnp.pad(array, [(0, longest - len(array)), *rest]) for array in arrays])


def given_logits(geometry: Geometry, image: Float[Array, "*space channels"]) -> Float[Array, "*space given"]:
    """The logarithm of the posterior that follows an image's own channels."""
    return jnp.log(barrier(image[..., geometry.channels :]) + FLOOR)


def calibrated(geometry: Geometry, weights: Stage, posterior: Array, image: Array) -> FeatureMap:
    """A stage's output, from its raw posterior `(*cells, classes)`.

    It stays on the grid, unless the image holds a given posterior, whose detail is restored pixel by pixel.
    """
    logits = jnp.log(jnp.maximum(posterior.astype(jnp.float32), 1e-20))
    posterior = softmax(add_bias(weights.sharpness * logits, weights.shift))
    if not geometry.refines:
        return FeatureMap(posterior, geometry.grid)
    evidence = jnp.exp(weights.trust * given_logits(geometry, image))
    product = barrier(upsample(posterior, geometry, geometry.grid, 1) * evidence)
    return FeatureMap(product / product.sum(-1, keepdims=True), 1)


def check_shapes(geometry: Geometry, image: tuple[int, ...], given: tuple[int, ...] | None) -> None:
    """Refuses an image, or a given posterior, whose shape does not suit the model."""
    if len(image) != geometry.ndim + 1 or 0 in image:
        raise InputError(
            f"the model takes (*space, channels) with {geometry.ndim} space axes, not shape {image}"
        )
    if image[-1] != geometry.channels:
        raise InputError(f"the image has {image[-1]} channel(s), but the model takes {geometry.channels}")
    if given != (expected := (*image[:-1], geometry.given) if geometry.given else None):
        raise InputError(f"the model takes given probabilities of shape {expected}, not {given}")


def given_posterior(model: Model, given: Any) -> Any:
    """The posterior that another model's probabilities or logits `(*space, classes)` stand for."""
    return as_posterior(given, trained_kind(json.loads(model.about).get("reading", {})))


@jax.jit(static_argnums=3)
def _outputs(model: Model, image: Array, given: Array | None, first: int) -> Array:
    geometry = model.architecture.geometry
    image = image[..., None] if image.ndim == geometry.ndim and geometry.channels == 1 else image
    space = image.shape[:-1]
    if given is not None:
        given = given_posterior(model, given[..., None] if given.shape == space else given)
    check_shapes(geometry, image.shape, None if given is None else given.shape)
    black, span = (jnp.broadcast_to(own, image.shape) for own in model.architecture.intensity.scaling(image))
    values = (image.astype(jnp.float32) - black) / span
    values = values if given is None else jnp.concatenate([values, given], -1)
    inside = []
    for axis, (size, (before, after)) in enumerate(zip(space, geometry.padding(space), strict=True)):
        inside.append(slice(before, before + size))
        if before or after:  # one gather is quicker than jnp.pad's reflections
            values = jnp.take(
                barrier(values), reflected(np.arange(-before, size + after), size), axis, mode="clip"
            )
    stages = list(zip(model.stages, run_stages(model, values, geometry.position(space)), strict=True))
    outputs = [calibrated(geometry, weights, posterior, values) for weights, posterior in stages[first:]]
    result = [upsample(own.values, geometry, own.level, 1)[tuple(inside)] for own in outputs]
    return jnp.stack(result) if first == 0 else result[0]


def _checked(model: Model, image: Any, given: Any) -> tuple[Any, Any]:
    """Values can be checked only outside a trace."""
    if not isinstance(image, jax.core.Tracer):
        image = image if isinstance(image, jax.Array) else np.asarray(image)
        model.architecture.intensity.check(image)
    if given is not None and not isinstance(given, jax.Array):
        check_numbers(given := np.asarray(given), "given")
    return image, given


def predict(
    model: Model,
    image: Shaped[ArrayLike, "*space channels"],
    given: Float[ArrayLike, "*space c"] | None = None,
) -> Float[Array, "*space classes"]:
    """The last stage's calibrated posterior `(*space, classes)` for an image `(*space, channels)`.

    The image has the training files' spacing and orientation, and a grey one may lack its channel axis.
    `given` is the other model's output `(*space, classes)`, for a model trained with `features=given`. This
    is one compiled program for each shape, and composes with jit, vmap and grad.
    """
    return _outputs(model, *_checked(model, image, given), -1)


def predict_stages(
    model: Model,
    image: Shaped[ArrayLike, "*space channels"],
    given: Float[ArrayLike, "*space c"] | None = None,
) -> Float[Array, "stages *space classes"]:
    """`predict` for every stage: from an image `(*space, channels)` to `(stages, *space, classes)`."""
    return _outputs(model, *_checked(model, image, given), 0)
