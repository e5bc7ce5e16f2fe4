"""Labels new images of any size with a trained model."""

import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from s4tc_jax.cascade import Model, Stage, Stored, calibrated, given_posterior, run_stages
from s4tc_jax.data.arrays import array_input, given_array
from s4tc_jax.data.dataset import Input
from s4tc_jax.data.orientation import reoriented
from s4tc_jax.inference.blocks import Block, blocks
from s4tc_jax.inference.extractor import SEEN, Cache, FeatureExtractor
from s4tc_jax.inference.image_state import advance, begin, fetch
from s4tc_jax.inference.preprocessing import Frame, Preprocessed, preprocess
from s4tc_jax.inference.shapes import shapes_for
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.inference.tiles import Tile, whole
from s4tc_jax.inference.workers import cores, in_threads
from s4tc_jax.io.axes import is_stack
from s4tc_jax.io.lazy import Lazy, unread
from s4tc_jax.io.masks import encode
from s4tc_jax.io.model_file import coding_of
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap, upsample, upsample_axis
from s4tc_jax.slabs import shifted

# In the window of a model that runs all its stages at once, by the axes that it spans.
TILE_PIXELS = {1: 2**20, 2: 2**20, 3: 176**3}
FELT = 0.3  # of the context's reach. It is a chain of short filters, and hardly a label depends on its ends.
BLOCK_PIXELS = 2**25  # in the window of any other, where the image stays on disk
AT_ONCE = 3  # the most windows that a process computes at a time; XLA spreads each over further cores
Piece = tuple[int, Tile, Array, Array]  # a stage's number, a tile, and its window's raw posterior and image


class Labelling(NamedTuple):
    """What a model says of an input, on the input's own pixels. Each array is `(*space,)`."""

    stages: list[np.ndarray]  # class numbers of the stages that were asked for, and −1 for nodata
    measures: dict[str, np.ndarray]  # the last stage's "confidence" or "entropy", from 0 to 1

    @classmethod
    def empty(cls, space: tuple[int, ...], stages: int, measures: Collection[str]) -> "Labelling":
        """One to fill."""
        return cls(
            [np.zeros(space, "i2") for _ in range(stages)], {name: np.zeros(space, "f2") for name in measures}
        )

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Labelling":
        """With a function applied to each array."""
        return Labelling(list(map(function, self.stages)), {a: function(b) for a, b in self.measures.items()})

    def at(self, index: Any) -> "Labelling":
        """A view of a part."""
        return self.map(lambda own: own[index])

    @property
    def labels(self) -> np.ndarray:
        """The last stage's class numbers."""
        return self.stages[-1]

    def doubt(self, index: Any) -> np.ndarray:
        """The entropy at an index, from 0 at its surest pixel to 255 for an even posterior."""
        entropy = self.measures["entropy"][index]
        least = min(float(entropy.min()), 1 - 1e-3)  # a raw ECOC posterior is never sure
        return ((entropy - np.float32(least)) * np.float32(255 / (1 - least))).clip(0, 255).astype(np.uint8)


@jax.jit(static_argnums=0)
def _posterior(geometry: Geometry, weights: Stage, raw: Array, image: Array) -> Array:
    output = calibrated(geometry, weights, raw, image)
    return upsample(output.values, geometry, output.level, 1)


def _surprise(share: Any, classes: int) -> Any:
    xp = share.__array_namespace__()
    return share * xp.log(xp.maximum(share, 1e-12)) / -math.log(classes)


@jax.jit(static_argnums=(0, 4))
def _summary(
    geometry: Geometry, weights: Stage, raw: Array, image: Array, names: tuple[str, ...]
) -> list[Array]:
    """`_posterior`'s most probable class and its measures, found a class at a time."""
    output = calibrated(geometry, weights, raw, image)
    planes = jnp.moveaxis(upsample(output.values, geometry, output.level, 1, first_axis=1), -1, 0)
    ratio = geometry.strides(output.level)[0]

    def challenge(label: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
        plane = upsample_axis(planes[label], 0, ratio, ragged=geometry.ragged)
        winner = jnp.where(plane > best[1], label.astype(jnp.int16), best[0])
        return winner, jnp.maximum(plane, best[1]), best[2] + _surprise(plane, geometry.classes)

    nothing = jnp.zeros_like(upsample_axis(planes[0], 0, ratio))
    labels, confidence, entropy = jax.lax.fori_loop(
        0, len(planes), challenge, (nothing.astype("i2"), nothing, nothing)
    )
    return [labels, *({"confidence": confidence, "entropy": entropy}[name].astype("f2") for name in names)]


@jax.jit(static_argnums=2)
def _last_stages(model: Model, image: Array, count: int, stored: Stored) -> list[Array]:
    return run_stages(model, image, None, stored)[-count:]


class Labeller:
    """Labels inputs with one model. `cache` and `pixels` are as for a `FeatureExtractor`."""

    def __init__(self, model: Model, cache: Cache = None, pixels: int | None = None) -> None:
        architecture, geometry, stencil = (
            model.architecture,
            model.architecture.geometry,
            model.architecture.stencil,
        )
        params: dict[Any, Any] = dict(zip(architecture.features, model.features, strict=True))
        params[stencil] = model.stages[-1].context
        widest = sum(len(stage.mean) for stage in model.stages[:2])
        self.model, self._extractor = model, FeatureExtractor(architecture, params, cache, pixels, widest)
        ops = {part: part.ops(geometry, own) for part, own in params.items()}
        reach = {part: max((op.reach for op in own), default=0) for part, own in ops.items()}
        context, appearance = reach.pop(stencil), max(reach.values())
        self._single_pass = stencil.single_pass and appearance < math.inf
        if self._single_pass:
            share = FELT if geometry.spanned[1:] else SEEN  # A sequence's whole halo costs next to nothing.
            self._halo = share * context * (len(model.stages) - 1) + SEEN * appearance
            limits = (op.most_pixels for own in ops.values() for op in own)
            self._pixels = pixels or min(TILE_PIXELS[len(geometry.spanned)], *limits)
        else:  # What lies beyond the widest filter reaches a pixel only through several, and faintly.
            self._halo = SEEN * max(op.reach for own in ops.values() for op in own if op.reach < math.inf)
            self._pixels = BLOCK_PIXELS
        # Joint training's own parts can work in an array that is larger than the window.
        ragged = replace(geometry, ragged=self._single_pass and all(part.joint for part in params))
        self._running = replace(model, architecture=replace(architecture, geometry=ragged))
        self._shapes = shapes_for(geometry)
        computing = min(cores(), AT_ONCE) if self._single_pass else 1
        self._turns = threading.Semaphore(computing)
        self.threads = computing + 1  # one more reads and writes meanwhile

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (jax.device_get(self.model), self._extractor.cache, self._extractor.pixels)

    def blocks(self, frame: Frame, lazy: bool) -> list[Block]:
        """The parts that are labelled apart. Stage by stage, an image in memory needs no halo, and is one."""
        pixels = self._pixels if lazy or self._single_pass else math.inf
        return blocks(frame, self.model.architecture.geometry, self._halo, pixels)

    def _stage_by_stage(self, source: Preprocessed, count: int) -> Iterator[Piece]:
        geometry, store = self.model.architecture.geometry, ArrayStore(2**29)
        image = begin(self._extractor, source, store, keep=True)
        for number, weights in enumerate(self.model.stages, -len(self.model.stages)):
            (image,) = advance(self._extractor, [image], [weights], store)
            for tile in image.tiles if number >= -count else ():
                raw, values = (
                    fetch(geometry, own, tile.window).values for own in (image.state.posterior, image.image)
                )
                yield number, tile, raw, values

    def _at_once(self, source: Preprocessed, count: int) -> Iterator[Piece]:
        everything = whole(source.frame.padded)
        values, ragged = source.read(everything), self._running.architecture.geometry.ragged
        if ragged and (shape := self._shapes.holding(source.frame.padded)) != source.frame.padded:
            values, filled = np.full((*shape, values.shape[-1]), np.nan, np.float32), values
            values[everything] = filled
        image = jax.device_put(values)
        architecture = self.model.architecture
        stored = [
            self._extractor.slow_maps(
                part, FeatureMap(image, 1), source.frame.position(architecture.geometry)
            )
            for part in architecture.features
            if part.cached
        ]
        for number, raw in enumerate(_last_stages(self._running, image, count, stored), -count):
            yield number, Tile(everything, everything), raw, image

    def label_block(self, into: Labelling, source: Preprocessed, block: Block, posterior: Any = None) -> None:
        """Fills a labelling, and any posterior, that has the shape of the block's box."""
        geometry, frame = self._running.architecture.geometry, source.frame.within(block.window)
        run = self._at_once if self._single_pass else self._stage_by_stage
        with self._turns:
            for number, tile, raw, image in run(source._replace(frame=frame), len(into.stages)):
                names, shares = (tuple(into.measures), posterior) if number == -1 else ((), None)
                arguments = (geometry, self.model.stages[number], raw, image)
                restore = partial(frame.restore, tile=tile, limits=block.box)
                if shares is None and frame.working == frame.space:
                    (box, *_), found = zip(
                        *map(restore, jax.device_get(_summary(*arguments, names))), strict=True
                    )
                else:  # classes cannot be interpolated
                    box, values = restore(jax.device_get(_posterior(*arguments)))
                    found = (values.argmax(-1), *(_measure(name, values) for name in names))
                    if shares is not None:
                        shares[shifted(box, block.box)] = values
                for array, own in zip(
                    [into.stages[number], *map(into.measures.__getitem__, names)], found, strict=True
                ):
                    array[shifted(box, block.box)] = own
        for labels in into.stages if source.source.valid is not None else ():
            labels[~np.asarray(source.source.valid[block.box])] = -1

    def label_into(self, into: Labelling, source: Input, posterior: Any = None) -> None:
        """Fills a labelling `(*space,)`, and any posterior `(*space, classes)`, such as a mapped file."""
        prepared = preprocess(self.model.architecture, source)
        turned = partial(reoriented, own=source.orientation, target=self.model.architecture.orientation)

        def fill(block: Block) -> None:
            shares = None if posterior is None else turned(posterior)[block.box]
            self.label_block(into.map(turned).at(block.box), prepared, block, shares)

        list(in_threads(fill, self.blocks(prepared.frame, isinstance(source.values, Lazy)), self.threads))

    def __call__(
        self, source: Input, every_stage: bool = False, measures: Collection[str] = (), posterior: Any = None
    ) -> Labelling:
        """Labels an input. `posterior` is an array `(*space, classes)` to fill."""
        count = len(self.model.stages) if every_stage else 1
        found = Labelling.empty(source.values.shape[:-1], count, measures)
        self.label_into(found, source, posterior)
        return found

    def posterior(self, source: Input) -> np.ndarray:
        """The last stage's posterior, `(*space, classes)`."""
        posterior = np.empty(
            (*source.values.shape[:-1], self.model.architecture.geometry.classes), np.float32
        )
        self(source, posterior=posterior)
        return posterior


def _restored(model: Model, cache: Path | None, pixels: int | None) -> Labeller:
    return Labeller(jax.device_put(model), cache, pixels)


def _measure(name: str, posterior: np.ndarray) -> np.ndarray:
    return posterior.max(-1) if name == "confidence" else _surprise(posterior, posterior.shape[-1]).sum(-1)


def model_input(model: Model, image: Any, given: Any = None, **more: Any) -> Input:
    """An array `(*space,)` or `(*space, channels)` as a model's input."""
    source = array_input("image", unread(image), model.architecture.geometry.ndim, **more)
    return (
        source if given is None else source._replace(given=given_posterior(model, given_array(given, source)))
    )


def by_slice(
    model: Model, function: Callable[[Input], np.ndarray], image: Any, given: Any, spacing: Any, **more: Any
) -> np.ndarray:
    """A function of an array as the model's input. A 2-D model takes a stack one slice at a time."""
    geometry, shape = model.architecture.geometry, np.shape(image)
    if geometry.ndim == 2 and (len(shape) == 4 or (geometry.channels == 1 and is_stack(shape))):
        pairs = zip(unread(image), [None] * shape[0] if given is None else given, strict=True)
        return np.stack(
            [function(model_input(model, *pair, spacing=spacing and spacing[-2:])) for pair in pairs]
        )
    return function(model_input(model, image, given, spacing=spacing, **more))


def label(
    model: Model,
    image: ArrayLike,
    given: ArrayLike | None = None,
    *,
    spacing: Sequence[float] | None = None,
    orientation: str | None = None,
    cache: Cache = None,
) -> np.ndarray:
    """The mask that `s4tc predict` writes: `(*space,)` in the training masks' values, or their colours.

    The image is `(*space,)` or `(*space, channels)`, and may be a mapped file or a Zarr, dask or HDF5 array;
    a large one is read in pieces.
    `given` is as for `predict`. With a `spacing` in mm, or an `orientation` in nibabel's codes such as "LPS",
    the image is brought to the training files', and the mask back to its own pixels. The masked pixels of a
    NumPy masked array are nodata. A 2-D model labels a stack slice by slice. `cache` is a `Segmenter`'s.
    """
    labeller = Labeller(model, cache)
    labels = by_slice(model, lambda own: labeller(own).labels, image, given, spacing, orientation=orientation)
    return encode(labels, coding_of(model))
