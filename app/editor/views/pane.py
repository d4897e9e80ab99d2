"""One value in the inspector, with the controls that choose which part of it is shown, and how."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLabel, QSlider, QStackedWidget, QTableView, QWidget

from clflow.app.editor.engine.messages import Excerpt, Form, Inspect, Key
from clflow.app.editor.views.pictures import Cells, Picture, Plot
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import clear, column, combo, holding, label, row, slider

_AXES = {"Picture": 2, "Channels": 3, "Line": 1, "Values": 2}
_MODES = {"Picture": "picture", "Channels": "grid", "Line": "line", "Values": "table"}


def _usual_axes(shape: tuple[int, ...]) -> list[int]:
    """From the most to the least wanted: across, down, the channels, and then the rest."""
    rank = len(shape)
    if rank >= 3 and shape[-1] <= 4 and (rank == 3 or shape[-3] > 4):
        return [rank - 2, rank - 3, rank - 1, *range(rank - 3)]
    return sorted(range(rank), key=lambda axis: (shape[axis] == 1, -axis))


class Pane(QWidget):
    pointed = Signal(str)

    def __init__(self, session: Session, name: str):
        super().__init__()
        self._session, self._name = session, name
        self.key: Key | None = None
        self.less: Key | None = None
        self._form = Form()
        self._axes: list[int] = []
        self._places: list[int] = []
        self.contrast = (0.0, 1.0)
        self.excerpt: Excerpt | None = None
        self.title, self.hint = label(style="heading"), label("Click a port or a wire to see its value.", "muted")
        self.hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.title.setMinimumWidth(40)
        self.picture = Picture()
        self.plot = Plot()
        self.table = QTableView()
        self.stack = QStackedWidget()
        self.cells = Cells(lambda window: self._ask(window))
        self.table.setModel(self.cells)
        self.table.verticalHeader().setDefaultSectionSize(22)
        for display in (self.hint, self.picture, self.plot, self.table):
            self.stack.addWidget(display)
        self.mode, self.channel = combo("Display"), combo("Channel")
        self.colours = combo("Colour map", ["gray", "viridis", "inferno", "turbo", "jet"])
        self.controls = row()
        self.sliders: dict[int, QSlider] = {}
        self._controls = holding(self.controls)
        top = row(self.title, self.mode, self.channel, self.colours)
        top.setStretch(0, 1)
        self.setLayout(column(top, self.stack, self._controls, spacing=4))
        self.picture.pointed.connect(self.pointed)
        for box in (self.mode, self.channel):
            box.activated.connect(self._rearrange)
        self.colours.activated.connect(self.redraw)
        session.found.connect(self._take)
        self.aim(None)

    def aim(self, key: Key | None, less: Key | None = None) -> None:
        """Show a value, or fetch it again."""
        self.key, self.less = key, less
        form = self._session.findings.previewed.forms.get(key[0], {}).get(key[1], Form()) if key else Form()
        self.title.setText(
            " − ".join(f"{name.rpartition('/')[2] or name}.{port}" for name, port in filter(None, (key, less)))
        )
        if form != self._form or not form.kind:
            self._start(form)
        self.cells.forget()
        self._ask()

    def _start(self, form: Form) -> None:
        same_rank = len(form.shape) == len(self._form.shape)
        self._form = form
        shape = form.shape
        long = sum(size > 1 for size in shape) if form.kind != "text" and 0 not in shape else 0
        modes = [mode for mode, count in _AXES.items() if count <= long or mode == "Values"]
        before = self.mode.currentText() if same_rank and self.mode.count() == len(modes) else ""
        self._axes = _usual_axes(shape)
        self._places = [0] * len(shape)
        channels = shape[self._axes[2]] if len(shape) > 2 else 0
        self.mode.clear()
        self.mode.addItems(modes)
        self.mode.setCurrentText(before or ("Channels" if channels > 4 and long > 2 else modes[0]))
        self.channel.clear()
        self.channel.addItems(["colour", *(f"channel {n}" for n in range(channels))] if 1 < channels <= 4 else [])
        self.colours.setCurrentText("gray" if form.dtype is not None and form.dtype.kind in "bu" else "viridis")
        self.mode.setVisible(len(modes) > 1)
        self.excerpt = None
        self._rearrange(ask=False)
        if not form.kind:
            self.hint.setText(
                "Run, or switch Live on, to see this value." if self.key else "Click a port or a wire to see its value."
            )
            self.stack.setCurrentWidget(self.hint)

    @property
    def _shown_axes(self) -> list[int]:
        """In the order of the array that is asked for."""
        mode = self.mode.currentText()
        axes = self._axes
        coloured = mode == "Picture" and self.channel.currentIndex() == 0
        return [axes[1], axes[0], axes[2]] if coloured else axes[: _AXES[mode]][::-1]

    def _rearrange(self, *_: object, ask: bool = True, focused: int | None = None) -> None:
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
        if len(long) > min(2, _AXES[mode]) and not (mode == "Picture" and self.channel.count()):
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
        self._controls.setVisible(self.controls.count() > 0)
        if ask:
            self.cells.forget()
            self._ask()

    def _swap(self, place: int, axis: int) -> None:
        other = self._axes.index(axis)
        self._axes[place], self._axes[other] = axis, self._axes[place]
        self.channel.clear()
        self._rearrange(focused=place)

    def _slide(self, axis: int, caption: QLabel, place: int) -> None:
        self._places[axis] = place
        caption.setText(f"axis {axis}: {place}")
        self.cells.forget()
        self._ask()

    def _request(self) -> Inspect | None:
        mode = _MODES[self.mode.currentText()]
        return (
            Inspect(self._name, self.key, self.less, mode, tuple(self._shown_axes), tuple(self._places))
            if self.key and self._form.kind
            else None
        )

    def _ask(self, window: tuple[int, int] = (0, 0)) -> None:
        if request := self._request():
            self._session.engines.send(replace(request, window=window))

    def _take(self, answer: object) -> None:
        if (
            isinstance(answer, Excerpt)
            and (request := self._request())
            and replace(answer.request, window=(0, 0), places=request.places) == request
        ):
            self.excerpt = answer
            self.redraw()

    def redraw(self, *_: object) -> None:
        excerpt, theme = self.excerpt, self._session.theme
        if excerpt is None:
            return
        if excerpt.request.mode == "table" or not excerpt.array.size:
            self.cells.take(excerpt)
            self.stack.setCurrentWidget(self.table)
        elif excerpt.request.mode == "line":
            self.plot.line(excerpt, theme)
            self.stack.setCurrentWidget(self.plot)
        else:
            self.picture.setBackground(theme.canvas)
            self.picture.display(excerpt, self.colours.currentText(), self.contrast)
            self.stack.setCurrentWidget(self.picture)
