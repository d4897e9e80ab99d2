"""A window onto the board: pan, zoom, fit, the minimap, and what lies under the mouse."""

from collections.abc import Iterable
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPainterPathStroker, QPaintEvent, QPen, QTransform, QWheelEvent
from PySide6.QtWidgets import QWidget

from clflow.app.editor.model.cards import FRAME_TITLE, Card, Frame, Wire
from clflow.app.editor.model.faces import HEAD, ROW, WIDTH
from clflow.app.editor.views.card_painting import chip_of, dial_box
from clflow.app.editor.views.painting import CLOSE_ZOOM, SKETCH_ZOOM, Painter, frame_rect, rect_of
from clflow.app.editor.views.session import Session

_LEAST_ZOOM, _MOST_ZOOM, _READABLE_ZOOM = 0.001, 3.0, 0.75
_NAMED_ZOOM = 0.26  # the least at which a name has room
_REACH = 12  # from a port or a wire, at which the mouse is on it
_MAP = (110, 70)


@dataclass(frozen=True)
class Hit:
    """What lies under the mouse: a card's body, chip, dial, input or output. A wire counts as its output."""

    part: str
    card: Card
    row: int = 0
    wire: Wire | None = None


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
        self._views: dict[object, tuple[float, QPointF, bool]] = {}  # of the graphs that were left
        self._graph: object = None
        self._fitted: object = None
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(220, 160)
        session.changed.connect(self.moved)
        session.entered.connect(self._start)
        session.edited.connect(self._hold_still)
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
            output = row - card.size.first_output_row
            if close and 0 <= row < inputs and across < (_REACH if wires else WIDTH):
                return Hit("input", card, row)
            if close and 0 <= output < len(card.ports) and across > WIDTH - (3 * _REACH if wires else WIDTH):
                return Hit("output", card, output)
            if 0 <= across <= WIDTH:
                return self._part_of(card, QPointF(across, y - card.y))
        stroker = QPainterPathStroker()
        stroker.setWidth(_REACH / min(1, self.zoom))
        if wires:
            for wire, path in self.painter.wires_within(board, QRectF(x, y, 1, 1)):
                if stroker.createStroke(path).contains(point):
                    return Hit("wire", wire.source, wire.output, wire)
        return None

    def _part_of(self, card: Card, point: QPointF) -> Hit:
        if self.zoom >= CLOSE_ZOOM:
            if card.face.device not in ("", "host") and chip_of(card.face).contains(point):
                return Hit("chip", card)
            for number, dial in enumerate(card.face.dials):
                if dial_box(dial).contains(point):
                    return Hit("dial", card, number)
        return Hit("body", card)

    def wire_across(self, box: QRectF, card: Card | None = None) -> Wire | None:
        """The one that passes nearest to its middle, unless it is the card's own."""
        stroker = QPainterPathStroker()
        stroker.setWidth(1)
        paths = self.painter.wires_within(self.session.board, box)
        lines = [(x, stroker.createStroke(path)) for x, path in paths if card is not x.source and card is not x.target]
        for share in (0.1, 0.4, 1):
            part = QRectF(QPointF(), box.size() * share)
            part.moveCenter(box.center())
            if found := next((wire for wire, line in lines if line.intersects(part)), None):
                return found
        return None

    def frame_at(self, point: QPointF) -> Frame | None:
        """By its title."""
        frames = (each for each in self.session.board.frames if frame_rect(each).contains(point))
        return next((each for each in frames if point.y() < each.box[1] + FRAME_TITLE), None)

    def moved(self) -> None:
        """The cards have changed."""
        bounds = self.session.board.bounds
        self._extent = (
            QRectF(QPointF(*bounds[:, :2].min(0)), QPointF(*bounds[:, 2:].max(0))) if len(bounds) else QRectF()
        )
        for frame in self.session.board.frames:
            self._extent = self._extent.united(frame_rect(frame))
        self.painter.forget_places(self.session.board)
        if not self.steered:
            self._first_view()
        self.update()

    def _start(self) -> None:
        """A graph that is entered again is seen as it was left."""
        self._views[self._graph] = (self.zoom, self.corner, self.steered)
        self._graph = (self.session.subject.opening, self.session.prefix)
        self.zoom, self.corner, self.steered = self._views.get(self._graph, (1.0, self.corner, False))
        self.moved()

    def _hold_still(self) -> None:
        self.steered = self.steered or self.session.document.modified

    def resizeEvent(self, event: object) -> None:
        self.moved()

    def _first_view(self) -> None:
        """All of it, or if its names could not be read, its start."""
        self._frame(self._extent, 1)
        if self.zoom < _NAMED_ZOOM:
            self.zoom = max(_NAMED_ZOOM, min(_READABLE_ZOOM, (self.width() - 20) / self._extent.width()))
            first = self.session.board.listed[0]
            left = self._extent.left() if first.x + WIDTH < self._extent.left() + self.area.width() else first.x
            top = self._extent.top() if first.y + WIDTH < self._extent.top() + self.area.height() else first.y
            self.corner = QPointF(left, top) - QPointF(10, 10) / self.zoom

    def _frame(self, box: QRectF, most: float) -> None:
        if box.isEmpty():
            self.zoom = max(_READABLE_ZOOM, min(1, self.width() / (3 * WIDTH)))
            self.corner = QPointF(-40, -40)
        else:
            self.zoom = max(
                _LEAST_ZOOM, min(most, (self.width() - 24) / box.width(), (self.height() - 24) / box.height())
            )
            self.centre_on(box.center())

    def fit(self) -> None:
        """On the selection, if that is several cards, or on everything. Only a second time does it lose the names."""
        chosen = [self.session.board.cards[name] for name in self.session.selection]
        is_again = self._fitted == (self.zoom, self.corner)
        self.steered = True
        self._frame(_around(chosen) if len(chosen) > 1 else self._extent, 1)
        if self.zoom < _NAMED_ZOOM and len(chosen) < 2:
            self._first_view()
            if chosen:
                self.bring_into_view(chosen[0].name)
            self._fitted = (self.zoom, self.corner)
            if is_again:
                self._frame(self._extent, 1)
        self.update()

    def centre_on(self, point: QPointF) -> None:
        self.corner = point - QPointF(self.width(), self.height()) / (2 * self.zoom)
        self.update()

    def bring_into_view(self, name: str) -> None:
        """By as little as it takes."""
        if (card := self.session.board.cards.get(name)) is None:
            return
        if self.zoom < SKETCH_ZOOM:
            self.go_to(name)
        box, area = rect_of(card).adjusted(-14, -14, 14, 14), self.area
        left = min(box.left(), max(area.left(), box.right() - area.width()))
        top = min(box.top(), max(area.top(), box.bottom() - area.height()))
        if not area.contains(rect_of(card)):
            self.pan((self.corner - QPointF(left, top)) * self.zoom)

    def go_to(self, name: str) -> None:
        """Close enough to read it, and with its neighbours in view where there is room."""
        self.steered = True
        self.zoom = max(2 * _NAMED_ZOOM, min(1, self.width() / (3 * WIDTH + 140)))
        self.centre_on(rect_of(self.session.board.cards[name]).center())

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
