"""The widget: chooses layers, starts work when they change, and shows what comes of it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import napari
import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, Label, ProgressBar, PushButton
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFileDialog

from s4tc_jax import InputError, Segmenter, keep_freed_memory
from s4tc_jax.plugin import work
from s4tc_jax.plugin.background import Background
from s4tc_jax.plugin.layers import Scene, scene_of
from s4tc_jax.training.monitor import Monitor

OURS = "s4tc output"  # in the metadata of the layers that the widget writes to
SETTLE = 50  # milliseconds without a change of paint before a fit starts
CHANNEL_AXES = [("from the layers", None), ("first", 0), ("second", 1), ("last", -1)]


class PaintWidget(Container):
    """Fits to the paint on every image that is like the chosen one, and labels the chosen one."""

    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        keep_freed_memory()
        self.viewer: Any = viewer
        self.result: work.Result | None = None
        self._quick = Segmenter(training="strokes", void=0)
        self._paints: WeakKeyDictionary[Image, Labels] = WeakKeyDictionary()
        self._saved: Path | None = None
        self._asked: Scene | None = None  # what the newest job works on
        self.image = ComboBox(label="image", choices=lambda _: self._choices(Image))
        self.channel_axis = ComboBox(label="channel axis", choices=CHANNEL_AXES)
        self.paint = ComboBox(label="paint", choices=lambda _: self._choices(Labels), nullable=True)
        self.live = CheckBox(label="live", value=True, tooltip="Fit again after each stroke")
        self.progress, self.status = ProgressBar(label=" ", visible=False), Label()
        self.status.native.setWordWrap(True)
        self.status.native.setTextFormat(Qt.TextFormat.PlainText)  # It quotes the names of layers and files.
        actions: dict[str, Callable[[], None]] = {
            "New paint": self.new_paint,
            "Fit": self.fit,
            "Train fully": partial(self.fit, fully=True),
            "Cancel": self.cancel,
            "Save": self._ask_to_save,
            "Load": self._ask_to_load,
        }
        self.buttons = {text: self._button(text, action) for text, action in actions.items()}
        choices = Container(widgets=[self.image, self.channel_axis, self.paint, self.live])
        super().__init__(widgets=[choices, *self.buttons.values(), self.progress, self.status], labels=False)
        self.native.layout().addStretch()

        self.background, self._timer = Background(self.native), QTimer(self.native)
        self.background.progressed.connect(self._show_progress)
        self.background.finished.connect(self._show)
        self.background.failed.connect(self._say)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(partial(self._guarded, self._follow))
        self.image.changed.connect(self._image_chosen)
        for control in (self.paint, self.live, self.channel_axis):
            control.changed.connect(self._changed)
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self._layers_changed)
        self._layers_changed()
        self._say("Choose an image, press New paint, and paint each class with a label from 1 up.")

    def new_paint(self) -> None:
        """Adds an empty labels layer over the chosen image."""
        scene = scene_of(self.image.value, None, self.channel_axis.value)
        layer = self.viewer.add_labels(
            np.zeros(scene.space, "u1"), name=f"{scene.name} paint", **scene.placement
        )
        layer.mode, layer.brush_size = "paint", 3
        self.paint.value = self._paints[self.image.value] = layer

    def fit(self, fully: bool = False) -> None:
        """Starts the quick fit or, `fully`, the default training."""
        scenes = self._scenes()
        self.live.value &= not fully  # or the next stroke would replace minutes of work
        self._start(scenes[0], partial(work.trained, self._quick, scenes, fully))

    def cancel(self) -> None:
        """Stops the fit that is running. The layers keep the last result."""
        self._timer.stop()
        self.background.cancel()
        self._say("Cancelled.")

    def save(self, folder: Path) -> None:
        """Writes the model whose result is shown, and the paint."""
        if self.result is None:
            raise InputError("There is no model to save yet. Paint two classes, and press Fit.")
        work.save(self.result.segmenter, self._scenes(), folder, folder == self._saved)
        self._saved = folder
        self.status.value = f"Saved model.safetensors, images/ and labels/ in {folder}."

    def load(self, path: Path) -> None:
        """Applies a saved model to the chosen image."""
        self.live.value, scene = False, self._scene()
        self._start(scene, lambda _: work.loaded(path, scene))

    def _button(self, text: str, action: Callable[[], None]) -> PushButton:
        button = PushButton(text=text)
        button.clicked.connect(lambda: self._guarded(action))
        return button

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (InputError, OSError) as error:
            self._say(str(error))

    def _ask_to_save(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.native, "Save the model and the paint in"):
            self.save(Path(folder))

    def _ask_to_load(self) -> None:
        if path := QFileDialog.getOpenFileName(self.native, "Load a model", filter="*.safetensors")[0]:
            self.load(Path(path))

    def _layers(self, kind: type[Layer]) -> list[Any]:
        return [own for own in self.viewer.layers if isinstance(own, kind) and OURS not in own.metadata]

    def _choices(self, kind: type[Layer]) -> list[tuple[str, Any]]:
        return [(own.name, own) for own in self._layers(kind)]

    def _layers_changed(self, *_: Any) -> None:
        self.reset_choices()
        for layer in self._layers(Labels):  # An undo sets the data, and emits no paint.
            for event in (layer.events.paint, layer.events.set_data, layer.events.data):
                event.connect(self._changed)
        if self.paint.value is None:
            self.paint.value = self._paint_of(self.image.value)

    def _image_chosen(self, *_: Any) -> None:
        self.paint.value = self._paint_of(self.image.value)
        self._changed()

    def _changed(self, *_: Any) -> None:
        if self.paint.value is not None and self.image.value is not None:
            self._paints[self.image.value] = self.paint.value
        self._timer.start(SETTLE)

    def _paint_of(self, image: Image | None) -> Labels | None:
        """The labels layer that was chosen with it, or else is named after it, or else is the only one."""
        paints, images = self._layers(Labels), self._layers(Image)
        if image is None or self._paints.get(image) in paints:
            return image and self._paints[image]
        free = [own for own in paints if own not in map(self._paints.get, images)]

        def namesake(paint: Labels) -> Image | None:
            named = [own for own in images if paint.name.startswith(own.name)]
            return max(named, key=lambda own: len(own.name), default=None)

        found = [own for own in free if len(images) == 1 or namesake(own) is image]
        return found[0] if len(found) == 1 else None

    def _scene(self) -> Scene:
        return scene_of(self.image.value, self.paint.value, self.channel_axis.value)

    def _scenes(self) -> list[Scene]:
        """The chosen one, then the other painted images with as many axes and channels."""
        first = self._scene()
        pairs = [(own, self._paint_of(own)) for own in self._layers(Image) if own is not self.image.value]
        alike = [pair for pair in pairs if pair[1] is not None and pair[0].ndim == self.image.value.ndim]
        others = [scene_of(*pair, self.channel_axis.value) for pair in alike]
        return [first, *(own for own in others if own.image.shape[-1] == first.image.shape[-1])]

    def _follow(self) -> None:
        """Moving through the slices sets a layer's data too, and needs no fit."""
        if self.live.value and self.image.value is not None:
            now, before = self._scene(), self._asked
            same = before and (now.name, now.space) == (before.name, before.space)
            if not (same and np.array_equal(now.paint, before.paint)):  # type: ignore[union-attr, arg-type]
                self.fit()

    def _start(self, scene: Scene, job: Callable[[Monitor], work.Result]) -> None:
        self._asked = scene
        self.background.start(job)
        self._show_progress("working", 0, 0)

    def _show_progress(self, what: str, done: int, total: int) -> None:
        self.progress.max, self.progress.value, self.progress.visible = total * (total > 1), done, True
        self.status.value = f"{what.capitalize()}…"

    def _say(self, message: str) -> None:
        self.progress.visible, self.status.value = self.background.busy, message

    def _show(self, result: work.Result) -> None:
        self.result, selected, scene = result, set(self.viewer.layers.selection), result.scene
        entropy = partial(Image, colormap="magma", contrast_limits=(0, 1), visible=False)
        for kind, data, make in (
            ("entropy", result.entropy, entropy),
            ("prediction", result.labels, partial(Labels, opacity=0.35)),
        ):
            tag = kind, scene.name, scene.space
            if layer := next((own for own in self.viewer.layers if own.metadata.get(OURS) == tag), None):
                layer.data = data
            else:
                layer = make(data, name=f"{scene.name} {kind}", metadata={OURS: tag}, **scene.placement)
                layers, paint = self.viewer.layers, self.paint.value
                layers.insert(len(layers) if paint is None else layers.index(paint), layer)
                layers.selection = selected  # so that the brush stays in the user's hand
            layer.editable = False  # Paint on it would be lost to the next result.
        self._say(result.message)
