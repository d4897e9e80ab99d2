"""Draw cards and wires."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QImage, QPainter, QPainterPath, QPen, QPixmap

from clflow.app.editor.model.cards import FOOT, HEAD, LINE, ROW, THUMBNAIL, WIDTH, Board, Card, Face, Wire
from clflow.app.editor.model.edits import Position
from clflow.app.editor.views.theme import Theme, font

SKETCH_ZOOM = 0.3  # below this, cards are plain rectangles
PORT = 4.5

_MARGIN = 8  # around a card, for its ports
_MOST_CACHED = 600
_LEFT, _RIGHT, _CENTRE = (
    each | Qt.AlignmentFlag.AlignVCenter
    for each in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight, Qt.AlignmentFlag.AlignHCenter)
)


def rect_of(card: Card) -> QRectF:
    return QRectF(card.x, card.y, WIDTH, card.face.height)


def _width(text: str, pixels: int) -> float:
    return QFontMetricsF(font(pixels)).horizontalAdvance(text)


def _chip_text(face: Face) -> str:
    return face.device if face.device == "host" else f"{face.device[:10]} ▾"


def chip_of(face: Face) -> QRectF:
    """Within its card."""
    width = _width(_chip_text(face), 10) + 14 if face.device else 0
    return QRectF(WIDTH - 9 - width, 8, width, 18)


def curve(start: Position, end: Position, detour: float | None = None) -> QPainterPath:
    """With a `detour`, it runs level at that height."""
    x0, y0 = start
    x1, y1 = end
    path = QPainterPath(QPointF(*start))
    if detour is None:
        bend = max(30, abs(x1 - x0) / 2)
        path.cubicTo(x0 + bend, y0, x1 - bend, y1, x1, y1)
    elif x1 > x0:
        path.cubicTo(x0 + 40, y0, x0 + 10, detour, x0 + 56, detour)
        path.lineTo(x1 - 56, detour)
        path.cubicTo(x1 - 10, detour, x1 - 40, y1, x1, y1)
    else:
        path.cubicTo(x0 + 40, y0, x0 + 40, detour, x0, detour)
        path.lineTo(x1, detour)
        path.cubicTo(x1 - 40, detour, x1 - 40, y1, x1, y1)
    return path


def route(board: Board, wire: Wire) -> QPainterPath:
    """Round the cards that it would pass behind."""
    (x0, y0), (x1, y1) = wire.ends
    left, top, right, bottom = board.bounds.T
    if x1 < x0 - 20:
        return curve((x0, y0), (x1, y1), _clear_height(board, x1, x0, (y0 + y1) / 2))
    if x1 - x0 > WIDTH:
        between = np.flatnonzero((left > x0) & (right < x1))
        heights = [
            y0 + (y1 - y0) * t * t * (3 - 2 * t) for t in ((each[between] - x0) / (x1 - x0) for each in (left, right))
        ]
        if ((np.maximum(*heights) > top[between]) & (np.minimum(*heights) < bottom[between])).any():
            return curve(
                (x0, y0), (x1, y1), _clear_height(board, x0 + 1, x1 - 1, (y0 + y1) / 2) + (x1 - x0) // 260 % 4 * 5
            )
    return curve((x0, y0), (x1, y1))


def _clear_height(board: Board, start: float, end: float, wanted: float) -> float:
    """The nearest at which no card lies between."""
    left, top, right, bottom = board.bounds.T
    between = (right > start) & (left < end)
    tops, bottoms = np.unique(np.stack([top[between], bottom[between]]), axis=1)
    heights = np.concatenate([tops - 28, bottoms + 10, [wanted]])
    free = heights[~((heights[:, None] > tops - 18) & (heights[:, None] < bottoms + 6)).any(1)]
    return float(free[np.abs(free - wanted).argmin()])


class Painter:
    """Keeps each card as a picture, and each wire as a path."""

    def __init__(self) -> None:
        self._pictures: dict[tuple[Face, float, Theme], QPixmap] = {}
        self._routes: dict[int, QPainterPath] = {}
        self._sketch: tuple[Theme, dict[int, list[QRectF]], list[QLineF]] | None = None

    def forget_places(self) -> None:
        self._routes = {}
        self._sketch = None

    def wires_within(self, board: Board, area: QRectF) -> list[tuple[Wire, QPainterPath]]:
        xs, ys = board.wire_ends[:, ::2], board.wire_ends[:, 1::2]
        near = (xs.max(1) > area.left() - 60) & (xs.min(1) < area.right() + 60)
        near &= (ys.max(1) > area.top() - 600) & (ys.min(1) < area.bottom() + 600)
        for number in (numbers := np.flatnonzero(near).tolist()):
            if number not in self._routes:
                self._routes[number] = route(board, board.wires[number])
        return [(board.wires[number], self._routes[number]) for number in numbers]

    def board(
        self, painter: QPainter, board: Board, area: QRectF, zoom: float, theme: Theme, selection: Collection[str]
    ) -> None:
        cards = board.within(area.left() - _MARGIN, area.top(), area.right() + _MARGIN, area.bottom())
        if zoom < SKETCH_ZOOM:
            self.sketch(painter, board, theme, wires=True)
        else:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for wire, path in self.wires_within(board, area):
                chosen = wire.source.face.name in selection or wire.target.face.name in selection
                style = Qt.PenStyle.DashLine if wire.dashed else Qt.PenStyle.SolidLine
                # Thin pens are many times quicker, and that is all that a distant wire needs.
                width = 0 if zoom < 0.5 else 2.8 if chosen else 1.8
                painter.strokePath(path, QPen(QColor(theme.wire(wire.kind)), width, style))
            for card in cards:
                picture = self._picture(board, card.face, zoom * painter.device().devicePixelRatioF(), theme)
                corner = painter.transform().map(QPointF(card.x - _MARGIN, card.y - _MARGIN)).toPoint()
                painter.save()
                painter.resetTransform()
                picture.setDevicePixelRatio(painter.device().devicePixelRatioF())
                painter.drawPixmap(corner, picture)
                painter.restore()
        painter.setPen(QPen(QColor(theme.focus), 2 / min(1, zoom)))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if selection:
            for card in cards:
                if card.face.name in selection:
                    painter.drawRoundedRect(rect_of(card).adjusted(-3, -3, 3, 3), 10, 10)

    def sketch(self, painter: QPainter, board: Board, theme: Theme, *, wires: bool) -> None:
        if self._sketch is None or self._sketch[0] is not theme:
            rectangles = defaultdict(list)
            for card in board.listed:
                face = card.face
                plain = theme.alarm(face.warns) if face.op and face.lines else theme.category(face.category)
                rectangles[(QColor(plain) if face.heat is None else theme.heated(face.heat)).rgb()].append(
                    rect_of(card)
                )
            self._sketch = (theme, rectangles, [QLineF(*ends) for ends in board.wire_ends.tolist()])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        if wires:
            painter.setPen(QPen(QColor(theme.hues[9]), 0))
            painter.drawLines(self._sketch[2])
        for colour, group in self._sketch[1].items():
            painter.setPen(QPen(QColor(colour), 0))
            painter.setBrush(QColor(colour))
            painter.drawRects(group)

    def _picture(self, board: Board, face: Face, scale: float, theme: Theme) -> QPixmap:
        if (face, scale, theme) not in self._pictures:
            if len(self._pictures) > _MOST_CACHED / max(1, scale * scale):
                self._pictures.clear()
            picture = QPixmap(round((WIDTH + 2 * _MARGIN) * scale), round((face.height + 2 * _MARGIN) * scale))
            picture.fill(Qt.GlobalColor.transparent)
            with QPainter(picture) as painter:
                painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
                painter.scale(scale, scale)
                painter.translate(_MARGIN, _MARGIN)
                _Brush(painter, theme).card(face, board)
            self._pictures[face, scale, theme] = picture
        return self._pictures[face, scale, theme]


class _Brush:
    def __init__(self, painter: QPainter, theme: Theme):
        self._painter, self._theme = painter, theme

    def text(
        self, text: str, box: QRectF, colour: str, style: QFont, side: Qt.AlignmentFlag = _LEFT, *, name: bool = False
    ) -> None:
        self._painter.setFont(style)
        self._painter.setPen(QColor(colour))
        cut = Qt.TextElideMode.ElideMiddle if name else Qt.TextElideMode.ElideRight
        self._painter.drawText(
            box, side | Qt.TextFlag.TextSingleLine, QFontMetricsF(style).elidedText(text, cut, box.width())
        )

    def box(self, box: QRectF, fill: QColor | str, radius: float, edge: str | None = None, width: float = 1) -> None:
        self._painter.setPen(QPen(QColor(edge), width) if edge else QPen(Qt.PenStyle.NoPen))
        self._painter.setBrush(QColor(fill))
        self._painter.drawRoundedRect(box, radius, radius)

    def port(self, x: float, y: float, kind: str | None) -> None:
        colour = self._theme.wire(kind)
        self.box(
            QRectF(x - PORT, y + ROW / 2 - PORT, 2 * PORT, 2 * PORT),
            self._theme.canvas if kind is None else colour,
            PORT,
            colour,
            1.3,
        )

    def card(self, face: Face, board: Board) -> None:
        theme = self._theme
        whole = QRectF(0, 0, WIDTH, face.height)
        inside = WIDTH - 24
        if not face.op:
            self.box(whole, theme.chip, 4)
            self._lines(face, 10, theme.text)
            return
        outline = theme.alarm(face.warns) if face.lines else theme.line
        self.box(whole, theme.heated(face.heat), 8, outline, 1.8 if face.lines else 1)
        self.box(QRectF(10, 10, 3.5, 28), theme.category(face.category), 1.7)
        chip = chip_of(face)
        # A long name takes the first line, and the chip shares none of its room.
        self.text(
            face.name,
            QRectF(20, 7, chip.left() - 23, 19),
            theme.text,
            font(13 if len(face.name) < 13 else 11, bold=True),
            name=True,
        )
        self.text(
            f"{face.op} (bypassed)" if face.bypassed else face.op, QRectF(20, 25, inside - 4, 16), theme.muted, font(11)
        )
        if face.device:
            self.box(chip, theme.chip, 4)
            self.text(_chip_text(face), chip, theme.text, font(10), _CENTRE)
        y = HEAD
        for label, kind in face.inputs:
            self.text(label, QRectF(12, y, inside, ROW), theme.muted if kind is None else theme.text, font(11))
            self.port(0, y, kind)
            y += ROW
        for label, form in face.outputs:
            room = max(30, min(_width(label, 11) + 1, inside - 6 - _width(str(form), 10)))
            self.text(str(form), QRectF(12, y, inside - room - 4, ROW), theme.muted, font(10))
            self.text(label, QRectF(12 + inside - room, y, room, ROW), theme.text, font(11), _RIGHT)
            self.port(WIDTH, y, form.kind)
            y += ROW
        if face.picture:
            self._thumbnail(
                QRectF(10, y + 5, WIDTH - 20, THUMBNAIL), board.findings.thumbnail(face.name, face.picture)[1]
            )
            y += THUMBNAIL + 6
        self._lines(face, y + 6, theme.alarm(face.warns))
        foot = QRectF(12, face.height - FOOT, inside, FOOT - 2)
        self.text(
            "✓" if face.status == "done" else face.status,
            foot,
            theme.good if face.status == "done" else theme.muted,
            font(11),
        )
        self.text(face.figure, foot, theme.muted if face.heat is None else theme.text, font(11), _RIGHT)

    def _lines(self, face: Face, top: float, colour: str) -> None:
        for number, line in enumerate(face.lines):
            self.text(line, QRectF(12, top + LINE * number, WIDTH - 16, LINE), colour, font(11))

    def _thumbnail(self, box: QRectF, pixels: np.ndarray | None) -> None:
        self.box(box, self._theme.canvas, 4)
        if pixels is not None:
            height, width = pixels.shape[:2]
            scale = min(box.width() / width, box.height() / height)
            target = QRectF(0, 0, width * scale, height * scale)
            target.moveCenter(box.center())
            self._painter.drawImage(
                target, QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
            )
