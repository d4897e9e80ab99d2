"""Pick a table's rows and columns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Table
from clflow.ops.errors import OpError, suggest
from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.indexing import require, take
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, arange, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import true_places
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT


def require_columns(columns: Mapping[str, Any]) -> None:
    lengths = {name: column.shape[0] if column.shape else "a scalar" for name, column in columns.items()}
    first = next(iter(lengths.values()), 0)
    if isinstance(first, str) or any(length != first for length in lengths.values()):
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise OpError(f"columns need equal counts of rows: {listed}")


def column_named(table: Table, name: str, port: str | None = None) -> str:
    found = next((x for x in (name, *table.columns) if x in table.columns and x.lower() == name.lower()), None)
    if found is None:
        raise OpError(f'the table has no column "{name}"{suggest(name, table.columns)}', port)
    return found


def numbers(table: Table, name: str, port: str) -> Lazy:
    """A column of one number for each row, as float32."""
    return scalars(table, name, port).cast(FLOAT32)


def scalars(table: Table, name: str, port: str) -> Lazy:
    """The same in its own dtype."""
    column: Lazy = table.columns[column_named(table, name, port)]
    if column.dtype == TEXT or math.prod(column.shape[1:]) != 1:
        raise OpError(f'"{name}" is {column}, not one number for each row', port)
    return column.reshape(column.shape[:1])


def only_row(table: Table, port: str) -> tuple[Table, Lazy]:
    """The numbers of a table of one row at most, and whether it has one. Nothing is read back."""
    count = row_count(table)
    require(count <= 1, f"{port}: expected one row, not several; flow.ForEach takes them one at a time")
    marks = kept(table)
    place = reduce(marks.where(arange(marks.size), 0), "maximum").reshape([1])
    return Table({name: take(x, 0, place) for name, x in table.columns.items() if x.dtype != TEXT}), count > 0


def kept(table: Table) -> Lazy:
    """Whether each row is part of the table."""
    marks: Lazy = full(next(iter(table.columns.values())).shape[:1], 1, bool) if table.kept is None else table.kept
    return marks


def row_count(table: Table) -> Lazy:
    return reduce(kept(table).cast(INT64), "add", keep=False)


def rows_at(column: Lazy, places: Lazy) -> Lazy:
    """`take` along the first axis, for text as well."""
    taken = take(column, 0, places)
    if column.dtype != TEXT or is_exporting():
        return taken
    texts: Lazy = tracer().on_host(lambda x, at: np.asarray(x.take(at, 0, mode="clip"), TEXT), [column, places], taken)
    return texts


def picked(table: Table, places: Lazy, marks: Lazy | None = None) -> Table:
    return Table({name: rows_at(column, places) for name, column in table.columns.items()}, marks)


def compacted(table: Table) -> Table:
    """With only the rows that are kept. Their count is read back."""
    return table if table.kept is None else picked(table, true_places(table.kept))


def kept_rows(table: Table) -> dict[str, NDArray[Any]]:
    """The same for a table of arrays."""
    return {name: column if table.kept is None else column[table.kept] for name, column in table.columns.items()}
