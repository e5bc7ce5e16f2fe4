import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from sklearn.base import clone

from s4tc_jax import Config, InputError, Segmenter, label, predict, train
from s4tc_jax.cascade import Architecture
from s4tc_jax.context import Jet
from s4tc_jax.data.sets import scenes, sequences
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.features import AbHistogram
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.intensity import Intensity
from s4tc_jax.metrics import confusion, scores
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap
from s4tc_jax.slabs import slabs
from s4tc_jax.training import sampling
from s4tc_jax.training.calibration import calibrate
from s4tc_jax.training.sampling import balanced, draw

KEY = jax.random.key(0)


@pytest.mark.parametrize("seed", range(4))
def test_samples_are_balanced_disjoint_and_labelled(seed, monkeypatch):
    monkeypatch.setattr(sampling, "slabs", lambda shape: slabs(shape, 200))
    random = np.random.default_rng(seed)
    masks = [random.choice(4, (30, 40), p=[0.3, 0.5, 0.198, 0.002]) - 1 for _ in range(3)] + [
        np.full((5, 5), -1)
    ]
    counts = np.array([[(mask == own).sum() for own in range(3)] for mask in masks])
    samples = draw(jax.random.key(seed), [lambda mask=mask: mask for mask in masks], counts, 150, 3)
    seen = []
    for sample in samples:
        assert np.bincount(sample.labels).tolist() == [150, 150, counts[:, 2].sum()]
        rows = list(zip(sample.files, map(tuple, sample.pixels), sample.labels, strict=True))
        assert all(masks[file][pixel] == own for file, pixel, own in rows)
        seen += [row for row in rows if row[2] < 2]
        assert (
            np.bincount(sample.labels[balanced(KEY, sample.labels, sample.labels >= 0)]).tolist() == [150] * 3
        )
    assert len(set(seen)) == 900


def test_calibration_recovers_a_known_factor_and_prior():
    random = np.random.default_rng(0)
    logits = random.normal(size=(40000, 3))
    labels = (softmax(2 * logits + [0, -1, -2], 1).cumsum(1) < random.random((40000, 1))).sum(1)
    sharpness, shift, _ = calibrate(logits, labels, np.ones(40000), np.ones(3))
    np.testing.assert_allclose([sharpness, *(shift - shift[0])], [2, 0, -1, -2], atol=0.06)


def test_position_does_not_give_the_scenes_away():
    labels = np.stack([scenes.scene(np.random.default_rng(i), 64)[1] for i in range(400)])
    for first, second in [(scenes.SKY, scenes.WATER), (scenes.SHEEP, scenes.ROCK)]:
        guess = (labels[:200] == first).sum(0) > (labels[:200] == second).sum(0)
        right = ((labels[200:] == first) == guess)[np.isin(labels[200:], (first, second))]
        assert right.mean() < 0.55


def test_order_in_a_sequence_needs_context_and_training_repeats():
    (dataset,) = sequences.load()
    X, y = [e.input().values for e in dataset.train], [e.labels() for e in dataset.train]
    tests = [e.input().values for e in dataset.test], [e.labels() for e in dataset.test]
    segmenter = Segmenter(samples=4000).fit(X, y)
    assert segmenter.score(*tests) > clone(segmenter).set_params(stages=1).fit(X, y).score(*tests) + 0.1
    jax.tree.map(np.testing.assert_array_equal, segmenter.model_, clone(segmenter).fit(X, y).model_)


@pytest.mark.parametrize("position_matters", [False, True])
def test_position_is_kept_only_where_it_helps(position_matters):
    random = np.random.default_rng(0)
    masks = [np.roll(np.arange(512) // 64 % 2, random.integers(128)) for _ in range(6)]
    images = [mask + random.normal(0, 1.5, 512) for mask in masks]
    if position_matters:
        masks = [mask * (np.arange(512) < 256) for mask in masks]
    model = Segmenter(stages=1, samples=500).fit(images, masks).model_
    assert len(model.architecture.features) == 1 + position_matters


def test_the_estimator_keeps_the_masks_values_and_learns_from_one_scribbled_image():
    random = np.random.default_rng(0)
    truth = np.where(np.hypot(*(np.indices((64, 64)) - 32)) < 20, 42, 7)
    image = truth * -30.0 + random.normal(0, 400, truth.shape)
    scribbles = np.full(truth.shape, -1)
    scribbles[::9] = truth[::9]
    segmenter = Segmenter(stages=2, samples=300).fit([image], [scribbles])
    assert segmenter.classes_.tolist() == [7, 42]
    assert (segmenter.predict([image])[0] == truth).mean() > 0.95
    assert (segmenter.predict([image * 1000])[0] == truth).mean() > 0.95
    with pytest.raises(InputError, match="trained on values up to"):
        segmenter.set_params(intensity="fixed").fit([image], [scribbles]).predict([image * 1000])
    with pytest.raises(InputError, match="list of arrays"):
        segmenter.predict(image)


def test_in_painting_keeps_the_known_pixels():
    truth = [np.roll(np.arange(24) // 4 % 2, i) * np.ones((16, 1), int) for i in range(8)]
    hole = (np.indices((16, 24))[0] // 2 == 4)[..., None]
    images = [np.where(hole, 128, 255 * mask[..., None]).astype(np.uint8) for mask in truth]
    masks = [np.where(hole[..., 0], mask, -1) for mask in truth]
    config = Config(
        ["constant", "inpainting"],
        Jet(scales=2),
        {"kind": "forest", "trees": 5},
        stages=3,
        samples=50,
        intensity="8-bit",
    )
    posterior = np.asarray(predict(train(KEY, images[1:], masks[1:], config)[0], images[0]))
    np.testing.assert_allclose(posterior[~hole[..., 0], 1], truth[0][~hole[..., 0]], atol=1e-4)
    assert (posterior.argmax(-1) == truth[0]).mean() > 0.99


def test_the_feature_cache_follows_pixels_and_settings(tmp_path):
    def blocks(image, sigma, grid=8):
        part = AbHistogram(sigma=sigma)
        architecture = Architecture(Geometry((1, 1), 3, 2, grid), Intensity(), (part,), None, None)
        extractor = FeatureExtractor(architecture, {part: {}}, tmp_path)
        return np.asarray(extractor.slow_maps(part, FeatureMap(image, 1), np.zeros(1, "f4"))[0].values)

    image = np.random.default_rng(0).random((32, 32, 3), np.float32)
    first = blocks(image, 8)
    np.testing.assert_array_equal(blocks(image, 8, grid=4), first)
    (entry,) = tmp_path.iterdir()
    (tmp_path / "plain").touch()
    assert entry.stat().st_mode == (tmp_path / "plain").stat().st_mode  # others may share it
    assert (blocks(image, 4) != first).any()
    assert (blocks(image[::-1], 8) != first).any()


def test_a_channel_that_was_flat_in_training_is_ignored_and_all_voids_hold():
    truth = np.arange(512) // 64 % 2
    image = np.stack([1000 * truth + np.random.default_rng(0).integers(500, size=512), 0 * truth], 1)
    mask = np.concatenate([[-1, 255], truth[2:-20], [2] * 20])
    segmenter = Segmenter(stages=1, samples=100).fit([np.uint16(image)], [mask])
    assert segmenter.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(*segmenter.predict_proba([image, image + np.array([0, 900])]), atol=1e-5)


def test_the_first_stage_does_not_depend_on_how_many_follow():
    masks = [np.roll(np.arange(512) // 64 % 2, 9 * i) for i in range(3)]
    images = [mask + np.random.default_rng(0).normal(0, 1.5, 512) for mask in masks]
    (one, few), (three, many) = (train(KEY, images, masks, Config(stages=n, samples=500)) for n in (1, 3))
    jax.tree.map(np.testing.assert_array_equal, one.stages[0], three.stages[0])
    assert few.held_out[0] == many.held_out[0]


def test_refining_a_good_model_costs_no_class_its_dice_whatever_form_its_output_has():
    def example():
        labels = regions(random, (64, 64), 2, 7)
        labels[random.integers(10, 50) + np.arange(2)] = 2
        for y, x in random.integers(2, 60, (3, 2)):
            labels[y : y + 3, x : x + 3] = 3
        noise = gaussian_filter(random.normal(size=(64, 64, 4)), (1.5, 1.5, 0))
        image = np.uint8(100 + 8 * labels + random.normal(0, 20, labels.shape))
        return image, labels, np.float32(6 * np.eye(4)[labels] + 1.6 * noise / noise.std())

    def dice(guesses):
        counts = sum(confusion(truth, own, 4) for truth, own in zip(masks[8:], guesses, strict=True))
        return np.array([own["dice"] for own in scores(counts, "abcd")["classes"].values()])

    random = np.random.default_rng(0)
    images, masks, logits = zip(*(example() for _ in range(14)), strict=True)
    config = Config(preset="refine", context={"scales": 5, "sigmas": [8]}, samples=2000)
    model, info = train(KEY, images[:8], masks[:8], config, given=[softmax(own, -1) for own in logits[:8]])
    refined = [label(model, *pair) for pair in zip(images[8:], logits[8:], strict=True)]
    assert (dice(refined) > dice([own.argmax(-1) for own in logits[8:]]) - 1).all()
    assert scores(info.given_confusion, "abcd")["global"] > 95
    posterior = softmax(logits[8], -1)
    for given in (logits[8], 100 * posterior):
        np.testing.assert_allclose(
            predict(model, images[8], given), predict(model, images[8], posterior), atol=1e-3
        )
