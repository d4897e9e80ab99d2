"""The record that a run keeps in its output folder, from which another can go on.

It is an SQLite file, so a process that is killed leaves each item's entry whole or absent. An entry is made after the
item's own files are in place, and holds its rows: tables and tensor files are put together anew by every run.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clflow.dataflow.errors import Problem, RunError
from clflow.dataflow.runtime.destinations import draft_pattern
from clflow.ops.io.paths import OWN_FILES

_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS facts (key BLOB PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS contents (key BLOB, place INTEGER, content BLOB, PRIMARY KEY (key, place));
"""


def _key(*parts: str) -> bytes:
    return json.dumps(parts).encode()


class Journal:
    """Facts by kind and name. The file is made when the first is stored."""

    def __init__(self, folder: Path, tag: str):
        self._folder, self._tag, self._path = folder, tag, folder / f"{OWN_FILES}{tag}.journal"
        self._connection: sqlite3.Connection | None = None

    def open(self) -> None:
        """Take over an earlier run's, if there is one, and remove the drafts that it left if it was killed."""
        if self._path.exists():
            try:
                killed = self.facts("run").get("open")
            except RunError as error:
                if getattr(error.__cause__, "sqlite_errorname", "") not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                    raise
                killed = True
                self._path.unlink()  # so all is done again
            for draft in self._folder.rglob(draft_pattern(self._tag)) if killed else ():
                draft.unlink()

    def facts(self, kind: str) -> dict[str, Any]:
        if not self._path.exists():
            return {}
        with self._database() as database:
            rows = database.execute("SELECT key, value FROM facts WHERE key > ? AND key < ?", _span(kind)).fetchall()
        return {json.loads(key)[1]: json.loads(value) for key, value in rows}

    def contents(self, kind: str, name: str) -> dict[int, bytes]:
        with self._database() as database:
            return dict(database.execute("SELECT place, content FROM contents WHERE key = ?", [_key(kind, name)]))

    def store(self, kind: str, name: str, value: Any, contents: Mapping[int, bytes] | None = None) -> None:
        key = _key(kind, name)
        with self._database() as database:
            database.execute("REPLACE INTO facts VALUES (?, ?)", [key, json.dumps(value)])
            database.execute("DELETE FROM contents WHERE key = ?", [key])
            database.executemany("INSERT INTO contents VALUES (?, ?, ?)", [(key, *x) for x in (contents or {}).items()])

    def clear(self, *kinds: str) -> None:
        with self._database() as database:
            database.executemany("DELETE FROM facts WHERE key > ? AND key < ?", map(_span, kinds))
            database.executemany("DELETE FROM contents WHERE key > ? AND key < ?", map(_span, kinds))

    def close(self) -> None:
        if self._connection:
            try:
                self.store("run", "open", False)
            finally:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """In one transaction."""
        try:
            if self._connection is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                connection = sqlite3.connect(self._path, timeout=1)
                connection.executescript(_SCHEMA)
                self._connection = connection
            with self._connection:
                yield self._connection
        except sqlite3.Error as error:
            busy = error.sqlite_errorname == "SQLITE_BUSY"
            message = "the same job is already writing to this folder" if busy else f"cannot keep a journal: {error}"
            raise RunError(Problem(message, str(self._folder))) from error


def _span(kind: str) -> tuple[bytes, bytes]:
    start = _key(kind).removesuffix(b"]")
    return start, start + b"\xff"
