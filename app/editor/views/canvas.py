"""The canvas: mouse, keys and drops, turned into gestures and commands."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QMimeData, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QCursor,
    QDragEnterEvent,
    QDragMoveEvent,
    QDropEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPen,
)
from PySide6.QtWidgets import QMenu, QToolTip

from clflow.app.editor.core import BUNDLE_SUFFIX, is_address
from clflow.app.editor.model.cards import Card, Wire
from clflow.app.editor.model.faces import WIDTH
from clflow.app.editor.views import gestures
from clflow.app.editor.views.card_painting import chip_of
from clflow.app.editor.views.commands import Commands
from clflow.app.editor.views.gestures import Gesture
from clflow.app.editor.views.painting import rect_of
from clflow.app.editor.views.palette import OP_TYPE
from clflow.app.editor.views.search import Search
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewport import Hit, Viewport
from clflow.app.editor.views.widgets import Choices, fill_menu, tip
from clflow.app.editor.views.wires import route

Key = Qt.Key

_TREMOR = 4
_STEPS = {Key.Key_Left: (-1, 0), Key.Key_Right: (1, 0), Key.Key_Up: (0, -1), Key.Key_Down: (0, 1)}


class Canvas(Viewport):
    properties_wanted = Signal()
    file_dropped = Signal(object)

    def __init__(self, session: Session):
        super().__init__(session)
        self.commands = Commands(session)
        self.search = Search(session, self)
        self.menu = QMenu(self)
        self.gesture: Gesture | None = None
        self._pressed = QPointF()
        self._space = False
        self._presses = 0
        self._hovered: Wire | None = None  # by an op that is being dragged in
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAcceptDrops(True)
        self.setAccessibleName("Canvas")
        self.wire_dropped.connect(self.search_at)

    # The mouse

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = self.to_board(event.position())
        session = self.session
        hit = self.hit(point)
        self._pressed = event.position()
        self.steered = True
        adds = bool(event.modifiers() & (Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.ControlModifier))
        if event.button() == Qt.MouseButton.MiddleButton or self._space:
            self.gesture = gestures.Pan(self, point)
        elif event.button() != Qt.MouseButton.LeftButton:
            return
        elif self.minimap.contains(event.position()):
            self.gesture = gestures.Steer(self, point)
        elif hit is None and (frame := self.frame_at(point)):
            session.select(frame.cards)
            self.gesture = gestures.Carry(self, point, None)
        elif hit is None:
            self.gesture = gestures.Band(self, point, adds=adds)
        elif hit.part in ("input", "output"):
            self.gesture = gestures.Wiring(self, point, hit)
        elif hit.part == "wire":
            session.inspect(hit.card.name, hit.card.ports[hit.row] if hit.card.ports else "")
        else:
            name, chosen = hit.card.name, session.selection
            if adds or name not in chosen:
                session.select(
                    [each for each in [*chosen, name] if (each == name) != (each in chosen)] if adds else [name]
                )
            if hit.part == "chip":
                self.choose_device(hit.card)
            elif hit.part == "dial":
                self.gesture = gestures.Turn(self, point, hit.card, hit.row)
            else:
                self.gesture = gestures.Carry(self, point, hit.card)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if gesture := self.gesture:
            gesture.point = self.to_board(event.position())
            gesture.dragged |= (event.position() - self._pressed).manhattanLength() > _TREMOR
            if gesture.dragged:
                gesture.move()
                self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        gesture = self.gesture
        self.gesture = None
        if gesture:
            if gesture.dragged:
                gesture.drop()
            else:
                gesture.click()
            self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        hit = self.hit(self.to_board(event.position()))
        if hit is None and self.frame_at(self.to_board(event.position())):
            self.properties_wanted.emit()
        elif hit is None and not self.minimap.contains(event.position()):
            self.search_at(self.to_board(event.position()))
        elif hit and hit.wire:
            self.search_at(self.to_board(event.position()), hit)
        elif hit and hit.part in ("body", "dial"):
            self._open(hit.card)

    def _open(self, card: Card) -> None:
        ports = card.member.body_ports if card.member else []
        if len(ports) > 1:
            self._pop_up(card, {port: partial(self.session.enter, card.name, port) for port in ports})
        elif ports:
            self.session.enter(card.name, ports[0])
        else:
            self.properties_wanted.emit()

    def _pop_up(self, card: Card, choices: Choices) -> None:
        fill_menu(self.menu, choices)
        corner = rect_of(card).topLeft() + chip_of(card.face).bottomLeft()
        self.menu.popup(self.mapToGlobal(self.to_screen(corner).toPoint()))

    def choose_device(self, card: Card) -> None:
        usable = {f"{row[0]}  {row[1]}": row[0] for row in self.session.devices.rows if row[-1] == "yes"}
        choices = {"As the workflow": None} | usable
        self._pop_up(card, {text: partial(self.commands.set_all, "device", x) for text, x in choices.items()})

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        by_mouse = event.reason() == QContextMenuEvent.Reason.Mouse
        hit = self.hit(self.to_board(QPointF(event.pos()))) if by_mouse else None
        if hit and hit.card.name not in self.session.selection:
            self.session.select([hit.card.name])
        self.menu.clear()
        self.menu.addActions(self.actions())
        self.menu.popup(event.globalPos())

    def paint_gesture(self, painter: QPainter) -> None:
        if self.gesture and self.gesture.dragged:
            self.gesture.paint(painter)
        if self._hovered:
            painter.strokePath(route(self.session.board, self._hovered), QPen(QColor(self.session.theme.focus), 4))

    def lay_out(self) -> None:
        self.session.move(self.session.board.automatic())
        self.fit()

    # Adding

    def spot(self) -> QPointF:
        """For something new: under the mouse on empty canvas, else beside the selection, or in the middle."""
        mouse = QPointF(self.mapFromGlobal(QCursor.pos()))
        cards = self.session.board.cards
        if self.underMouse() and self.hit(self.to_board(mouse)) is None and not self.session.selection:
            return self.to_board(mouse)
        last = cards.get(self.session.selection[-1]) if self.session.selection else None
        if last:
            return QPointF(*self.session.board.place_after(last))
        point = self.area.center() - QPointF(WIDTH / 2, 60)
        return QPointF(*self.session.board.free_place(point.x(), point.y()))

    def search_at(self, point: QPointF, wire: Hit | None = None) -> None:
        self.steered = True
        self.search.offer_ops(self.to_screen(point).toPoint(), wire, lambda op: self.add(op, point, wire))

    def search_here(self) -> None:
        """What is added follows the selected card."""
        card = self._current()
        self.search_at(self.spot(), Hit("output", card) if card and card.ports else None)

    def find_node(self) -> None:
        self.search.offer_nodes(self.show_card)

    def show_card(self, name: str) -> None:
        self.session.select([name])
        self.go_to(name)

    def annotate(self) -> None:
        """What is typed next is the note's text."""
        spot = self.spot()
        if self.commands.add_note((spot.x(), spot.y())):
            self.properties_wanted.emit()

    def frame(self) -> None:
        if self.commands.toggle_frame():
            self.properties_wanted.emit()

    def add(self, op: str, point: QPointF, wire: Hit | None = None) -> None:
        self.steered = True
        if name := self.commands.add(op, (point.x(), point.y()), wire):
            self.bring_into_view(name)
        self.setFocus()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        data = event.mimeData()
        if data.hasFormat(OP_TYPE) or any(url.isLocalFile() for url in data.urls()) or _address_in(data):
            event.acceptProposedAction()

    def _wire_under(self, event: QDropEvent) -> Wire | None:
        reach = QPointF(14, 14) / min(1, self.zoom)
        point = self.to_board(event.position())
        return self.wire_across(QRectF(point - reach, point + reach)) if event.mimeData().hasFormat(OP_TYPE) else None

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        self._hovered = self._wire_under(event)
        self.update()

    def dragLeaveEvent(self, event: object) -> None:
        self._hovered = None
        self.update()

    def dropEvent(self, event: QDropEvent) -> None:
        point = self.to_board(event.position())
        self.steered = True
        self._hovered = None
        corner = point - QPointF(WIDTH / 2, 20)
        hit = self.hit(point, wires=False)
        if event.mimeData().hasFormat(OP_TYPE):
            wire = self._wire_under(event)
            op = bytes(event.mimeData().data(OP_TYPE).data()).decode()
            self.add(op, corner, wire and Hit("wire", wire.source, wire.output, wire))
        elif address := _address_in(event.mimeData()):
            self.commands.add_stream(address, (corner.x(), corner.y()), hit.card if hit else None)
        for number, file in enumerate(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()):
            if file.suffix.lower() in (".yaml", ".yml", BUNDLE_SUFFIX):
                self.file_dropped.emit(file)
            else:
                self.commands.add_file(file, (corner.x(), corner.y() + 230 * number), hit.card if hit else None)
        event.acceptProposedAction()
        self.setFocus()

    # The keyboard

    def _current(self) -> Card | None:
        return self.session.board.cards[self.session.selection[-1]] if self.session.selection else None

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() == Key.Key_Tab:
            self.search_here()
            return True
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            hit = self.hit(self.to_board(QPointF(event.pos())), wires=False)
            face = hit.card.face if hit and hit.card.face.op else None
            forms = [f"{port}: {form}" for port, form in face.outputs] if face else []
            findings = self.session.findings
            lines = [face.name, *forms, findings.problem(face.name) or findings.note(face.name)] if face else []
            QToolTip.showText(event.globalPos(), tip("\n".join(lines).strip()), self)
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Key(event.key())
        card = self._current()
        session = self.session
        if key in _STEPS and event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            across, down = (10 * each for each in _STEPS[key])
            self._presses = self._presses + (not event.isAutoRepeat())
            self.steered = True
            places = {
                name: (x + across, y + down)
                for name, (x, y) in session.board.positions.items()
                if name in session.selection
            }
            if places:
                session.move(places, ("keys", self._presses))
            else:
                self.pan(QPointF(-10 * across, -10 * down))
        elif key in _STEPS:
            self._walk(card, QPointF(*_STEPS[key]), adds=bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
        elif key in (Key.Key_Return, Key.Key_Enter) and card:
            self._open(card)
        elif key == Key.Key_D and card:
            self.choose_device(card)
        elif Key.Key_1 <= key <= Key.Key_9 and card and key - Key.Key_1 < len(card.ports):
            session.inspect(card.name, card.ports[key - Key.Key_1])
        elif key == Key.Key_Escape:
            self._back_out()
        elif key == Key.Key_Space:
            self._space = True
        else:
            super().keyPressEvent(event)

    def _back_out(self) -> None:
        if self.gesture:
            self.gesture = None
            self.session.cancel()
        elif self.session.selection:
            self.session.select([])
        elif self.session.trail:
            self.session.leave(len(self.session.trail) - 1)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        self._space &= event.key() != Key.Key_Space or event.isAutoRepeat()

    def _walk(self, card: Card | None, direction: QPointF, *, adds: bool) -> None:
        """To the nearest card that way."""
        here = QPointF(card.x, card.y) if card else self.corner

        def distance(other: Card) -> float:
            step = QPointF(other.x, other.y) - here
            along = QPointF.dotProduct(step, direction)
            if card is None:
                return step.manhattanLength()
            return 2 * step.manhattanLength() - along if along > 0 else float("inf")

        nearest = min(self.session.board.listed, key=distance, default=None)
        if nearest and distance(nearest) < float("inf"):
            name = nearest.name
            self.session.select([*(each for each in self.session.selection if adds and each != name), name])
            self.bring_into_view(name)


def _address_in(data: QMimeData) -> str | None:
    text = data.urls()[0].toString() if data.urls() else data.text().strip()
    return text if is_address(text) else None
