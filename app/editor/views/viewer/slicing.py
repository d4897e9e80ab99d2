"""The controls that choose which part of a tensor is shown, and how."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLabel, QSlider, QWidget

from clflow.app.editor.engine.forms import Form
from clflow.app.editor.engine.requests import Inspect, Key
from clflow.app.editor.views.widgets import clear, column, combo, label, row, slider

_AXES = {"Picture": 2, "Channels": 3, "Line": 1, "Values": 2}
_MODES = {"Picture": "picture", "Channels": "grid", "Line": "line", "Values": "table"}
_LEAST_SOUND = 2000  # samples


def _usual_axes(shape: tuple[int, ...], *, is_stack: bool) -> list[int]:
    """From the most to the least wanted: across, down, the channels, and then the rest."""
    rank = len(shape)
    if rank >= 3 and (is_stack or (shape[-1] <= 4 and (rank == 3 or shape[-3] > 4))):
        return [rank - 2, rank - 3, rank - 1, *range(rank - 3)]
    return sorted(range(rank), key=lambda axis: (-shape[axis] if _is_sound(shape) else shape[axis] == 1, -axis))


def _is_sound(shape: tuple[int, ...]) -> bool:
    """One long axis, and a few channels at most."""
    return bool(shape) and max(shape) >= _LEAST_SOUND and sorted([1, *shape])[-2] <= 2


class Slicing(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._form = Form()
        self._axes: list[int] = []
        self._places: list[int] = []
        self.mode, self.channel = combo("Display"), combo("Channel")
        self.colours = combo("Colour map", ["gray", "viridis", "inferno", "turbo", "jet", "labels"])
        self.controls = row()
        self.sliders: dict[int, QSlider] = {}
        self.setLayout(column(row(self.mode, self.channel, self.colours, None), self.controls, spacing=3))
        for box in (self.mode, self.channel):
            box.activated.connect(lambda _: self._rearrange())
        self.colours.activated.connect(self.changed)

    def start(self, form: Form, *, is_stack: bool) -> None:
        """What was chosen lasts while the value only changes its size."""
        before = self._form
        self._form = form
        shape = form.shape
        long = sum(size > 1 for size in shape) if form.kind != "text" and 0 not in shape else 0
        modes = [mode for mode, count in _AXES.items() if count <= long or mode == "Values"]
        is_alike = len(shape) == len(before.shape) and self.mode.count() == len(modes)
        chosen = self.mode.currentText() if is_alike and before.pictured == form.pictured else ""
        self._axes = _usual_axes(shape, is_stack=is_stack)
        self._places = [size // 2 if is_stack and not axis else 0 for axis, size in enumerate(shape)]
        channels = shape[self._axes[2]] if len(shape) > 2 else 0
        usual = "Channels" if channels > 4 and long > 2 and not is_stack else "Line" if _is_sound(shape) else modes[0]
        self.mode.clear()
        self.mode.addItems(modes)
        self.mode.setCurrentText(chosen or usual)
        self.channel.clear()
        if channels > 1 and (channels <= 4 or is_stack):
            self.channel.addItems(["colour", *(f"channel {n}" for n in range(channels))])
        if (form.pictured, form.is_labels) != (before.pictured, before.is_labels) or not before.kind:
            self.colours.setCurrentText("labels" if form.is_labels else "gray" if form.pictured else "viridis")
        self.mode.setVisible(len(modes) > 1)
        self._rearrange(ask=False)

    def request(self, key: Key, less: Key | None) -> Inspect:
        return Inspect(key, less, _MODES[self.mode.currentText()], tuple(self._shown_axes), tuple(self._places))

    @property
    def _shown_axes(self) -> list[int]:
        """In the order of the array that is asked for."""
        mode = self.mode.currentText()
        axes = self._axes
        coloured = mode == "Picture" and self.channel.currentIndex() == 0
        return [axes[1], axes[0], axes[2]] if coloured else axes[: _AXES[mode]][::-1]

    def _rearrange(self, *, ask: bool = True, focused: int | None = None) -> None:
        mode = self.mode.currentText()
        shape = self._form.shape
        self.channel.setVisible(mode == "Picture" and self.channel.count() > 0)
        picked = self._axes[2] if mode == "Picture" and self.channel.currentIndex() > 0 else None
        if picked is not None:
            self._places[picked] = self.channel.currentIndex() - 1
        self.colours.setVisible(mode == "Channels" or (mode == "Picture" and len(self._shown_axes) == 2))
        clear(self.controls)
        self.sliders = {}
        long = [axis for axis, size in enumerate(shape) if size > 1]
        if len(long) > min(2, _AXES[mode]) and not (
            mode == "Picture" and (self.channel.count() or self._form.pictured)
        ):
            for place, title in list(enumerate(("across", "down")))[: _AXES[mode]]:
                box = combo(f"Axis {title}", [f"{title}: axis {axis}" for axis in long])
                box.setCurrentIndex(long.index(self._axes[place]) if self._axes[place] in long else 0)
                box.activated.connect(lambda chosen, place=place: self._swap(place, long[chosen]))
                self.controls.addWidget(box)
                if place == focused:
                    box.setFocus()
        for axis in (each for each in long if each not in self._shown_axes and each != picked):
            bar = self.sliders[axis] = slider(f"Place on axis {axis}", shape[axis] - 1, self._places[axis])
            caption = label(f"axis {axis}: {self._places[axis]}", "muted")
            bar.valueChanged.connect(partial(self._slide, axis, caption))
            self.controls.addWidget(caption)
            self.controls.addWidget(bar, 1)
        if self.controls.count() and not self.sliders:
            self.controls.addStretch(1)
        if ask:
            self.changed.emit()

    def _swap(self, place: int, axis: int) -> None:
        other = self._axes.index(axis)
        self._axes[place], self._axes[other] = axis, self._axes[place]
        self.channel.clear()
        self._rearrange(focused=place)

    def _slide(self, axis: int, caption: QLabel, place: int) -> None:
        self._places[axis] = place
        caption.setText(f"axis {axis}: {place}")
        self.changed.emit()
