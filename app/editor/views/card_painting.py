"""Draw one card: in full, or from afar as its name, picture and result."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen

from clflow.app.editor.engine.answers import Thumbnail
from clflow.app.editor.model.faces import FOOT, HEAD, LINE, ROW, THUMBNAIL, WIDTH, Dial, Face
from clflow.app.editor.views.theme import Theme, font
from clflow.app.editor.views.widgets import draw_fitted

PORT = 4.5
NAME_PIXELS = 11  # on the screen, however far the card is

_VERDICTS = {"passed": "✓ passed", "rejected": "✗ rejected"}
_LEFT, _RIGHT, _CENTRE = (
    each | Qt.AlignmentFlag.AlignVCenter
    for each in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight, Qt.AlignmentFlag.AlignHCenter)
)


def _width(text: str, pixels: int) -> float:
    return QFontMetricsF(font(pixels)).horizontalAdvance(text)


def _chip_text(face: Face) -> str:
    return face.device if face.device == "host" else f"{face.device[:10]} ▾"


def chip_of(face: Face) -> QRectF:
    """Within its card."""
    width = _width(_chip_text(face), 10) + 14 if face.device else 0
    return QRectF(WIDTH - 9 - width, 8, width, 18)


def dial_box(dial: Dial) -> QRectF:
    """Within its card."""
    return QRectF(10, HEAD + ROW * dial.row + 1, WIDTH - 20, ROW - 2)


class Brush:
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

    def _ground(self, face: Face, edge_width: float) -> None:
        theme = self._theme
        whole = QRectF(0, 0, WIDTH, face.size.height)
        if not face.op:
            self.box(whole, theme.note, 4, theme.hues[8], edge_width)
            return
        verdict = theme.verdict(face.status) if face.status in _VERDICTS else None
        marked = theme.alarm(face.warns) if face.lines else verdict
        self.box(whole, theme.canvas if face.bypassed else theme.heated(face.heat), 8)
        pen = QPen(
            QColor(marked or (theme.muted if face.bypassed else theme.line)), edge_width * (1.8 if marked else 1)
        )
        pen.setStyle(Qt.PenStyle.DashLine if face.bypassed else Qt.PenStyle.SolidLine)
        self._painter.setPen(pen)
        self._painter.setBrush(Qt.BrushStyle.NoBrush)
        self._painter.drawRoundedRect(whole, 8, 8)
        for row, (_, kind) in enumerate(face.inputs):
            self.port(0, HEAD + ROW * row, kind)
        for row, (_, form) in enumerate(face.outputs, face.size.first_output_row):
            self.port(WIDTH, HEAD + ROW * row, form.kind)

    def _result(self, face: Face) -> tuple[str, str]:
        """In words, and their colour."""
        theme = self._theme
        if face.bypassed:
            return "bypassed", theme.warning
        if face.status in _VERDICTS:
            return _VERDICTS[face.status], theme.verdict(face.status)
        if face.headline:
            return face.headline, theme.text
        return ("✓", theme.good) if face.status == "done" else (face.status, theme.muted)

    def distant(self, face: Face, pixels: Thumbnail | None, zoom: float) -> None:
        theme, painter = self._theme, self._painter
        self._ground(face, 1 / zoom)
        if face.op:
            self.box(QRectF(8, 0, WIDTH - 16, 3 / zoom), theme.category(face.category), 3)
        painter.scale(1 / zoom, 1 / zoom)
        room = QRectF(2, 3, WIDTH * zoom - 4, face.size.height * zoom - 5)
        if not face.op:
            painter.setFont(font(9))
            painter.setPen(QColor(theme.text))
            painter.drawText(room, Qt.TextFlag.TextWordWrap, " ".join(face.lines))
            return
        style = font(
            NAME_PIXELS, bold=QFontMetricsF(font(NAME_PIXELS, bold=True)).horizontalAdvance(face.name) <= room.width()
        )
        words, colour = ("error", theme.error) if face.lines and not face.warns else self._result(face)
        if face.heat is not None:
            words, colour = face.figure, theme.text
        details = [(words, colour)] if words not in ("", "✓") else []
        if pixels is None:
            shape = "×".join(map(str, face.outputs[0][1].named or face.outputs[0][1].shape)) if face.outputs else ""
            details += [(each, theme.muted) for each in (face.op.rpartition(".")[2], "" if details else shape) if each]
        for line in _broken(face.name, style, room.width(), 2 if room.height() >= 26 + 12 * len(details) else 1):
            self.text(line, QRectF(room.left(), room.top(), room.width(), 13), theme.text, style, _CENTRE)
            room.setTop(room.top() + 13)
        details = details[: max(0, int(room.height() + 4) // 12)]
        for text, ink in details if words in ("", "✓") else details[::-1]:
            top = room.top() if pixels is None else room.bottom() - 12
            self.text(text, QRectF(room.left(), top, room.width(), 12), ink, font(10), _CENTRE)
            room.adjust(0, 12 if pixels is None else 0, 0, 0 if pixels is None else -12)
        if pixels is not None and room.height() > 8:
            draw_fitted(painter, pixels, room.adjusted(1, 1, -1, -1))

    def card(self, face: Face, pixels: Thumbnail | None) -> None:
        theme = self._theme
        self._ground(face, 1)
        if not face.op:
            self._lines(face, 8, theme.text)
            return
        self._head(face)
        dials = {dial.row: dial for dial in face.dials}
        for row, (label, kind) in enumerate(face.inputs):
            if row not in dials:
                colour = theme.muted if kind is None else theme.text
                self.text(label, QRectF(12, HEAD + ROW * row, WIDTH - 24, ROW), colour, font(11))
        for dial in face.dials:
            self._dial(dial)
        y = HEAD + ROW * face.size.first_output_row
        for (label, form), result in zip(face.outputs, face.results, strict=True):
            self._output(y, label, result if result and not face.headline.endswith(result) else str(form))
            y += ROW
        if face.picture:
            box = QRectF(10, y + 5, WIDTH - 20, THUMBNAIL)
            self.box(box, theme.canvas, 4)
            if pixels is not None:
                draw_fitted(self._painter, pixels, box)
            y += THUMBNAIL + 6
        self._lines(face, y + 6, theme.alarm(face.warns))
        foot = QRectF(12, face.size.height - FOOT, WIDTH - 24, FOOT - 2)
        self.text(face.figure, foot, theme.muted if face.heat is None else theme.text, font(10), _RIGHT)
        words, colour = self._result(face)
        self.text(words, foot.adjusted(0, 0, -_width(face.figure, 10) - 4, 0), colour, font(13, bold=True))

    def _head(self, face: Face) -> None:
        theme, chip = self._theme, chip_of(face)
        self.box(QRectF(10, 10, 3.5, 28), theme.category(face.category), 1.7)
        style = QFont(font(13 if len(face.name) < 13 else 11, bold=True))
        style.setStrikeOut(face.bypassed)
        self.text(face.name, QRectF(20, 7, chip.left() - 23, 19), theme.text, style, name=True)
        second = QRectF(20, 26, WIDTH - 32, 16)
        self.text(face.precision, second, theme.muted if face.precision == "f32" else theme.warning, font(10), _RIGHT)
        self.text(face.op, second.adjusted(0, 0, -_width(face.precision, 10) - 4, 0), theme.muted, font(11))
        if face.device:
            self.box(chip, theme.chip, 4)
            self.text(_chip_text(face), chip, theme.text, font(10), _CENTRE)

    def _dial(self, dial: Dial) -> None:
        theme, box = self._theme, dial_box(dial)
        self.box(box, theme.canvas, 4)
        filled = QColor(theme.accent)
        filled.setAlpha(95)
        self.box(QRectF(box.left(), box.top(), max(4, box.width() * dial.share), box.height()), filled, 4)
        self.text(dial.port, box.adjusted(5, 0, -50, 0), theme.text, font(11))
        self.text(dial.text, box.adjusted(5, 0, -5, 0), theme.text, font(11), _RIGHT)

    def _output(self, y: float, label: str, value: str) -> None:
        inside = WIDTH - 24
        room = max(30, min(_width(label, 11) + 1, inside - 6 - _width(value, 10)))
        self.text(value, QRectF(12, y, inside - room - 4, ROW), self._theme.muted, font(10))
        self.text(label, QRectF(12 + inside - room, y, room, ROW), self._theme.text, font(11), _RIGHT)

    def _lines(self, face: Face, top: float, colour: str) -> None:
        for number, line in enumerate(face.lines):
            self.text(line, QRectF(12, top + LINE * number, WIDTH - 16, LINE), colour, font(11))


def _broken(name: str, style: QFont, width: float, most_lines: int) -> list[str]:
    """After an underscore where it can be. Of a long name the end is kept, which is where a model's names differ."""
    metrics = QFontMetricsF(style)
    if metrics.horizontalAdvance(name) <= width or most_lines == 1:
        return [metrics.elidedText(name, Qt.TextElideMode.ElideLeft, width)]
    cuts = [n for n in range(1, len(name)) if metrics.horizontalAdvance(name[n:]) <= width] or [len(name) - 1]
    cut = next(
        (n for n in cuts if name[n - 1] == "_" and n < len(name) - 1), max(cuts[0], min(len(name) // 2, cuts[-1]))
    )
    return [metrics.elidedText(name[:cut].rstrip("_"), Qt.TextElideMode.ElideLeft, width), name[cut:]]
