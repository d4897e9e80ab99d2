"""A control for each kind of value. Each shows a value, and reports the ones that the user gives it."""

import typing
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QColorDialog,
    QComboBox,
    QFileDialog,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QToolButton,
    QWidget,
)

from clflow.app.editor.core import DTYPES, Destination, DType, EditError, Model, Port, Tree, shown
from clflow.app.editor.model.edits import path_text
from clflow.app.editor.model.numbers import Scale, is_number
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.widgets import Choices, button, combo, fill_menu, menu_button, row, slider

_NOTCHES = 1000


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

    def add_menu(self, text: str, name: str, choices: Choices) -> QToolButton:
        opener = menu_button(text)
        opener.setAccessibleName(name)
        fill_menu(opener.menu(), choices)
        self.parts.addWidget(opener)
        return opener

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
    """Its `scale` may follow the data, but not while it is being dragged."""

    def __init__(self, scale: Callable[[], Scale], default: Any):
        super().__init__(default)
        self._scale_now = scale
        self._scale = scale()
        self._default = default
        self._drag: object = None
        self.slider = slider("", _NOTCHES)
        self.slider.setSingleStep(10)
        self.slider.setPageStep(100)
        self.text.setFixedWidth(58)
        self.parts.insertWidget(0, self.slider)
        self.slider.sliderPressed.connect(self._grab)
        self.slider.valueChanged.connect(self._slide)

    def _grab(self) -> None:
        self._drag = object()

    def _slide(self, notch: int) -> None:
        self.given.emit(self._scale.value_at(notch / _NOTCHES), self._drag if self.slider.isSliderDown() else None)

    def display(self, value: Any) -> None:
        super().display(value)
        number = self._default if value is None else value
        if self.slider.isSliderDown():
            return
        self._scale = self._scale_now()
        if is_number(number) and self._scale.value_at(self.slider.value() / _NOTCHES) != number:
            self.slider.blockSignals(True)
            self.slider.setValue(round(self._scale.share_of(number) * _NOTCHES))
            self.slider.blockSignals(False)


class Colour(Line):
    """Red, green and blue, to 255. It may also be typed, or wired."""

    def __init__(self, offers: Sequence[str]):
        super().__init__(None, offers)
        self._colour = QColor("red")
        self.swatch = button("", self._pick, "Pick a colour")
        self.swatch.setFixedWidth(30)
        self.parts.insertWidget(0, self.swatch)

    def _pick(self) -> None:
        if (colour := QColorDialog.getColor(self._colour, self)).isValid():
            self.given.emit([colour.red(), colour.green(), colour.blue()], None)

    def display(self, value: Any) -> None:
        super().display(value)
        is_colour = isinstance(value, list) and len(value) == 3 and all(is_number(x) and 0 <= x <= 255 for x in value)
        self._colour = QColor(*map(round, value)) if is_colour else QColor("red")
        self.swatch.setText("" if is_colour else "…")
        self.swatch.setStyleSheet(f"background: {self._colour.name()}" if is_colour else "")


class Names(Line):
    """One of the `known` names, or with `several`, any of them."""

    def __init__(self, known: Callable[[], Sequence[str]], default: Any, *, several: bool):
        super().__init__(default, verbatim=not several)
        self._known, self._several = known, several
        self._chosen: list[Any] = []
        menu = self.add_menu("▾", "Choose", {}).menu()
        menu.aboutToShow.connect(partial(self._list, menu))

    def _list(self, menu: QMenu) -> None:
        names = self._known()
        fill_menu(menu, {name: partial(self._choose, name) for name in names})
        for name, action in zip(names, menu.actions(), strict=True):
            action.setCheckable(True)
            action.setChecked(name in self._chosen)

    def _choose(self, name: str) -> None:
        toggled = [each for each in self._chosen if each != name] if name in self._chosen else [*self._chosen, name]
        self.given.emit((toggled or None) if self._several else name, None)

    def display(self, value: Any) -> None:
        super().display(value)
        self._chosen = value if isinstance(value, list) else [] if value is None else [value]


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
    """Several lines, which count once the focus leaves them, or if `at_once`, as they are typed."""

    def __init__(self, *, code: bool, at_once: bool = False):
        super().__init__()
        self.text = QPlainTextEdit(tabChangesFocus=True)
        self._code = code
        if code:
            self.text.setFont(font(11, fixed=True))
            self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setFixedHeight(130 if code else 80)
        self.text.installEventFilter(self)
        if at_once:
            self.text.textChanged.connect(lambda: self.given.emit(self.text.toPlainText(), self))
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
            self.text.blockSignals(True)
            self.text.setPlainText(str(value or ""))
            self.text.blockSignals(False)


Field = Line | Choice | Block


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return value if isinstance(value, int | str | list) else str(value)


def field_for(port: Port, folder: Path, offers: Sequence[str]) -> Field:
    """From its declaration alone. `offers` are the references or subflows that it could name."""
    kind = port.annotation
    default = "default" if port.default is None else f"{shown(_plain(port.default))} (default)"
    choices = {bool: (True, False), DType: [each.name for each in DTYPES]}.get(kind, ())
    if choices := typing.get_args(kind) if typing.get_origin(kind) is Literal else choices:
        return Choice(choices, "choose…" if port.required else default)
    if typing.get_origin(kind) is list and typing.get_origin(element := typing.get_args(kind)[0]) is Literal:
        return Names(lambda: typing.get_args(element), port.default, several=True)
    if kind in (Path, Model):
        return File(folder)
    if kind is str and port.name == "source":
        return Block(code=True)
    return Line(port.default, offers, verbatim=kind in (str, Destination))
