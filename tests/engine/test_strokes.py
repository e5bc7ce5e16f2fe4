"""The quick fit to a few strokes."""

import pickle
from unittest import mock

import jax
import numpy as np
import pytest
import scipy

from s4tc_jax import Config, InputError, Segmenter, init, label, load, predict, train
from s4tc_jax.data.arrays import array_dataset
from s4tc_jax.data.sets import folder
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.inference import extractor
from s4tc_jax.training import strokes
from s4tc_jax.training.problem import problem_of
from s4tc_jax.training.train import fit_dataset, method_for

OPTIMISED = True
KEY = jax.random.key(0)


def scene(seed, space=(96, 96)):
    """Classes 1 to 3, which a threshold on single pixels gets right seven times in ten."""
    random = np.random.default_rng(seed)
    truth = regions(random, space, 3, 8) + 1
    return (20 + 50 * truth + random.normal(0, 30, space)).clip(0, 255).astype(np.uint8), truth


def paint(truth, count):
    """So many dabs for each class, on 0. More add to fewer."""
    mask = np.zeros_like(truth)
    for value in np.unique(truth):
        centres = np.zeros(truth.shape, bool)
        centres[tuple(np.random.default_rng(value).permutation(np.argwhere(truth == value))[:count].T)] = True
        mask[scipy.ndimage.binary_dilation(centres, iterations=2) & (truth == value)] = value
    return mask


IMAGE, TRUTH = scene(0)


@pytest.fixture(scope="module")
def fitted():
    return Segmenter(void=0).fit([IMAGE], [paint(TRUTH, 6)])


def test_a_few_dabs_label_this_image_and_the_next_and_earn_no_score(fitted):
    other, truth = scene(1)
    assert fitted.score([IMAGE], [TRUTH]) > 0.88
    assert fitted.score([other], [truth]) > 0.88
    assert (fitted.info_.training, fitted.info_.held_out) == ("strokes", [])


def test_a_stack_is_taken_slice_by_slice(fitted):
    slices = [scene(seed)[0] for seed in range(5)]
    np.testing.assert_array_equal(fitted.predict_proba([np.stack(slices)])[0], fitted.predict_proba(slices))
    np.testing.assert_array_equal(fitted.predict([np.stack(slices)])[0], fitted.predict(slices))


def test_it_is_an_ordinary_model(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.safetensors")
    np.testing.assert_array_equal(label(load(path), IMAGE), fitted.predict([IMAGE])[0])
    np.testing.assert_allclose(predict(load(path), IMAGE), fitted.predict_proba([IMAGE])[0], atol=1e-3)
    for again in (Segmenter.load(path).set_params(void=0), pickle.loads(pickle.dumps(fitted))):
        posterior = again.fit([IMAGE], [paint(TRUTH, 6)]).predict_proba([IMAGE])
        np.testing.assert_array_equal(posterior, fitted.predict_proba([IMAGE]))
    untrained = init(KEY, [IMAGE], [paint(TRUTH, 6)], Config(void=0))
    assert jax.tree.structure(untrained.stages) == jax.tree.structure(fitted.model_.stages)


def test_more_paint_compiles_nothing_filters_nothing_and_does_no_harm(compiled):
    segmenter = Segmenter(void=0)
    first = segmenter.fit([IMAGE], [paint(TRUTH, 3)]).score([IMAGE], [TRUTH])
    structure = jax.tree.structure(segmenter.model_)
    compiled.clear()
    with mock.patch.object(extractor, "extract", wraps=extractor.extract) as extract:
        scores = [segmenter.fit([IMAGE], [paint(TRUTH, n)]).score([IMAGE], [TRUTH]) for n in (10, 100)]
    assert (compiled, extract.call_count) == ([], 0)
    assert jax.tree.structure(segmenter.model_) == structure
    assert (np.diff([first, *scores]) > 0).all()


def test_pixels_that_change_in_place_get_new_features():
    image = IMAGE.copy()
    segmenter = Segmenter(void=0).fit([image], [paint(TRUTH, 6)])
    image[:] = IMAGE[::-1]
    np.testing.assert_array_equal(segmenter.predict([image])[0], label(segmenter.model_, IMAGE[::-1]))


def test_a_rare_class_that_is_plain_to_see_survives_its_low_share():
    truth = np.ones((96, 96), int)
    truth[:, 48:], truth[20:28, 20:28] = 3, 2
    image = (50 * truth + np.random.default_rng(0).normal(0, 5, truth.shape)).astype(np.uint8)
    (found,) = Segmenter(void=0).fit([image], [paint(truth, 8)]).predict([image])
    assert (found[truth == 2] == 2).mean() > 0.8
    assert (found == truth).mean() > 0.97


def test_volumes_whose_ranges_differ_a_thousandfold():
    scenes = [scene(seed, (24, 24, 24)) for seed in range(3)]
    images = [np.float32(image) * gain for (image, _), gain in zip(scenes, (1, 1000, 30), strict=True)]
    segmenter = Segmenter(void=0).fit(images[:2], [paint(truth, 10) for _, truth in scenes[:2]])
    assert segmenter.score(images[2:], [scenes[2][1]]) > 0.8


def test_a_sequence():
    image, truth = scene(0, (1000,))
    assert Segmenter(void=0).fit([image], [paint(truth, 10)]).score([image], [truth]) > 0.8


@pytest.mark.parametrize(
    ("files", "side", "rows", "options", "quick"),
    [
        (1, 256, 30, {}, True),
        (1, 256, 30, {"effort": 2, "intensity": "fixed"}, True),
        (4, 32, 32, {}, True),
        (1, 256, 256, {}, False),
        (8, 256, 10, {}, False),
        (1, 256, 30, {"stages": 2}, False),
        (1, 256, 30, {"context": {"order": 1}}, False),
        (1, 256, 30, {"classifier": "forest"}, False),
        (1, 256, 30, {"training": "stagewise"}, False),
        (1, 256, 256, {"training": "strokes"}, True),
    ],
)
def test_the_rule(files, side, rows, options, quick):
    mask, config = np.indices((side, side))[1] // (side // 2), Config(**options)
    image, mask[rows:] = np.uint8(100 * mask + 50), -1
    problem = problem_of(array_dataset([image] * files, [mask] * files, None, None, None), config)
    assert (method_for(problem, config) is strokes) == quick


def test_an_option_that_it_cannot_use_is_refused():
    with pytest.raises(InputError, match="no use for stages"):
        train(KEY, [IMAGE], [paint(TRUTH, 6)], Config(training="strokes", stages=3, void=0))


@pytest.mark.data
def test_two_hundred_bands(data):
    (dataset,) = folder.load(data / "salinas_a")
    model, info = fit_dataset(KEY, dataset, Config())
    truth, found = dataset.test[0].labels(), predict(model, dataset.test[0].input().values).argmax(-1)
    assert info.training == "strokes"
    assert (np.asarray(found) == truth)[truth >= 0].mean() > 0.99


@pytest.mark.parametrize("form", ["colours", "one-hot"])
def test_the_score_counts_whole_pixels_in_any_form_of_mask(form):
    table = np.uint8([[99, 0, 0], [99, 99, 0], [99, 99, 99]]) if form == "colours" else np.eye(3, dtype=bool)
    segmenter = Segmenter(training="strokes").fit([IMAGE], [table[TRUTH - 1]])
    right = segmenter.predict_proba([IMAGE])[0].argmax(-1) == TRUTH - 1
    assert segmenter.score([IMAGE], [table[TRUTH - 1]]) == pytest.approx(right.mean(), abs=1e-3)
