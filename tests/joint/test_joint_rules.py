"""What joint training decides from the data. Nothing here trains."""

from dataclasses import dataclass
from operator import itemgetter

import jax
import numpy as np
import optax
import pytest
from sklearn.metrics import cohen_kappa_score

from s4tc_jax import Config
from s4tc_jax.context import Jet
from s4tc_jax.data.arrays import array_dataset
from s4tc_jax.errors import InputError
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.metrics import confusion
from s4tc_jax.parts import FeatureSet
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, downsample
from s4tc_jax.training import joint
from s4tc_jax.training.joint.augmentation import augmented, mirrors_of
from s4tc_jax.training.joint.crops import Pool
from s4tc_jax.training.joint.files import File, on_grid
from s4tc_jax.training.joint.options import joint_options
from s4tc_jax.training.joint.plan import chords, plan_for
from s4tc_jax.training.joint.scribbles import fenced_background, fill_background
from s4tc_jax.training.joint.validation import Review, hold_out, symmetries, tiles_of, undecided
from s4tc_jax.training.problem import problem_of
from s4tc_jax.training.train import method_for

RANDOM = np.random.default_rng(0)


def checkered(space, square, files=2, **options):
    """A problem whose images show their own masks."""
    mask = (
        sum(
            own // side
            for own, side in zip(np.indices(space), np.broadcast_to(square, len(space)), strict=True)
        )
        % 2
    )
    config = Config(intensity="8-bit", **options)
    dataset = array_dataset([np.uint8(255 * mask)] * files, [mask] * files, None, None, config.spacing)
    return problem_of(dataset, config), config


def cropped(problem, plan, pixels=None):
    """The files, and eight batches of their patches."""
    architecture, geometry = plan.architecture, plan.architecture.geometry
    stored = {part: {} for part in architecture.features if part.cached}
    extractor = FeatureExtractor(architecture, stored, pixels=pixels, widest=1)
    files = [on_grid(RANDOM, extractor, own, ArrayStore(0)) for own in problem.examples]
    crops = Pool.of(RANDOM, files, 2, 1).draw(RANDOM, plan, 8, np.ones(2), mirrors_of(geometry))
    return files, jax.device_get(jax.jit(jax.vmap(lambda own: augmented(own, geometry, plan.crop)))(crops))


def planned(*data, **options):
    problem, config = checkered(*data, **options)
    return plan_for(problem, joint_options(config)[0])


@pytest.mark.parametrize(
    "options",
    [{}, {"stages": 2, "context": Jet(order=1, scales=3), "optimizer": optax.adam(1e-3), "effort": 2}],
)
def test_joint_training_is_the_default(options):
    assert method_for(*checkered((128, 128), 8, **options)) is joint


@pytest.mark.parametrize(
    "options",
    [
        {"samples": 100},
        {"classifier": "forest"},
        {"folds": 2},
        {"grid": 2},
        {"context": "icf"},
        {"features": "local"},
        {"context": {"scales": 9}},
    ],
)
def test_an_option_of_the_papers_method_chooses_it(options):
    assert method_for(*checkered((128, 128), 8, **options)) is not joint


def test_little_paint_is_not_trained_jointly_unless_asked():
    assert method_for(*checkered((32, 32), 8)) is not joint
    assert method_for(*checkered((32, 32), 8, training="joint")) is joint


def test_options_that_cannot_be_used_are_named():
    unused = joint_options(Config(training="joint", samples=9, features="local", classifier="forest"))[1]
    assert unused == ["samples", "features.coordinates", "classifier=forest"]


def test_chords_are_the_lengths_of_runs():
    np.testing.assert_allclose(chords(checkered((24, 40), (3, 10))[0]), [[3, 3], [10, 10]])


def test_large_objects_get_a_coarser_grid_and_a_longer_reach():
    small, large = (planned((512, 512), square).architecture for square in (8, 128))
    assert (small.geometry.grid, large.geometry.grid) == (1, 4)
    assert large.stencil.scales == small.stencil.scales + 2


def test_thick_slices_are_set_apart_by_their_spacing_or_else_by_their_labels():
    for options, square, spanned in [
        ({"spacing": (5, 1, 1)}, 8, (1, 2)),
        ({"spacing": (2, 1, 1)}, 8, (0, 1, 2)),
        ({}, (8, 8, 2), (0, 1)),
        ({}, 8, (0, 1, 2)),
    ]:
        assert planned((32, 32, 32), square, **options).architecture.geometry.spanned == spanned


def test_effort_multiplies_the_steps_and_small_data_gets_fewer():
    usual = planned((64, 64), 8).steps
    assert planned((64, 64), 8, effort=3).steps == 3 * usual < planned((512, 512), 8).steps


def test_a_reach_past_the_images_is_refused():
    with pytest.raises(InputError, match=r"context\.scales=9"):
        planned((32, 32), 8, context=Jet(scales=9))


@pytest.mark.parametrize(
    ("space", "square", "options"),
    [
        ((300,), 30, {}),
        ((1, 70), 10, {}),
        ((3, 2), 1, {}),
        ((201, 150), 40, {"grid": 2}),
        ((9, 60, 60), 20, {"spacing": (2, 1, 1)}),
    ],
)
def test_crops_keep_images_and_labels_together(space, square, options):
    problem, config = checkered(space, square, **options)
    plan = plan_for(problem, joint_options(config)[0])._replace(jitter=0)
    files, (images, labels, _) = cropped(problem, plan)
    assert (labels >= 0).any(tuple(range(2, labels.ndim))).all()
    assert ((images[..., 0] > 0.5) == labels)[labels >= 0].mean() > (0.97 if square > 1 else 0.7)
    tiles = tiles_of(RANDOM, files, plan)
    assert sum((own >= 0).sum() for _, own, _ in tiles) == 2 * np.prod(files[0].space)
    assert all(((image[..., 0] > 0.5) == own)[own >= 0].mean() > 0.97 for image, own, _ in tiles)


@dataclass(frozen=True)
class Averages(FeatureSet):
    """The image on two coarse levels, as if that were slow to find."""

    cached = True

    def ops(self, geometry, params):
        return [FeatureOp(lambda values: values, level, level, 0) for level in (2, 8)]


@pytest.mark.parametrize(("space", "pixels"), [((150, 203), None), ((203, 150), 96**2), ((500,), None)])
def test_stored_maps_stay_aligned_with_the_image(space, pixels):
    """A ramp's averages and interpolations are exact, so a shift of part of a pixel would show."""
    ramp = np.float32(sum(own / 256 for own in np.indices(space)))
    mask = np.indices(space).sum(0) // 9 % 2
    config = Config(features=[Averages()], intensity="fixed")
    problem = problem_of(array_dataset([ramp] * 2, [mask] * 2, None, None, None), config)
    plan = plan_for(problem, joint_options(config)[0])._replace(jitter=0)
    geometry = plan.architecture.geometry
    files, crops = cropped(problem, plan, pixels)
    pixel = float(np.ptp(files[0].image()[:2], 0).mean())
    batches = [jax.tree.map(itemgetter(own), crops) for own in np.ndindex(crops.labels.shape[:2])]
    for image, labels, (maps,) in batches + tiles_of(RANDOM, files, plan):
        for own in maps:
            inside = downsample(np.float32(labels >= 0)[..., None], geometry, 1, own.level) == 1
            errors = abs(own.values - downsample(image, geometry, 1, own.level))[inside]
            assert np.median(errors) < 0.2 * pixel


def blurry(files, shift=0, thin=True, **options):
    """Bars whose given posterior has slipped a pixel, and that in `shift` rows is simply wrong."""
    mask = np.int16(np.indices((208, 208))[1] % 104 < (4 if thin else 52))
    given = np.eye(2, dtype="f4")[np.roll(mask, 1, 1)]
    given[:shift] = given[:shift, :, ::-1]
    config = Config(intensity="8-bit", **options)
    posteriors = None if options["preset"] == "pretrained" else [given] * files
    dataset = array_dataset([np.uint8(255 * mask)] * files, [mask] * files, posteriors, None, None)
    return problem_of(dataset, config), config


@pytest.mark.parametrize(
    ("options", "jointly"),
    [
        ({"preset": "refine", "effort": 2}, True),
        (
            {
                "preset": "pretrained",
                "features": {"dinov2": {"patch": 8}, "local": {"scales": 3, "components": 3}},
            },
            True,
        ),
        ({"preset": "refine", "shift": 20}, False),
        ({"preset": "refine", "stages": 3}, False),
        ({"preset": "refine", "training": "stagewise"}, False),
        ({"preset": "pretrained", "thin": False}, False),
        ({"preset": "pretrained", "files": 20}, False),
    ],
)
def test_a_preset_trains_jointly_where_there_are_edges_to_learn(options, jointly):
    problem, config = blurry(**{"files": 100} | options)
    assert (method_for(problem, config) is joint) == jointly
    if jointly:
        settled, unused = joint_options(Config.from_settings(config.settings()))
        assert not unused and settled.features[1:] == config.features[:1] and settled.effort == config.effort
        assert plan_for(problem, settled).batch > planned((208, 208), 4).batch


def test_held_out_files_leave_most_of_every_class_to_train_on():
    counts = np.ones((20, 3), int)
    counts[:, 2] = np.arange(20) == 7
    for seed in range(10):
        held = hold_out(np.random.default_rng(seed), counts, 1)
        assert 3 <= held.sum() <= 4 and not held[7]
    assert not hold_out(RANDOM, counts[:2], 1).any()


def test_a_reviews_kappa_is_scikit_learns_for_the_median_class():
    truth, noise = RANDOM.choice(3, (2, 500), p=[0.6, 0.3, 0.1])
    guess = np.where(RANDOM.random(500) < 0.3 * truth, noise, truth)
    found = Review.blank(1, 4)._replace(confusions=confusion(truth, guess, 4)[None])
    kappas = [cohen_kappa_score(truth == label, guess == label) for label in range(3)]
    assert found.kappa == pytest.approx(np.median(kappas))


def test_mirrors_that_pass_narrowly_are_left_for_a_better_model():
    assert undecided(np.array([1.25, 1.27, 1.09]))
    assert not undecided(np.array([1.02, 1.13, 1.0])) and not undecided(np.array([1.9, 1.25, 1.0]))


def test_a_slight_cost_bars_a_mirror_only_in_oriented_data():
    assert symmetries(np.array([1.1, 1.2, 1.0])).all()
    assert symmetries(np.array([2.0, 1.2, 1.0])).tolist() == [False, False, True]
    assert symmetries(np.array([1.04, 1.01]), informed=True).tolist() == [False, True]


def scribbled(centre):
    """A dab of class 1 within a ring of class 0."""
    distances = np.hypot(*(np.indices((96, 96)) - np.reshape(centre, (2, 1, 1))))
    labels = np.int16(np.select([distances < 3, abs(distances - 12) < 0.6], [1, 0], -1))
    return File(lambda: None, lambda: labels, labels.shape, [], labels.shape, (0, 0)), distances


def test_only_what_lies_beyond_a_fence_of_background_is_filled():
    geometry, (files, distances) = (
        Geometry((1, 1), 1, 2),
        zip(*map(scribbled, RANDOM.integers(40, 56, (6, 2))), strict=True),
    )
    assert fenced_background(files, geometry) == 0
    before = files[0].labels().copy()
    fill_background(RANDOM, files[0], geometry, 0)
    filled = files[0].labels() != before
    assert filled.sum() > 500 and distances[0][filled].min() > 11 and not files[0].labels()[filled].any()


def test_strokes_that_may_mark_only_some_objects_are_left_alone():
    anywhere = [scribbled(own)[0] for own in [(15, 15), (15, 80), (80, 15), (80, 80), (48, 48)]]
    assert fenced_background(anywhere, Geometry((1, 1), 1, 2)) is None
    unfenced = [scribbled((48, 48))[0] for _ in range(5)]
    for file in unfenced:
        file.labels()[:48] = np.where(file.labels()[:48] == 0, -1, file.labels()[:48])
    assert fenced_background(unfenced, Geometry((1, 1), 1, 2)) is None


@pytest.mark.parametrize(("air", "least", "most"), [(40, 1, 1), (-1000, 0.05, 0.2)])
def test_the_air_in_a_scan_does_not_set_the_jitter(air, least, most):
    mask = np.zeros((32, 32, 32), int)
    mask[14:, 8:24] = 1
    scan = np.random.default_rng(0).normal(40 + 60 * mask, 15)
    scan[:10] += air - 40
    problem = problem_of(array_dataset([scan] * 2, [mask] * 2, None, None, None), Config())
    assert least <= plan_for(problem, joint_options(Config())[0]).jitter <= most
