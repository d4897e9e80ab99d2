"""The document as it is edited: the graph that is open, its cards, the selection, and the edits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from clflow.app.editor.core import DEFAULT_OPSET, EditError, entry
from clflow.app.editor.engine.requests import Key
from clflow.app.editor.model import edits
from clflow.app.editor.model.cards import Board
from clflow.app.editor.model.document import Document
from clflow.app.editor.model.edits import Position, Section
from clflow.app.editor.model.findings import Findings
from clflow.app.editor.model.outline import Outline
from clflow.app.editor.model.trail import Level, path_of_subflow, section_at


class Editing(QObject):
    """A Session adds the engine to it."""

    changed = Signal()  # the board, or the findings
    edited = Signal()  # the text
    entered = Signal()  # another graph is shown
    selected = Signal()
    inspecting = Signal(str, object)  # a card, and its port or None
    said = Signal(str, bool)

    def _begin(self, document: Document) -> None:
        self.document = document
        self.trail: list[Level] = []
        self.selection: list[str] = []
        self.findings = Findings()
        self.board = Board(Outline({}), self.findings)
        self._outlined: object = None
        self._after_edit()
        self.entered.emit()

    def refresh(self, *, in_drag: bool = False) -> None:
        """The text, or the graph that is open, has changed."""

    @property
    def open_bodies(self) -> tuple[Key, ...]:
        return tuple((level.node, level.port) for level in self.trail)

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
            current = checked.subject and checked.subject.trail == self.open_bodies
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
            self.said.emit(f"{error}.", True)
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
            self.refresh(in_drag=in_drag)
        self._rebuild()
        self.edited.emit()
