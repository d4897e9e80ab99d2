"""A picture, with what lies over it."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QBrush,
    QColor,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QResizeEvent,
    QTransform,
)

from clflow.app.editor.engine.answers import Excerpt
from clflow.app.editor.engine.forms import number_text
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.viewer.lens import MOST_ZOOM, Lens
from clflow.app.editor.views.viewer.rasters import LARGE, Array, Raster, Tone, on_screen, tinted
from clflow.app.editor.views.viewer.shapes import FOUND, Shapes, tag

LAYERS = ("Picture", "Fill", "Outlines", "Shapes", "Names", "Tracks", "Region")
REACH = 8  # screen pixels, within which the mouse is on something

_NUMBERED_PIXEL = 46  # screen pixels, from which a pixel shows its value
_TREMOR = 4
_preparing = ThreadPoolExecutor(1, "clflow-raster")


@dataclass(eq=False)
class Overlay:
    """`marks` are a mask or labels. `labels` has the one of each row of the `shapes`, and no others are shown."""

    marks: Array | None = None
    shapes: Shapes | None = None
    labels: Array | None = None
    captions: list[str] = field(default_factory=list)


class Tool(Protocol):
    """What a drag does instead of panning."""

    @property
    def tick(self) -> complex: ...

    def press(self, point: complex, *, twice: bool = False) -> bool: ...

    def drag(self, point: complex) -> None: ...

    def release(self) -> None: ...

    def cursor(self, point: complex) -> Qt.CursorShape: ...

    def paint(self, painter: QPainter) -> None: ...


class Picture(Lens):
    """`chosen` is a row of the overlay's shapes."""

    row_clicked = Signal(object)
    _prepared = Signal(object, object)

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.excerpt: Excerpt | None = None
        self.overlay = Overlay()
        self.layers = set(LAYERS)
        self.tool: Tool | None = None
        self.chosen: int | None = None
        self.is_dimmed = False  # it is another item's
        self._tone = Tone()
        self._raster: Raster | None = None
        self._pending: Future[None] | None = None
        self._parts: dict[str, tuple[object, QImage, QRectF]] = {}
        self._mouse: QPointF | None = None
        self._held: tuple[QPointF, complex] | None = None
        self._in_tool = False
        self._prepared.connect(self._take_raster)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(120, 90)

    def display(self, excerpt: Excerpt, tone: Tone, overlay: Overlay) -> None:
        self.overlay = overlay
        self._parts.pop("marks", None)
        if excerpt is not self.excerpt or tone != self._tone:
            is_fresh = self.excerpt is None or self.excerpt.array.shape[:2] != excerpt.array.shape[:2]
            self.excerpt, self._tone = excerpt, tone
            self.size_in_pixels = complex(*excerpt.array.shape[1::-1]) * excerpt.step
            if self._pending:
                self._pending.cancel()
            if math.prod(excerpt.array.shape[:2]) <= LARGE:
                self._take_raster(excerpt, Raster(excerpt.array, excerpt.levels, tone))
            else:
                self._raster = None if is_fresh else self._raster
                self._pending = _preparing.submit(
                    lambda: self._prepared.emit(excerpt, Raster(excerpt.array, excerpt.levels, tone))
                )
            if (self.fits and not self._held) or not QRectF(
                0, 0, self.size_in_pixels.real, self.size_in_pixels.imag
            ).intersects(self.area):
                self.fit()
        self.update()

    def _take_raster(self, excerpt: Excerpt, raster: Raster) -> None:
        if self.excerpt and excerpt.array.shape == self.excerpt.array.shape:
            self._raster = raster
            self._parts.pop("picture", None)
            self.update()

    def choose(self, row: int | None) -> None:
        """Mark a row's object, and go to it if it is out of view or too small to see."""
        self.chosen = row
        self._parts.pop("marks", None)
        shapes = self.overlay.shapes
        if (
            shapes
            and row is not None
            and row < len(shapes.centres)
            and np.isfinite(centre := complex(shapes.centres[row]))
        ):
            size = abs(complex(shapes.sizes[row]))
            if 0 < size * self.zoom < 4:
                self.look(centre, min(MOST_ZOOM, 20 / size))
            elif not self.rect().contains(self.to_screen(centre).toPoint()):
                self.look(centre, self.zoom)
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._held and self._in_tool:  # what is under the mouse stays there
            growth = event.size() - event.oldSize()
            self.centre += complex(growth.width(), growth.height()) / 2 / self.zoom
        elif self.fits:
            self.fit()

    # The mouse and the keys

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_left = event.button() == Qt.MouseButton.LeftButton
        self._in_tool = bool(is_left and self.tool and self.tool.press(self.to_picture(event.position())))
        self._held = (event.position(), self.centre)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._mouse = event.position()
        point = self.to_picture(self._mouse)
        if self._held is None:
            self.setCursor(self.tool.cursor(point) if self.tool else Qt.CursorShape.ArrowCursor)
        elif self._in_tool and self.tool:
            self.tool.drag(point)
        elif (step := self._mouse - self._held[0]).manhattanLength() > _TREMOR:
            self.look(self._held[1] - complex(step.x(), step.y()) / self.zoom, self.zoom)
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        held, self._held = self._held, None
        if held and self._in_tool and self.tool:
            self.tool.release()
            if self.fits:
                self.fit()
        elif held and (event.position() - held[0]).manhattanLength() <= _TREMOR:
            self.row_clicked.emit(self._row_at(self.to_picture(event.position())))
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not (self.tool and self.tool.press(self.to_picture(event.position()), twice=True)):
            self.fit()

    def leaveEvent(self, event: object) -> None:
        self._mouse = None
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        factors = {"+": 1.25, "=": 1.25, "-": 0.8, "1": 1 / self.zoom}
        if event.text() in factors:
            self.zoom_by(factors[event.text()], QPointF(self.rect().center()))
        elif event.text() == "0":
            self.fit()
        elif event.text() == " ":
            self._session.player.toggle()
        else:
            super().keyPressEvent(event)

    def _value_at(self, array: Array | None, point: complex) -> Array | None:
        step = self.excerpt.step if self.excerpt else 1
        x, y = (math.floor((each + 0.5) / step) for each in (point.real, point.imag))
        inside = array is not None and 0 <= y < array.shape[0] and 0 <= x < array.shape[1]
        return np.atleast_1d(array[y, x]) if inside and array is not None else None

    def _row_at(self, point: complex) -> int | None:
        overlay = self.overlay
        label = self._value_at(overlay.marks, point)
        if (
            label is not None
            and overlay.labels is not None
            and (rows := np.flatnonzero(overlay.labels == label[0])).size
        ):
            return int(rows[0])
        return overlay.shapes.row_at(point, REACH / self.zoom) if overlay.shapes else None

    @property
    def pointer(self) -> str:
        """What lies under the mouse."""
        if self._mouse is None or self.excerpt is None:
            return ""
        point = self.to_picture(self._mouse)
        if (value := self._value_at(self.excerpt.array, point)) is None:
            return ""
        words = [f"x {round(point.real)}", f"y {round(point.imag)}"] if self.excerpt.request.mode == "picture" else []
        words.append(f"value {', '.join(map(number_text, value))}")
        if (label := self._value_at(self.overlay.marks, point)) is not None and label.dtype != np.bool and label[0]:
            words.append(f"label {label[0]}")
        return "  ".join([*words, f"{self.zoom:.0%}"])

    # Painting

    def paintEvent(self, event: object) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(self._session.theme.canvas))
            if self.excerpt is None or self._raster is None:
                return
            self._paint_pixels(painter, self._raster, self.excerpt.step)
            if self.is_dimmed:
                painter.fillRect(self.rect(), QColor(0, 0, 0, 150))
                if self.tool:
                    self.tool.paint(painter)
                return
            self._paint_marks(painter, self.excerpt.step)
            if self.zoom >= _NUMBERED_PIXEL and self.excerpt.step == 1:
                self._paint_numbers(painter, self.excerpt.array)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.tool:
                self.tool.paint(painter)
            overlay = self.overlay
            if overlay.shapes:
                is_outlined = (
                    overlay.marks is not None and overlay.labels is not None and "label" in overlay.shapes.columns
                )
                layers = self.layers - {"Shapes"} if is_outlined and "id" not in overlay.shapes.columns else self.layers
                tick = self.tool.tick if self.tool else 0
                overlay.shapes.paint(painter, self.to_screen, self.area, layers, self.chosen, tick or 8j / self.zoom)
            corner = QPointF(6, 6)
            for caption in overlay.captions:
                corner = tag(painter, corner, caption, FOUND, 13).topRight() + QPointF(4, 0)
            if pointer := self.pointer:
                tag(painter, QPointF(4, self.height() - 22), pointer)

    def _paint_pixels(self, painter: QPainter, raster: Raster, step: float) -> None:
        area = QTransform.fromScale(1 / step, 1 / step).mapRect(self.area)
        zoom = self.zoom * step * self.devicePixelRatioF()
        if self._parts.get("picture", (None,))[0] != (area, zoom):
            self._parts["picture"] = ((area, zoom), *raster.part(area, zoom))
        _, image, place = self._parts["picture"]
        corners = (complex(x.x(), x.y()) * step - (0.5 + 0.5j) for x in (place.topLeft(), place.bottomRight()))
        target = QRectF(*map(self.to_screen, corners))
        if "Picture" not in self.layers and (self.overlay.marks is not None or self.overlay.shapes):
            painter.fillRect(target, QColor("black"))
            return
        if raster.has_alpha:
            painter.fillRect(target, QColor(200, 200, 200))
            squares = QBrush(QColor(150, 150, 150), Qt.BrushStyle.Dense4Pattern)
            squares.setTransform(QTransform.fromScale(8, 8))
            painter.fillRect(target, squares)
        painter.drawImage(target, image)

    def _paint_marks(self, painter: QPainter, step: float) -> None:
        overlay, area = self.overlay, QTransform.fromScale(1 / step, 1 / step).mapRect(self.area)
        if overlay.marks is None:
            return
        if self._parts.get("marks", (None,))[0] != (facts := (area, frozenset(self.layers))):
            ratio = self.devicePixelRatioF()
            labels = on_screen(overlay.marks, area, round(self.width() * ratio), round(self.height() * ratio))
            chosen = None
            if overlay.labels is not None:
                labels[~np.isin(labels, overlay.labels)] = 0
                chosen = (
                    overlay.labels[self.chosen]
                    if self.chosen is not None and self.chosen < len(overlay.labels)
                    else None
                )
            image = tinted(labels, fill="Fill" in self.layers, outline="Outlines" in self.layers, chosen=chosen)
            self._parts["marks"] = (facts, image, QRectF(self.rect()))
        painter.drawImage(self._parts["marks"][2], self._parts["marks"][1])

    def _paint_numbers(self, painter: QPainter, values: Array) -> None:
        shown = self.area.toAlignedRect().intersected(QRectF(0, 0, *values.shape[1::-1]).toRect())
        painter.setFont(font(10))
        for y in range(shown.top(), shown.bottom() + 1):
            for x in range(shown.left(), shown.right() + 1):
                text = "\n".join(map(number_text, np.atleast_1d(values[y, x])[:4]))
                cell = QRectF(self.to_screen(complex(x - 0.5, y - 0.5)), self.to_screen(complex(x + 0.5, y + 0.5)))
                box = painter.boundingRect(cell, Qt.AlignmentFlag.AlignCenter, text)
                painter.fillRect(box.adjusted(-2, 0, 2, 0), QColor(0, 0, 0, 190))
                painter.setPen(QColor("white"))
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
