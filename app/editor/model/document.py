"""A workflow's text, its undo stack and its file. The text is the only state: every view is made from it."""

import bisect
import codecs
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from clflow.app.editor.core import (
    MOST_BYTES,
    VERSION,
    EditError,
    OpError,
    Tree,
    copied,
    require_file,
    stamp,
    write_whole,
)

EMPTY = f"version: {VERSION}\n"

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def _shared(first: str, second: str) -> int:
    """The length of their common start."""
    return bisect.bisect(range(min(len(first), len(second))), False, key=lambda n: first[: n + 1] != second[: n + 1])


@dataclass(frozen=True)
class _UndoStep:
    """The text before an edit, as what lay between the parts at either end that the edit left alone."""

    label: str
    head: int
    tail: int
    middle: str
    gesture: object = None

    @classmethod
    def between(cls, label: str, old: str, new: str, gesture: object = None) -> Self:
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        return cls(label, head, tail, old[head : len(old) - tail], gesture)

    def undone(self, text: str) -> str:
        return text[: self.head] + self.middle + text[len(text) - self.tail :]


class Document:
    """Its relative paths start beside `place`, which is its `file` once it has one."""

    def __init__(self, text: str = EMPTY, place: Path | None = None):
        self.text = text
        self.place = place or Path.cwd() / "untitled.yaml"
        self.file: Path | None = None
        self._saved = text
        self._stamp = ""
        self._mark = b""
        self._undo: list[_UndoStep] = []
        self._redo: list[_UndoStep] = []
        self._tree: Tree | None = None

    @classmethod
    def open(cls, file: Path) -> Self:
        document = cls(place=file.absolute())
        document.file = document.place
        document.text = document._saved = document._read()
        return document

    def _read(self) -> str:
        if require_file(self.place).stat().st_size > MOST_BYTES:
            raise OpError(f"{self.place.name} is over the limit of {MOST_BYTES >> 20} MiB for a workflow")
        self._stamp = stamp(self.place)
        data = self.place.read_bytes()
        self._mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        try:
            return data[len(self._mark) :].decode(_MARKS.get(self._mark, "utf-8"))
        except UnicodeError:
            raise OpError(f"{self.place.name} is not UTF-8 text") from None

    @property
    def tree(self) -> Tree:
        """Raises EditError while the text is no YAML mapping."""
        if self._tree is None or self._tree.text != self.text:
            self._tree = Tree(self.text)
        return self._tree

    @property
    def meaning(self) -> str:
        """Text that changes with all but its comments, spacing and layout."""
        try:
            return repr({key: value for key, value in self.tree.data.items() if key.lower() != "layout"})
        except EditError:
            return self.text

    @property
    def modified(self) -> bool:
        return self.text != self._saved

    # Edits

    def edit(self, label: str, change: Callable[[dict[str, Any]], object], gesture: object = None) -> None:
        """Have `change` alter a copy of the data. Successive edits of one `gesture` are undone together."""
        data = copied(self.tree.data)
        change(data)
        tree = self._tree = self.tree.rewritten(data)
        self.replace(label, tree.text, gesture)

    def replace(self, label: str, text: str, gesture: object = None) -> None:
        if text != self.text:
            continues = gesture is not None and self._undo and not self._redo and self._undo[-1].gesture == gesture
            before = self._undo.pop().undone(self.text) if continues else self.text
            self._undo.append(_UndoStep.between(label, before, text, gesture))
            self._redo.clear()
            self.text = text

    @property
    def labels(self) -> tuple[str | None, str | None]:
        """Of what undo and redo would do."""
        return self._undo[-1].label if self._undo else None, self._redo[-1].label if self._redo else None

    def undo(self) -> None:
        self._move(self._undo, self._redo)

    def redo(self) -> None:
        self._move(self._redo, self._undo)

    def _move(self, source: list[_UndoStep], target: list[_UndoStep]) -> None:
        if source:
            step = source.pop()
            text = self.text
            self.text = step.undone(self.text)
            target.append(_UndoStep.between(step.label, text, self.text))

    # The file

    def save(self, file: Path | None = None) -> None:
        """Through a link, and with the rights that the file had."""
        target = (file or self.place).absolute()
        real = target.resolve()
        data = self._mark + self.text.encode(_MARKS.get(self._mark, "utf-8"))

        def write(draft: Path) -> None:
            draft.write_bytes(data)
            if sys.platform != "win32":  # where the only mode is read-only, and such a draft could not be deleted
                with suppress(FileNotFoundError):
                    shutil.copymode(real, draft)

        write_whole(real, write)
        self.file = self.place = target
        self._saved = self.text
        self._stamp = stamp(target)

    def changed_on_disk(self) -> str | None:
        """The file's text, once for each time that something else changes it. It is the saved text from then on."""
        if self.file is None or stamp(self.file) == self._stamp:
            return None
        try:
            text = self._read()
        except (OpError, OSError):  # so the text here is the only one left
            self._stamp = stamp(self.file)
            self._saved = ""
            raise EditError(f"{self.file.name} can no longer be read; saving writes it again") from None
        known, self._saved = self._saved, text
        return None if text == known else text
