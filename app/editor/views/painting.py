"""Draw the board: frames, wires and cards."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPainterPath, QPen, QPixmap

from clflow.app.editor.model.cards import FRAME_TITLE, Board, Card, Frame, Wire
from clflow.app.editor.model.categories import category_of
from clflow.app.editor.model.faces import WIDTH, Face
from clflow.app.editor.views.card_painting import NAME_PIXELS, Brush
from clflow.app.editor.views.theme import Theme, font
from clflow.app.editor.views.wires import route

SKETCH_ZOOM = 0.2  # below this, cards are plain rectangles
CLOSE_ZOOM = 0.66  # and below this, only their names, pictures and results

_MARGIN = 8  # around a card, for its ports
_MOST_CACHED = 600
_FAR = 450  # a wire that goes further up or down than this is faint, unless it is the selection's
_FRAME_HUES = (1, 4, 0, 8, 5)


def rect_of(card: Card) -> QRectF:
    return QRectF(card.x, card.y, WIDTH, card.height)


def frame_rect(frame: Frame) -> QRectF:
    return QRectF(QPointF(*frame.box[:2]), QPointF(*frame.box[2:]))


class Painter:
    """Keeps each card as a picture, and each wire as a path."""

    def __init__(self) -> None:
        self._pictures: dict[tuple[Face, float, Theme], QPixmap] = {}
        self._routes: dict[int, QPainterPath] = {}
        self._places = b""
        self._sketch: tuple[Theme, dict[str, list[QRectF]], list[QLineF]] | None = None

    def forget_places(self, board: Board) -> None:
        if (places := board.bounds.tobytes() + board.wire_ends.tobytes()) != self._places:
            self._places = places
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
        for number, frame in enumerate(board.frames):
            _paint_frame(painter, frame, QColor(theme.hues[_FRAME_HUES[number % len(_FRAME_HUES)]]), zoom)
        if zoom < SKETCH_ZOOM:
            self.sketch(painter, board, theme, wires=True)
        else:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for wire, path in self.wires_within(board, area):
                chosen = wire.source.name in selection or wire.target.name in selection
                style = Qt.PenStyle.DashLine if wire.dashed else Qt.PenStyle.SolidLine
                # Thin pens are many times quicker, and that is all that a distant wire needs.
                width = 0 if zoom < 0.5 else 2.8 if chosen else 1.8
                colour = QColor(theme.wire(wire.kind))
                if not chosen and abs(wire.source.y - wire.target.y) > _FAR:
                    colour.setAlpha(90)
                painter.strokePath(path, QPen(colour, width, style))
            for card in cards:
                picture = self._picture(board, card.face, zoom, painter.device().devicePixelRatioF(), theme)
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
                if card.name in selection:
                    painter.drawRoundedRect(rect_of(card).adjusted(-3, -3, 3, 3), 10, 10)

    def sketch(self, painter: QPainter, board: Board, theme: Theme, *, wires: bool) -> None:
        if self._sketch is None or self._sketch[0] is not theme:
            rectangles = defaultdict(list)
            for card in board.listed:
                rectangles[_sketch_colour(board, card, theme)].append(rect_of(card))
            self._sketch = (theme, rectangles, [QLineF(*ends) for ends in board.wire_ends.tolist()])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        if wires:
            painter.setPen(QPen(QColor(theme.hues[9]), 0))
            painter.drawLines(self._sketch[2])
        for colour, group in self._sketch[1].items():
            painter.setPen(QPen(QColor(colour), 0))
            painter.setBrush(QColor(colour))
            painter.drawRects(group)

    def _picture(self, board: Board, face: Face, zoom: float, ratio: float, theme: Theme) -> QPixmap:
        scale = zoom * ratio
        if (face, scale, theme) not in self._pictures:
            if len(self._pictures) > _MOST_CACHED / max(1, scale * scale):
                self._pictures.clear()
            picture = QPixmap(round((WIDTH + 2 * _MARGIN) * scale), round((face.size.height + 2 * _MARGIN) * scale))
            picture.fill(Qt.GlobalColor.transparent)
            with QPainter(picture) as painter:
                painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
                painter.scale(scale, scale)
                painter.translate(_MARGIN, _MARGIN)
                pixels = board.findings.thumbnail(face.name, face.picture)[1] if face.picture else None
                if zoom < CLOSE_ZOOM:
                    Brush(painter, theme).distant(face, pixels, zoom)
                else:
                    Brush(painter, theme).card(face, pixels)
            self._pictures[face, scale, theme] = picture
        return self._pictures[face, scale, theme]


def _sketch_colour(board: Board, card: Card, theme: Theme) -> str:
    if card.member is None:
        return theme.muted
    if (heat := board.heat.get(card.name, (None, ""))[0]) is not None:
        return theme.heated(heat).name()
    if board.findings.problem(card.name) or board.findings.note(card.name):
        return theme.alarm(not board.findings.problem(card.name))
    return theme.category("Read and write" if card.member.is_input else category_of(card.member.op))


def _paint_frame(painter: QPainter, frame: Frame, colour: QColor, zoom: float) -> None:
    box = frame_rect(frame)
    wash = QColor(colour)
    wash.setAlpha(26)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(colour, 0))
    painter.setBrush(wash)
    painter.drawRoundedRect(box, 10, 10)
    if zoom >= SKETCH_ZOOM:
        style = font(min(FRAME_TITLE - 6, max(15, round(NAME_PIXELS / zoom))), bold=True)
        title = QRectF(box.left() + 16, box.top(), box.width() - 32, FRAME_TITLE)
        painter.setFont(style)
        text = QFontMetricsF(style).elidedText(frame.title, Qt.TextElideMode.ElideRight, title.width())
        painter.drawText(title, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
