import json

import numpy as np
import pytest
import yaml
from PIL import Image

from s4tc_jax import load, predict
from s4tc_jax.data.sets import scenes
from s4tc_jax.errors import InputError
from s4tc_jax.io.masks import encode
from s4tc_jax.io.ownership import claim

OPTIMISED = True


def test_context_tells_the_lookalikes_apart(scenes_run):
    stages = json.loads((scenes_run / "metrics.json").read_text())["stages"]
    assert len(stages) == 3
    assert stages[-1]["average"] >= stages[0]["average"] + 15
    assert yaml.safe_load((scenes_run / "config.yaml").read_bytes())["out"] == str(scenes_run)
    assert len(list((scenes_run / "pictures").iterdir())) == 6


def test_predict_and_evaluate_give_the_runs_figures(scenes_run, s4tc, tmp_path):
    for folder in ("images", "truth"):
        (tmp_path / folder).mkdir()
    examples = scenes.load()[0].test
    for example in examples:
        Image.fromarray(example.input().values).save(tmp_path / "images" / f"{example.name}.png")
        Image.fromarray(encode(example.labels(), scenes.CODING)).save(
            tmp_path / "truth" / f"{example.name}.png"
        )
    s4tc(
        "predict", scenes_run / "model.safetensors", tmp_path / "images", "--out", tmp_path, "--probabilities"
    )
    scores = json.loads(s4tc("evaluate", tmp_path / "labels", tmp_path / "truth", "--json").stdout)
    last = json.loads((scenes_run / "metrics.json").read_text())["stages"][-1]
    assert [scores[key] for key in ("global", "average", "miou")] == pytest.approx(
        [last[key] for key in ("global", "average", "miou")]
    )
    here = predict(load(scenes_run / "model.safetensors"), examples[0].input().values)
    np.testing.assert_allclose(np.load(tmp_path / "probabilities" / "test0.npy"), here, atol=5e-3)
    assert (
        Image.open(tmp_path / "overlays" / "test0.png").size
        == Image.open(tmp_path / "entropy" / "test0.png").size
    )


def test_an_earlier_run_is_kept(scenes_run, s4tc):
    before = (scenes_run / "config.yaml").read_bytes()
    (message,) = s4tc("train", "stages=1", f"out={scenes_run}", check=False).stderr.splitlines()
    assert "overwrite=true" in message
    assert (scenes_run / "config.yaml").read_bytes() == before


def test_a_second_training_into_one_folder_is_refused(command, tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="another run"):
        command("train", "overwrite=true", f"out={tmp_path}")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--cfg", "job", "data=folder", "++data.root={path}", "+out={path}"],
        ["data=folder", "-c", "job", "+data.root={path}", "-m", "++out={path}"],
        ["--config-dir", "{path}", "data=folder", "data.root={path}", "out={path}", "--cfg=job"],
    ],
)
def test_flags_go_anywhere_and_paths_take_any_prefix(arguments, command, capsys, tmp_path):
    (path := tmp_path / "é, [a=b] 2024_01").mkdir()
    command("train", *(argument.format(path=path) for argument in arguments))
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["data"]["root"] == config["out"] == str(path)


def test_a_users_own_config_file_is_kept(command, tmp_path):
    (tmp_path / "config.yaml").write_text("mine: 1")
    with pytest.raises(InputError, match=r"config\.yaml: exists"):
        command("train", "overwrite=true", f"out={tmp_path}")
    assert (tmp_path / "config.yaml").read_text() == "mine: 1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stagse=2", "unknown option stagse"),
        ("data=nonesuch", "nonesuch"),
        ("data=msrc", "needs data.root"),
        ("data=msrc data.root=nowhere", "nowhere is not a folder"),
        ("data=msrc data.root=.", "Images"),
        ("+data.colour=1", "no option data.colour"),
        ("stages=0", "stages must be"),
        ("stages=two", "stages must be"),
        ("stages=1,2", "multirun"),
        ("context.order=-1", "context.order must be"),
        ("context.scales=0", "context.scales must be"),
        ("grid=3", "grid must be"),
        ("classifier.penalties=[]", "classifier.penalties must be"),
        ("features=given", "needs files"),
        ("wandb.mode=of", "wandb.mode must be"),
        ("wandb=disabled", "wandb.mode must be"),
        ("sweep=../up", "sweep must be"),
        ("overwrite=no", "true or false"),
        ("preset=null features=null", "features cannot be null"),
        ("data=folder features.local=false", "features.local takes"),
        ("data=folder data.root=~nobody-here/x", "not a folder"),
        ("stages=[", r"\["),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(arguments, message, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        command("train", *arguments.split())
    assert not list(tmp_path.iterdir())
