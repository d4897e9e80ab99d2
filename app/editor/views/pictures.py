"""The inspector's displays: a picture, a line and a table of values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QTransform
from PySide6.QtWidgets import QGraphicsRectItem

from clflow.app.editor.core import palette
from clflow.app.editor.engine.messages import TABLE_WINDOW, Excerpt
from clflow.app.editor.views.theme import Theme, font

Index = QModelIndex | QPersistentModelIndex

_NUMBERED_PIXEL = 46  # screen pixels, from which a pixel shows its value


def number_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


class _Pixels(pg.ImageItem):  # type: ignore[misc]
    """Writes each pixel's values on it, once there is room."""

    values: Any = None

    def paint(self, painter: QPainter, *arguments: Any) -> None:
        super().paint(painter, *arguments)
        transform = painter.transform()
        if self.values is None or transform.m11() < _NUMBERED_PIXEL:
            return
        shown = self.viewRect().intersected(self.boundingRect())
        painter.resetTransform()
        painter.setFont(font(10))
        for y in range(int(shown.top()), min(len(self.values), int(shown.bottom()) + 1)):
            for x in range(int(shown.left()), min(self.values.shape[1], int(shown.right()) + 1)):
                text = "\n".join(map(number_text, np.atleast_1d(self.values[y, x])))
                box = painter.boundingRect(transform.mapRect(QRectF(x, y, 1, 1)), Qt.AlignmentFlag.AlignCenter, text)
                painter.fillRect(box.adjusted(-2, 0, 2, 0), QColor(0, 0, 0, 190))
                painter.setPen(QColor("white"))
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)


class Picture(pg.GraphicsView):  # type: ignore[misc]
    pointed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.pixels = _Pixels(axisOrder="row-major", autoDownsample=False)
        self.checks = QGraphicsRectItem()
        self.excerpt: Excerpt | None = None
        squares = QImage(bytes([200, 140, 0, 0, 140, 200, 0, 0]), 2, 2, 4, QImage.Format.Format_Grayscale8).copy()
        self._squares = QBrush(squares)
        self.checks.setPen(Qt.PenStyle.NoPen)
        self.box.addItem(self.checks, ignoreBounds=True)
        self.box.addItem(self.pixels)
        self.setCentralItem(self.box)
        self.scene().sigMouseMoved.connect(self._point)

    def display(self, excerpt: Excerpt, colours: str, contrast: tuple[float, float]) -> None:
        """`contrast` is the part of its range that goes from black to white."""
        array = excerpt.array[..., 0] if excerpt.array.shape[2:] == (1,) else excerpt.array
        fresh = self.excerpt is None or self.excerpt.array.shape[:2] != array.shape[:2]
        self.excerpt, self.pixels.values = excerpt, array
        low, high = (excerpt.levels[0] + share * (excerpt.levels[1] - excerpt.levels[0]) for share in contrast)
        array = array.view(np.uint8) if array.dtype == np.bool else array
        if array.ndim == 3:
            array = array[..., [0, 0, 0, 1]] if array.shape[2] == 2 else array
            if array.dtype != np.uint8 or (low, high) != (0, 255):
                shares = np.nan_to_num((array[..., :3].astype(np.float32) - low) * (255 / (high - low)))
                alpha = array[..., 3:] * (255 / np.iinfo(array.dtype).max if array.dtype.kind in "iu" else 255)
                array = np.concatenate([shares, alpha], 2).clip(0, 255).astype(np.uint8)
            self.pixels.setImage(array, autoLevels=False, levels=None, lut=None)
        else:
            plain = array if array.dtype in (np.uint8, np.uint16, np.float32) else array.astype(np.float32)
            self.pixels.setImage(
                plain, autoLevels=False, levels=(low, high), lut=None if colours == "gray" else palette(colours)
            )
        height, width = array.shape[:2]
        self._squares.setTransform(QTransform.fromScale(*[max(height, width) / 48] * 2))
        self.checks.setRect(0, 0, width, height)
        self.checks.setBrush(self._squares if array.shape[2:] == (4,) else QBrush())
        if fresh:
            self.box.enableAutoRange()

    def _point(self, place: QPointF) -> None:
        point = self.box.mapSceneToView(place)
        values = self.pixels.values
        x, y = int(np.floor(point.x())), int(np.floor(point.y()))
        if self.excerpt and 0 <= y < values.shape[0] and 0 <= x < values.shape[1]:
            step = int(self.excerpt.step)
            zoom = 1 / self.box.viewPixelSize()[0] / self.excerpt.step
            where = f"x {x * step}  y {y * step}  " if self.excerpt.request.mode == "picture" else ""
            self.pointed.emit(
                f"{where}value {', '.join(map(number_text, np.atleast_1d(values[y, x])))}  zoom {zoom:.0%}"
            )

    def mouseDoubleClickEvent(self, event: object) -> None:
        self.box.enableAutoRange()


class Plot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, *, bare: bool = False):
        super().__init__(background=None, enableMenu=False)
        self.hideButtons()
        if bare:
            self.hideAxis("left")
            self.hideAxis("bottom")
            self.setMouseEnabled(False, False)

    def _restart(self, theme: Theme) -> None:
        self.clear()
        self.setBackground(theme.canvas)
        for side in ("left", "bottom"):
            self.getAxis(side).setTextPen(theme.muted)
        self.enableAutoRange()

    def line(self, excerpt: Excerpt, theme: Theme) -> None:
        self._restart(theme)
        marks = (
            {"symbol": "o", "symbolSize": 5, "symbolPen": None, "symbolBrush": theme.hues[2]}
            if excerpt.array.size < 50
            else {}
        )
        self.plot(
            np.arange(excerpt.array.size) * excerpt.step, excerpt.array, pen=theme.hues[2], connect="finite", **marks
        )

    def histogram(self, bins: tuple[Any, Any] | None, theme: Theme) -> None:
        """On a square-root scale, or one tall bin would flatten the rest."""
        self._restart(theme)
        if bins:
            self.addItem(
                pg.BarGraphItem(
                    x=np.arange(len(bins[0])),
                    height=np.sqrt(bins[0]),
                    width=0.85,
                    brush=theme.hues[2],
                    pen=pg.mkPen(None),
                )
            )


class Cells(QAbstractTableModel):
    """Holds a few windows of the table, and calls `fetch` for the others as they come into view."""

    def __init__(self, fetch: Callable[[tuple[int, int]], None]):
        super().__init__()
        self._fetch = fetch
        self._windows: dict[tuple[int, int], Any] = {}
        self._excerpt: Excerpt | None = None
        self._wanted: list[tuple[int, int]] = []

    def forget(self) -> None:
        self._windows = {}
        self._wanted = []

    def take(self, excerpt: Excerpt) -> None:
        resized = self._excerpt is None or (self._excerpt.size, self._excerpt.headings) != (
            excerpt.size,
            excerpt.headings,
        )
        if resized:
            self.beginResetModel()
        self._excerpt = excerpt
        self._windows = dict(list(self._windows.items())[-8:]) | {excerpt.request.window: excerpt.array}
        self._wanted = []
        if resized:
            self.endResetModel()
        else:
            self.dataChanged.emit(self.index(0, 0), self.index(excerpt.size[0] - 1, excerpt.size[1] - 1))

    def rowCount(self, parent: Index | None = None) -> int:
        return self._excerpt.size[0] if self._excerpt else 0

    def columnCount(self, parent: Index | None = None) -> int:
        return self._excerpt.size[1] if self._excerpt else 0

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        row, column = index.row() % TABLE_WINDOW[0], index.column() % TABLE_WINDOW[1]
        window = (index.row() - row, index.column() - column)
        if window in self._windows:
            cells = self._windows[window]
            return str(cells[row, column]) if row < cells.shape[0] and column < cells.shape[1] else ""
        if not self._wanted:  # one at a time: the next repaint asks for the next
            self._wanted = [window]
            self._fetch(window)
        return "…"

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole or self._excerpt is None:
            return None
        if orientation == Qt.Orientation.Vertical:
            return str(section * int(self._excerpt.step))
        return self._excerpt.headings[section] if self._excerpt.headings else str(section)
