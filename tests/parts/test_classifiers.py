import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

from s4tc_jax.classifiers.descent import ecoc_logits
from s4tc_jax.classifiers.forest import as_arrays, probabilities
from s4tc_jax.parts import Classifier, build
from s4tc_jax.scalespace.projection import Features

POINTS = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
PROBLEMS = {
    "planes": POINTS[:, :3].argmax(1),
    "band": (abs(POINTS[:, 0]) > 0.67).astype(int),  # additive, but not linear
    "quadrants": (POINTS[:, 0] * POINTS[:, 1] > 0).astype(int),  # not additive
}


def fitted(labels, penalty=1e-4, **settings):
    classifier, rows = build(Classifier, settings), np.arange(2000)
    return classifier, classifier.fit(
        jax.random.key(0), jnp.asarray(POINTS), labels, rows, labels.max() + 1, penalty
    )


@pytest.mark.parametrize(
    ("kind", "solves", "fails"),
    [
        ("linear", "planes", "band"),
        ("intersection", "band", "quadrants"),
        ("fourier", "quadrants", None),
        ("mlp", "quadrants", None),
    ],
)
def test_each_classifier_learns_what_its_form_allows(kind, solves, fails):
    def accuracy(labels):
        classifier, params = fitted(labels, kind=kind, rate=0.03)
        return (
            classifier.logits(params, Features.table(POINTS[2000:])).argmax(1) == labels[2000:].astype("i4")
        ).mean()

    assert accuracy(PROBLEMS[solves]) > 0.92
    assert fails is None or accuracy(PROBLEMS[fails]) < 0.7


def test_the_linear_stage_reaches_liblinears_optimum():
    labels, penalty = PROBLEMS["planes"], 0.05
    _, params = fitted(labels, penalty, kind="linear", rate=0.05, epochs=100)
    svm = LinearSVC(C=1 / (2000 * penalty), intercept_scaling=100).fit(
        np.tanh(POINTS[:2000] / 2), labels[:2000]
    )
    np.testing.assert_allclose(params["weights"], svm.coef_.T, atol=0.02)


def test_the_ramps_give_the_intersection_kernel_at_the_knots():
    knots = np.array([1e-6, 0.25, 0.5, 0.75, 1 - 1e-6])
    ramps = np.stack(build(Classifier, {"kind": "intersection"}).ramps(np.log(knots / (1 - knots))), 1)
    ramps -= ramps[0]
    np.testing.assert_allclose(ramps @ ramps.T / 4, np.minimum.outer(knots, knots), atol=1e-5)


def test_fourier_features_give_the_gaussian_kernel():
    fourier = build(Classifier, {"kind": "fourier", "waves": 20000, "gamma": 1})
    lifted = fourier.lift(fourier.initial(jax.random.key(0), 4, 2), Features.table(POINTS[:9]))
    np.testing.assert_allclose(lifted @ lifted.T * 2 / 20000, rbf_kernel(POINTS[:9], gamma=1 / 4), atol=0.04)


def test_ecoc_logits_are_scaled_distances_to_the_codes():
    distances = np.linalg.norm(POINTS[:5, None] - (2 * np.eye(4) - 1), axis=-1)
    np.testing.assert_allclose(ecoc_logits(POINTS[:5]), -np.log(4) / 2 * distances, rtol=1e-5)


def test_the_forest_equals_scikit_learn():
    labels = np.array([0, 1, 3])[PROBLEMS["planes"]]  # class 2 is absent
    forest = RandomForestClassifier(15, min_samples_leaf=2, random_state=0).fit(POINTS[:2000], labels[:2000])
    tree = forest.estimators_[0].tree_
    on_thresholds = np.repeat(tree.threshold[:, None], 4, 1).astype(np.float32)
    rows = np.concatenate([POINTS[2000:], on_thresholds])
    ours = jax.jit(lambda params, x: probabilities(params, Features.table(x)))(as_arrays(forest, 4), rows)
    np.testing.assert_allclose(ours[:, [0, 1, 3]], forest.predict_proba(rows), atol=1e-6)
    assert not ours[:, 2].any()

    wanted = np.arange(len(rows)) % 7 == 0
    some = probabilities(
        as_arrays(forest, 4), Features.table(jnp.asarray(rows))._replace(wanted=jnp.asarray(wanted))
    )
    np.testing.assert_allclose(some[wanted], ours[wanted], atol=1e-6)
