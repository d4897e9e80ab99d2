"""Which item is shown, and playing them one after another."""

import time
from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from clflow.app.editor.engine import answers
from clflow.app.editor.model.item_list import ItemList

_STILL_SECONDS = 0.25  # for which a picture that is no frame is shown
_LIVE_HASTE = 0.8  # a stream's next frame is asked for a little early, so that none is missed
_RATE_SECONDS = 2.0


class Player(QObject):
    """The next item is asked for only once the last is shown, so none is skipped, however slow the workflow."""

    moved = Signal()  # the item, or whether it plays
    listed = Signal()  # the items, their verdicts or their thumbnails

    def __init__(self, preview: Callable[[], None], check: Callable[[], None]):
        super().__init__()
        self._preview, self._check = preview, check
        self._next = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._next.timeout.connect(self._advance)
        self.reset()

    def reset(self) -> None:
        self.items = ItemList()
        self.item = 0
        self.shown: answers.Shown | None = None
        self.playing = False
        self.dropped = 0
        self._sought = ""  # the item's name, which outlasts a path that was mistyped
        self._due = 0.0
        self._times = deque[float]()
        self._next.stop()
        self.listed.emit()
        self.moved.emit()

    @property
    def rate(self) -> float | None:
        """Items a second, of late."""
        return (len(self._times) - 1) / (self._times[-1] - self._times[0]) if len(self._times) > 2 else None

    def go_to(self, item: int | None) -> None:
        if item is None:
            return
        self.pause(quietly=True)
        self.item = max(self.items.first, min(item, self.items.count - 1))
        self._preview()
        if not self.items.is_stream:
            self._check()
        self.moved.emit()

    def step(self, step: int) -> None:
        if self.items.is_stream and step > 0 and self.item == self.items.count - 1:
            self._advance()
        else:
            self.go_to(self.items.beside(self.item, step))

    def toggle(self) -> None:
        if self.playing:
            self.pause()
        elif self.items.is_stream or len(self.items.shown) > 1:
            self.playing = True
            self._times.clear()
            self._due = time.monotonic()
            if not self.items.is_stream and self.items.beside(self.item, 1) is None:
                self.item = self.items.shown[0]
            self._preview()
            self.moved.emit()

    def pause(self, *, quietly: bool = False) -> None:
        """Unless `quietly`, the cards are brought up to date."""
        if self.playing:
            self.playing = False
            self._next.stop()
            if not quietly:
                self._preview()
                self._check()
            self.moved.emit()

    @property
    def is_behind(self) -> bool:
        """Whether the values that are kept are another item's."""
        return self.shown is not None and self.shown.index != self.item and not self.playing

    def notice_rest(self) -> None:
        """The engine has nothing left to do. If no item is due, the last one never came."""
        if not self._next.isActive():
            self.pause(quietly=True)

    def outdate(self) -> None:
        if not self.items.stale:
            self.items.stale = True
            self.listed.emit()

    def start_job(self) -> None:
        self.pause(quietly=True)
        self.items.stale = False
        self.items.judge({}, afresh=True)
        self.listed.emit()

    def _advance(self) -> None:
        following = self.item + 1 if self.items.is_stream else self.items.beside(self.item, 1)
        if following is None:
            self.pause()
        else:
            self.item = following
            self._preview()

    def take(self, answer: object, *, starts_streams: bool) -> None:
        items = self.items
        match answer:
            case answers.Shown():
                self._arrive(answer)
                return
            case answers.Listed():
                name = self._sought = items.name(self.item) or self._sought
                was_stream = items.is_stream
                items.relist(answer.names, is_stream=answer.is_stream)
                if answer.is_stream and not was_stream and starts_streams:
                    self.item, self.playing = 0, False
                    self.toggle()
                elif not answer.is_stream and (index := items.index(name) or 0) != self.item:
                    self.go_to(index)
            case answers.Glimpse():
                items.add_thumbnail(answer.name, answer.pixels)
            case answers.Progress():
                items.judge(answer.verdicts)
            case _:
                return
        self.listed.emit()

    def _arrive(self, shown: answers.Shown) -> None:
        now = time.monotonic()
        is_new = self.shown is None or self.shown.name != shown.name
        self.shown = shown
        self.items.note(shown)
        if is_new and (self.playing or shown.in_job):
            self.dropped += shown.dropped if self._times else 0
            self._times.append(now)
            while len(self._times) > 3 and self._times[0] < now - _RATE_SECONDS:
                self._times.popleft()
        if shown.subject.item == self.item and not shown.in_job:
            self.item = shown.index if self.items.is_stream else self.item
            if self.playing and shown.is_last:
                self.pause()
            elif self.playing and not self._next.isActive():
                at_edge = self.items.is_stream and shown.index == self.items.count - 1
                self._due = max(now, self._due + (shown.duration or _STILL_SECONDS) * (_LIVE_HASTE if at_edge else 1))
                if self._due > now:
                    self._next.start(round((self._due - now) * 1000))
                else:
                    self._advance()  # before the window paints, so that the engine works meanwhile
        self.moved.emit()
