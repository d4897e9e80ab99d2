"""Small parts that the panels share. Users' text is never taken for markup."""

import html
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QSizePolicy,
    QSlider,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

Part = QWidget | QLayout | None
Choices = Mapping[str, Callable[[], object]]


def label(text: str = "", style: str = "", *, wrap: bool = False) -> QLabel:
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setObjectName(style)
    made.setWordWrap(wrap)
    return made


class _Elided(QLabel):
    def paintEvent(self, event: QPaintEvent) -> None:
        box = self.contentsRect().adjusted(max(0, self.indent()), 0, 0, 0)
        with QPainter(self) as painter:
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, box.width())
            painter.drawText(box, self.alignment() | Qt.TextFlag.TextSingleLine, text)


def elided(text: str = "", style: str = "") -> QLabel:
    """One line, which never widens the window."""
    made = _Elided(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setObjectName(style)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return made


def rendered(text: str) -> str:
    """An op's help as rich text, with what it quotes as code."""
    marked = re.sub("`([^`]+)`", r"<b>\1</b>", html.escape(text))
    return "".join(f"<p style='margin:0 0 4px 0'>{each}</p>" for each in marked.split("\n\n"))


def help_label(text: str = "") -> QLabel:
    made = label(style="muted", wrap=True)
    made.setTextFormat(Qt.TextFormat.RichText)
    made.setAlignment(Qt.AlignmentFlag.AlignTop)
    made.setText(rendered(text))
    return made


def draw_fitted(painter: QPainter, pixels: NDArray[np.uint8], box: QRectF) -> None:
    """RGB, as large as it fits."""
    height, width = pixels.shape[:2]
    scale = min(box.width() / width, box.height() / height)
    target = QRectF(0, 0, width * scale, height * scale)
    target.moveCenter(box.center())
    data = pixels.tobytes()
    painter.drawImage(target, QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888))


def tip(text: str) -> str:
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else ""


def literal(text: str) -> str:
    """For a button or a menu, where & would mark a shortcut."""
    return text.replace("&", "&&")


def button(text: str, pressed: Callable[[], object], hint: str = "") -> QPushButton:
    made = QPushButton(literal(text))
    made.setToolTip(tip(hint))
    made.setAccessibleName(text if any(map(str.isalpha, text)) else hint)
    made.clicked.connect(lambda *_: pressed())
    return made


class _Combo(QComboBox):
    """A style sheet drops the arrow. The wheel is for the panel that holds it."""

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.drawText(
                self.rect().adjusted(0, 0, -8, 0), Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, "▾"
            )

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()


def combo(name: str, items: Iterable[str] = ()) -> QComboBox:
    made = _Combo()
    made.setAccessibleName(name)
    made.addItems(list(items))
    return made


def slider(name: str, most: int, value: int = 0) -> QSlider:
    made = _Slider(Qt.Orientation.Horizontal)
    made.setAccessibleName(name)
    made.setToolTip(tip(name))
    made.setRange(0, most)
    made.setValue(value)
    return made


def menu_button(text: str = "") -> QToolButton:
    made = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
    made.setText(text)
    made.setAccessibleName(text.removesuffix(" ▾"))
    made.setMenu(QMenu(made))
    return made


def fill_menu(menu: QMenu, choices: Choices) -> None:
    menu.clear()
    for text, chosen in choices.items():
        menu.addAction(literal(text)).triggered.connect(lambda *_, chosen=chosen: chosen())


def _filled(layout: QBoxLayout, parts: Iterable[Part], margin: int, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part)
        else:
            layout.addLayout(part)
    return layout


def row(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    """None is a stretch."""
    return _filled(QHBoxLayout(), parts, margin, spacing)


def column(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, margin, spacing)


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)
