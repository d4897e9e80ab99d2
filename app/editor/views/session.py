"""What the views share: the document as it is edited, the item that is shown, and the engine's findings."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer, Signal

from clflow.app.editor.core import Problem
from clflow.app.editor.engine import answers, requests
from clflow.app.editor.engine.requests import Subject
from clflow.app.editor.model.document import EMPTY, Document
from clflow.app.editor.views.editing import Editing
from clflow.app.editor.views.engines import Engines
from clflow.app.editor.views.player import Player
from clflow.app.editor.views.theme import Theme, system_theme

_MANY_CARDS = 200  # with more, a preview waits for the check, which it would slow
_CHECK_PAUSE_MS = 150  # in a drag, the check waits this long for the next move
_POLL_MS = 1000
_PATIENCE_MS = 150  # for which the last item stays in view as if it were the next


class Session(Editing):
    found = Signal(object)  # any answer of the engine
    themed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.engines = Engines()
        self.theme = system_theme()
        self.live = True
        self.engines.answered.connect(self._take)
        self.engines.lost.connect(self._lose_runner)
        self.engines.busy_changed.connect(self._catch_up)
        self.devices = answers.Devices((), ())
        self._redraw = QTimer(self, singleShot=True, interval=0)
        self._redraw.timeout.connect(self._rebuild)
        self._checking = QTimer(self, singleShot=True, interval=_CHECK_PAUSE_MS)
        self._checking.timeout.connect(self.check)
        self._polling = QTimer(self, interval=_POLL_MS)
        self._polling.timeout.connect(lambda: self.engines.send(requests.Poll()))
        self._polling.start()
        self._waiting = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._waiting.timeout.connect(self._mark_if_behind)
        self._opening = self._listing = self._revision = 0
        self._meaning = ""
        self.player = Player(self.preview, self.check)
        self.show(Document())
        self.engines.send(requests.ListDevices())

    def show(self, document: Document, *, trusted: bool = False) -> None:
        self.engines.stop()
        self.trusted = trusted
        self.streams_allowed = False
        self.logins: dict[str, str] = {}
        self._opening += 1
        self.player.reset()
        self.against: str | None = None
        self.imported: Path | None = None
        self.owed = False
        self._begin(document)

    def set_theme(self, theme: Theme) -> None:
        self.theme = theme
        self.themed.emit()

    def trust(self) -> None:
        self.trusted = True
        self.refresh()

    def allow_streams(self) -> None:
        self.streams_allowed = True
        self.refresh()

    @property
    def subject(self) -> Subject:
        return Subject(
            text=self.document.text,
            file=self.document.place,
            allow_code=self.trusted,
            item=self.player.item,
            trail=self.open_bodies,
            allow_streams=self.streams_allowed,
            logins=tuple(self.logins.items()),
            opening=self._opening,
            revision=self._revision,
            listing=self._listing,
        )

    @property
    def is_checked(self) -> bool:
        """Items that are played are not checked one by one."""
        subject = self.findings.checked.subject
        if subject and (self.player.playing or self.player.items.is_stream):
            subject = replace(subject, item=self.player.item)
        return subject == self.subject

    @property
    def out(self) -> Path:
        return (self.document.file.parent if self.document.file else Path.cwd()) / "out"

    def refresh(self, *, in_drag: bool = False) -> None:
        if (meaning := self.document.meaning) != self._meaning:
            self._meaning = meaning
            self._revision += 1
            self.findings = replace(self.findings, failures=(), failed_items=())
            self.player.outdate()
        wanted = self.live and self.document.text != EMPTY
        self._after_check = wanted and len(self.board.cards) > _MANY_CARDS
        if wanted and not self._after_check:
            self.preview()
        if in_drag and wanted and not self._after_check:
            self._checking.start()
        else:
            self.check()

    def check(self) -> None:
        self._checking.stop()
        self.engines.send(requests.Check(self.subject))

    def preview(self) -> None:
        self.owed = self.engines.in_job
        if not self.owed:
            self.engines.send(requests.Preview(self.subject, self.against, self.player.playing, self.imported))
            if self.player.is_behind and not self._waiting.isActive():
                self._waiting.start()

    def _catch_up(self) -> None:
        if self.owed and not self.engines.in_job:
            self.preview()
        if not self.engines.busy:
            self.player.notice_rest()
            self._mark_if_behind()

    def _mark_if_behind(self) -> None:
        if self.player.is_behind and not self.engines.in_job and not self.findings.behind:
            self._note(behind=True)

    def run(self) -> None:
        if not self.engines.in_job:
            self._note(failures=(), failed_items=())
            self.player.start_job()
            self.engines.send(requests.RunAll(self.subject, self.out))

    def stop(self) -> None:
        self._after_check = False
        self.player.pause(quietly=True)
        self.engines.stop()

    def colour_by(self, colouring: str, against: str | None = None) -> None:
        self.against = against
        self._note(colouring=colouring, compared=answers.Compared())
        if against:
            self.preview()

    def _note(self, **findings: Any) -> None:
        self.findings = replace(self.findings, **findings)
        self._redraw.start()

    def _take(self, answer: Any) -> None:
        if getattr(getattr(answer, "subject", None) or answer, "opening", self._opening) != self._opening:
            return
        match answer:
            case answers.Previewed():
                self._note(previewed=self.findings.completed(answer))
            case answers.Checked():
                self._note(checked=answer)
                if self._after_check and self.is_checked:
                    self._after_check = False
                    self.preview()
            case answers.Measured():
                self._note(measured=answer)
            case answers.Compared():
                self._note(compared=answer)
            case answers.CatchingUp() if not self.findings.behind:
                self._note(behind=True)
            case answers.Progress() if tuple(answer.problems) != self.findings.failed_items:
                self._note(failed_items=tuple(answer.problems))
            case answers.Shown():
                self.owed = self.owed or (answer.in_job and answer.index != self.player.item)
                self._waiting.stop()
                if self.findings.behind:
                    self._note(behind=False)
            case answers.SourcesChanged():
                self._listing += 1
                if answer.rewritten:
                    self.player.outdate()
                self.refresh()
            case answers.Devices():
                self.devices = answer
            case answers.Said():
                self.said.emit(answer.text, answer.failed)
        self.player.take(answer, starts_streams=self.live)
        if isinstance(answer, answers.Shown) and self.player.is_behind:
            self._waiting.start()
        self.found.emit(answer)

    def _lose_runner(self, why: str, suspects: Iterable[str]) -> None:
        failures = tuple(
            Problem(f"{why} while this node ran", node=name) if name else Problem(why) for name in suspects
        )
        self.owed = False
        self.player.pause(quietly=True)
        self.player.shown = None
        self._note(previewed=answers.Previewed(), failures=failures, behind=False)
        self.said.emit(str(failures[0]) if failures else why, bool(failures))
