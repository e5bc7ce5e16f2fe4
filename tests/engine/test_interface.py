"""The public calls, their options, and parts from elsewhere."""

import subprocess
import sys
from dataclasses import dataclass

import jax
import numpy as np
import optax
import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from sklearn.base import clone

import s4tc_jax
from s4tc_jax import (
    Config,
    InputError,
    Segmenter,
    init,
    label,
    load,
    loss,
    predict_stages,
    register,
    save,
    train,
)
from s4tc_jax.classifiers import Forest, Linear, Mlp
from s4tc_jax.classifiers.optimizer import Optimizer, optimizers, transformation
from s4tc_jax.cli.groups import opened, store_defaults
from s4tc_jax.context import Jet, MsSsl
from s4tc_jax.features import Coordinates, FeatureSet, Given, Local
from s4tc_jax.scalespace.pyramid import FeatureOp
from s4tc_jax.training.presets import HOME, choices

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
MASKS = [np.where(np.roll(np.arange(256) // 32 % 2, 11 * i), 42, 7).astype(np.uint8) for i in range(4)]
IMAGES = [np.float32(mask + RANDOM.normal(0, 20, 256))[:, None] for mask in MASKS]
SMALL = {"features": [Local(2)], "stages": 2, "samples": 200}


def composed(*overrides):
    store_defaults(list(overrides))
    with initialize_config_dir(str(HOME / "conf"), version_base="1.3"):
        settings = compose("config", opened(["data=folder", *overrides]))
    return Config.from_settings(OmegaConf.to_container(settings, resolve=True))


def test_the_public_names_load_without_hydra_or_wandb():
    names = "Config InputError Model Segmenter denoise init invert_channel keep_freed_memory label load loss"
    assert (
        sorted(s4tc_jax.__all__) == f"{names} predict predict_stages register save taylor_jet train".split()
    )
    code = "import sys; sys.modules.update(hydra=None, omegaconf=None, wandb=None); from s4tc_jax import *"
    subprocess.run([sys.executable, "-c", f"{code}; Config(preset='best')"], check=True)


@pytest.mark.parametrize("preset", [None, *choices("preset")])
def test_python_and_the_command_line_have_the_same_defaults_and_presets(preset):
    config = Config(preset=preset)
    assert composed(*[f"preset={preset}"] * bool(preset)).settings() == config.settings()
    assert Config.from_settings(config.settings()).settings() == config.settings()
    assert Segmenter(preset=preset).config() == config


@pytest.mark.parametrize(
    ("options", "overrides", "name", "expected"),
    [
        ({"context": {"order": np.int64(1)}}, "context.order=1", "context", Jet(order=1)),
        ({"context": "ms_cm"}, "context=ms_cm", "context", MsSsl(centre=False)),
        ({"classifier": "forest"}, "classifier=forest", "classifier", Forest()),
        ({"classifier": {"hidden": 8}}, "classifier.hidden=8", "classifier", Mlp(hidden=8)),
        ({"features": {"given": {}}}, "features=given features.local=null", "features", (Given(),)),
        (
            {"features": [Local(2), "coordinates"]},
            "features.local.scales=2",
            "features",
            (Local(2), Coordinates()),
        ),
        (
            {"optimizer": {"kind": "radam", "rate": 0.1}},
            "optimizer=radam optimizer.rate=0.1",
            "optimizer",
            Optimizer("radam", 0.1),
        ),
        ({"preset": "best", "grid": np.int64(1)}, "preset=best grid=1", "grid", 1),
        ({"preset": "best", "prior": None}, "preset=best prior=null", "prior", None),
    ],
)
def test_an_option_means_the_same_in_python_and_as_an_override(options, overrides, name, expected):
    assert getattr(Config(**options), name) == getattr(composed(*overrides.split()), name) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": 1.5}, "stages must be"),
        ({"context": {"orders": 1}}, "no setting orders"),
        ({"classifier": "jet"}, "unknown kind 'jet'"),
        ({"context": {"_target_": "nowhere.Mine"}}, "nowhere"),
        ({"context": {"_target_": "os.getcwd"}}, "not a dataclass"),
        ({"optimizer": {"kind": "adam", "b3": 1}}, "b3"),
        ({"preset": "../config"}, "preset must be one of"),
    ],
)
def test_an_impossible_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Config(**options)


def test_every_optimizer_is_built_and_a_schedule_sets_the_rate():
    default, ones = Optimizer("adam", 0.5, "cosine"), {"w": np.ones((2, 2), "f4")}
    assert {"adamw", "lion", "muon", "sgd"} < optimizers().keys()
    for kind in optimizers():
        own = transformation(Optimizer(kind), default, 9)
        jax.eval_shape(lambda own=own: own.update(ones, own.init(ones), ones))
    ramp = {"kind": "linear_schedule", "init_value": 3.0, "end_value": 1.0, "transition_steps": 2}
    for schedule, rates in [(None, [0.5, 0.25]), ("constant", [0.5, 0.5]), (ramp, [3, 2])]:
        own = transformation(Optimizer.from_settings({"kind": "sgd", "schedule": schedule}), default, 2)
        first, state = own.update(ones, own.init(ones))
        np.testing.assert_allclose(
            [-first["w"][0, 0], -own.update(ones, state)[0]["w"][0, 0]], rates, atol=1e-6
        )


def test_training_uses_the_given_optimizer():
    frozen, learned = (
        train(KEY, IMAGES, MASKS, Config(**SMALL, classifier=Linear(), optimizer=own))[0]
        for own in (optax.sgd(0.0), optax.adam(3e-3))
    )
    assert not frozen.stages[-1].params["weights"].any()
    assert (label(learned, IMAGES[0]) == MASKS[0]).mean() > 0.9
    with pytest.raises(InputError, match="not fitted by an optimizer"):
        train(KEY, IMAGES, MASKS, Config(**SMALL, classifier="forest", optimizer="adam"))


def test_a_loop_of_ones_own_learns_and_ignores_void():
    model = init(KEY, IMAGES, MASKS, Config(**SMALL))
    mask = np.where(np.arange(256) % 3, MASKS[0], np.uint8(255))
    posteriors = np.asarray(predict_stages(model, IMAGES[0]))[:, np.arange(256), MASKS[0] // 42]
    assert loss(model, IMAGES[0], mask) == pytest.approx(-np.log(posteriors[:, mask < 255]).mean(), rel=1e-4)
    assert loss(model, IMAGES[0], np.full(256, -1)) == 0

    @jax.jit
    def step(model, image, mask):
        return jax.tree.map(lambda own, slope: own - 0.03 * slope, model, jax.grad(loss)(model, image, mask))

    for i in range(200):
        model = step(model, IMAGES[i % 3], MASKS[i % 3])
    assert (label(model, IMAGES[3]) == MASKS[3]).mean() > 0.9


@dataclass(frozen=True)
class Squares(FeatureSet):
    power: int = 2

    def ops(self, geometry, params):
        return [FeatureOp(lambda image: image**self.power, geometry.grid, geometry.grid, 0)]


@register
@dataclass(frozen=True)
class Negated(Jet):
    order: int = 0

    def ops(self, geometry, params):
        return [
            op._replace(apply=lambda field, op=op: -op.apply(field)) for op in super().ops(geometry, params)
        ]


@register
@dataclass(frozen=True)
class Wide(Mlp):
    hidden: int = 9


def test_outside_parts_train_and_load_only_where_they_are_registered(tmp_path):
    model, _ = train(KEY, IMAGES, MASKS, Config([Squares()], Negated(), Wide(), stages=2, samples=200))
    with pytest.raises(InputError, match="Squares cannot be saved"):
        save(model, tmp_path / "model")
    targets = {"features.squares": "Squares", "context": "Negated", "classifier": "Wide"}
    config = composed(
        *(f"{part}._target_={__name__}.{name}" for part, name in targets.items()), "context.scales=3"
    )
    assert (config.features[-1], config.context, config.classifier) == (Squares(), Negated(0, 3), Wide())
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").architecture == model.architecture
    assert (label(load(tmp_path / "model"), IMAGES[0]) == MASKS[0]).mean() > 0.9
    code = "import s4tc_jax; s4tc_jax.load('model')"
    elsewhere = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert f"unknown kind '{__name__}.Squares'" in elsewhere.stderr


def test_the_estimator_takes_nested_parameters_and_comes_back_from_its_file(tmp_path):
    segmenter = Segmenter(context=Jet(scales=3), samples=200, seed=np.int64(3))
    segmenter.set_params(context__order=1, features__local__scales=2, classifier__hidden=8, stages=2)
    assert clone(segmenter).get_params()["context__order"] == 1
    segmenter.fit(IMAGES, MASKS).save(tmp_path / "model")
    again = Segmenter.load(tmp_path / "model")
    architecture = again.model_.architecture
    assert (architecture.features[0], architecture.stencil, architecture.classifier) == (
        Local(2),
        Jet(1, 3),
        Mlp(hidden=8),
    )
    assert (again.config().stages, again.classes_.tolist()) == (2, [7, 42])
    np.testing.assert_array_equal(again.predict(IMAGES), segmenter.predict(IMAGES))
    with pytest.raises(ValueError, match="stagez"):
        segmenter.set_params(stagez=1)
