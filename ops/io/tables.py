"""Write tables as CSV, JSON or JSON Lines."""

import csv
import io
import json
import math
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

    def __init__(self, draft: Path, suffix: str):
        self._stream = draft.open("wb")
        self._suffix = suffix
        self._header = b""

    def _header_of(self, piece: bytes) -> bytes:
        return piece[: piece.index(b"\n") + 1] if self._suffix == ".csv" else b""

    def check(self, piece: bytes) -> None:
        header = self._header_of(piece)
        if self._stream.tell() and header not in (self._header, piece):
            raise OpError(f"the columns differ from those of the items before: {header.decode().strip()}")

    def add(self, piece: bytes) -> None:
        """The first piece with rows decides the columns: with none, a column's width may not be known."""
        header = self._header_of(piece)
        if self._suffix == ".json":
            if piece != _NO_ROWS:
                start = b",\n" if self._stream.tell() else _OPENING
                self._stream.write(start + piece.removeprefix(_OPENING).removesuffix(_CLOSING))
        elif self._stream.tell():
            self._stream.write(piece[len(header) :])
        else:
            self._header = header
            self._stream.write(b"" if piece == header else piece)

    def finish(self) -> None:
        with self._stream:
            if self._suffix == ".json":
                self._stream.write(_CLOSING if self._stream.tell() else _NO_ROWS)
            elif not self._stream.tell():
                self._stream.write(self._header)

    def discard(self) -> None:
        with suppress(OSError):
            self._stream.close()


def _check_path(path: str) -> None:
    if Path(path).suffix.lower() not in (".csv", ".json", ".jsonl"):
        raise OpError(f"{Path(path).name} is not a table file, which ends in .csv, .json or .jsonl", "path")


@op("io.WriteTable", collector=_Rows, check_path=_check_path)
def write_table(table: Table, path: Destination, when: Lazy | None = None) -> Sink:
    """Write the rows of all items to one CSV, JSON or JSON Lines file, with `item` as its first column."""
    _check_path(path)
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
