"""The edits that the menus, the keys and drops ask for, on the session's selection."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtGui import QGuiApplication

from clflow.app.editor.core import Reference, images
from clflow.app.editor.model import edits, selections
from clflow.app.editor.model.cards import Card, misfit
from clflow.app.editor.model.edits import Position, Section
from clflow.app.editor.model.outline import Outline, entry
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewport import Hit

NEW_INPUT = "Tensor input"


class Commands:
    def __init__(self, session: Session):
        self._session = session

    @property
    def _chosen(self) -> dict[str, Position]:
        positions = self._session.board.positions
        return {name: positions[name] for name in self._session.selection}

    def _made(self, names: Any) -> None:
        if names:
            self._session.select([names] if isinstance(names, str) else names)

    def add(self, op: str, at: Position, wire: Hit | None = None) -> str | None:
        """With a `wire` that was dropped on empty canvas, or that follows the selected card."""
        outline = self._session.outline

        def change(section: Section) -> str:
            name = edits.add_input(section, at) if op == NEW_INPUT else edits.add_node(section, op, at)
            if wire and wire.part == "output":
                alone = Outline({"nodes": {name: {"op": op}}}, outline.opset, plugins=outline.plugins).members[name]
                form = wire.card.face.outputs[wire.row][1]
                place = next(
                    (x.place for x in alone.sockets if not misfit(form, x)),
                    ("args", 0) if alone.op and alone.op.takes_args else None,
                )
                if place:
                    edits.set_value(section, name, place, str(wire.card.reference(wire.row)))
            elif wire and wire.card.member:
                edits.set_value(section, wire.card.face.name, wire.card.member.sockets[wire.row].place, f"${name}")
            return name

        added: str | None = self._session.edit(f"Add {op}", change, places=True)
        self._made(added)
        return added

    def add_file(self, file: Path, at: Position, onto: Card | None) -> None:
        """Dropped on an input's card, it becomes that input's value."""
        session, folder = self._session, self._session.document.place.parent
        if not (onto and onto.member and onto.member.is_input):
            self._made(session.edit(f"Read {file.name}", lambda x: edits.add_reader(x, file, folder, at), places=True))
        elif file.is_dir() or file.suffix.lower() in images.SUFFIXES:
            session.edit(
                "Give a picture",
                lambda x: edits.feed_picture(x, onto.face.name, file, folder, (onto.x, onto.y)),
                places=True,
            )
        else:
            session.edit(
                "Give a value",
                lambda x: edits.set_value(x, onto.face.name, ("default",), edits.path_text(file, folder)),
            )

    def add_note(self, at: Position) -> None:
        self._made(self._session.edit("Note", lambda section: edits.set_note(section, None, "A note", at), places=True))

    def set_all(self, key: str, value: Any) -> None:
        members = self._session.outline.members
        names = [name for name in self._session.selection if name in members and not members[name].is_input]
        self._each(f"Set {key}", names, lambda section, name: edits.set_value(section, name, (key,), value))

    def _each(self, label: str, names: list[str], change: Callable[[Section, str], None]) -> None:
        def change_all(section: Section) -> None:
            for name in names:
                change(section, name)

        self._session.edit(label, change_all)

    def bypass(self) -> None:
        members = self._session.outline.members
        bypassed = all(entry(members[name].content, "bypass") for name in self._session.selection if name in members)
        self.set_all("bypass", None if bypassed else True)

    def export(self) -> None:
        """Make the selected cards' first outputs the workflow's, or stop them being so."""
        names = [name for name in self._session.selection if self._session.board.cards[name].ports]
        self._each("Mark as output", names, lambda section, name: edits.toggle_output(section, Reference(name)))

    def delete(self) -> None:
        names = set(self._session.selection)
        self._session.edit("Delete", lambda section: edits.remove(section, names))

    def _text(self) -> str:
        session = self._session
        editable = session.path is not None and self._chosen
        return (
            str(session.edit_file("Copy", lambda root, x: selections.as_text(root, x, self._chosen)) or "")
            if editable
            else ""
        )

    def copy(self) -> None:
        if text := self._text():
            QGuiApplication.clipboard().setText(text)

    def cut(self) -> None:
        self.copy()
        self.delete()

    def paste(self, at: Position, text: str | None = None) -> None:
        text = QGuiApplication.clipboard().text() if text is None else text
        self._made(self._session.edit_file("Paste", lambda root, x: selections.paste(root, x, text, at), places=True))

    def duplicate(self) -> None:
        if chosen := self._chosen.values():
            self.paste((min(x for x, _ in chosen) + 40, min(y for _, y in chosen) + 40), self._text())

    def collapse(self) -> None:
        board, chosen = self._session.board, self._chosen
        sockets = ((wire, wire.target.member.sockets[wire.input]) for wire in board.wires if wire.target.member)
        tables = [socket.source for wire, socket in sockets if wire.kind == "table" and socket.source]
        self._made(
            self._session.edit("Collapse", lambda section: selections.collapse(section, chosen, tables), places=True)
        )
