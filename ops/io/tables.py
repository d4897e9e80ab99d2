"""Write tables as CSV or JSON Lines."""

import csv
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.ports import Destination, Occasion, Sink, Table
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import computing
from clflow.ops.registry import op
from clflow.ops.table.rows import kept_rows

_ITEM = "item"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class _Rows:
    """A piece is a whole file, so all but the first lose their header."""

    resumable = True

    def __init__(self, draft: Path, suffix: str):
        self._stream, self._headed = draft.open("wb"), suffix == ".csv"
        self._header = b""

    def _header_of(self, piece: bytes) -> bytes:
        return piece[: piece.index(b"\n") + 1] if self._headed else b""

    def check(self, piece: bytes) -> None:
        if self._stream.tell() and self._header != (header := self._header_of(piece)) != piece:
            raise OpError(f"the columns differ from those of the items before: {header.decode().strip()}")

    def add(self, piece: bytes) -> None:
        """The first piece with rows decides the columns: with none, a column's width may not be known."""
        header = self._header_of(piece)
        if self._stream.tell():
            self._stream.write(piece[len(header) :])
        else:
            self._header = header
            self._stream.write(b"" if piece == header else piece)

    def finish(self) -> None:
        with self._stream:
            self._stream.write(b"" if self._stream.tell() else self._header)


@op("io.WriteTable", collector=_Rows)
def write_table(table: Table, path: Destination, when: Lazy | None = None) -> Sink:
    """Write the rows of all items to one CSV or JSON Lines file, with `item` as its first column."""
    if Path(path).suffix.lower() not in (".csv", ".jsonl"):
        raise OpError(f"{Path(path).name} is not a table file, which ends in .csv or .jsonl", "path")
    if _ITEM in table.columns:
        raise OpError(f'the column "{_ITEM}" is added in writing; give yours another name', "table")
    return Sink(table, path, _encode, when)


def _encode(table: Table, occasion: Occasion) -> bytes:
    columns, stream = kept_rows(table), io.StringIO()
    if occasion.suffix == ".csv":
        flat = {name: x.reshape(len(x), math.prod(x.shape[1:])) for name, x in columns.items()}
        widths = {name: x.shape[1] for name, x in flat.items()}
        header = [name if width == 1 else f"{name}_{n}" for name, width in widths.items() for n in range(width)]
        rows = ([cell for part in row for cell in part] for row in zip(*map(_plain, flat.values()), strict=True))
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(_cell(" ".join(name.splitlines())) for name in (_ITEM, *header))
        writer.writerows(map(_cell, (occasion.item, *row)) for row in rows)
    else:
        for row in zip(*(_plain(x, finite=True) for x in columns.values()), strict=True):
            entries = {_ITEM: occasion.item} | dict(zip(columns, row, strict=True))
            stream.write(json.dumps(entries, ensure_ascii=False) + "\n")
    return stream.getvalue().encode(errors="backslashreplace")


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
