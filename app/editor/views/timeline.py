"""When each kernel and transfer of the latest run was on its stream, and the events between streams."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QToolTip, QWidget

from clflow.app.editor.engine.answers import Bar, Measured
from clflow.app.editor.model.findings import milliseconds
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.widgets import tip

_MARGIN = 130
_TOP = 26
_TICKS = 6


class Timeline(QWidget):
    """The wheel zooms, and a click selects a bar's node."""

    chosen = Signal(str)

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.bars: Sequence[Bar] = ()
        self.tracks: list[str] = []
        self._zero = self._start = 0.0
        self._span = self._whole = 1.0
        session.found.connect(self._take)
        session.selected.connect(self.update)

    def reset(self) -> None:
        self.bars = ()
        self.update()

    def _take(self, answer: object) -> None:
        if isinstance(answer, Measured) and answer.bars:
            self.bars = answer.bars
            self.tracks = sorted({bar.track for bar in answer.bars})
            self._zero = self._start = min(bar.start for bar in self.bars)
            self._span = self._whole = max(1e-6, max(bar.end for bar in self.bars) - self._zero)
            self.update()

    def _track(self, track: str) -> QRectF:
        height = min(44, (self.height() - _TOP) / len(self.tracks))
        return QRectF(10, _TOP + height * self.tracks.index(track), _MARGIN - 14, height * 0.68)

    def box(self, bar: Bar) -> QRectF:
        scale = (self.width() - _MARGIN - 14) / self._span
        track = self._track(bar.track)
        return QRectF(
            _MARGIN + (bar.start - self._start) * scale,
            track.top(),
            max(1.5, (bar.end - bar.start) * scale),
            track.height(),
        )

    def _bar_at(self, point: QPointF) -> Bar | None:
        return next((bar for bar in self.bars if self.box(bar).adjusted(-2, 0, 2, 0).contains(point)), None)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._session.theme
        chosen = {self._session.prefix + name for name in self._session.selection}
        with QPainter(self) as painter:
            painter.setFont(font(11))
            painter.setPen(QColor(theme.muted))
            if not self.bars:
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter, "Run to see when each kernel runs, on which device."
                )
                return
            for track in self.tracks:
                painter.drawText(self._track(track), Qt.AlignmentFlag.AlignVCenter, track)
            for tick in range(_TICKS):
                x = _MARGIN + (self.width() - _MARGIN - 14) * tick / _TICKS
                painter.fillRect(QRectF(x, 6, 1, self.height()), QColor(theme.line))
                painter.drawText(
                    QPointF(x + 4, 16), milliseconds(self._start - self._zero + self._span * tick / _TICKS)
                )
            painter.setClipRect(_MARGIN, 0, self.width(), self.height())
            boxes = list(map(self.box, self.bars))
            for bar, box in zip(self.bars, boxes, strict=True):
                painter.fillRect(
                    box.adjusted(0, 0, -0.5, 0),
                    QColor(theme.hues[8] if bar.transfer else theme.focus if bar.node in chosen else theme.hues[2]),
                )
                if box.width() > 30:
                    name = "copy" if bar.transfer else bar.node.rpartition("/")[2]
                    text = QFontMetricsF(font(11)).elidedText(name, Qt.TextElideMode.ElideRight, box.width() - 6)
                    painter.setPen(QColor(theme.canvas if QColor(theme.canvas).lightness() < 128 else theme.card))
                    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(theme.text), 1))
            painter.setBrush(QColor(theme.text))
            for bar, box in zip(self.bars, boxes, strict=True):
                for earlier in (boxes[each] for each in bar.waits):
                    end = QPointF(box.left(), box.center().y())
                    painter.drawLine(QLineF(QPointF(earlier.right(), earlier.center().y()), end))
                    painter.drawEllipse(end, 2, 2)

    def wheelEvent(self, event: QWheelEvent) -> None:
        share = max(0, (event.position().x() - _MARGIN) / (self.width() - _MARGIN - 14))
        span = min(self._whole, max(1e-6, self._span / 1.002 ** event.angleDelta().y()))
        start = self._start + share * (self._span - span)
        self._start = min(max(start, self._zero), self._zero + self._whole - span)
        self._span = span
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if bar := self._bar_at(event.position()):
            self.chosen.emit(bar.node)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            bar = self._bar_at(QPointF(event.pos()))
            QToolTip.showText(
                event.globalPos(), tip(f"{bar.node}: {milliseconds(bar.end - bar.start)}" if bar else ""), self
            )
            return True
        return super().event(event)
