"""Keep unsaved text in the user's state folder, and find what a window that died left there."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs
from PySide6.QtCore import QLockFile

from clflow.app.editor.core import OpError, write_whole
from clflow.app.editor.model.document import Document


def state_folder() -> Path:
    return platformdirs.user_state_path("clflow")


class Rescue:
    """One window's copy. Its lock is held for as long as that window lives."""

    def __init__(self, file: Path | None = None):
        self._file = file or state_folder() / "unsaved" / f"{secrets.token_hex(8)}.json"
        self._lock = QLockFile(str(self._file.with_suffix(".lock")))
        self._lock.setStaleLockTime(0)

    @classmethod
    def orphans(cls) -> Iterator[tuple["Rescue", Document]]:
        for file in sorted((state_folder() / "unsaved").glob("*.json")):
            if (rescue := cls(file))._lock.tryLock(0):
                with suppress(OSError, ValueError, KeyError):
                    yield rescue, _restored(json.loads(file.read_bytes()))

    def keep(self, document: Document) -> None:
        if not document.modified:
            return self.discard()
        facts = json.dumps({"text": document.text, "place": str(document.place), "saved": document.file is not None})
        self._file.parent.mkdir(parents=True, exist_ok=True)
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        write_whole(self._file, lambda draft: draft.write_text(facts))

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)
        self._lock.unlock()


def _restored(facts: dict[str, str]) -> Document:
    document = Document(place=Path(facts["place"]))
    with suppress(OpError, OSError):
        document = Document.open(document.place) if facts["saved"] else document
    document.replace("Restore", facts["text"])
    return document
