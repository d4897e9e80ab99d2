"""The edits that the menus, the keys and drops ask for, on the session's selection."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtGui import QGuiApplication

from clflow.app.editor.core import Code, EditError, Reference, entries, entry, images, is_address
from clflow.app.editor.model import edits, rewiring, selections
from clflow.app.editor.model.cards import Card
from clflow.app.editor.model.edits import Position, Section
from clflow.app.editor.model.numbers import Setting
from clflow.app.editor.model.outline import Member, Outline
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewport import Hit

NEW_INPUT = "Tensor input"


def _reads(member: Member) -> bool:
    return member.op is not None and (member.op.role == "source" or member.op_name == "onnx.Model")


_LOGIN = re.compile(r"(?<=://)\S*@")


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
        """With a `wire` that it is put on, that was dropped on empty canvas, or that follows the selected card."""
        board, outline = self._session.board, self._session.outline
        alone = Outline({"nodes": {"new": {"op": op}}}, outline.opset, plugins=outline.plugins).members["new"]

        def change(section: Section) -> str:
            name = edits.add_input(section, at) if op == NEW_INPUT else edits.add_node(section, op, at)
            if wire and wire.wire:
                rewiring.insert(section, board, wire.wire, replace(alone, name=name))
            elif wire and wire.part == "output":
                rewiring.feed(section, board, wire.card.reference(wire.row), replace(alone, name=name))
            elif wire and wire.card.member:
                edits.set_value(section, wire.card.name, wire.card.member.sockets[wire.row].place, f"${name}")
            return name

        added: str | None = self._session.edit(f"Add {op}", change, places=True)
        self._made(added)
        return added

    def add_file(self, file: Path, at: Position, onto: Card | None) -> None:
        """Dropped on an input's card, it becomes that input's value, and on a reader's, its path."""
        session, folder = self._session, self._session.document.place.parent
        if onto and onto.member and _reads(onto.member):
            session.edit(f"Read {file.name}", lambda section: self._reread(section, onto, file))
        elif not (onto and onto.member and onto.member.is_input):
            self._made(session.edit(f"Read {file.name}", lambda x: edits.add_reader(x, file, folder, at), places=True))
        elif file.is_dir() or file.suffix.lower() in images.SUFFIXES:
            session.edit(
                "Give a picture",
                lambda x: edits.feed_picture(x, onto.name, file, folder, (onto.x, onto.y)),
                places=True,
            )
        else:
            session.edit(
                "Give a value",
                lambda x: edits.set_value(x, onto.name, ("default",), edits.path_text(file, folder)),
            )

    def _reread(self, section: Section, card: Card, file: Path) -> None:
        """A reader of another kind of file becomes the one for this kind."""
        session, member = self._session, card.member
        assert member is not None
        op = edits.reader_of(file)
        if op != member.op_name and (op, member.op_name) != ("io.ReadImage", "io.ReadStack"):
            if not {op, member.op_name} <= {"io.ReadImage", "io.ReadVideo"}:
                raise EditError(f"{member.name} is an {member.op_name}, and {file.name} is for an {op}")
            edits.set_value(section, member.name, ("op",), op)
            given = entries(member.content, "with")
            kept = {key: value for key, value in given.items() if key.lower() in ("path", "recursive")}
            edits.set_value(section, member.name, ("with",), kept or None)
            if dropped := ", ".join(key for key in given if key not in kept):
                session.said.emit(f"{member.name} is now an {op}, which has no {dropped}.", False)
        Setting.of(session.outline, member, "path").write(section, edits.path_text(file, session.document.place.parent))

    def add_stream(self, address: str, at: Position, onto: Card | None = None) -> None:
        """The user gave it, so it is opened without asking, unless the file has another that still awaits that."""
        session, member = self._session, onto.member if onto else None
        awaits = any(each.code == Code.STREAM_NOT_ALLOWED for each in session.findings.checked.problems)
        session.streams_allowed = session.streams_allowed or not awaits
        given, address = address, _LOGIN.sub("", address)
        if given != address:
            session.logins[address] = given
            session.said.emit("The user and password are not saved; drop the address again next time.", False)
            session.refresh()  # the document may hold this address already
        if member and member.op_name == "io.ReadVideo":
            setting = Setting.of(session.outline, member, "path")
            session.edit("Read a stream", lambda section: setting.write(section, address.replace("$", "$$")))
        else:
            self._made(session.edit("Read a stream", lambda x: edits.add_stream(x, address, at), places=True))

    def add_note(self, at: Position) -> bool:
        name = self._session.edit("Note", lambda section: edits.set_note(section, None, "A note", at), places=True)
        self._made(name)
        return bool(name)

    def toggle_frame(self) -> bool:
        """Put the selection in a frame, or remove the one that it is. Returns whether there is a new one."""
        session = self._session
        names = list(session.selection)
        if frame := session.board.frame_of(names):
            session.edit("Frame", lambda section: edits.reframe(section, dict.fromkeys(frame.cards, ())))
        elif names:
            session.edit("Frame", lambda section: edits.set_frame(section, None, "Frame", names), places=True)
        return bool(session.board.frame_of(names))

    def unframe(self) -> None:
        self._session.edit("Frame", lambda x: edits.reframe(x, dict.fromkeys(self._session.selection, ())))

    def unfold(self) -> None:
        session = self._session
        name = session.selection[-1] if session.selection else ""
        self._made(
            session.edit_file("Unfold", lambda root, x: rewiring.unfold(root, x, session.board, name), places=True)
        )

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
        self._session.edit("Delete", lambda section: rewiring.remove_and_join(section, self._session.board, names))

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
        if is_address(text.strip()):
            self.add_stream(text.strip(), at)
            return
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
