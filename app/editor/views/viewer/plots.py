"""A tensor as a line, and the levels along a line of the picture."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QWidget

from clflow.app.editor.engine.answers import Excerpt
from clflow.app.editor.engine.forms import Span
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.viewer.rasters import Array

_MOST_SAMPLES = 2000
_MOST_ACROSS = 15
_MOST_DOTS = 50


def profile_of(picture: Array, start: complex, end: complex, band: float) -> tuple[Array, Array]:
    """Distances from `start`, and each channel's level there, averaged over `band` pixels to each side."""
    picture = np.atleast_3d(picture)
    along = np.linspace(0, 1, int(min(_MOST_SAMPLES, 2 * abs(end - start) + 2)))
    aside = np.linspace(-1, 1, int(min(_MOST_ACROSS, 2 * band + 1))) * max(0, band - 0.5)
    points = start + (along[:, None] + 1j * aside / max(1e-6, abs(end - start))) * (end - start)
    y, x = points.imag.clip(0, picture.shape[0] - 1), points.real.clip(0, picture.shape[1] - 1)
    total = sum(
        (np.maximum(0, 1 - abs(y - row)) * np.maximum(0, 1 - abs(x - column)))[..., None]
        * picture[np.minimum(row, picture.shape[0] - 1), np.minimum(column, picture.shape[1] - 1)]
        for row in (y.astype(int), y.astype(int) + 1)
        for column in (x.astype(int), x.astype(int) + 1)
    )
    return along * abs(end - start), np.mean(total, 1)


def ticks(low: float, high: float, most: float) -> list[float]:
    """Round numbers between them."""
    rough = (high - low) / max(1.5, most)
    step = next(size for each in (1, 2, 5, 10, 20) if (size := each * 10.0 ** math.floor(math.log10(rough))) >= rough)
    return [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]


class Plot(QWidget):
    """`levels` has a column for each curve. The wheel zooms along it, a drag pans, and a double click shows all."""

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.places, self.levels = np.empty(0), np.empty((0, 1))
        self._marks: Sequence[float] = ()
        self._view: Span | None = None
        self._held = 0.0
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumHeight(60)

    def line(self, excerpt: Excerpt) -> None:
        self.draw(np.arange(excerpt.array.size) * excerpt.step, excerpt.array.reshape(-1, 1), ())

    def draw(self, places: Array, levels: Array, marks: Sequence[float]) -> None:
        self._view = self._view if np.array_equal(places, self.places) else None
        self.places, self.levels, self._marks = places, levels[:, : 3 if levels.shape[1] >= 3 else 1], marks
        self.update()

    @property
    def _box(self) -> QRectF:
        return QRectF(self.rect()).adjusted(46, 8, -10, -18)

    @property
    def _span(self) -> Span:
        return self._view or (0, max(1e-6, float(self.places[-1])) if self.places.size else 1)

    def _place_at(self, x: float) -> float:
        return self._span[0] + (x - self._box.left()) / self._box.width() * (self._span[1] - self._span[0])

    def wheelEvent(self, event: QWheelEvent) -> None:
        fixed, factor = self._place_at(event.position().x()), 0.9985 ** event.angleDelta().y()
        low, high = (fixed + (end - fixed) * factor for end in self._span)
        if high - low > 1e-3:
            self._view = (low, high) if self.places.size and high - low < self.places[-1] else None
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._held = self._place_at(event.position().x())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        step = self._held - self._place_at(event.position().x())
        self._view = self._view and (self._view[0] + step, self._view[1] + step)
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._view = None
        self.update()

    def paintEvent(self, event: object) -> None:
        theme, box, (start, end) = self._session.theme, self._box, self._span
        first, last = np.searchsorted(self.places, [start, end])
        shown = slice(max(0, first - 1), last + 1)
        levels = np.where(np.isfinite(self.levels[shown]), self.levels[shown], np.nan).clip(-1e300, 1e300)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.canvas))
            if np.isnan(levels).all():
                return
            low, high = float(np.nanmin(levels)), float(np.nanmax(levels))
            high = max(high, low + max(1e-6 * abs(low), 1e-30)) if high > low else low + max(1, abs(low))

            def x_of(place: Any) -> Any:
                return box.left() + (place - start) / (end - start) * box.width()

            def y_of(level: Any) -> Any:
                return box.bottom() - (level - low) / (high - low) * box.height()

            painter.setFont(font(10))
            painter.setPen(QColor(theme.muted))
            for place in ticks(start, end, box.width() / 60):
                painter.drawText(
                    QRectF(x_of(place) - 40, box.bottom() + 3, 80, 14), Qt.AlignmentFlag.AlignCenter, f"{place:.8g}"
                )
            for level in ticks(low, high, box.height() / 22):
                painter.fillRect(QRectF(box.left(), y_of(level), box.width(), 1), QColor(theme.chip))
                painter.drawText(
                    QRectF(0, y_of(level) - 7, box.left() - 5, 14), Qt.AlignmentFlag.AlignRight, f"{level:.4g}"
                )
            for mark in self._marks:
                painter.fillRect(QRectF(x_of(mark), box.top(), 1.5, box.height()), QColor(theme.good))
            painter.setClipRect(box.adjusted(-3, -4, 3, 4))
            colours = (theme.error, theme.good, theme.hues[2])[-levels.shape[1] :]
            for colour, curve in zip(colours, levels.T, strict=True):
                _paint_curve(painter, x_of(self.places[shown]), y_of(curve), QColor(colour))


def _paint_curve(painter: QPainter, x: Array, y: Array, colour: QColor) -> None:
    """Where there are more points than pixels, as each column's lowest and highest. NaN is a gap."""
    is_dense = len(x) > 2 * (x[-1] - x[0])
    if is_dense:
        starts = np.unique(x.astype(int), return_index=True)[1]
        x, y = np.repeat(x[starts], 2), np.stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)], 1).ravel()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, not is_dense)
    painter.setPen(colour)
    painter.setBrush(colour)
    points = [QPointF(*each) for each in zip(x.tolist(), y.tolist(), strict=True)]
    for is_gap, run in itertools.groupby(points, lambda point: math.isnan(point.y())):
        if not is_gap:
            painter.drawPolyline(stretch := list(run))
            for point in stretch if len(points) < _MOST_DOTS else ():
                painter.drawEllipse(point, 2, 2)
