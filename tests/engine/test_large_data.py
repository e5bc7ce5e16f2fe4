import csv
import itertools
import os
import signal
from dataclasses import replace
from pathlib import Path

import distributed
import jax
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from PIL import Image

from s4tc_jax import Config, InputError, label, save, train
from s4tc_jax.data.dataset import Input
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.inference import labelling, large_files, preprocessing
from s4tc_jax.inference.blocks import blocks
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.inference.preprocessing import Frame, preprocess
from s4tc_jax.inference.workers import cluster_for
from s4tc_jax.intensity import Intensity
from s4tc_jax.io import formats, lazy, tiff
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.slabs import shape_of


def example(seed, shape):
    random = np.random.default_rng(seed)
    labels = regions(random, shape, 3, 6)
    return (100 + 25 * labels + random.normal(0, 25, shape)).clip(0, 255).astype(np.uint8), 3 * labels


IMAGE, TRUTH = example(9, (270, 300))


@pytest.fixture(scope="module")
def model():
    images, masks = map(list, zip(*[example(i, (64, 64)) for i in range(3)], strict=True))
    features = {"local": {"scales": 2}, "coordinates": {}}
    config = Config(stages=2, samples=500, features=features, context={"kind": "jet", "scales": 4})
    return train(jax.random.key(0), images, masks, config)[0]


@pytest.fixture
def predict(model, command, tmp_path, monkeypatch):
    """`s4tc predict`, for which the image is large, and is four blocks."""
    for module, name in [(formats, "SMALL_ZARR"), (tiff, "LARGE")]:
        monkeypatch.setattr(module, name, 10_000)
    monkeypatch.setattr(labelling, "BLOCK_PIXELS", 40_000)
    save(model, tmp_path / "model")
    zarr.create_array(tmp_path / "a.zarr", data=IMAGE, chunks=(50, 70))
    return lambda *more: command("predict", tmp_path / "model", *more, "--out", tmp_path / "out")


def written(folder, name="a", kind="labels"):
    return zarr.open_group(folder / f"out/{kind}/{name}.zarr", mode="r")["0"][...]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_cover_each_pixel_once_and_see_their_halo(seed):
    random, geometry = np.random.default_rng(seed), Geometry((1, 2), 1, 2)
    space, halo = tuple(random.integers(1, 900, 2).tolist()), random.integers(60)
    working = space if seed % 2 else tuple(random.integers(300, 900, 2).tolist())
    before, after = np.transpose(geometry.padding(working))
    frame = Frame(space, working, tuple(before), tuple(before + working + after))
    found, owners = blocks(frame, geometry, halo, random.integers(10_000, 200_000)), np.zeros(space, int)
    for box, window in found:
        owners[box] += 1
        ends = frame.locate(np.array([(own.start, own.stop - 1) for own in box]).T)
        reach = np.array([-1, 1])[:, None] * [halo, halo // 2]
        low, high = np.clip(ends + reach, 0, np.subtract(frame.padded, 1))
        assert all(own.start <= a <= b < own.stop for own, a, b in zip(window, low, high, strict=True))
        assert not np.mod([own.start for own in box], shape_of(found[0].box)).any()
        assert not np.mod([own.start for own in window], geometry.strides(geometry.coarsest)).any()
    assert (owners == 1).all()
    assert len({shape_of(own.window) for own in found}) == 1


@pytest.mark.parametrize("mode", ["8-bit", "fixed", "per-image"])
def test_an_array_on_disk_is_scaled_as_in_memory_after_one_reading(model, mode, monkeypatch):
    monkeypatch.setattr(lazy, "CELL_VALUES", 1)
    monkeypatch.setattr(lazy, "CACHE_BYTES", 0)
    monkeypatch.setattr(preprocessing, "SURVEYED", 9000)
    exposure = replace(model.architecture.intensity.exposure, usual=1)
    architecture = replace(model.architecture, intensity=Intensity(mode, (0.5,), (0.1,), 1, exposure))
    values, reads = np.uint16(IMAGE[..., None] * 37.3), []
    valid = np.indices(IMAGE.shape).sum(0) > 150

    class Counted:
        shape, dtype, chunks = values.shape, values.dtype, (54, 60, 1)

        def __getitem__(self, box):
            reads.append(box)
            return values[box]

    on_disk = Input("", Lazy.of(Counted()), valid=Lazy.of(zarr.create_array({}, data=valid)))
    found, expected = (preprocess(architecture, own)[2:] for own in (on_disk, Input("", values, valid=valid)))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert len(reads) == 25


def test_labels_do_not_depend_on_the_container(model, predict, tmp_path):
    zarr.create_array(tmp_path / "turned.zarr", data=IMAGE.T, chunks=(300, 7), dimension_names=["x", "y"])
    zarr.create_array(
        tmp_path / "stack.zarr", data=np.stack([IMAGE[::-1], IMAGE]), dimension_names=list("zyx")
    )
    tifffile.imwrite(tmp_path / "tiled.tif", np.dstack([IMAGE] * 3), tile=(64, 64))
    predict(tmp_path, "--probabilities", "--areas")
    labels = written(tmp_path)
    assert (labels == TRUTH).mean() > 0.8
    assert (labels == label(model, IMAGE)).mean() >= 0.999
    for same in (
        written(tmp_path, "turned").T,
        written(tmp_path, "stack")[1],
        tifffile.imread(tmp_path / "out/labels/tiled.tif"),
        label(model, zarr.open_array(tmp_path / "a.zarr")),
        3 * written(tmp_path, kind="probabilities").argmax(0),
    ):
        np.testing.assert_array_equal(same, labels)
    rows = list(csv.DictReader((tmp_path / "out/areas.csv").read_text("utf-8-sig").splitlines()))
    assert [int(row["pixels"]) for row in rows[:3]] == [(labels == value).sum() for value in (0, 3, 6)]
    overlay = np.asarray(Image.open(tmp_path / "out/overlays/a.png")) - IMAGE[..., None] // 2
    assert [len(np.unique(overlay[labels == value], axis=0)) for value in (0, 3, 6)] == [1, 1, 1]
    assert not (tmp_path / "out/.s4tc/unfinished").exists()


@pytest.mark.parametrize("change", [None, "input", "model"])
def test_a_killed_run_resumes_only_the_same_work(model, predict, tmp_path, monkeypatch, change):
    calls, work, most = itertools.count(), large_files._label, 2

    def mortal(file, drafts, labeller, task):
        if int(task[0].name[-1]) >= most:
            raise KeyboardInterrupt
        next(calls)
        return work(file, drafts, labeller, task)

    monkeypatch.setattr(large_files, "_label", mortal)
    Image.fromarray(IMAGE[:64, :64]).save(tmp_path / "small.png")
    with pytest.raises(KeyboardInterrupt):
        predict(tmp_path)
    assert [path.name for path in (tmp_path / "out/labels").iterdir()] == ["small.png"]
    calls, most, finished = itertools.count(), 4, (tmp_path / "out/labels/small.png").stat().st_mtime_ns
    if change == "input":
        zarr.open_array(tmp_path / "a.zarr", mode="r+")[...] = IMAGE[::-1]
    elif change == "model":
        last = model.stages[-1]
        save(
            model := replace(model, stages=(model.stages[0], last._replace(shift=last.shift.at[0].add(2)))),
            tmp_path / "model",
        )
        with pytest.raises(InputError, match="already exists"):
            predict(tmp_path)
    predict(tmp_path, *["--overwrite"] * (change == "model"))
    assert next(calls) == (4 if change else 2)
    assert ((tmp_path / "out/labels/small.png").stat().st_mtime_ns == finished) == (change != "model")
    np.testing.assert_array_equal(written(tmp_path), label(model, zarr.open_array(tmp_path / "a.zarr")))
    with pytest.raises(InputError, match="already exists"):
        predict(tmp_path)


def test_a_store_of_the_user_is_never_replaced(predict, tmp_path):
    zarr.create_array(tmp_path / "out/labels/a.zarr", data=TRUTH)
    with pytest.raises(InputError, match="never overwritten"):
        predict(tmp_path / "a.zarr", "--overwrite")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out/labels/a.zarr")[...], TRUTH)


def test_a_scheduler_gives_the_same_labels_and_gets_the_model_once(model, predict, tmp_path, monkeypatch):
    sent, pickled = itertools.count(), Labeller.__reduce__
    monkeypatch.setattr(Labeller, "__reduce__", lambda self: (next(sent), pickled(self))[1])
    Image.fromarray(IMAGE[:64, :64]).save(tmp_path / "small.png")
    (tmp_path / "broken.png").write_bytes(b"cut")
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **loopback) as cluster,
        pytest.raises(SystemExit, match=r"broken\.png: cannot be read"),
    ):
        predict(tmp_path, "--scheduler", cluster.scheduler_address)
    assert next(sent) <= 4  # to the scheduler, and from there and between the two workers
    np.testing.assert_array_equal(written(tmp_path), label(model, zarr.open_array(tmp_path / "a.zarr")))
    np.testing.assert_array_equal(
        Image.open(tmp_path / "out/labels/small.png"), label(model, IMAGE[:64, :64])
    )


def test_a_local_cluster_listens_on_loopback_and_outlives_a_worker(tmp_path):
    def work(marker: Path, item):
        if item == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item**2

    with cluster_for(tmp_path / "killed", 1, None, int) as workers:
        assert list(workers(work, range(6))) == [0, 1, 4, 9, 16, 25]
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts = {own.laddr.ip for one in family for own in one.net_connections() if own.status == "LISTEN"}
    assert (tmp_path / "killed").exists()
    assert hosts == {"127.0.0.1"}
