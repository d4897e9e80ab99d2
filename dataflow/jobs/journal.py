"""The record that a run keeps in its output folder, from which another can go on.

It is an SQLite file, so a process that is killed leaves each item's entry whole or absent. An entry is made after the
item's own files are in place, and holds its rows: tables and tensor files are put together anew by every run.

SQLite does not notice most damage to what it stores, so each entry has a checksum, and means something by itself.
Losing any of them costs only doing items again.
"""

import json
import sqlite3
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from clflow.dataflow.drafts import draft_pattern, write_whole
from clflow.dataflow.errors import Problem, RunError, WriteError
from clflow.ops.io.paths import OWN_FILES

_LOCKING = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF;"
_SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB, content BLOB);"
_STORE = "REPLACE INTO entries VALUES (?, ?, ?, ?)"
# A damaged schema is quoted in SQLite's message, which may then be no text; a damaged size may be absurd.
_DAMAGE = (sqlite3.Error, UnicodeDecodeError, MemoryError)

_Row = tuple[bytes, int, bytes, bytes]


def _key(*parts: str) -> bytes:
    return json.dumps(parts).encode()


def _span(kind: str) -> tuple[bytes, bytes]:
    start = _key(kind).removesuffix(b"]")
    return start, start + b"\xff"


def _row(key: bytes, value: Any, contents: Mapping[int, bytes]) -> _Row:
    text = json.dumps([value, [(place, len(each)) for place, each in contents.items()]]).encode()
    content = b"".join(contents.values())
    return key, _checksum(key, text, content), text, content


def _checksum(key: bytes, value: bytes, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key + value))


def _is_intact(row: tuple[Any, ...]) -> bool:
    key, checksum, value, content = row
    return all(isinstance(each, bytes) for each in (key, value, content)) and checksum == _checksum(key, value, content)


class Journal:
    """Facts by kind and name. The file is made when the first is stored. One that was `damaged` may lack some."""

    def __init__(self, folder: Path, tag: str):
        self._folder = folder
        self._tag = tag
        self._path = folder / f"{OWN_FILES}{tag}.journal"
        self._connection: sqlite3.Connection | None = None
        self.damaged = False

    def open(self) -> None:
        """Take over an earlier run's, if there is one, and remove the drafts that it left if it was killed."""
        if not self._path.exists():
            return
        with self._reporting():
            if not self._is_sound():
                self._salvage()
        if self.damaged or self.facts("run").get("open", True):
            for draft in self._folder.rglob(draft_pattern(self._tag)):
                with suppress(PermissionError):  # on Windows, a player may have it open
                    draft.unlink()

    def facts(self, kind: str) -> dict[str, Any]:
        if not self._path.exists():
            return {}
        with self._transaction() as database:
            rows = database.execute("SELECT key, value FROM entries WHERE key > ? AND key < ?", _span(kind)).fetchall()
        return {json.loads(key)[1]: json.loads(value)[0] for key, value in rows}

    def contents(self, kind: str, name: str) -> dict[int, bytes]:
        with self._transaction() as database:
            row = database.execute("SELECT * FROM entries WHERE key = ?", [_key(kind, name)]).fetchone()
        if row is None or not _is_intact(row):
            raise RunError(Problem("the journal was damaged during the run; run it again", str(self._folder)))
        _, _, value, content = row
        contents = {}
        for place, size in json.loads(value)[1]:
            contents[place], content = content[:size], content[size:]
        return contents

    def store(self, kind: str, name: str, value: Any, contents: Mapping[int, bytes] | None = None) -> None:
        with self._transaction() as database:
            database.execute(_STORE, _row(_key(kind, name), value, contents or {}))

    def clear(self, *kinds: str) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM entries WHERE key > ? AND key < ?", map(_span, kinds))

    def close(self) -> None:
        if self._connection:
            with suppress(RunError):  # on a full disk; the next run then looks for drafts, and finds none
                self.store("run", "open", False)
            self._disconnect()

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, timeout=1)
            try:
                self._connection.executescript(f"{_LOCKING} PRAGMA journal_mode = WAL; {_SCHEMA}")
            except _DAMAGE:
                self._disconnect()
                raise
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _is_sound(self) -> bool:
        try:
            database = self._connect()
            if database.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                return False
            if database.execute("SELECT sql FROM sqlite_master WHERE type = 'table'").fetchall() != _own_tables():
                return False
            with database:  # a flaw in the header can make the file read-only
                database.execute("PRAGMA user_version = 2")
            return all(map(_is_intact, database.execute("SELECT * FROM entries")))
        except _DAMAGE as error:
            if _is_busy(error):
                raise
            return False

    def _salvage(self) -> None:
        """Replace the file by one with the entries that are intact."""

        def copy(draft: Path) -> None:
            with closing(sqlite3.connect(draft)) as database:
                database.executescript(f"{_LOCKING} PRAGMA journal_mode = OFF; {_SCHEMA}")
                with database:
                    database.executemany(_STORE, self._intact_rows())
            self._disconnect()
            Path(f"{self._path}-wal").unlink(missing_ok=True)

        write_whole(self._path, copy, self._tag)
        self.damaged = True
        warnings.warn(f"{self._path} is damaged or outdated; the items that it lost are done again", stacklevel=1)

    def _intact_rows(self) -> Iterator[_Row]:
        """A scan ends at the first damaged page, so there is one from each end."""
        for direction in ("ASC", "DESC"):
            with suppress(*_DAMAGE, ValueError):
                rows = self._connect().execute(f"SELECT * FROM entries ORDER BY rowid {direction}")
                yield from filter(_is_intact, rows)
        # The first release's journal has no checksums. Its list of results keeps them from being taken for sources.
        with suppress(*_DAMAGE):
            for (key,) in self._connect().execute("SELECT key FROM facts WHERE key > ? AND key < ?", _span("written")):
                yield _row(key, True, {})

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._reporting(), self._connect() as database:
            yield database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if _is_busy(error):
                raise RunError(Problem("the same job is already writing to this folder", str(self._folder))) from error
            raise WriteError(Problem(f"cannot keep a journal: {error}", str(self._folder))) from error


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"


def _own_tables() -> list[tuple[str]]:
    """As SQLite lists them."""
    return [(_SCHEMA.replace("IF NOT EXISTS ", "").removesuffix(";"),)]
