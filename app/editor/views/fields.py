"""A control for each kind of value. Each shows a value, and reports the ones that the user gives it."""

import itertools
import math
import typing
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtWidgets import QComboBox, QFileDialog, QLineEdit, QPlainTextEdit, QWidget

from clflow.app.editor.core import DTYPES, Destination, DType, Model, Port, Range
from clflow.app.editor.model.cards import shown
from clflow.app.editor.model.edits import path_text
from clflow.app.editor.model.splicing import EditError, Tree
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.widgets import Choices, combo, fill_menu, menu_button, row, slider

_NOTCHES = 1000
_drags = itertools.count()


def parsed(text: str) -> Any:
    """As the file would read it, and as text if it could not."""
    try:
        return Tree(f"value: {text}").data["value"]
    except EditError:
        return text


class _Giver(QWidget):
    given = Signal(object, object)  # the value, None for the default; and the drag that it is part of


class Line(_Giver):
    """YAML, or if `verbatim`, text as it is typed. `offers` are in a menu beside it."""

    def __init__(self, default: Any = None, offers: Sequence[str] = (), *, verbatim: bool = False):
        super().__init__()
        self.text = QLineEdit(placeholderText="" if default is None else shown(_plain(default)))
        self._verbatim = verbatim
        self.text.editingFinished.connect(self._finish)
        self.parts = row(self.text, spacing=4)
        self.setLayout(self.parts)
        self.setFocusProxy(self.text)
        if offers:
            self.add_menu("▾", "Choose", {offer: partial(self.given.emit, offer, None) for offer in offers})

    def add_menu(self, text: str, name: str, choices: Choices) -> None:
        opener = menu_button(text)
        opener.setAccessibleName(name)
        fill_menu(opener.menu(), choices)
        self.parts.addWidget(opener)

    def _finish(self) -> None:
        if self.text.isModified():
            self.text.setModified(False)
            typed = self.text.text().strip()
            self.given.emit((typed or None) if self._verbatim else parsed(typed), None)

    def display(self, value: Any) -> None:
        text = "" if value is None else shown(value)
        if not self.text.isModified() and text != self.text.text():
            self.text.setText(text)
            self.text.setCursorPosition(0)


class Slider(Line):
    """A wide range gets finer towards its low end."""

    def __init__(self, low: float, high: float, default: Any, *, whole: bool):
        super().__init__(default)
        self._low = low
        self._span = high - low
        self._whole = whole
        self._default = default
        self._power = 1 if high - low <= 10 else 2 if high - low <= 300 else 4
        self._drag: object = None
        self.slider = slider("", _NOTCHES)
        self.slider.setSingleStep(10)
        self.slider.setPageStep(100)
        self.text.setFixedWidth(58)
        self.parts.insertWidget(0, self.slider)
        self.slider.sliderPressed.connect(self._grab)
        self.slider.valueChanged.connect(self._slide)

    def _grab(self) -> None:
        self._drag = ("drag", next(_drags))

    def _slide(self, notch: int) -> None:
        value = self._low + self._span * (notch / _NOTCHES) ** self._power
        self.given.emit(
            round(value) if self._whole else float(f"{value:.3g}"), self._drag if self.slider.isSliderDown() else None
        )

    def display(self, value: Any) -> None:
        super().display(value)
        number = self._default if value is None else value
        if (
            isinstance(number, int | float)
            and math.isfinite(number)
            and not self.slider.isSliderDown()
            and not (self._whole and self.slider.hasFocus())
        ):
            self.slider.blockSignals(True)
            self.slider.setValue(
                round(min(1, max(0, (number - self._low) / self._span)) ** (1 / self._power) * _NOTCHES)
            )
            self.slider.blockSignals(False)


class File(Line):
    def __init__(self, folder: Path, *, verbatim: bool = True):
        super().__init__(verbatim=verbatim)
        self._folder = folder
        start = str(folder)
        choices = {
            "File…": lambda: self._take(QFileDialog.getOpenFileName(self, dir=start)[0]),
            "Folder…": lambda: self._take(QFileDialog.getExistingDirectory(self, dir=start)),
        }
        self.add_menu("…", "Browse", choices)

    def _take(self, path: str) -> None:
        if path:
            self.given.emit(path_text(Path(path), self._folder), None)


class Choice(_Giver):
    """Its first entry is the default, in the words of `otherwise`."""

    def __init__(self, choices: Sequence[Any], otherwise: str):
        super().__init__()
        self.box = combo("")
        self._values = [None, *choices]
        self.box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.box.addItems([otherwise, *map(shown, choices)])
        self.box.activated.connect(lambda place: self.given.emit(self._values[place], None))
        self.setLayout(row(self.box))
        self.setFocusProxy(self.box)

    def display(self, value: Any) -> None:
        words = [shown(each).lower() for each in self._values]
        if shown(value).lower() not in words:
            self._values.append(value)
            self.box.addItem(shown(value))
        self.box.setCurrentIndex([*words, shown(value).lower()].index(shown(value).lower()))


class Block(_Giver):
    """Several lines, which count once the focus leaves them."""

    def __init__(self, *, code: bool):
        super().__init__()
        self.text = QPlainTextEdit(tabChangesFocus=True)
        self._code = code
        if code:
            self.text.setFont(font(11, fixed=True))
            self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setFixedHeight(130 if code else 80)
        self.text.installEventFilter(self)
        self.setLayout(row(self.text))
        self.setFocusProxy(self.text)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusOut and self.text.document().isModified():
            self.text.document().setModified(False)
            typed = self.text.toPlainText().strip()
            if typed and self._code:
                typed += "\n"
            self.given.emit(typed or None, None)
        return False

    def display(self, value: Any) -> None:
        if not self.text.document().isModified() and str(value or "") != self.text.toPlainText():
            self.text.setPlainText(str(value or ""))


Field = Line | Choice | Block


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return value if isinstance(value, int | str | list) else str(value)


def field_for(port: Port, folder: Path, offers: Sequence[str]) -> Field:
    """`offers` are the references or subflows that it could name."""
    kind = port.annotation
    limits = port.limits or Range()
    default = "default" if port.default is None else f"{shown(_plain(port.default))} (default)"
    choices = {bool: (True, False), DType: [each.name for each in DTYPES]}.get(kind, ())
    if choices := typing.get_args(kind) if typing.get_origin(kind) is Literal else choices:
        return Choice(choices, "choose…" if port.required else default)
    if kind in (int, float) and limits.low is not None and limits.high is not None and limits.low < limits.high:
        return Slider(limits.low, limits.high, port.default, whole=kind is int)
    if kind in (Path, Model):
        return File(folder)
    if kind is str and port.name == "source":
        return Block(code=True)
    return Line(port.default, offers, verbatim=kind in (str, Destination))
