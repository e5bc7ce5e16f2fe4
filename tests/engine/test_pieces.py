import numpy as np
import pytest

from s4tc_jax import Segmenter
from s4tc_jax.data.dataset import Input
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.inference import preprocessing as prepare
from s4tc_jax.inference.labelling import Labeller, labels_of, posterior_of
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
    whole = Labeller(model)(Input("", image[..., None]))
    labels, posterior = labels_of(whole), posterior_of(whole)
    monkeypatch.setattr(prepare, "SLAB", 100_000)
    pieces = Labeller(model, pixels=pixels)(Input("", image[..., None]))
    assert len(pieces.tiles) > len(whole.tiles) == 1
    assert (labels == truth).mean() > 0.8
    assert (labels == posterior.argmax(-1)).mean() > 0.9999
    assert (labels_of(pieces) == labels).mean() >= 0.999
    assert abs(posterior_of(pieces) - posterior).max() < 0.03  # a seam would stand out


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


def test_a_full_shelf_keeps_arrays_on_disk():
    shelf, arrays = ArrayStore(memory=100), [np.arange(n, dtype=np.float32) + n for n in (20, 3000, 7, 1025)]
    for slot, array in zip(list(map(shelf.put, arrays)), arrays, strict=True):
        np.testing.assert_array_equal(slot(), array)
