import json

import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr

from s4tc_jax.data import excerpts
from s4tc_jax.data.sets import folder as folder_set
from s4tc_jax.errors import InputError
from s4tc_jax.io import formats, lazy, mask_pieces, tiff
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.folders import gather
from s4tc_jax.io.images import read_image
from s4tc_jax.io.label_files import write_labels
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.masks import read_labels, tally_files
from s4tc_jax.io.ownership import claim

CODING = Coding.of_values(["a", "b", "c"], [0, 7, 300])
RANDOM = np.random.default_rng(0)
GEO = [(33550, "d", 3, (2.0, 2.0, 0.0)), (33922, "d", 6, (0, 0, 0, 500.0, 900.0, 0))]


@pytest.fixture(autouse=True)
def _everything_is_large(monkeypatch):
    for module, name in [(formats, "SMALL_ZARR"), (folder_set, "SMALL_ZARR"), (tiff, "LARGE")]:
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(lazy, "CELL_VALUES", 1)
    monkeypatch.setattr(mask_pieces, "PIECE", 2**10)


def plain(path, values, chunks="auto", **more):
    return zarr.create_array(path, data=values, chunks=chunks, **more)


def ome(path, values, axes, scale, version=3):
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": [5.0] * len(axes)}]
    multiscale = {
        "axes": [{"name": a} | kinds.get(a, {"type": "space", "unit": "micrometer"}) for a in axes],
        "datasets": [{"path": "s0", "coordinateTransformations": steps}],
    }
    old, new = (
        {"multiscales": [multiscale | {"version": "0.4"}]},
        {"multiscales": [multiscale], "version": "0.5"},
    )
    group = zarr.create_group(path, zarr_format=version, attributes=old if version == 2 else {"ome": new})
    group.create_array("s0", data=values)
    return path


@pytest.mark.parametrize("seed", range(20))
def test_a_view_reads_what_numpy_would(seed):
    random = np.random.default_rng(seed)
    values = random.random((7, 9, 11))
    view = Lazy.of(plain({}, values, tuple(random.integers(1, 6, 3).tolist())))
    for _ in range(2):
        steps = random.choice([1, 2, 5, -1, -3], values.ndim)
        index = [slice(*random.choice([None, 1], 1), None, step) for step in steps]
        if values.size:
            index[0] = int(random.integers(-len(values), len(values)))
        order = random.permutation(values.ndim)
        values, view = (own[(*index[:2], None, *index[2:])].transpose(order) for own in (values, view))
        np.testing.assert_array_equal(np.asarray(view), values)
        values, view = (own.reshape(*[n for n in values.shape if n != 1], 1, 1) for own in (values, view))
        values, view = values[..., 0], view[..., 0]
        if values.ndim < 3:
            break


@pytest.mark.parametrize(("version", "axes"), [(2, "tczyx"), (3, "cxyz"), (3, "zyx")])
def test_ome_zarr_comes_in_one_order_and_labels_go_back_in_its_own(tmp_path, version, axes):
    volume, labels = RANDOM.random((1, 2, 3, 300, 20)), RANDOM.integers(3, size=(3, 300, 20))
    steps = dict(zip("tczyx", [1.0, 1.0, 2.0, 0.5, 0.25], strict=True))
    volume = volume if "c" in axes else volume[:, :1]
    path = ome(
        tmp_path / "a.ome.zarr", np.einsum(f"tczyx->{axes}", volume), axes, [steps[a] for a in axes], version
    )
    image = read_image(*gather([tmp_path]), axes="YXC", ndim=3, lazily=True)
    np.testing.assert_array_equal(np.asarray(image.values), np.moveaxis(volume[0], 0, -1))
    assert image.lazy
    assert image.millimetres == pytest.approx((2e-3, 5e-4, 2.5e-4))

    with claim(tmp_path / "out") as folder:
        written = write_labels(folder, labels, CODING, read_image(path, ndim=3))
    yaozarrs.validate_zarr_store(written)
    group, own = zarr.open_group(written, mode="r"), axes.replace("c", "")
    expected = np.einsum(f"tzyx->{own}", np.array(CODING.values)[labels][None])
    assert (written.name, group.metadata.zarr_format) == ("a.zarr", version)
    np.testing.assert_array_equal(group["0"][...], expected)
    np.testing.assert_array_equal(group["1"][...], expected.take(range(0, 300, 2), own.index("y")))
    scale, shift = group.attrs.get("ome", group.attrs)["multiscales"][0]["datasets"][1][
        "coordinateTransformations"
    ]
    assert scale["scale"] == [steps[a] * (1 + (a == "y")) for a in own]
    assert shift["translation"] == [5] * len(own)
    np.testing.assert_array_equal(read_labels(written, CODING), labels)


def test_labels_of_coloured_masks_are_numbers_that_read_back_as_their_colours(tmp_path):
    coding, labels = Coding.of_colours("ab", [(9, 0, 0), (0, 80, 0)]), RANDOM.integers(2, size=(8, 9))
    plain(tmp_path / "a.zarr", np.ones((8, 9), "u1"))
    with claim(tmp_path / "out") as folder:
        written = write_labels(folder, labels, coding, read_image(tmp_path / "a.zarr"))
    np.testing.assert_array_equal(zarr.open_group(written, mode="r")["0"][...], labels)
    np.testing.assert_array_equal(read_labels(written, coding), labels)


def test_a_store_that_is_not_one_whole_image_gets_a_message(tmp_path):
    group = zarr.create_group(tmp_path / "two.zarr")
    for name in ("raw", "seg"):
        group.create_array(name, data=np.ones((4, 5), "u1"))
    with pytest.raises(InputError, match=r"two\.zarr: holds raw, seg, and not one image"):
        read_image(tmp_path / "two.zarr")
    assert read_image(*gather([tmp_path / "two.zarr/raw"])).space == (4, 5)
    (tmp_path / "two.zarr/raw/c/0/0").write_bytes(b"cut")
    with pytest.raises(InputError, match="raw: cannot be read"):
        np.asarray(read_image(tmp_path / "two.zarr/raw", lazily=True).values)
    plain(tmp_path / "nan.zarr", np.array([[1, np.nan]]))
    with pytest.raises(InputError, match=r"nan\.zarr: holds NaN"):
        np.asarray(read_image(tmp_path / "nan.zarr", lazily=True).values)
    plain(tmp_path / "filled.zarr", np.array([[1, np.nan]]), fill_value=np.nan)
    assert np.asarray(read_image(tmp_path / "filled.zarr", lazily=True).valid).tolist() == [[True, False]]


@pytest.mark.parametrize("kind", ["nodata", "alpha", "planar", "stack", "imagej"])
def test_a_tiled_tiff_is_the_same_on_disk_as_in_memory(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(tiff, "TILE", 16)
    grey, path = RANDOM.integers(1, 200, (4, 70, 90), np.uint8), tmp_path / "a.tif"
    outline = np.where(np.indices((70, 90)).sum(0) < 40, 0, 255).astype(np.uint8)
    values, options = {
        "nodata": (
            np.where(outline, grey[0], np.float32(-9999)),
            {"extratags": [*GEO, (42113, "s", 0, "-9999")]},
        ),
        "alpha": (np.dstack([*grey[:3], outline]), {"extratags": GEO, "photometric": "rgb"}),
        "planar": (grey[:3], {"photometric": "rgb", "planarconfig": "separate", "extratags": GEO}),
        "stack": (
            grey,
            {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 2}, "photometric": "minisblack"},
        ),
        "imagej": (grey[0], {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}),
    }[kind]
    tifffile.imwrite(path, values, tile=(16, 32), compression="zlib", **options)
    whole, left = (read_image(path, lazily=lazily) for lazily in (False, True))
    valid = np.ones(whole.space, bool) if whole.valid is None else whole.valid
    assert left.lazy
    assert valid.all() == (kind not in ("nodata", "alpha"))
    np.testing.assert_array_equal(np.asarray(left.values)[valid], whole.values[valid])
    np.testing.assert_array_equal(True if left.valid is None else np.asarray(left.valid), valid)

    labels, written = np.where(valid, RANDOM.integers(3, size=whole.space), -1), []
    for name, image, own in [("whole", whole, labels), ("left", left, Lazy.of(plain({}, labels)))]:
        with claim(tmp_path / name) as folder:
            written.append(formats.read_stored(write_labels(folder, own, CODING, image)))
    np.testing.assert_array_equal(*(own.values for own in written))
    assert len({(own.nodata, str(own.spacing), own.axes, own.header.georeferencing) for own in written}) == 1
    with tifffile.TiffFile(tmp_path / "left/labels/a.tif") as file:
        assert file.pages[0].is_tiled
        assert len(file.series[0].levels) == 1 + (kind not in ("stack", "imagej"))


def test_evaluate_scores_masks_on_disk_as_it_does_in_memory(tmp_path, command, capsys):
    colours = np.array([(0, 0, 0), (90, 90, 90), (200, 0, 0)], np.uint8)
    true, predicted = RANDOM.integers(3, size=(2, 14, 9)).repeat(8, 1).repeat(8, 2)
    true[:64] %= 2  # pieces that are all grey
    for name, labels in [("true", true), ("predicted", predicted)]:
        plain(tmp_path / f"{name}.zarr", colours[labels], (16, 16, 3))
        np.save(tmp_path / f"{name}.npy", colours[labels])
    assert len(mask_pieces.open_mask(tmp_path / "true.zarr").pieces) > 4
    assert tally_files([tmp_path / "true.zarr"])[0].counts == tally_files([tmp_path / "true.npy"])[0].counts
    for ends in [("zarr", "zarr"), ("zarr", "npy"), ("npy", "zarr")]:
        command("evaluate", tmp_path / f"predicted.{ends[0]}", tmp_path / f"true.{ends[1]}", "--json")
        assert json.loads(capsys.readouterr().out)["global"] == pytest.approx(
            100 * (true == predicted).mean()
        )


def test_training_reads_only_around_what_is_labelled(tmp_path, monkeypatch):
    monkeypatch.setitem(excerpts.SIDES, 2, (32, 8))
    image, mask = RANDOM.integers(255, size=(200, 300), dtype=np.uint8), np.full((200, 300), 255, np.uint8)
    mask[3:5, 20:50], mask[190:195, 290], mask[100, 100] = 0, 1, 2
    plain(tmp_path / "images/a.zarr", image, (50, 50))
    plain(tmp_path / "labels/a.zarr", mask, (64, 64), fill_value=255)
    (tmp_path / "images/a.zarr/c/0/5").write_bytes(b"never read")
    (dataset,) = folder_set.load(tmp_path)
    seen = [(own.input().values[..., 0], own.labels()) for own in dataset.train]
    assert [values.shape for values, _ in seen] == [(48, 48)] * 5
    for number in range(3):
        found = np.concatenate([values[labels == number] for values, labels in seen])
        assert sorted(found) == sorted(image[mask == number])
    monkeypatch.setattr(excerpts, "PIXELS", 3 * 32**2)
    assert [own.labels().max() for own in folder_set.load(tmp_path)[0].train] == [0, 2, 1]
