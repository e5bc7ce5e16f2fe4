"""Images on their way through the cascade, a stage at a time, whole or in pieces.

Context at σ = 128 reaches thousands of pixels over a few stages, so no halo could cover the cascade. Instead
each stage finishes the whole image before the next begins. The coarsest level is computed whole, and only the
finer work is tiled. A function of several images gives a stream with an item for each tile of each image.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from s4tc_jax.cascade import Stage, stage
from s4tc_jax.inference.extractor import FeatureExtractor, extract, halos
from s4tc_jax.inference.preprocessing import Frame, Preprocessed
from s4tc_jax.inference.store import ArrayStore, on_device
from s4tc_jax.inference.tiles import Tile, cells, whole, widened
from s4tc_jax.parts import FeatureSet
from s4tc_jax.scalespace.backend import in_batches
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap, Params, downsample, sample
from s4tc_jax.slabs import Box, slabs

CHUNK = 256  # pixels sampled at once, so that any number shares one program
Stream = Iterator[list[FeatureMap]]

_sample = jax.jit(sample, static_argnums=1)
_stage = jax.jit(stage, static_argnums=0)


class ImageState(NamedTuple):
    """One image after some stages. Its maps hold slots of a store in place of arrays."""

    frame: Frame
    tiles: list[Tile]
    image: FeatureMap
    appearance: dict[FeatureSet, list[FeatureMap]]  # those that are not computed anew for each stage
    state: Any = None  # a State, once a stage has run
    stages: int = 0


def fetch(geometry: Geometry, kept: FeatureMap, box: Box) -> FeatureMap:
    """The cells of a stored map that cover a box of pixels, on the device."""
    slot: Any = kept.values
    return FeatureMap(on_device(slot(), cells(box, geometry, kept.level)), kept.level)


def begin(
    extractor: FeatureExtractor, source: Preprocessed, store: ArrayStore, keep: bool = False
) -> ImageState:
    """An image before the first stage. One in a single piece keeps its slow features, or with `keep` all."""
    architecture, frame = extractor.architecture, source.frame
    geometry, tiles, everything = architecture.geometry, extractor.tiles(frame.padded), whole(frame.padded)
    if tiles[1:]:
        slot: Any = store.reserve((*frame.padded, geometry.channels + geometry.given), np.float32)
        for rows in slabs(slot().shape):
            slot()[rows] = source.read((rows, *everything[1:]))
        return ImageState(frame, tiles, FeatureMap(slot, 1), {})
    values, position = (
        jax.device_put(source.read(everything)),
        jax.device_put(frame.position(geometry)),
    )
    image, appearance = FeatureMap(values, 1), {}
    for part in architecture.features:
        if part.cached:
            appearance[part] = jax.tree.map(store.put, extractor.slow_maps(part, image, position))
        elif keep:
            appearance[part] = jax.tree.map(store.put, extractor.maps(part, image, position))
    return ImageState(frame, tiles, jax.tree.map(store.put, image), appearance)


def _in_pieces(
    geometry: Geometry, part: Any, params: Params, image: ImageState, source: FeatureMap
) -> Stream:
    def cropped(own: FeatureMap, box: Box) -> FeatureMap:
        return FeatureMap(on_device(own.values, cells(box, geometry, own.level)), own.level)

    top, slot = geometry.coarsest, source.values
    averaged = FeatureMap(on_device(downsample(slot(), geometry, source.level, top)), top)  # type: ignore[operator]
    coarse = extract(part, geometry, params, averaged, on_device(image.frame.position(geometry)), top)
    for tile in image.tiles:
        maps = [own and cropped(own, tile.window) for own in coarse]
        for tier, halo in halos(part, geometry, params).items():
            wide = widened(tile, image.frame.padded, geometry, halo)
            found = extract(part, geometry, params, fetch(geometry, source, wide.window), None, tier)
            maps = [cropped(new, wide.inner) if new else old for new, old in zip(found, maps, strict=True)]
            del found  # or it would last while the tile is classified
        yield maps


def _maps(geometry: Geometry, part: Any, params: Params, images: Iterable[ImageState], source: Any) -> Stream:
    """`source` gives an image's stored field."""

    def call(image: ImageState) -> tuple[FeatureMap, jax.Array]:
        return fetch(geometry, source(image), ()), on_device(image.frame.position(geometry))

    for (kept, tiled), alike in itertools.groupby(
        images, lambda own: (part in own.appearance, own.tiles[1:] != [])
    ):
        if kept:
            yield from ([fetch(geometry, own, ()) for own in image.appearance[part]] for image in alike)
        elif tiled:
            for image in alike:
                yield from _in_pieces(geometry, part, params, image, source(image))
        else:
            yield from in_batches(partial(extract, part, geometry, params), map(call, alike))


def appearance(extractor: FeatureExtractor, part: FeatureSet, images: Iterable[ImageState]) -> Stream:
    """A feature set's maps."""
    return _maps(extractor.architecture.geometry, part, extractor.params[part], images, lambda own: own.image)


def context(extractor: FeatureExtractor, params: Params, images: Iterable[ImageState]) -> Stream:
    """The stencil's maps of what the last stage said."""
    architecture = extractor.architecture
    return _maps(architecture.geometry, architecture.stencil, params, images, lambda own: own.state.field)


def rows_at(
    geometry: Geometry, image: ImageState, pixels: np.ndarray, stream: Stream, width: int
) -> np.ndarray:
    """The `(n, width)` features at an image's own `(n, ndim)` pixels, from its items of a stream."""
    position, rows = image.frame.locate(pixels), np.empty((len(pixels), width), np.float32)
    for tile in image.tiles:
        low, high = np.array([(own.start, own.stop) for own in tile.owned]).T
        here, maps = np.flatnonzero(((position >= low) & (position < high)).all(1)), next(stream)
        for chunk in np.resize(here, (-(-len(here) // CHUNK), CHUNK)) if width else ():
            inside = jax.device_put(position[chunk] - [side.start for side in tile.window])
            rows[chunk] = jax.device_get(_sample(maps, geometry, inside))
        del maps
    return rows


def stitched(geometry: Geometry, image: ImageState, pieces: Iterator[Any], store: ArrayStore) -> Any:
    """Joins the maps of an image's tiles, be they a list or a state, in NumPy's arrays of half precision."""
    slots: dict[int, Any] = {}
    for tile in image.tiles:
        state = jax.device_get(next(pieces))
        for i, own in enumerate(filter(None, state)):
            size = np.floor_divide(image.frame.padded, geometry.strides(own.level)).tolist()
            slots[i] = slots.get(i) or store.reserve((*size, own.values.shape[-1]), np.float16)
            slots[i]()[cells(tile.owned, geometry, own.level)] = own.values[
                cells(tile.inner, geometry, own.level)
            ]
    return jax.tree.unflatten(jax.tree.structure(state), list(slots.values()))


def advance(
    extractor: FeatureExtractor, images: Sequence[ImageState], weights: Sequence[Stage], store: ArrayStore
) -> Iterator[ImageState]:
    """Each image after one more stage, with its own weights. All have been through as many stages."""
    architecture, geometry, number = extractor.architecture, extractor.architecture.geometry, images[0].stages
    looks = [appearance(extractor, part, images) for part in architecture.features_at(number)]
    contexts = context(extractor, weights[0].context, images)
    calls = (
        (
            own,
            [each for stream in looks for each in next(stream)],
            next(contexts) if number else [],
            fetch(geometry, image.image, tile.window).values,
            fetch(geometry, image.state.posterior, tile.window) if number else None,
        )
        for image, own in zip(images, weights, strict=True)
        for tile in image.tiles
    )
    pieces = in_batches(partial(_stage, architecture), calls)
    for image in images:
        kept = {part: own for part, own in image.appearance.items() if part in architecture.features_at(1)}
        if image.tiles[1:]:
            state = stitched(geometry, image, pieces, store)
        else:
            state = jax.tree.map(store.put, next(pieces))
        yield image._replace(appearance=kept, state=state, stages=number + 1)
