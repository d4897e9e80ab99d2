"""The items panel: play and scrub, filter by verdict, and a strip of thumbnails."""

import bisect
from functools import partial

from PySide6.QtCore import QEvent, QRectF, QSize, Qt, QTimer
from PySide6.QtGui import QColor, QFontMetricsF, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPen, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea, QSpinBox, QToolTip, QWidget

from clflow.app.editor.engine.requests import Glance
from clflow.app.editor.model.item_list import STATES
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.theme import font
from clflow.app.editor.views.widgets import button, column, draw_fitted, elided, row, slider, tip

_CELL = 112
_CAPTION = 17
_MARKS = {"passed": "✓", "rejected": "✗", "failed": "!"}


class Strip(QAbstractScrollArea):
    """Only the cells in view cost anything."""

    def __init__(self, session: Session):
        super().__init__()
        self._session, self._player = session, session.player
        self.setAccessibleName("Items")
        self.setFrameShape(QAbstractScrollArea.Shape.NoFrame)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalScrollBar().setSingleStep(_CELL // 2)
        self.setMinimumHeight(56)
        self._followed: object = None
        self._asked: tuple[int, ...] = ()
        self._asking = QTimer(self, singleShot=True, interval=30)
        self._asking.timeout.connect(self._ask)
        for signal in (self._player.moved, self._player.listed, session.themed):
            signal.connect(self._refresh)

    def sizeHint(self) -> QSize:
        return QSize(600, 84)

    @property
    def _current(self) -> int | None:
        shown, items = self._player.shown, self._player.items
        if shown and shown.in_job and self._session.engines.in_job:
            return shown.index if items.is_stream else items.index(shown.name)
        return self._player.item

    def _refresh(self) -> None:
        items, bar, width = self._player.items, self.horizontalScrollBar(), self.viewport().width()
        bar.setRange(0, max(0, len(items.shown) * _CELL - width))
        bar.setPageStep(width)
        if (following := (self._current, items.only, items.first)) != self._followed:
            self._followed = following
            left = bisect.bisect_left(items.shown, self._current or 0) * _CELL
            bar.setValue(min(left, max(bar.value(), left + _CELL - width)))
        self.viewport().update()

    def resizeEvent(self, event: object) -> None:
        self._refresh()

    def _in_view(self) -> range:
        start = self.horizontalScrollBar().value()
        return range(start // _CELL, min(len(self._player.items.shown), (start + self.viewport().width()) // _CELL + 1))

    def cell(self, place: int) -> QRectF:
        return QRectF(
            place * _CELL - self.horizontalScrollBar().value() + 4, 2, _CELL - 8, self.viewport().height() - 2
        )

    def _index_at(self, x: float) -> int | None:
        shown = self._player.items.shown
        place = int(x + self.horizontalScrollBar().value()) // _CELL
        return shown[place] if 0 <= place < len(shown) else None

    def _ask(self) -> None:
        """Not while frames are played or run: they bring their own, and would be decoded twice."""
        items, shown = self._player.items, self._player.shown
        if (self._player.playing or self._session.engines.in_job) and shown and shown.duration:
            return
        indices = (items.shown[place] for place in self._in_view())
        missing = tuple(index for index in indices if items.name(index) not in items.thumbnails)
        if missing and not items.is_stream and (not items.thumbnails or not set(missing) <= set(self._asked)):
            self._asked = missing
            self._session.engines.send(Glance(missing))

    def paintEvent(self, event: object) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(self.viewport().rect(), QColor(self._session.theme.window))
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.setFont(font(11))
            for place in self._in_view():
                self._paint_cell(painter, self._player.items.shown[place], self.cell(place))
        if not self._asking.isActive():
            self._asking.start()

    def _paint_cell(self, painter: QPainter, index: int, cell: QRectF) -> None:
        items, theme = self._player.items, self._session.theme
        name = items.name(index)
        verdict = items.verdicts.get(name)
        box = cell.adjusted(0, 0, 0, -_CAPTION)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme.chip))
        painter.drawRoundedRect(box, 4, 4)
        if (pixels := items.thumbnails.get(name)) is not None:
            draw_fitted(painter, pixels, box.adjusted(2, 2, -2, -2))
        metrics = QFontMetricsF(font(11))
        caption = QRectF(cell.left() + 1, box.bottom() + 1, cell.width() - 2, _CAPTION - 1)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if verdict:
            colour = QColor(theme.muted if items.stale else theme.verdict(verdict.state))
            painter.setPen(QPen(colour, 2))
            painter.drawText(caption, Qt.AlignmentFlag.AlignRight, _MARKS[verdict.state])
            if verdict.why:
                painter.drawRoundedRect(box, 4, 4)
                band = QRectF(box.left() + 1, box.bottom() - 16, box.width() - 2, 15)
                painter.fillRect(band, QColor(theme.window))
                painter.drawText(
                    band.adjusted(2, 0, 0, 0),
                    metrics.elidedText(verdict.why, Qt.TextElideMode.ElideRight, band.width() - 3),
                )
        is_current = index == self._current
        if is_current:
            painter.setPen(QPen(QColor(theme.focus), 2))
            painter.drawRoundedRect(box.adjusted(-2, -1, 2, 1), 5, 5)
        painter.setPen(QColor(theme.text if is_current else theme.muted))
        painter.drawText(caption, metrics.elidedText(name, Qt.TextElideMode.ElideLeft, caption.width() - 12))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (index := self._index_at(event.position().x())) is None:
            return
        self._player.go_to(index)
        if verdict := self._player.items.verdicts.get(self._player.items.name(index)):
            self._session.said.emit(self._words(index), verdict.state != "passed")

    def _words(self, index: int) -> str:
        name = self._player.items.name(index)
        verdict = self._player.items.verdicts.get(name)
        if verdict is None:
            return name
        return ": ".join(filter(None, (f"{name} {verdict.state}", verdict.node, verdict.why)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        shown = self._player.items.shown
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._player.step(-1 if event.key() == Qt.Key.Key_Left else 1)
        elif event.key() in (Qt.Key.Key_Home, Qt.Key.Key_End) and shown:
            self._player.go_to(shown[0 if event.key() == Qt.Key.Key_Home else -1])
        elif event.key() == Qt.Key.Key_Space:
            self._player.toggle()
        else:
            super().keyPressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        bar, turn = self.horizontalScrollBar(), event.angleDelta()
        bar.setValue(bar.value() - (turn.x() or turn.y()))

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (index := self._index_at(event.pos().x())) is not None:
            QToolTip.showText(event.globalPos(), tip(self._words(index)), self)
            return True
        return super().viewportEvent(event)


class Items(QWidget):
    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        player = self._player = session.player
        self.strip = Strip(session)
        self.back = button("|◀", partial(player.step, -1), "Previous item")
        self.play = button("▶", player.toggle, "Play or pause")
        self.forth = button("▶|", partial(player.step, 1), "Next item")
        self.scrubber = slider("Scrub", 0)
        self.number = QSpinBox()
        self.number.setKeyboardTracking(False)
        self.number.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        self.number.setAccessibleName("Go to item")
        self.number.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.place = elided()
        self.filters = {state: button("", partial(self._filter, state)) for state in (None, *STATES)}
        for state, each in self.filters.items():
            each.setCheckable(True)
            each.setObjectName(state or "all")
            each.setAccessibleName(f"Show {state or 'all'}")
        for each in (self.back, self.play, self.forth):
            each.setFixedWidth(38)
        bar = row(self.back, self.play, self.forth, self.scrubber, self.number, self.place, *self.filters.values())
        bar.setStretch(3, 1)
        bar.setStretch(5, 1)
        self.setLayout(column(bar, self.strip, margin=4, spacing=3))
        self.setFocusProxy(self.strip)
        self.scrubber.valueChanged.connect(player.go_to)
        self.number.valueChanged.connect(lambda number: player.go_to(number - 1))
        player.moved.connect(self._show_place)
        player.listed.connect(self._show_counts)
        self._show_counts()

    def _filter(self, state: str | None) -> None:
        self._player.items.filter(state)
        self._player.listed.emit()

    def _show_counts(self) -> None:
        items = self._player.items
        for state, each in self.filters.items():
            count = items.counts[state] if state else items.count
            each.setText(f"{(state or 'all').title()} {count:,}")
            each.setToolTip("In the last run, before the latest edits" if items.stale else "")
            each.setChecked(state == items.only)
            each.setVisible(bool(items.verdicts and count))
        self._show_place()

    def _show_place(self) -> None:
        player, items = self._player, self._player.items
        shown = player.shown
        in_job = bool(shown and shown.in_job and self._session.engines.in_job)
        index = shown.index if shown and (in_job or player.playing) else player.item
        for control, start in ((self.scrubber, 0), (self.number, 1)):
            control.blockSignals(True)
            control.setRange(items.first + start, max(items.first, items.count - 1) + start)
            if control.value() != index + start:
                control.setValue(index + start)
            control.blockSignals(False)
        words = [f"of {items.count:,}", items.name(index)]
        if player.playing and player.rate:
            words.append(f"{player.rate:.0f} frames/s")
        if items.is_stream:
            words.append(f"{player.dropped:,} dropped")
        self.place.setText("    ".join(words))
        self.play.setText("❚❚" if player.playing else "▶")
