"""A window onto the board: pan, zoom, fit, the minimap, and what lies under the mouse."""

from collections.abc import Iterable
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPainterPathStroker, QPaintEvent, QPen, QTransform, QWheelEvent
from PySide6.QtWidgets import QWidget

from clflow.app.editor.model.cards import HEAD, ROW, WIDTH, Card
from clflow.app.editor.views.painting import SKETCH_ZOOM, Painter, chip_of, rect_of
from clflow.app.editor.views.session import Session

_LEAST_ZOOM, _MOST_ZOOM, _READABLE_ZOOM = 0.001, 3.0, 0.85
_REACH = 12  # from a port or a wire, at which the mouse is on it
_MAP = (150, 80)


@dataclass(frozen=True)
class Hit:
    """What lies under the mouse: a card's body, chip, input or output. A wire counts as its output."""

    part: str
    card: Card
    row: int = 0


class Viewport(QWidget):
    """`corner` is the point of the board at its top left."""

    wire_dropped = Signal(QPointF, object)  # on empty canvas, with the Hit that it was drawn from

    def __init__(self, session: Session):
        super().__init__()
        self.session = session
        self.painter = Painter()
        self.zoom = 1.0
        self.corner = QPointF(-40, -40)
        self.steered = False  # by the user, since the graph was opened
        self._extent = QRectF()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(320, 160)
        session.changed.connect(self.moved)
        session.entered.connect(self._start)
        session.selected.connect(self.update)
        session.themed.connect(self.update)

    def to_board(self, point: QPointF) -> QPointF:
        return point / self.zoom + self.corner

    def to_screen(self, point: QPointF) -> QPointF:
        return (point - self.corner) * self.zoom

    @property
    def area(self) -> QRectF:
        return QRectF(self.corner, self.to_board(QPointF(self.width(), self.height())))

    def hit(self, point: QPointF, *, wires: bool = True) -> Hit | None:
        x = point.x()
        y = point.y()
        board = self.session.board
        for card in reversed(board.within(x - _REACH, y, x + _REACH, y)):
            across = x - card.x
            row = int((y - card.y - HEAD) // ROW)
            inputs = len(card.face.inputs)
            close = self.zoom >= SKETCH_ZOOM
            if close and 0 <= row < inputs and across < (_REACH if wires else WIDTH):
                return Hit("input", card, row)
            if close and 0 <= row - inputs < len(card.ports) and across > WIDTH - (4 * _REACH if wires else WIDTH):
                return Hit("output", card, row - inputs)
            if 0 <= across <= WIDTH:
                on_chip = (
                    close and card.face.device not in ("", "host") and chip_of(card.face).contains(across, y - card.y)
                )
                return Hit("chip" if on_chip else "body", card)
        stroker = QPainterPathStroker()
        stroker.setWidth(_REACH)
        if wires:
            for wire, path in self.painter.wires_within(board, QRectF(x, y, 1, 1)):
                if stroker.createStroke(path).contains(point):
                    return Hit("wire", wire.source, wire.output)
        return None

    def moved(self) -> None:
        """The cards have changed."""
        bounds = self.session.board.bounds
        self._extent = (
            QRectF(QPointF(*bounds[:, :2].min(0)), QPointF(*bounds[:, 2:].max(0))) if len(bounds) else QRectF()
        )
        self.painter.forget_places()
        if not self.steered:
            self._first_view()
        self.update()

    def _start(self) -> None:
        self.steered = False
        self.moved()

    def resizeEvent(self, event: object) -> None:
        self.moved()

    def _first_view(self) -> None:
        """All of it, or if that could not be read, its start."""
        self._frame(self._extent, 1)
        if self.zoom < _READABLE_ZOOM - 0.15:
            self.zoom = _READABLE_ZOOM
            left = self._extent.left()
            first = self.session.board.within(
                left, self._extent.top(), left + self.area.width() - 240, self._extent.bottom()
            )
            start = _around(first)
            self.corner = QPointF(left - 30, min(start.center().y() - self.area.height() / 2, start.top() - 20))

    def _frame(self, box: QRectF, most: float) -> None:
        if box.isEmpty():
            self.zoom = 1
            self.corner = QPointF(-40, -40)
        else:
            self.zoom = max(
                _LEAST_ZOOM, min(most, (self.width() - 40) / box.width(), (self.height() - 40) / box.height())
            )
            self.centre_on(box.center())

    def fit(self) -> None:
        """On the selection, if that is several cards, or on everything."""
        chosen = [self.session.board.cards[name] for name in self.session.selection]
        self.steered = True
        self._frame(_around(chosen) if len(chosen) > 1 else self._extent, 1)
        self.update()

    def centre_on(self, point: QPointF) -> None:
        self.corner = point - QPointF(self.width(), self.height()) / (2 * self.zoom)
        self.update()

    def bring_into_view(self, name: str) -> None:
        if (card := self.session.board.cards.get(name)) and (self.zoom < 0.4 or not self.area.contains(rect_of(card))):
            self.steered = True
            self.zoom = max(self.zoom, _READABLE_ZOOM) if self.zoom < 0.4 else self.zoom
            self.centre_on(rect_of(card).center())

    def pan(self, pixels: QPointF) -> None:
        self.steered = True
        self.corner = self.corner - pixels / self.zoom
        self.update()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QPointF(self.rect().center()) if about is None else about
        fixed = self.to_board(about)
        self.zoom = min(_MOST_ZOOM, max(_LEAST_ZOOM, self.zoom * factor))
        self.pan(about - self.to_screen(fixed))

    def wheelEvent(self, event: QWheelEvent) -> None:
        """A wheel zooms, and a touchpad pans unless Ctrl is held."""
        if event.phase() == Qt.ScrollPhase.NoScrollPhase or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(1.0015 ** event.angleDelta().y(), event.position())
        else:
            self.pan(QPointF(event.pixelDelta()))

    # The minimap

    @property
    def minimap(self) -> QRectF:
        """Empty while all is in view."""
        hidden = self._extent.isEmpty() or self.area.contains(self._extent)
        return QRectF() if hidden else QRectF(self.width() - _MAP[0] - 10, self.height() - _MAP[1] - 10, *_MAP)

    def onto_minimap(self) -> QTransform:
        """A long chain is squeezed more in length than in height, or it would be a hairline."""
        box = self.minimap.adjusted(6, 6, -6, -6)
        extent = self._extent
        across, down = box.width() / extent.width(), box.height() / extent.height()
        across, down = min(across, down), min(down, max(across, 0.03))
        return (
            QTransform()
            .translate(box.center().x(), box.center().y())
            .scale(across, down)
            .translate(-extent.center().x(), -extent.center().y())
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        session, theme = self.session, self.session.theme
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.canvas))
            painter.scale(self.zoom, self.zoom)
            painter.translate(-self.corner)
            self.painter.board(painter, session.board, self.area, self.zoom, theme, set(session.selection))
            self.paint_gesture(painter)
            painter.resetTransform()
            if not self.minimap.isEmpty():
                painter.setPen(QColor(theme.line))
                painter.setBrush(QColor(theme.window))
                painter.drawRoundedRect(self.minimap, 5, 5)
                painter.setClipRect(self.minimap)
                painter.setTransform(self.onto_minimap())
                self.painter.sketch(painter, session.board, theme, wires=False)
                painter.setPen(QPen(QColor(theme.text), 0))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRect(self.area)

    def paint_gesture(self, painter: QPainter) -> None:
        """Whatever the mouse is in the middle of."""


def _around(cards: Iterable[Card]) -> QRectF:
    box = QRectF()
    for card in cards:
        box = box.united(rect_of(card))
    return box
