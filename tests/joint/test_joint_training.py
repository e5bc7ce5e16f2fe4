"""Joint training from end to end, on problems that a small model solves in moments."""

from dataclasses import replace
from unittest import mock

import jax
import numpy as np
import optax
import pytest

from s4tc_jax import Config, init, label, load, loss, predict, predict_stages, save, train
from s4tc_jax.context import Messages
from s4tc_jax.data.arrays import array_dataset
from s4tc_jax.inference.labelling import Labeller, model_input
from s4tc_jax.inference.shapes import Shapes
from s4tc_jax.training.joint.augmentation import Patch
from s4tc_jax.training.joint.validation import review
from s4tc_jax.training.monitor import Monitor
from s4tc_jax.training.problem import Workspace
from s4tc_jax.training.train import fit_dataset

OPTIMISED = True
KEY = jax.random.key(0)
CONFIG = Config(stages=2, context=Messages(scales=4, width=16))


def traces(seed, lengths):
    """Class 1 runs from a pulse up to the next pulse down, which needs context and has a direction."""
    random, images, masks = np.random.default_rng(seed), [], []
    for length in lengths:
        pulses = np.zeros(length, int)
        for start in range(16, length - 48, 60):
            start += random.integers(8)
            pulses[[start, start + random.integers(20, 28)]] = 1, -1
        images.append(np.float32(pulses + np.roll(pulses, 1) + random.normal(0, 0.05, length)))
        masks.append(pulses.cumsum())
    return images, masks


DATA = traces(0, [200, 230, 256, 256, 250, 256])


class Recorder(Monitor):
    def __init__(self, killed_after=None):
        self.notes, self.logs, self.killed_after = [], [], killed_after

    def note(self, text):
        self.notes.append(text)

    def log(self, values):
        self.logs.append(values)
        if values.get("step") == self.killed_after is not None:
            raise KeyboardInterrupt


@pytest.fixture(scope="module", autouse=True)
def _on_a_small_scale():
    with mock.patch.multiple("s4tc_jax.training.joint.fitting", ORIENTED_BY=0, LOGGED=1, SAVED=3):
        yield


@pytest.fixture(scope="module")
def trained():
    monitor = Recorder()
    return *train(KEY, *DATA, CONFIG, monitor=monitor), monitor


def alike(first, second):
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def test_context_solves_what_the_first_stage_cannot(trained):
    (model, info, _), ((image,), (mask,)) = trained, traces(1, [256])
    first, last = (np.asarray(predict_stages(model, image)).argmax(-1) == mask).mean(1)
    assert first < 0.9 and last > 0.98
    assert info.training == "joint"
    assert info.held_out[0]["global"] < 90 and info.held_out[1]["global"] > 97


def test_a_direction_is_noticed_and_an_easy_problem_ends_early(trained):
    notes, logs = " ".join(trained[2].notes), [own for own in trained[2].logs if "loss" in own]
    assert "Mirror images to train on: none" in notes and "training ends at step" in notes
    assert logs[-1]["loss"] < logs[0]["loss"] and logs[-1]["rate"] < max(own["rate"] for own in logs)


def test_mirrors_are_not_judged_by_a_model_that_has_learned_nothing_yet():
    late, monitor = optax.adam(lambda step: 1e-2 * (step >= 65)), Recorder()
    train(KEY, *DATA, replace(CONFIG, optimizer=late), monitor=monitor)
    assert "Mirror images to train on: none." in monitor.notes


def test_the_key_settles_the_model_and_nothing_compiles_twice(trained, compiled):
    assert alike(train(KEY, *DATA, CONFIG)[0], trained[0])
    assert not alike(train(jax.random.key(1), *DATA, CONFIG)[0], trained[0])
    assert not compiled


def test_a_killed_run_resumes_to_the_same_model(trained, tmp_path):
    dataset, path, again = array_dataset(*DATA, None, None, None), tmp_path / "checkpoint", Recorder()
    with pytest.raises(KeyboardInterrupt):
        fit_dataset(KEY, dataset, CONFIG, Workspace(Recorder(killed_after=80), checkpoint=path))
    model, info = fit_dataset(KEY, dataset, CONFIG, Workspace(again, checkpoint=path))
    assert "Resuming after step 60." in again.notes and min(own.get("step", 999) for own in again.logs) > 60
    assert alike(model, trained[0]) and alike(info.confusions, trained[1].confusions)
    other = Recorder()
    fit_dataset(jax.random.key(1), dataset, CONFIG, Workspace(other, checkpoint=path))
    assert not any("Resuming" in note for note in other.notes)


def test_a_saved_model_labels_in_tiles_as_it_does_whole(trained, tmp_path):
    save(trained[0], tmp_path / "model.safetensors")
    model, ((image,), _) = load(tmp_path / "model.safetensors"), traces(2, [1000])
    whole = np.asarray(predict(trained[0], image))
    np.testing.assert_allclose(
        Labeller(model, pixels=256).posterior(model_input(model, image)), whole, atol=1e-4
    )


def test_one_image_of_thick_slices_and_many_channels_trains_with_any_optimizer():
    random = np.random.default_rng(0)
    mask = random.integers(2, size=(3, 4, 4)).repeat(4, 1).repeat(4, 2)
    image = np.float32(random.normal(0, 1, (*mask.shape, 20)) + mask[..., None])
    config = Config(stages=2, context=Messages(1, 1, 8), optimizer=optax.adam(1e-2), spacing=(8, 1, 1))
    model, info = train(KEY, [image], [mask], config)
    assert not info.confusions
    changed = np.concatenate([image[:2], image[2:, ::-1]])
    labels = label(model, image)
    assert (labels == mask).mean() > 0.97
    np.testing.assert_array_equal(label(model, changed)[:2], labels[:2])


def test_a_refiner_moves_edges_to_the_images_and_keeps_what_only_the_given_model_knows():
    def example():
        edges = np.sort(random.choice(np.arange(16, 256, 16), 8, replace=False)) + random.integers(-3, 4, 8)
        runs, classes = np.searchsorted(edges, np.arange(256)), random.integers(1, 3, 9).cumsum() % 3
        slipped = np.searchsorted(edges + random.integers(-3, 4, 8), np.arange(256))
        return np.float32(runs % 2), classes[runs], np.float32(0.05 + 0.85 * np.eye(3)[classes[slipped]])

    random = np.random.default_rng(0)
    images, masks, given = zip(*(example() for _ in range(30)), strict=True)
    config = Config(features={"given": {}}, stages=2, context=Messages(scales=3, width=16), effort=0.3)
    model, info = train(KEY, images[:20], masks[:20], replace(config, training="joint"), given=given[:20])
    after = np.mean([label(model, images[i], given[i]) != masks[i] for i in range(20, 30)])
    assert after < 0.3 * np.mean(np.argmax(given[20:], -1) != masks[20:])
    assert info.given_confusion.trace() < info.confusions[-1].trace()


def test_a_refiner_that_would_do_harm_leaves_the_given_labels_alone():
    random = np.random.default_rng(0)
    mask = random.integers(2, size=500)
    image, given = random.random((500, 1), np.float32), np.float32(0.3 + 0.4 * np.eye(2)[mask])
    config = Config(features={"given": {}}, training="joint", stages=1)
    model = init(KEY, [image], [mask], config, given=[given])
    (stage,) = model.stages
    biased = stage._replace(params=stage.params | {"head_bias": np.float32([9, 0, 9, 0])})
    found = review(replace(model, stages=(biased,)), [Patch(np.hstack([image, given]), np.int16(mask), [])])
    np.testing.assert_array_equal(found.confusions[0], found.given)
    assert found.given.trace() == 500 and found.sharpness[0] * 9 < found.trust[0] * np.log(0.7 / 0.3)


def test_pretrained_features_are_stored_for_training_and_the_model_file_is_enough(network, tmp_path):
    masks = [np.roll(np.indices((40, 56))[1] // 28, 11 * i, -1) for i in range(4)]
    images = [np.uint8(40 + 160 * mask) for mask in masks]
    features = {"dinov2": {"weights": str(network)}}
    with mock.patch("s4tc_jax.classifiers.residual.HIDDEN", 64):  # as the network is narrower than DINOv2
        model, _ = train(
            KEY, images, masks, Config(features=features, training="joint", stages=1, effort=0.3)
        )
    assert model.stages[0].params["hidden16"].shape == (128, 64)
    save(model, tmp_path / "model")
    posterior = np.asarray(predict(model := load(tmp_path / "model"), images[1]))
    assert (posterior.argmax(-1) == masks[1]).mean() > 0.97
    np.testing.assert_allclose(Labeller(model).posterior(model_input(model, images[1])), posterior, atol=5e-3)


def test_an_untrained_volume_model_has_a_gradient_for_every_weight():
    mask = np.indices((8, 8, 8)).sum(0) // 6 % 2
    image = np.float32(mask + np.random.default_rng(0).normal(0, 0.1, mask.shape))
    model = init(KEY, [image], [mask], Config(stages=2, context=Messages(1, 2, 8)))
    slopes = jax.jit(jax.grad(loss))(model, image, mask)
    assert all(
        np.abs(own).max() > 0 for own in jax.tree.leaves([(s.params, s.context) for s in slopes.stages])
    )


@pytest.mark.parametrize(("space", "grid"), [((150,), 1), ((40, 50), 1), ((70, 96), 2), ((12, 20, 16), 1)])
def test_a_larger_shape_changes_no_posterior(space, grid, monkeypatch):
    random = np.random.default_rng(0)
    image, mask = random.random(space, np.float32), random.integers(3, size=space)
    model = init(
        jax.random.key(0), [image], [mask], Config(training="joint", grid=grid, stages=2, void="none")
    )
    expected = np.asarray(predict(model, image))
    monkeypatch.setattr(
        Shapes, "holding", lambda self, window: tuple(np.add(window, 2 * self._units).tolist())
    )
    np.testing.assert_allclose(Labeller(model).posterior(model_input(model, image)), expected, atol=1e-5)
    assert (label(model, image) == expected.argmax(-1)).mean() > 0.999


@pytest.mark.parametrize("seed", range(5))
def test_many_sizes_share_few_shapes_and_a_common_size_gets_its_own(seed):
    shapes = Shapes((16, 16))
    windows = list(map(tuple, (32 * np.random.default_rng(seed).integers(8, 24, (30, 2))).tolist()))
    chosen = list(map(shapes.holding, windows))
    assert (np.array(chosen) >= windows).all()
    assert len(set(chosen)) <= 4
    assert [shapes.holding((224, 224)) for _ in range(500)][-1] == (224, 224)
