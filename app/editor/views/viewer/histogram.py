"""A histogram with an axis. Thresholds are dragged on its bars, and black and white below them."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from clflow.app.editor.engine.forms import Span, number_text
from clflow.app.editor.model.numbers import rounded
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.viewer.plots import ticks
from clflow.app.editor.views.viewer.rasters import Array
from clflow.app.editor.views.viewer.shapes import tag

_MARGIN, _AXIS = 12, 24


class Histogram(QWidget):
    """Heights are square roots, or one tall bin would flatten the rest. A cut with no value is not drawn."""

    cut = Signal(str, object, object)  # a port, its value, and the drag
    levelled = Signal(object)  # black and white, or None for the usual ones

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.bins: tuple[Array, Array] | None = None
        self.cuts: dict[str, float | None] = {}
        self.levels: Span | None = None
        self.is_whole = False
        self._held: str | int | None = None
        self._drag: object = None
        self.setAccessibleName("Histogram")
        self.setToolTip("Drag a threshold on the bars, or black and white below them. A double click resets those.")
        self.setFixedHeight(84)

    @property
    def _span(self) -> Span:
        return (float(self.bins[1][0]), float(self.bins[1][-1])) if self.bins else (0, 1)

    def x_of(self, value: float) -> float:
        low, high = self._span
        return _MARGIN + min(1, max(0, (value - low) / (high - low))) * (self.width() - 2 * _MARGIN)

    def _value_at(self, x: float) -> float:
        low, high = self._span
        value = low + min(0.999, max(0.001, (x - _MARGIN) / (self.width() - 2 * _MARGIN))) * (high - low)
        return round(value) if self.is_whole else rounded(value, high - low)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        x = event.position().x()
        self._held = None
        if self.bins and self.cuts and event.position().y() < self.height() - _AXIS:
            usual = dict(zip(self.cuts, self._span, strict=False))
            self._held = min(self.cuts, key=lambda port: abs(self.x_of(self.cuts[port] or usual[port]) - x))
            self._drag = object()
        elif self.bins and self.levels:
            self._held = int(abs(self.x_of(self.levels[1]) - x) < abs(self.x_of(self.levels[0]) - x))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        value = self._value_at(event.position().x())
        if isinstance(self._held, str):
            self.cut.emit(self._held, value, self._drag)
        elif self._held is not None and self.levels:
            black, white = (self.levels[0], value) if self._held else (value, self.levels[1])
            if black < white:
                self.levelled.emit((black, white))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._held = None
        self.levelled.emit(None)

    def paintEvent(self, event: object) -> None:
        theme, base = self._session.theme, self.height() - _AXIS
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.canvas))
            if self.bins is None:
                return
            counts, edges = self.bins
            heights = np.sqrt(counts / max(1, counts.max())) * (base - 4)
            places = np.linspace(self.x_of(edges[0]), self.x_of(edges[-1]), len(edges)).round().astype(int).tolist()
            ink = QColor(theme.hues[2])
            for left, right, height in zip(places, places[1:], np.ceil(heights).astype(int).tolist(), strict=False):
                painter.fillRect(left, base - height, right - left, height, ink)
            self._paint_axis(painter, base)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for level, colour in zip(self.levels or (), ("black", "white"), strict=False):
                x = self.x_of(level)
                painter.setPen(QColor(theme.muted))
                painter.setBrush(QColor(colour))
                painter.drawPolygon(QPolygonF([QPointF(x, base), QPointF(x - 6, base + 9), QPointF(x + 6, base + 9)]))
            for port, value in self.cuts.items():
                if value is not None:
                    x = self.x_of(value)
                    painter.setPen(QPen(QColor(theme.warning), 2))
                    painter.drawLine(QPointF(x, 2), QPointF(x, base))
                    tag(painter, QPointF(x + 3, 2), f"{port} {number_text(value)}")

    def _paint_axis(self, painter: QPainter, base: float) -> None:
        low, high = self._span
        painter.setPen(QColor(self._session.theme.muted))
        painter.setFont(font(10))
        painter.drawLine(QPointF(_MARGIN, base), QPointF(self.width() - _MARGIN, base))
        for level in ticks(low, high, self.width() / 60):
            x = self.x_of(level)
            painter.drawLine(QPointF(x, base), QPointF(x, base + 4))
            painter.drawText(QRectF(x - 40, base + 9, 80, 14), Qt.AlignmentFlag.AlignCenter, f"{level:.6g}")
