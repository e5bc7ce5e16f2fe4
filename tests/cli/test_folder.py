"""Users' folders, from `train` to `predict`. tests/io has each form of file on its own."""

import json
import shutil

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.special import softmax

from s4tc_jax import InputError, load
from s4tc_jax.experiments.bayes.simulation import regions

QUICK = ["data=folder", "stages=2", "samples=300", "wandb.mode=disabled"]
VALUES = np.array([3, 7, 42], np.uint8)


def example(seed, shape=(30, 32)):
    random = np.random.default_rng(seed)
    labels = regions(random, shape, 3, 4)
    return (60 + 60 * labels + random.normal(0, 12, shape)).clip(0, 255).astype(np.uint8), labels


def put(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values, compression="lzw")
    else:
        Image.fromarray(values).save(path)


def read(path):
    return np.asarray(Image.open(path))


def metrics(root):
    return json.loads((root / "run/metrics.json").read_text())


@pytest.fixture(scope="module")
def train(command):
    def run(root, *options):
        command("train", *QUICK, f"data.root={root}", f"out={root / 'run'}", *options)
        return root / "run/model.safetensors"

    return run


@pytest.fixture(scope="module")
def clean(tmp_path_factory, train):
    root = tmp_path_factory.mktemp("clean")
    for i in range(5):
        image, labels = example(i)
        put(root / f"images/{i}.png", image)
        put(root / f"labels/{i}.png", VALUES[labels])
    train(root)
    return root


def test_a_whole_file_is_held_out_and_named(clean):
    assert list(metrics(clean)["images"]) == ["2"]
    assert "Held out for testing: 2." in (clean / "run/report.html").read_text(encoding="utf-8")
    assert min(own["dice"] for own in metrics(clean)["stages"][-1]["classes"].values()) > 90


def test_an_untidy_folder_trains_the_same_model(clean, train, tmp_path):
    root = tmp_path / "données, [2024_01]"
    for i, name in enumerate(["0.PNG", "1.tif", "2.bmp", "3.png", "4.npy"]):
        image, labels = example(i)
        put(
            root / "images" / name,
            np.dstack([image] * 3 + [image * 0 + 255] * (i == 3)) if i in (2, 3) else image,
        )
        put(root / "labels" / f"{i}_mask.{'tif' if i else 'png'}", VALUES[labels].astype("f4" if i else "u1"))
    for junk in (".DS_Store", "._0.png", "Thumbs.db", "notes.txt"):
        (root / "images" / junk).write_text("junk")
    (root / "train.txt").write_bytes("\ufeff0.PNG\r\n\r\n1\r\n3.png\r\n4\r\n".encode())
    (root / "test.txt").write_bytes("2\r\n".encode("utf-16"))
    ours, theirs = load(train(root)), load(clean / "run/model.safetensors")
    np.testing.assert_array_equal(ours.stages[-1].params["weights"], theirs.stages[-1].params["weights"])
    assert metrics(root)["stages"] == metrics(clean)["stages"]


def test_a_batch_survives_bad_files_and_labels_each_file_as_if_alone(clean, command, tmp_path):
    model, images = clean / "run/model.safetensors", tmp_path / "in"
    image, labels = example(9)
    good = {
        "plain.png": image,
        "as rgb.png": np.dstack([image] * 3),
        "line.png": image[:1],
        "dot.png": image[:1, :1],
    }
    bad = {"colour.png": np.dstack([image, image, image[::-1]]), "nan.npy": np.where(labels, image, np.nan)}
    for name, values in (good | bad).items():
        put(images / name, values)
    (images / "cut.png").write_bytes((images / "plain.png").read_bytes()[:200])
    with pytest.raises(SystemExit, match=r"(?s)colour.png.* 3 channel.* 1.*cut.png.*nan.npy"):
        command("predict", model, images, "--out", tmp_path / "all")
    written = {path.name: read(path) for path in (tmp_path / "all/labels").iterdir()}
    assert {name: own.shape for name, own in written.items()} == {
        name: own.shape[:2] for name, own in good.items()
    }
    assert (written["plain.png"] == VALUES[labels]).mean() > 0.9
    command("predict", model, images / "as rgb.png", "--out", tmp_path / "one")
    np.testing.assert_array_equal(read(tmp_path / "one/labels/as rgb.png"), written["plain.png"])
    with pytest.raises(InputError, match="already exists"):
        command("predict", model, images / "as rgb.png", "--out", tmp_path / "one")


def test_a_time_series_is_labelled_and_measured_slice_by_slice(clean, command, tmp_path):
    frames = np.stack([example(seed)[0] for seed in (8, 9)])
    notes = {"axes": "TYX", "unit": "um", "finterval": 3}
    tifffile.imwrite(tmp_path / "film.tif", frames, imagej=True, resolution=(2, 2), metadata=notes)
    put(tmp_path / "last.png", frames[1])
    out = tmp_path / "out"
    command(
        "predict", clean / "run/model.safetensors", tmp_path, "--out", out, "--areas", "--tiff-probabilities"
    )
    with tifffile.TiffFile(out / "labels/film.tif") as file:
        labels = file.asarray()
        assert (file.series[0].axes, file.imagej_metadata["finterval"]) == ("TYX", 3)
    np.testing.assert_array_equal(labels[1], read(out / "labels/last.png"))
    np.testing.assert_array_equal(VALUES[tifffile.imread(out / "probabilities/film.tif").argmax(1)], labels)
    pixels = (labels[1] == 7).sum()
    assert (
        f"film.tif,1,7,7,{pixels},{pixels / 4:g},µm^2" in (out / "areas.csv").read_text("utf-8").splitlines()
    )


def test_predicting_into_the_data_folder_spares_its_masks(clean, command):
    with pytest.raises(InputError, match="never overwritten"):
        command("predict", clean / "run/model.safetensors", clean / "images", "--out", clean, "--overwrite")


def test_one_scribbled_image_is_enough_and_gets_no_test_score(train, command, tmp_path, capsys):
    image, labels = example(0, (64, 64))
    scribbles = np.zeros_like(image)
    scribbles[3::8] = labels[3::8] + 1
    put(tmp_path / "images/a.tif", image.astype(np.int16) * 16 - 3000)
    put(tmp_path / "labels/a.png", scribbles)
    command("predict", train(tmp_path, "data.void=0"), tmp_path / "images", "--out", tmp_path / "out")
    assert "No test score was taken" in capsys.readouterr().out
    assert metrics(tmp_path)["stages"] == []
    assert (read(tmp_path / "out/labels/a.png") == labels + 1).mean() > 0.9


def test_odd_masks_train_and_names_stay_text(clean, train, tmp_path):
    for part in ("images", "labels"):
        shutil.copytree(clean / part, tmp_path / part)
        (tmp_path / part / "2.png").rename(tmp_path / part / "<img onerror=x>.png")
    (tmp_path / "test.txt").write_text("<img onerror=x>")
    put(tmp_path / "labels/0.png", np.full((30, 32), 255, np.uint8))
    for name, value in (("1", 9), ("<img onerror=x>", 11)):
        mask = read(tmp_path / f"labels/{name}.png").copy()
        mask[:3, :4] = value
        put(tmp_path / f"labels/{name}.png", mask)
    train(tmp_path, "data.void=255")
    classes = metrics(tmp_path)["stages"][-1]["classes"]
    assert classes.keys() == {"3", "7", "9", "42", "11"}
    assert (classes["11"]["pixels"], classes["11"]["recall"]) == (12, 0)
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "Only the test masks hold 11" in page
    assert "<img onerror" not in page


def test_many_channels_and_mixed_sizes(command, tmp_path):
    for i, shape in enumerate([(30, 32), (17, 25), (30, 32), (1, 30), (40, 9)]):
        image, labels = example(i, shape)
        bands = np.random.default_rng(i).normal(size=(*shape, 12))
        bands[..., 7] = image * 1e-4 - 5
        put(tmp_path / f"images/{i}.npy", bands)
        put(tmp_path / f"labels/{i}.png", VALUES[labels])
    command("train", "data=folder", f"data.root={tmp_path}", f"out={tmp_path / 'run'}", "wandb.mode=disabled")
    assert load(tmp_path / "run/model.safetensors").architecture.geometry.channels == 12
    assert metrics(tmp_path)["stages"][-1]["global"] > 85


def test_strokes_on_one_image_get_a_picture_and_no_score(command, tmp_path, capsys):
    image, labels = example(0)
    put(tmp_path / "images/a.png", image)
    put(tmp_path / "labels/a.png", np.where(np.arange(32) % 8, 0, VALUES[labels]).astype(np.uint8))
    run = tmp_path / "run"
    command(
        "train", "data=folder", f"data.root={tmp_path}", "data.void=0", f"out={run}", "wandb.mode=disabled"
    )
    assert "no held-out score is taken" in " ".join(capsys.readouterr().out.split())
    assert metrics(tmp_path)["stages"] == metrics(tmp_path)["held_out"] == []
    assert [path.stem for path in run.rglob("*.png")] == ["a"]
    assert "data:image/png" in (run / "report.html").read_text(encoding="utf-8")


def test_volumes_keep_their_geometry_at_any_range_and_spacing(train, command, tmp_path):
    def save(path, values, spacing):
        path.parent.mkdir(exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(values, np.diag([*spacing, 1]) + 5 * np.eye(4, k=3)), path)

    for i in range(4):
        image, labels = example(i, (16, 16, 8))
        save(tmp_path / f"images/{i}.nii.gz", np.float32(image) * 10**i, (1, 1, 2))
        save(tmp_path / f"labels/{i}.nii.gz", VALUES[labels], (1, 1, 2))
    model = train(tmp_path, "features.local.scales=1", "context.scales=2")
    assert load(model).architecture.geometry.aspect == (1, 1, 2)
    save(tmp_path / "new/same.nii", np.float32(image) / 50, (1, 1, 2))
    save(tmp_path / "new/finer.nii", np.float32(image).repeat(2, 2), (1, 1, 1))
    command("predict", model, tmp_path / "new", "--out", tmp_path / "out")
    same, finer = (nibabel.load(tmp_path / f"out/labels/{name}.nii") for name in ("same", "finer"))
    np.testing.assert_array_equal(same.affine, nibabel.load(tmp_path / "new/same.nii").affine)
    assert (same.get_fdata() == VALUES[labels]).mean() > 0.9
    assert (finer.get_fdata() == same.get_fdata().repeat(2, 2)).mean() > 0.9


def test_another_models_logits_are_refined_without_the_image(clean, train, command, tmp_path, capsys):
    for part in ("images", "labels"):
        shutil.copytree(clean / part, tmp_path / part)
    for i in range(5):
        logits = 1.5 * np.eye(3)[example(i)[1]] + np.random.default_rng(i).normal(size=(30, 32, 3))
        put(tmp_path / f"probabilities/{i}.npy", np.moveaxis(logits, -1, 0).astype(np.float16))
    model = train(tmp_path, "features=given", "features.local=null")
    first, last = (metrics(tmp_path)["stages"][i]["global"] for i in (0, -1))
    assert last > first + 10
    arguments = ["predict", model, tmp_path / "images/2.png", "--out", tmp_path / "out"]
    with pytest.raises(InputError, match="--given"):
        command(*arguments)
    command(*arguments, "--given", tmp_path / "probabilities")
    assert 100 * (read(tmp_path / "out/labels/2.png") == VALUES[example(2)[1]]).mean() == pytest.approx(last)

    # Read as logits, these would say next to nothing.
    put(tmp_path / "soft/2.npy", softmax(np.load(tmp_path / "probabilities/2.npy").astype(float), 0))
    command(*arguments, "--given", tmp_path / "soft", "--overwrite")
    assert 100 * (read(tmp_path / "out/labels/2.png") == VALUES[example(2)[1]]).mean() == pytest.approx(last)
    assert "read as probabilities" in capsys.readouterr().out


def test_a_bad_test_file_is_found_before_training_and_spares_an_earlier_run(clean, train, tmp_path):
    shutil.copytree(clean, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("[!.]*.*")}
    put(tmp_path / "images/2.png", np.dstack([example(i)[0] for i in range(3)]))
    with pytest.raises(InputError, match=r"2\.png.*3 channel"):
        train(tmp_path, "overwrite=true", "seed=1")
    assert {path: path.read_bytes() for path in (tmp_path / "run").glob("[!.]*.*")} == before


def test_a_sweep_does_not_reuse_scores_from_other_masks(clean, train, tmp_path):
    for part in ("images", "labels"):
        shutil.copytree(clean / part, tmp_path / part)
    train(tmp_path, "-m")
    train(tmp_path, "-m")
    put(tmp_path / "labels/0.png", VALUES[example(7)[1]])
    with pytest.raises(InputError, match="data has changed"):
        train(tmp_path, "-m")
