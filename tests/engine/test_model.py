"""`predict` and the model file."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from s4tc_jax import InputError, Segmenter, label, load, predict, predict_stages, save
from s4tc_jax.data.dataset import Input
from s4tc_jax.data.sets.scenes import scene
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.io.model_file import coding_of

SCENES = [scene(np.random.default_rng(i), 48) for i in range(8)]
RELEASED = Path(__file__).parent / "released"
IMAGE = SCENES[-1][0][:41, :45]


@pytest.fixture(scope="module")
def segmenter():
    features = {"lab_jet": {}, "sift": {"patches": [24]}, "ab_histogram": {"bins": 5}, "position_prior": {}}
    settings = {
        "context": {"kind": "jet", "scales": 5},
        "classifier": {"kind": "intersection", "penalties": [0.1]},
    }
    return Segmenter(grid=4, samples=200, features=features, **settings).fit(
        *map(list, zip(*SCENES[:6], strict=True))
    )


@pytest.fixture(scope="module")
def model(segmenter):
    return segmenter.model_


def test_one_call_equals_the_stage_by_stage_path(segmenter, model):
    posterior = predict(model, IMAGE)
    assert posterior.shape == (41, 45, 7)
    np.testing.assert_allclose(posterior.sum(-1), 1, atol=1e-5)
    np.testing.assert_allclose(posterior, segmenter.predict_proba([IMAGE])[0], atol=0.01)


def test_predict_compiles_once_for_each_shape(model, compiled):
    for image in (IMAGE[:9, :1], IMAGE[1:10, 1:2], IMAGE[2:11, 2:3]):
        assert np.isfinite(predict(jax.device_get(model), image)).all()
    assert len(compiled) == 1


def test_every_stage_has_an_output_and_the_last_is_predicts(segmenter, model):
    stages = jax.jit(jax.vmap(predict_stages, (None, 0)))(model, IMAGE[None])[0]
    assert stages.shape == (4, 41, 45, 7)
    np.testing.assert_allclose(stages[-1], predict(model, IMAGE), atol=1e-4)
    for posterior, labels in zip(
        stages, Labeller(model)(Input("", IMAGE), every_stage=True).stages, strict=True
    ):
        assert (np.asarray(posterior).argmax(-1) == labels).mean() > 0.995


def test_predict_under_jit_and_vmap(model):
    batch = np.stack([IMAGE, IMAGE[::-1]])
    posteriors = jax.jit(jax.vmap(predict, (None, 0)))(model, batch)
    np.testing.assert_allclose(posteriors[1], predict(model, batch[1]), atol=1e-4)


def test_gradients_match_finite_differences_and_survive_flat_black(model):
    def loss(model, image):
        return jnp.log(predict(model, image)[..., 2]).mean()

    gradient = jax.jit(jax.grad(loss, (0, 1)))
    image = IMAGE.astype(np.float32)
    by_model, by_image = gradient(model, image)
    step = 0.1 * by_image / abs(by_image).max()
    assert float(loss(model, image + step) - loss(model, image - step)) / 2 == pytest.approx(
        float((by_image * step).sum()), rel=0.1
    )
    assert by_model.stages[0].params["weights"].any()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(model, 0 * image)))


def test_the_same_picture_in_another_type_gives_the_same_posterior(model):
    frozen = np.asfortranarray(IMAGE.astype(np.float64))
    frozen.flags.writeable = False
    for image in (frozen, IMAGE / 255, IMAGE.astype(np.uint16) * 257):
        np.testing.assert_allclose(predict(model, image), predict(model, IMAGE), atol=1e-3)


def test_a_wrong_image_is_refused(model):
    with pytest.raises(InputError, match=r"1 channel.*takes 3"):
        predict(model, IMAGE[..., :1])
    with pytest.raises(InputError, match="2 space axes"):
        predict(model, IMAGE[..., 0])
    with pytest.raises(InputError, match="trained on 8-bit"):
        predict(model, IMAGE - 100.0)
    with pytest.raises(InputError, match="NaN"):
        predict(model, jnp.full(IMAGE.shape, jnp.nan))


def test_predict_makes_no_stray_transfers(model):
    image = jax.device_put(IMAGE)
    expected = predict(model, image)
    with jax.transfer_guard("disallow"):
        again = predict(model, image)
    np.testing.assert_array_equal(again, expected)


def test_predict_exports_for_every_platform_and_round_trips(model):
    exported = export.export(jax.jit(lambda image: predict(model, image)), platforms=["cpu", "cuda", "tpu"])(
        IMAGE
    )
    restored = export.deserialize(exported.serialize())
    assert restored.platforms == ("cpu", "cuda", "tpu")
    np.testing.assert_allclose(restored.call(IMAGE), predict(model, IMAGE), atol=1e-4)


def test_a_saved_model_comes_back_whole(model, tmp_path):
    strided = replace(model, stages=jax.tree.map(lambda array: np.asarray(array, order="F"), model.stages))
    save(strided, tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    assert (loaded.architecture, json.loads(loaded.about)) == (model.architecture, json.loads(model.about))
    jax.tree.map(
        np.testing.assert_array_equal, (loaded.features, loaded.stages), (model.features, model.stages)
    )
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]


def rewritten(**changes):
    def rewrite(path):
        with safe_open(path, "np") as file:
            description = json.loads(file.metadata()["s4tc"])
        save_file(load_file(path), path, {"s4tc": json.dumps(description | changes)})

    return rewrite


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "no such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4] + b"1234"), "checksum"),
        (lambda path: path.write_text("some notes"), "not a model file"),
        (lambda path: save_file({"x": np.zeros(1)}, path), "not an s4tc model"),
        (rewritten(format=99), "format 99 is newer"),
        (rewritten(context={"kind": "jet", "order": 1, "scales": 5}), "edited"),
        (rewritten(classes={}), "edited"),
        (rewritten(stages=9), "damaged"),
    ],
)
def test_a_bad_model_file_gets_a_message(model, tmp_path, damage, message):
    path = tmp_path / "mine.safetensors"
    save(model, path)
    damage(path)
    with pytest.raises(InputError, match=f"mine.safetensors: .*{message}"):
        load(path)


def test_a_batch_sharded_over_four_devices_gives_the_same(model, tmp_path):
    program = """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 4)
from s4tc_jax import load, predict
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu"), "batch"), jax.P("batch"))
result = jax.vmap(predict, (None, 0))(load("model"), jax.device_put(np.load("batch.npy"), sharding))
assert {shard.data.shape[0] for shard in result.addressable_shards} == {1}
np.save("result.npy", result)
"""
    batch = np.stack([image[:41, :45] for image, _ in SCENES[:4]])
    np.save(tmp_path / "batch.npy", batch)
    save(model, tmp_path / "model")
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "result.npy"), [predict(model, one) for one in batch], atol=1e-4
    )


@pytest.mark.parametrize("path", sorted(RELEASED.glob("format1-*.safetensors")), ids=lambda path: path.stem)
def test_a_released_model_still_gives_its_posterior(path, tmp_path):
    """Each file, and its posterior for a generated scene, was written by the release of that format."""
    recorded = np.load(RELEASED / "posteriors.npz")
    save(load(path), tmp_path / "again")
    np.testing.assert_allclose(
        predict(load(tmp_path / "again"), recorded["image"]), recorded[path.stem], atol=2e-3
    )


@pytest.mark.parametrize("path", sorted(RELEASED.glob("format2-*.safetensors")), ids=lambda path: path.stem)
def test_a_released_model_still_gives_its_labels(path, tmp_path):
    recorded = np.load(RELEASED / "labels.npz")
    save(load(path), tmp_path / "again")
    model, expected = load(tmp_path / "again"), recorded[f"{path.stem}.labels"]
    mask = label(model, recorded[f"{path.stem}.image"], recorded.get(f"{path.stem}.given"))
    same = mask == np.array(coding_of(model).values)[expected]
    assert same.reshape(expected.size, -1).all(1).mean() >= 0.995


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"context": {"kind": "..cascade"}}, "unknown kind"),
        ({"context": {"kind": "jet", "order": 2, "scales": 2}}, "damaged"),
        ({"layout": {"aspect": [1, 1], "channels": 1, "classes": 5}}, "damaged"),
        ({"classes": {}}, "damaged"),
    ],
)
def test_an_edited_description_of_an_older_format_gets_a_message(changes, message, tmp_path):
    path = Path(shutil.copyfile(RELEASED / "format2-forest.safetensors", tmp_path / "old"))
    rewritten(**changes)(path)
    with pytest.raises(InputError, match=message):
        load(path)


def test_a_model_with_no_orientation_says_that_it_reads_in_stored_order(caplog):
    model, recorded = load(RELEASED / "format2-volume.safetensors"), np.load(RELEASED / "labels.npz")
    mask = label(model, recorded["format2-volume.image"], orientation="LPS")
    assert (mask == recorded["format2-volume.labels"]).mean() >= 0.995
    assert "stored order" in caplog.text
