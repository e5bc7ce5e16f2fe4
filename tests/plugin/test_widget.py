"""Drives the widget as a user would, on a viewer with no window."""

import os
import threading
import time
from importlib.metadata import distribution

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
pytest.importorskip("qtpy.QtWidgets", reason="Qt's system libraries are absent", exc_type=ImportError)

from napari.components import ViewerModel
from npe2 import PluginManifest
from qtpy.QtWidgets import QApplication, QFileDialog

from s4tc_jax import InputError, load
from s4tc_jax.data.sets import folder
from s4tc_jax.plugin import work
from s4tc_jax.plugin.layers import scene_of
from s4tc_jax.plugin.widget import PaintWidget

APP = QApplication.instance() or QApplication([])
RANDOM = np.random.default_rng(0)
TRUTH = 1 + (gaussian_filter(RANDOM.normal(size=(96, 96)), 8) > 0)
IMAGE = (60 * TRUTH + RANDOM.normal(30, 20, TRUTH.shape)).clip(0, 255).astype(np.uint8)


def settle(widget):
    end = time.monotonic() + 120
    while (widget._timer.isActive() or widget.background.busy) and time.monotonic() < end:
        APP.processEvents()
        time.sleep(0.01)
    return widget.status.value


def press(widget, text):
    widget.buttons[text].native.click()
    return settle(widget)


def stroke(layer, label, row):
    columns = np.flatnonzero(TRUTH[row] == label)
    layer.data_setitem((np.full_like(columns, row), columns), label)


@pytest.fixture
def widget():
    viewer = ViewerModel()
    own = PaintWidget(viewer)
    viewer.add_image(IMAGE, name="<b>cells</b>")
    press(own, "New paint")
    return own


@pytest.fixture
def painted(widget):
    for label, row in [(1, 20), (2, 20), (1, 70), (2, 70)]:
        stroke(widget.paint.value, label, row)
    assert settle(widget) == "Fitted 2 classes on 1 image(s)."
    return widget


def shown(widget, kind="prediction"):
    return widget.viewer.layers[f"{widget.image.value.name} {kind}"].data


def test_napari_finds_the_widget():
    assert distribution("s4tc-jax").entry_points.select(group="napari.manifest")
    (command,) = PluginManifest.from_distribution("s4tc-jax").contributions.commands
    assert command.python_name == f"{PaintWidget.__module__}:{PaintWidget.__name__}"


def test_too_little_paint_gets_a_plain_message(widget):
    assert "Nothing is painted" in press(widget, "Fit")
    stroke(widget.paint.value, 2, 20)
    assert "Only class 2 is painted" in settle(widget)
    assert len(widget.viewer.layers) == 2


def test_the_prediction_follows_strokes_and_undo_and_leaves_the_paint_alone(painted, compiled):
    layer, first, strokes = painted.paint.value, shown(painted), painted.paint.value.data.copy()
    assert (first == TRUTH).mean() > 0.93
    assert shown(painted, "entropy")[first != TRUTH].mean() > 2 * shown(painted, "entropy").mean()
    assert painted.viewer.layers.selection.active is layer
    stroke(layer, 1, 45)
    settle(painted)
    assert (shown(painted) != first).any()
    layer.undo()
    settle(painted)
    np.testing.assert_array_equal(shown(painted), first)
    np.testing.assert_array_equal(layer.data, strokes)
    assert (compiled, len(painted.viewer.layers)) == ([], 4)


def test_a_stale_or_cancelled_result_is_dropped(painted):
    results, started, gate = [], threading.Event(), threading.Event()
    painted.background.finished.disconnect()
    painted.background.finished.connect(results.append)
    painted.background.start(lambda _: started.set() or (gate.wait() and "old"))
    started.wait()
    painted.background.start(lambda _: "new")
    gate.set()
    settle(painted)
    painted.background.start(lambda monitor: [time.sleep(0.01) for _ in monitor.track(range(10**5), "")])
    assert press(painted, "Cancel") == "Cancelled."
    painted.background.start(lambda _: "next")
    settle(painted)
    assert results == ["new", "next"]


def test_what_is_saved_predicts_trains_and_loads(painted, command, tmp_path, monkeypatch):
    model, seen = tmp_path / "model.safetensors", shown(painted)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(model), ""))
    assert press(painted, "Save").startswith("Saved")
    assert load(model).architecture.spacing is None
    command("predict", model, tmp_path / "images", "--out", tmp_path / "out")
    (written,) = (tmp_path / "out/labels").iterdir()
    np.testing.assert_array_equal(Image.open(written), seen)
    (dataset,) = folder.load(tmp_path)
    np.testing.assert_array_equal(dataset.train[0].labels() + 1, painted.paint.value.data)

    with pytest.raises(InputError, match="already holds"):
        work.save(painted.result.segmenter, [painted.result.scene], tmp_path)

    painted.image.value = painted.viewer.add_image(IMAGE.copy(), name="again")
    assert press(painted, "Load") == "Applied model.safetensors."
    np.testing.assert_array_equal(shown(painted), seen)
    painted.image.value = painted.viewer.add_image(RANDOM.random((40, 40, 3)), name="photo", rgb=True)
    assert press(painted, "Load").startswith("The model does not fit photo")

    model.write_bytes(b"the user's own")
    assert "model.safetensors" in press(painted, "Save")
    assert model.read_bytes() == b"the user's own"


def test_training_fully_reads_every_painted_image(painted):
    painted.viewer.add_image(IMAGE[::-1], name="flipped")
    painted.viewer.add_labels(painted.paint.value.data[::-1].copy(), name="flipped labels")
    assert press(painted, "Train fully") == "Fitted 2 classes on 2 image(s)."
    assert not painted.live.value


def test_channels_and_a_physical_scale_reach_the_saved_files(painted, tmp_path):
    viewer, values = ViewerModel(), RANDOM.random((2, 5, 8, 9), np.float32)
    image = viewer.add_image(values, scale=(1, 2, 0.5, 0.5), units=("pixel", "um", "um", "um"))
    paint = viewer.add_labels(RANDOM.integers(3, size=(5, 8, 9)))
    scene = scene_of(image, paint)
    np.testing.assert_array_equal(scene.image[..., 1], values[1])
    work.save(painted.result.segmenter, [scene], tmp_path)
    ((example,),) = [own.train for own in folder.load(tmp_path)]
    np.testing.assert_array_equal(example.input().values, scene.image)
    np.testing.assert_allclose(example.input().spacing, [2e-3, 5e-4, 5e-4])
    np.testing.assert_array_equal(tifffile.imread(next((tmp_path / "labels").iterdir())), paint.data)
