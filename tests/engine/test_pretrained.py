"""DINOv2, on a small network with random weights. scripts/dinov2_reference.py checks the real one."""

from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from s4tc_jax import InputError, Segmenter, load, predict, save
from s4tc_jax.data.dataset import Dataset, from_arrays
from s4tc_jax.data.statistics import dataset_stats
from s4tc_jax.features.dinov2 import REVISION, Dinov2
from s4tc_jax.features.transformer import patch_features
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.pretrained import load_pretrained
from s4tc_jax.parts import Sizes


def plain_forward(w, pixels):
    def dense(x, name):
        return x @ w[f"{name}.weight"].reshape(len(w[f"{name}.bias"]), -1).T + w[f"{name}.bias"]

    def norm(x, name):
        return ((x.T - x.mean(1)) / x.std(1)).T * w[f"{name}.weight"] + w[f"{name}.bias"]

    patches = [
        pixels[y : y + 14, x : x + 14].transpose(2, 0, 1).ravel()
        for y, x in 14 * np.argwhere(np.ones((3, 3)))
    ]
    x = np.vstack(
        [w["embeddings.cls_token"][0], dense(np.array(patches), "embeddings.patch_embeddings.projection")]
    )
    x = x + w["embeddings.position_embeddings"][0]
    for at in ("encoder.layer.0.", "encoder.layer.1."):
        parts = [
            dense(norm(x, at + "norm1"), f"{at}attention.attention.{n}") for n in ("query", "key", "value")
        ]
        heads = [
            softmax(q @ k.T / 8, 1) @ v for q, k, v in zip(*(np.hsplit(p, 2) for p in parts), strict=True)
        ]
        x = x + w[at + "layer_scale1.lambda1"] * dense(np.hstack(heads), at + "attention.output.dense")
        hidden = dense(norm(x, at + "norm2"), at + "mlp.fc1")
        x = x + w[at + "layer_scale2.lambda1"] * dense(
            hidden * (1 + erf(hidden / 2**0.5)) / 2, at + "mlp.fc2"
        )
    return norm(x, "layernorm")[1:].reshape(3, 3, -1)


def test_the_forward_pass_equals_a_plain_one(weights, network):
    pixels = np.random.default_rng(1).normal(size=(42, 42, 3))
    ours = patch_features(load_pretrained(Dinov2(str(network)))[1], np.float32(pixels))
    np.testing.assert_allclose(ours, plain_forward(weights, pixels), atol=2e-4)


@pytest.mark.parametrize(("shape", "patch"), [((32, 64), 10), ((8, 16, 24), 16)])
def test_grey_images_and_volumes_train_and_the_model_file_is_enough(shape, patch, network, tmp_path):
    masks = [np.roll(np.indices(shape)[-1] * 2 // shape[-1], shape[-1] // 2 * i, -1) for i in range(4)]
    images = [np.uint8(40 + 160 * mask) for mask in masks]
    segmenter = Segmenter(
        stages=1, samples=100, features={"dinov2": {"weights": str(network), "patch": patch}}
    ).fit(images, masks)
    save(segmenter.model_, tmp_path / "model")
    assert str(network).encode() not in (tmp_path / "model").read_bytes()
    assert (predict(load(tmp_path / "model"), images[1][..., None]).argmax(-1) == masks[1]).mean() > 0.95


def test_missing_or_foreign_weights_get_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="could not be downloaded"):
        load_pretrained(Dinov2())
    save_file({"x": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="not the weights of DINOv2"):
        load_pretrained(Dinov2(str(tmp_path)))


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize(("width", "patch"), [(4, 10), (40, 16)])
def test_thin_classes_get_smaller_patches(width, patch, turns):
    mask = np.rot90(np.tile(np.arange(200) % 100 < width, (20, 1)).astype(int), turns)
    dataset = Dataset(
        Coding.of_values("ab", [0, 1]), [from_arrays("", np.uint8(200 * mask)[..., None], mask)], []
    )
    assert Dinov2().settled(None, dataset_stats(dataset).sizes).patch == patch


def test_only_the_default_weights_get_the_pinned_revision(network, monkeypatch):
    def download(name, file, revision):
        asked.append(revision)
        return network / file

    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for part in (Dinov2(), Dinov2("facebook/dinov2-base")):
        assert load_pretrained(part.settled(None, Sizes(99, False)))[0].revision == network.name
    assert asked == [REVISION, "main"]


def test_a_network_error_gets_a_message(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", mock.Mock(side_effect=RuntimeError("reset")))
    with pytest.raises(InputError, match="could not be downloaded"):
        load_pretrained(Dinov2())
