"""What the views share: the document, the graph that is open, the selection, and the engine's findings."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from clflow.app.editor.core import DEFAULT_OPSET, Problem
from clflow.app.editor.engine import answers, requests
from clflow.app.editor.engine.requests import Key, Subject
from clflow.app.editor.model import edits
from clflow.app.editor.model.cards import Board
from clflow.app.editor.model.document import EMPTY, Document
from clflow.app.editor.model.edits import Position, Section
from clflow.app.editor.model.findings import Findings
from clflow.app.editor.model.outline import Outline, entry
from clflow.app.editor.model.splicing import EditError
from clflow.app.editor.model.trail import Level, path_of_subflow, section_at
from clflow.app.editor.views.engines import Engines
from clflow.app.editor.views.player import Player
from clflow.app.editor.views.theme import Theme, system_theme

_MANY_CARDS = 200  # with more, a preview waits for the check, which it would slow
_CHECK_PAUSE_MS = 150  # in a drag, the check waits this long for the next move
_POLL_MS = 1000


class Session(QObject):
    changed = Signal()  # the board, or the findings
    edited = Signal()  # the text
    entered = Signal()  # another graph is shown
    selected = Signal()
    inspecting = Signal(str, object)  # a card, and its port or None
    found = Signal(object)  # any answer of the engine
    said = Signal(str, bool)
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
        self._opening = self._listing = 0
        self.player = Player(self.preview, self.check)
        self.show(Document())
        self.engines.send(requests.ListDevices())

    def show(self, document: Document, *, trusted: bool = False) -> None:
        self.engines.stop()
        self.document = document
        self.trusted = trusted
        self.streams_allowed = False
        self._opening += 1
        self.player.reset()
        self.against: str | None = None
        self.trail: list[Level] = []
        self.selection: list[str] = []
        self.findings = Findings()
        self.owed = False
        self.board = Board(Outline({}), self.findings)
        self._outlined: object = None
        self._after_edit()
        self.entered.emit()

    def set_theme(self, theme: Theme) -> None:
        self.theme = theme
        self.themed.emit()

    # The open graph

    @property
    def prefix(self) -> str:
        return f"{self.trail[-1].node}/" if self.trail else ""

    @property
    def path(self) -> tuple[str, ...] | None:
        return self.trail[-1].path if self.trail else ()

    @property
    def outline(self) -> Outline:
        return self.board.outline

    def enter(self, name: str, port: str) -> None:
        path = path_of_subflow(self.document.tree.data, self.path, str(self.outline.members[name].given(port)))
        self.trail.append(Level(self.prefix + name, port, path))
        self.leave(len(self.trail))

    def leave(self, depth: int) -> None:
        """Go to that level of the trail."""
        del self.trail[depth:]
        self.selection = []
        self.board = Board(Outline({}), self.findings)
        self.findings = replace(self.findings, prefix=self.prefix)
        self.refresh()
        self._rebuild()
        self.entered.emit()

    def _rebuild(self) -> None:
        checked, outline = self.findings.checked, self.outline
        bodies = {
            name.removeprefix(self.prefix): x for name, x in checked.bodies.items() if name.startswith(self.prefix)
        }
        try:
            root = self.document.tree.data
            current = checked.subject and checked.subject.trail == self.subject.trail
            section = (
                section_at(root, self.path) if self.path is not None else (checked.inner if current else None) or {}
            )
            if (facts := (id(section), bodies, list(checked.plugins))) != self._outlined or not outline.section:
                opset = entry(section, "opset") or entry(root, "opset")
                opset = opset if isinstance(opset, int) else DEFAULT_OPSET
                outline = Outline(section, opset, bodies, checked.plugins, outline)
                self._outlined = facts
        except EditError:
            pass  # the last graph that could be read stays in view
        self.board = Board(outline, self.findings, self.board.positions)
        if (selection := [name for name in self.selection if name in self.board.cards]) != self.selection:
            self.select(selection)
        self.changed.emit()

    def select(self, names: Iterable[str]) -> None:
        self.selection = list(names)
        self.selected.emit()

    def inspect(self, name: str, port: str | None = None) -> None:
        self.inspecting.emit(name, port)

    def reveal(self, whole_name: str) -> str | None:
        """Select a node by its whole name, or the card that holds it."""
        while self.trail and not whole_name.startswith(self.prefix):
            self.leave(len(self.trail) - 1)
        name = whole_name.removeprefix(self.prefix)
        found = next((each for each in (name, name.partition("/")[0]) if each in self.board.cards), None)
        self.select([found] if found else [])
        return found

    # Edits

    def edit(
        self, label: str, change: Callable[[Section], Any], gesture: object = None, *, places: bool = False
    ) -> Any:
        """Change the open graph, and return what `change` does. One that `places` cards first fixes the others."""
        return self.edit_file(label, lambda _, section: change(section), gesture, places=places)

    def edit_file(
        self, label: str, change: Callable[[Section, Section], Any], gesture: object = None, *, places: bool = False
    ) -> Any:
        results = []

        def apply(root: Section) -> None:
            if self.path is None:
                raise EditError("this body is another file's; open that file to edit it")
            section = section_at(root, self.path)
            loose = {name: at for name, at in self.board.positions.items() if name not in self.outline.positions}
            if places and loose:
                edits.move(section, loose)
            results.append(change(root, section))

        try:
            self.document.edit(label, apply, gesture)
        except EditError as error:
            self.said.emit(f"{str(error)[0].upper()}{str(error)[1:]}.", True)
            self._rebuild()
            return None
        self._after_edit(meaning=label not in ("Move", "Note", "Frame"), in_drag=gesture is not None)
        return results[0]

    def edit_root(self, label: str, change: Callable[[Section], Any]) -> None:
        """Change the workflow itself, whichever graph is open."""
        try:
            self.document.edit(label, change)
        except EditError as error:
            self.said.emit(str(error), True)
        self._after_edit()

    def cancel(self) -> None:
        """Put back the cards that a gesture has moved."""
        self._rebuild()

    def trust(self) -> None:
        self.trusted = True
        self.refresh()

    def allow_streams(self) -> None:
        self.streams_allowed = True
        self.refresh()

    def move(self, positions: Mapping[str, Position], gesture: object = None) -> None:
        self.edit("Move", lambda section: edits.move(section, positions), gesture, places=True)

    def replace_text(self, label: str, text: str, gesture: object = None) -> None:
        self.document.replace(label, text, gesture)
        self._after_edit()

    def step_history(self, *, forwards: bool) -> None:
        if forwards:
            self.document.redo()
        else:
            self.document.undo()
        self._after_edit()

    def _after_edit(self, *, meaning: bool = True, in_drag: bool = False) -> None:
        if meaning:
            self.findings = replace(self.findings, failures=())
            self.player.outdate()
            self.refresh(in_drag=in_drag)
        self._rebuild()
        self.edited.emit()

    # The engine

    @property
    def subject(self) -> Subject:
        trail: tuple[Key, ...] = tuple((level.node, level.port) for level in self.trail)
        return Subject(
            text=self.document.text,
            file=self.document.place,
            allow_code=self.trusted,
            item=self.player.item,
            trail=trail,
            allow_streams=self.streams_allowed,
            opening=self._opening,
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
            self.engines.send(requests.Preview(self.subject, self.against, self.player.playing))

    def _catch_up(self) -> None:
        if self.owed and not self.engines.in_job:
            self.preview()

    def run(self) -> None:
        if not self.engines.in_job:
            self._note(failures=())
            self.player.start_job()
            self.engines.send(requests.RunAll(self.subject, self.out))

    def stop(self) -> None:
        self.owed = self._after_check = False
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
                self._note(previewed=self.findings.completed(answer), behind=False)
            case answers.Checked():
                self._note(checked=answer)
                if self._after_check and self.is_checked:
                    self._after_check = False
                    self.preview()
            case answers.Measured():
                self._note(measured=answer)
            case answers.Compared():
                self._note(compared=answer)
            case answers.CatchingUp() if answer.total and not self.findings.behind:
                self._note(behind=True)
            case answers.Progress() if tuple(answer.problems) != self.findings.failures:
                self._note(failures=tuple(answer.problems))
            case answers.Shown() if answer.in_job:
                self.owed = answer.index != self.player.item or self.owed
            case answers.SourcesChanged():
                self._listing += 1
                self.refresh()
            case answers.Devices():
                self.devices = answer
            case answers.Said():
                self.said.emit(answer.text, answer.failed)
        self.player.take(answer, starts_streams=self.live)
        self.found.emit(answer)

    def _lose_runner(self, why: str, suspects: Iterable[str]) -> None:
        failures = tuple(
            Problem(f"{why} while this node ran", node=name) if name else Problem(why) for name in suspects
        )
        self.owed = False
        self.player.pause(quietly=True)
        self._note(previewed=answers.Previewed(), failures=failures, behind=False)
        self.said.emit(str(failures[0]) if failures else why, bool(failures))
