"""The trained cascade, and inference: stage after stage, each reading the context of the last."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Shaped

from s4tc_jax.classifiers.descent import add_bias
from s4tc_jax.errors import InputError
from s4tc_jax.intensity import Intensity
from s4tc_jax.parts import Classifier, FeatureSet, Stencil, describe
from s4tc_jax.scalespace.gaussian import reflected
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.planes import softmax
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureMap, Params, downsample, run, upsample, upsample_axis

INK, PAPER = 64.5 / 255, 191.5 / 255  # for in-painting: the grey between them is the hole


@dataclass(frozen=True)
class Architecture:
    """All that is fixed before the first stage is fitted."""

    geometry: Geometry
    intensity: Intensity
    features: tuple[FeatureSet, ...]
    stencil: Stencil
    classifier: Classifier
    inpaint: bool = False
    spacing: tuple[float, ...] | None = None  # of the training files, in mm
    first_only: tuple[str, ...] = ()  # kinds of feature set that the later stages do not read

    def features_at(self, stage: int) -> list[FeatureSet]:
        """Stages count from 0."""
        return [part for part in self.features if not stage or describe(part)["kind"] not in self.first_only]

    @property
    def field_channels(self) -> int:
        """What a stencil reads: the posterior, and for a guided one the image after it."""
        return self.geometry.classes + self.stencil.guided * self.geometry.channels


class Stage(NamedTuple):
    mean: Float[Array, " features"]
    gain: Float[Array, " features"]  # one over the standard deviation
    params: Params
    sharpness: Float[Array, ""]  # calibration: the logits are multiplied by this,
    shift: Float[Array, " classes"]  # then shifted
    damping: Float[Array, ""]  # the share of the last posterior that is carried over


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    features: tuple[Params, ...]
    stages: tuple[Stage, ...]
    architecture: Architecture = field(metadata={"static": True})
    about: str = field(default="{}", metadata={"static": True})  # JSON: the classes' coding, the config


def informative(geometry: Geometry, posterior: Any) -> Any:
    """With two classes, one channel says it all."""
    return posterior[..., 1:] if geometry.classes == 2 else posterior


def hole(image: Any) -> Bool[Array, "*space"]:
    return (image[..., 0] > INK) & (image[..., 0] < PAPER)


def classify(architecture: Architecture, stage: Stage, blocks: Sequence[FeatureMap], image: Any) -> Array:
    """One stage's field on the grid. Only in-painting and guided stencils need the image."""
    geometry, unknown = architecture.geometry, hole(image) if architecture.inpaint else None
    features = Features.of(blocks, geometry, stage.mean, stage.gain)._replace(wanted=unknown)
    logits = architecture.classifier.logits(stage.params, features)
    posterior = softmax(logits)
    if unknown is not None:
        known = jax.nn.one_hot((image[..., 0] > 0.5).astype(int), 2)
        posterior = jnp.where(unknown[..., None], posterior, known)
    if architecture.stencil.guided:
        return jnp.concatenate(
            [posterior, downsample(image[..., : geometry.channels], geometry, 1, geometry.grid)], -1
        )
    return posterior


def damped(stage: Stage, posterior: Any, last: Any) -> Any:
    return posterior + stage.damping * (last - posterior)


def calibrated(geometry: Geometry, sharpness: Array, shift: Array, posterior: Array) -> Array:
    """For the output alone: context reads the raw posterior."""
    logits = jnp.log(jnp.maximum(posterior[..., : geometry.classes].astype(jnp.float32), 1e-20))
    return softmax(add_bias(sharpness * logits, shift))


def finish(geometry: Geometry, sharpness: Array, shift: Array, posterior: Array) -> Array:
    """The output: a calibrated posterior at every pixel."""
    return upsample(calibrated(geometry, sharpness, shift, posterior), geometry, geometry.grid, 1)


def decide(geometry: Geometry, sharpness: Array, shift: Array, posterior: Array) -> Float[Array, "*space 2"]:
    """The output's most probable class and its probability, found a class at a time."""
    rows = upsample(
        calibrated(geometry, sharpness, shift, posterior), geometry, geometry.grid, 1, first_axis=1
    )
    planes, ratio = jnp.moveaxis(rows, -1, 0), geometry.strides(geometry.grid)[0]

    def challenge(label: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        plane = upsample_axis(planes[label], 0, ratio)
        return jnp.where(plane > best[1], label.astype(plane.dtype), best[0]), jnp.maximum(plane, best[1])

    nothing = jnp.zeros_like(upsample_axis(planes[0], 0, ratio))
    return jnp.stack(jax.lax.fori_loop(0, len(planes), challenge, (nothing, nothing)), -1)


def _stacked(*arrays: Array) -> Array:
    """Stacks one array from each stage; forests differ in length."""
    if arrays[0].ndim == 0:
        return jnp.stack(arrays)
    longest, rest = max(map(len, arrays)), [(0, 0)] * (arrays[0].ndim - 1)
    return jnp.stack([jnp.pad(array, [(0, longest - len(array)), *rest]) for array in arrays])


def check_shapes(geometry: Geometry, image: tuple[int, ...], given: tuple[int, ...] | None) -> None:
    if len(image) != geometry.ndim + 1 or 0 in image:
        raise InputError(
            f"the model takes (*space, channels) with {geometry.ndim} space axes, not shape {image}"
        )
    if image[-1] != geometry.channels:
        raise InputError(f"the image has {image[-1]} channel(s), but the model takes {geometry.channels}")
    if given != (expected := (*image[:-1], geometry.given) if geometry.given else None):
        raise InputError(f"the model takes given probabilities of shape {expected}, not {given}")


@jax.jit
def predict(
    model: Model,
    image: Shaped[ArrayLike, "*space channels"],
    given: Float[ArrayLike, "*space c"] | None = None,
) -> Float[Array, "*space classes"]:
    """The posterior of each pixel. The image holds values as the training files did.

    `given` is the other model's posterior, for a model trained with `features=given`.
    """
    architecture, geometry, image = model.architecture, model.architecture.geometry, jnp.asarray(image)
    check_shapes(geometry, image.shape, None if given is None else jnp.shape(given))
    black, span = (
        jnp.broadcast_to(value, image.shape) for value in architecture.intensity.black_and_range(image)
    )
    values = ((image.astype(jnp.float32) - black) / span).astype(jnp.float32)
    if given is not None:
        values = jnp.concatenate([values, jnp.asarray(given, jnp.float32)], -1)
    margins = geometry.padding(image.shape[:-1])
    for axis, (before, after) in enumerate(margins):
        if before or after:  # one gather is quicker than jnp.pad's reflections
            index = reflected(np.arange(-before, image.shape[axis] + after), image.shape[axis])
            values = jnp.take(jax.lax.optimization_barrier(values), index, axis, mode="clip")

    pairs = zip(architecture.features, model.features, strict=True)
    blocks = {part: run(part.ops(geometry, params), values, geometry, 1) for part, params in pairs}
    first, appearance = (
        [b for part in architecture.features_at(stage) for b in blocks[part]] for stage in (0, 1)
    )
    posterior = classify(architecture, model.stages[0], first, values)

    def refine(posterior: Array, stage: Stage) -> tuple[Array, None]:
        context = run(
            architecture.stencil.ops(geometry), informative(geometry, posterior), geometry, geometry.grid
        )
        return damped(stage, classify(architecture, stage, appearance + context, values), posterior), None

    if later := model.stages[1:]:
        posterior, _ = jax.lax.scan(refine, posterior, jax.tree.map(_stacked, *later))
    inside = tuple(
        slice(before, before + size) for (before, _), size in zip(margins, image.shape, strict=False)
    )
    return finish(geometry, model.stages[-1].sharpness, model.stages[-1].shift, posterior)[inside]
