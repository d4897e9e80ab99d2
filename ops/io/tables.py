"""Write tables as CSV, JSON or JSON Lines."""

import csv
import io
import json
import math
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Destination, Occasion, Sink, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import kept_rows
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import computing

_ITEM = "item"
_OPENING = b"[\n"
_CLOSING = b"\n]\n"
_NO_ROWS = b"[]\n"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class _Rows:
    """A piece is a whole file, so all but the first lose their header. JSON's pieces are lines of the one array."""

    resumable = True
    can_grow = True

    def __init__(self, draft: Path, suffix: str, *, live: bool):
        self._stream = draft.open("wb")
        self._suffix = suffix
        self._live = live
        self._header = b""
        self._end = 0  # of the rows so far. What follows them is written over.

    def _header_of(self, piece: bytes) -> bytes:
        return piece[: piece.index(b"\n") + 1] if self._suffix == ".csv" else b""

    def check(self, piece: bytes) -> None:
        header = self._header_of(piece)
        if self._end and header not in (self._header, piece):
            raise OpError(f"the columns differ from those of the items before: {header.decode().strip()}")

    def add(self, piece: bytes) -> None:
        """The first piece with rows decides the columns: with none, a column's width may not be known."""
        header = self._header_of(piece)
        if self._suffix == ".json":
            rows = b"" if piece == _NO_ROWS else piece.removeprefix(_OPENING).removesuffix(_CLOSING)
            start = b",\n" if self._end else _OPENING
        else:
            rows = piece[len(header) :]
            start = b"" if self._end else header
        self._header = self._header if self._end else header
        self._write(start + rows if rows else b"", and_ending=self._live)

    def _write(self, rows: bytes, *, and_ending: bool) -> None:
        """With its ending, the file is whole. It takes one write, which a kill does not divide."""
        is_first = not self._end
        self._end += len(rows)
        if not and_ending:
            self._stream.write(rows)
            return
        if self._suffix == ".json":
            ending = _CLOSING if self._end else _NO_ROWS
        else:
            ending = b"" if self._end else self._header
        try:
            self._stream.write(rows + ending)
            self._stream.flush()
        except OSError:
            os.ftruncate(self._stream.fileno(), self._end - len(rows))
            raise
        if is_first:
            self._stream.truncate()
        self._stream.seek(self._end)

    def finish(self) -> None:
        with self._stream:
            self._write(b"", and_ending=True)

    def discard(self) -> None:
        with suppress(OSError):
            self._stream.close()


def _check_path(path: str) -> None:
    if Path(path).suffix.lower() not in (".csv", ".json", ".jsonl"):
        raise OpError(f"{Path(path).name} is not a table file, which ends in .csv, .json or .jsonl", "path")


@op("io.WriteTable", collector=_Rows, check_path=_check_path)
def write_table(table: Table, path: Destination, when: Lazy | None = None, without: list[str] | None = None) -> Sink:
    """Write the rows of all items to one CSV, JSON or JSON Lines file, with `item` as its first column.

    `without` lists columns to leave out if the table has them, such as `mask`.
    """
    _check_path(path)
    table = Table({name: x for name, x in table.columns.items() if name not in (without or ())}, table.kept)
    if not table.columns:
        raise OpError("no column is left to write", "without")
    if "mask" in table.columns and table.columns["mask"].rank == 3:
        warnings.warn(f"{Path(path).name} gets every pixel of every mask; without: mask leaves them out", stacklevel=1)
    if _ITEM in table.columns:
        raise OpError(f'the column "{_ITEM}" is added in writing; give yours another name', "table")
    return Sink(table, path, _encode, when)


def _encode(table: Table, occasion: Occasion) -> bytes:
    columns = kept_rows(table)
    if occasion.suffix == ".csv":
        return _bytes(_csv(columns, occasion.item))
    objects = [
        _bytes(json.dumps({_ITEM: occasion.item} | dict(zip(columns, row, strict=True)), ensure_ascii=False))
        for row in zip(*(_plain(column, finite=True) for column in columns.values()), strict=True)
    ]
    if occasion.suffix == ".jsonl":
        return b"".join(each + b"\n" for each in objects)
    return _OPENING + b",\n".join(objects) + _CLOSING if objects else _NO_ROWS


def _bytes(text: str) -> bytes:
    """A file's name need not be UTF-8."""
    return text.encode(errors="backslashreplace")


def _csv(columns: Mapping[str, NDArray[Any]], item: str) -> str:
    flat = {name: x.reshape(len(x), math.prod(x.shape[1:])) for name, x in columns.items()}
    widths = {name: x.shape[1] for name, x in flat.items()}
    header = [name if width == 1 else f"{name}_{n}" for name, width in widths.items() for n in range(width)]
    rows = ([cell for part in row for cell in part] for row in zip(*map(_plain, flat.values()), strict=True))
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(_cell(" ".join(name.splitlines())) for name in (_ITEM, *header))
    writer.writerows(map(_cell, (item, *row)) for row in rows)
    return stream.getvalue()


def _plain(column: NDArray[Any], *, finite: bool = False) -> Any:
    """Python's values. A float has the fewest digits that tell it from its neighbours."""
    column = column.astype(column.dtype if column.dtype == np.float16 else computing(column.dtype))
    if column.dtype.kind != "f":
        return column.tolist()
    short = column.astype(str).astype(np.float64).astype(object)
    if finite:
        short[~np.isfinite(column)] = None  # JSON has no NaN
    return short.tolist()


def _cell(value: Any) -> str:
    if isinstance(value, str):  # a spreadsheet would run it
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return str(value).lower().removesuffix(".0")
