import os
from unittest import mock

import numpy as np
import pytest
from scipy.ndimage import zoom

from s4tc_jax import Segmenter
from s4tc_jax.data.dataset import Input
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.inference import extractor
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.inference.preprocessing import Frame
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.inference.tiles import tiles, widened
from s4tc_jax.scalespace.geometry import Geometry


def example(seed, shape):
    random = np.random.default_rng(seed)
    labels = regions(random, shape, 3, 6)
    return (100 + 25 * labels + random.normal(0, 25, shape)).clip(0, 255).astype(np.uint8), labels


@pytest.mark.parametrize(
    ("small", "large", "pixels", "settings"),
    [
        ((96, 96), (250, 630), 90_000, {"context": {"kind": "jet", "scales": 7}}),
        ((96, 96), (250, 630), 90_000, {"grid": 2, "context": {"kind": "guided", "scales": 4}}),
        ((24, 24, 24), (24, 24, 150), 50_000, {"features": {"local": {"scales": 2}}}),
    ],
)
def test_pieces_give_the_labels_of_the_whole(small, large, pixels, settings, monkeypatch):
    images, masks = map(list, zip(*[example(i, small) for i in range(3)], strict=True))
    model = Segmenter(stages=2, samples=1000, **settings).fit(images, masks).model_
    image, truth = example(9, large)
    source, in_pieces = Input("", image[..., None]), Labeller(model, pixels=pixels)
    labels, posterior = Labeller(model)(source).labels, Labeller(model).posterior(source)
    counted = mock.Mock(wraps=extractor.tiles)
    monkeypatch.setattr(extractor, "tiles", counted)
    assert (labels == truth).mean() > 0.8
    assert (labels == posterior.argmax(-1)).mean() > 0.9999
    assert (in_pieces(source).labels == labels).mean() >= 0.999
    assert abs(in_pieces.posterior(source) - posterior).max() < 0.03  # a seam would stand out
    assert len(tiles(*counted.call_args.args)) > 1


@pytest.mark.parametrize("seed", range(20))
def test_each_pixel_has_one_tile_which_sees_its_halo(seed):
    random = np.random.default_rng(seed)
    space, halo = tuple(16 * random.integers(1, 60, 2)), random.integers(50)
    owners = np.zeros(space, int)
    geometry = Geometry((1, 1), 1, 2)
    for tile in tiles(space, geometry, halo, random.integers(10_000, 200_000)):
        owners[tile.owned] += 1
        for own, window, size in zip(
            tile.owned, widened(tile, space, geometry, halo).window, space, strict=True
        ):
            assert (
                window.start <= max(0, own.start - halo) < min(size, own.stop + halo) <= window.stop <= size
            )
    assert (owners == 1).all()


@pytest.mark.parametrize("seed", range(5))
def test_tiles_at_another_spacing_restore_each_pixel_once(seed):
    random, geometry = np.random.default_rng(seed), Geometry((1, 1), 1, 2)
    space, working = map(tuple, random.integers(100, 300, (2, 2)))
    margins = geometry.padding(working)
    values = random.random((*working, 1))
    padded = np.pad(values, [*margins, (0, 0)], "symmetric")
    frame, restored = (
        Frame(space, working, tuple(a for a, _ in margins), padded.shape[:2]),
        np.zeros((*space, 1)),
    )
    for tile in tiles(frame.padded, geometry, 0, 10_000):
        box, own = frame.restore(padded[tile.window], tile)
        restored[box] += own
    expected = zoom(values, [*np.divide(space, working), 1], order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(restored, expected, atol=1e-5)


def test_a_full_store_keeps_arrays_on_disk_and_reuses_their_room():
    store, arrays = ArrayStore(memory=100), [np.arange(n, dtype=np.float32) + n for n in (20, 3000, 7, 1025)]
    slots = list(map(store.put, arrays))
    size = os.fstat(store._file.fileno()).st_size
    del slots[1]
    slots.insert(1, store.put(arrays[1]))
    assert os.fstat(store._file.fileno()).st_size == size
    for slot, array in zip(slots, arrays, strict=True):
        np.testing.assert_array_equal(slot(), array)
