"""What a drag on the canvas does, from its press to its release. Points are the board's."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen

from clflow.app.editor.model import edits, rewiring
from clflow.app.editor.model.cards import Card, Wire
from clflow.app.editor.model.numbers import Setting, scale_of
from clflow.app.editor.views.card_painting import dial_box
from clflow.app.editor.views.painting import frame_rect, rect_of
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.viewport import Hit, Viewport
from clflow.app.editor.views.wires import curve, route

_GRID = 10


class Gesture:
    """`dragged` once the mouse has gone further than a click's tremor."""

    def __init__(self, canvas: Viewport, start: QPointF):
        self.canvas, self.session = canvas, canvas.session
        self.start = self.point = start
        self.dragged = False

    def move(self) -> None:
        """The mouse is now at `point`."""

    def drop(self) -> None:
        """It was released after a drag."""

    def click(self) -> None:
        """It was released where it was pressed."""

    def paint(self, painter: QPainter) -> None:
        """Over the board."""


class Pan(Gesture):
    def move(self) -> None:
        self.canvas.pan((self.point - self.start) * self.canvas.zoom)


class Steer(Gesture):
    """On the minimap."""

    def move(self) -> None:
        canvas = self.canvas
        if not canvas.minimap.isEmpty():
            canvas.centre_on(canvas.onto_minimap().inverted()[0].map(canvas.to_screen(self.point)))

    click = move


class Band(Gesture):
    def __init__(self, canvas: Viewport, start: QPointF, *, adds: bool):
        super().__init__(canvas, start)
        self._kept = list(self.session.selection) if adds else []

    @property
    def _box(self) -> QRectF:
        return QRectF(self.start, self.point).normalized()

    def drop(self) -> None:
        box = self._box
        inside = self.session.board.within(box.left(), box.top(), box.right(), box.bottom())
        self.session.select(dict.fromkeys([*self._kept, *(card.name for card in inside)]))

    def click(self) -> None:
        self.session.select(self._kept)

    def paint(self, painter: QPainter) -> None:
        colour = QColor(self.session.theme.focus)
        painter.setPen(QPen(colour, 0))
        colour.setAlpha(36)
        painter.setBrush(colour)
        painter.drawRect(self._box)


class Carry(Gesture):
    """The document changes once, at the drop. A lone `card` joins the frame that it lands in, or goes into the wire."""

    def __init__(self, canvas: Viewport, start: QPointF, card: Card | None):
        super().__init__(canvas, start)
        board = self.session.board
        self._card, positions = card if len(self.session.selection) == 1 else None, board.positions
        self._frames = list(board.frames)
        self._wire: Wire | None = None
        self._is_loose = bool(card and card.ports and card.face.inputs) and not any(
            card is x.source or card is x.target for x in board.wires
        )
        self._places = self._before = {name: positions[name] for name in self.session.selection}

    def move(self) -> None:
        board = self.session.board
        step = self.point - self.start
        self._places = {
            name: (round((x + step.x()) / _GRID) * _GRID, round((y + step.y()) / _GRID) * _GRID)
            for name, (x, y) in self._before.items()
            if name in board.cards
        }
        for name, place in self._places.items():
            board.cards[name].x, board.cards[name].y = place
        board.measure()
        self.canvas.moved()
        if self._is_loose and self._card and (card := board.cards.get(self._card.name)):
            self._wire = self.canvas.wire_across(rect_of(card), card)

    def drop(self) -> None:
        board, wire = self.session.board, self._wire
        card = board.cards.get(self._card.name) if self._card else None
        if wire and card and (member := card.member):
            self.session.edit(f"Insert {member.name}", lambda x: rewiring.insert(x, board, wire, member), places=True)
            return
        frame = next((x for x in self._frames if card and frame_rect(x).contains(rect_of(card).center())), None)

        def change(section: edits.Section) -> None:
            edits.move(section, self._places)
            if card and frame and card.name not in frame.cards:
                edits.set_frame(section, frame.name, frame.title, [*frame.cards, card.name])

        self.session.edit("Move", change, places=True)

    def click(self) -> None:
        if self._card:
            self.session.inspect(self._card.name)

    def paint(self, painter: QPainter) -> None:
        if self._wire:
            painter.strokePath(route(self.session.board, self._wire), QPen(QColor(self.session.theme.focus), 4))


class Turn(Gesture):
    """A dial goes by as much as the mouse does, so that taking hold of it changes nothing."""

    def __init__(self, canvas: Viewport, start: QPointF, card: Card, number: int):
        super().__init__(canvas, start)
        session, member = self.session, card.member
        self._dial = card.face.dials[number]
        assert member is not None
        port = next(each for each in member.ports if each.name == self._dial.port)
        self._setting = Setting.of(session.outline, member, port.name)
        self._scale = scale_of(session.outline, session.findings, member, port)
        self._drag = object()

    def move(self) -> None:
        value = self._scale.value_at(self._dial.share + (self.point - self.start).x() / dial_box(self._dial).width())
        self.session.edit(f"Set {self._dial.port}", lambda section: self._setting.write(section, value), self._drag)


class Wiring(Gesture):
    """From an output, or back from an input. A wire that is picked up at its input comes off there."""

    def __init__(self, canvas: Viewport, start: QPointF, hit: Hit):
        super().__init__(canvas, start)
        self._held = hit
        self._unplugged = None
        wires = (x for x in self.session.board.wires if x.target is hit.card and x.input == hit.row)
        if hit.part == "input" and (wire := next(wires, None)):
            self._held = Hit("output", wire.source, wire.output)
            self._unplugged = hit
        self._pair: tuple[Hit, Hit] | None = None
        self._over: Hit | None = None
        self.refusal: str | None = None

    def move(self) -> None:
        held = self._held
        over = self.canvas.hit(self.point, wires=False)
        self._over = over
        self._pair = None
        self.refusal = None
        if over is None or over.card.member is None:
            return
        if held.part == "output":
            sockets = over.card.member.sockets
            free = [row for row, socket in enumerate(sockets) if socket.value is None]
            rows = [over.row] if over.part == "input" else free or list(range(len(sockets)))
            pairs = [(held, Hit("input", over.card, row)) for row in rows]
        else:
            rows = [over.row] if over.part == "output" else list(range(len(over.card.ports)))
            pairs = [(Hit("output", over.card, row), held) for row in rows]
        reasons = [self._refusal(*pair) for pair in pairs] or [f"{over.card.name} has nothing to wire this to"]
        self._pair, self.refusal = (pairs[reasons.index(None)], None) if None in reasons else (None, reasons[0])

    def _refusal(self, source: Hit, target: Hit) -> str | None:
        assert target.card.member is not None
        return self.session.board.refusal(source.card, source.row, target.card, target.card.member.sockets[target.row])

    def drop(self) -> None:
        changes: list[tuple[Hit, str | None]] = []
        if self._unplugged and (self._pair or self._over is None):
            changes = [(self._unplugged, None)]
        if self._pair:
            source, target = self._pair
            same = self._unplugged and (self._unplugged.card.name, self._unplugged.row) == (
                target.card.name,
                target.row,
            )
            changes = [(target, str(source.card.reference(source.row))), *([] if same else changes)]

        def rewire(section: edits.Section) -> None:
            for hit, value in changes:
                assert hit.card.member is not None
                edits.set_value(section, hit.card.name, hit.card.member.sockets[hit.row].place, value)

        if changes:
            self.session.edit("Connect" if self._pair else "Disconnect", rewire)
        elif self.refusal:
            self.session.said.emit(f"{self.refusal}.", True)
        elif self._over is None:
            self.canvas.wire_dropped.emit(self.point, self._held)

    def click(self) -> None:
        held = self._held
        self.session.select([(self._unplugged or held).card.name])
        if held.part == "output" and held.card.ports:
            self.session.inspect(held.card.name, held.card.ports[held.row])

    def paint(self, painter: QPainter) -> None:
        held = self._held
        theme = self.session.theme
        mouse = (self.point.x(), self.point.y())
        if self._pair:
            ends = (
                self._pair[0].card.output_point(self._pair[0].row),
                self._pair[1].card.input_point(self._pair[1].row),
            )
        else:
            ends = (
                (held.card.output_point(held.row), mouse)
                if held.part == "output"
                else (mouse, held.card.input_point(held.row))
            )
        painter.strokePath(curve(*ends), QPen(QColor(theme.error if self.refusal else theme.focus), 2.4))
        if self.refusal:
            painter.resetTransform()
            box = QRectF(0, 0, QFontMetricsF(font(12)).horizontalAdvance(self.refusal) + 16, 24)
            box.moveTopLeft(self.canvas.to_screen(self.point) + QPointF(10, 14))
            box.moveRight(min(box.right(), self.canvas.width() - 4))
            painter.setFont(font(12))
            painter.setPen(QColor(theme.error))
            painter.setBrush(QColor(theme.card))
            painter.drawRoundedRect(box, 4, 4)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, self.refusal)
