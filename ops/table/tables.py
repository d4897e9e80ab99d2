"""Make and filter tables, and look names up."""

import json
import math
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.binding import as_tensor
from clflow.ops.declare.ports import Entries, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import column_named, compacted, kept, require_columns, row_count
from clflow.ops.errors import OpError
from clflow.ops.io import paths, records
from clflow.ops.primitives.exporting import is_exporting, replaceable
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, constant, full
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT


class Filtered(NamedTuple):
    table: Table
    count: Lazy  # type: ignore[assignment]


@op("table.Make")
def make(columns: Entries, table: Table | None = None) -> Table:
    """Make a table of `columns`, or add them to one. A column's first axis counts the rows; a scalar is repeated."""
    given = {name: _column(name, value) for name, value in columns.items()}
    if table and any(column.rank for column in given.values()):
        table = compacted(table)
    joined = (table.columns if table else {}) | given
    count = next((column.shape[0] for column in joined.values() if column.rank), 1)
    joined = {name: x if x.rank else _repeated(x, count) for name, x in joined.items()}
    require_columns(joined)
    return Table(joined, table.kept if table else None)


def _column(name: str, given: Any) -> Lazy:
    texts = given if isinstance(given, list) else [given]
    try:
        return constant(given, TEXT) if texts and all(isinstance(x, str) for x in texts) else as_tensor(given)
    except OpError as error:
        raise OpError(f"{name}: {error}", "columns") from None


def _repeated(scalar: Lazy, count: int) -> Lazy:
    column = scalar.expand([count])
    if scalar.dtype != TEXT or scalar.is_constant or is_exporting():
        return column
    texts: Lazy = tracer().on_host(np.repeat, [scalar, full((), count, INT64)], column)
    return texts


@op("table.Filter")
def filter_(table: Table, column: str, min: Lazy | None = None, max: Lazy | None = None) -> Filtered:
    """Keep the rows whose `column` is between `min` and `max`, both included; with neither, where it is not 0."""
    values = table.columns[column_named(table, column, "column")]
    if values.dtype == TEXT or math.prod(values.shape[1:]) != 1:
        raise OpError(f'"{column}" is {values}, not one number for each row', "column")
    values = values.reshape(values.shape[:1])
    marks = kept(table)
    if min is None and max is None:
        marks = marks & ~values.equal(0)
    for bound, holds in ((min, Lazy.__ge__), (max, Lazy.__le__)):
        if bound is not None:
            kind = values.dtype if values.is_float else FLOAT32 if bound.is_float else INT64
            marks = marks & holds(values.cast(kind), bound.reshape(()).cast(kind))
    return Filtered(Table(table.columns, marks), row_count(Table(table.columns, marks)))


@op("table.Lookup", output="names", host=True)
def lookup(indices: Lazy, path: Path, column: str | None = None) -> Lazy:
    """Turn indices into names: a text file's lines, a `column` of a CSV or JSON Lines file, or a JSON list or mapping.

    Lines and rows count from 0, and a header does not count. A model's config.json gives its `id2label`.
    """
    names = names_in(path, column)
    if indices.dtype.kind not in "biu" and indices.size:
        raise OpError(f"expected whole numbers, not {indices}; convert it with Cast", "indices")
    return named(indices, names, path)


@replaceable
def named(indices: Lazy, names: dict[int, str], path: Path) -> Lazy:
    def look_up(numbers: NDArray[Any]) -> NDArray[Any]:
        try:
            return np.array([names[int(number)] for number in numbers.flat], TEXT).reshape(numbers.shape)
        except KeyError as error:
            raise OpError(f"{path.name} has {len(names):,} names, and none for {error}") from None

    found: Lazy = tracer().on_host(look_up, [indices], constant("", TEXT).expand(indices.shape))
    return found


def names_in(path: Path, column: str | None = None) -> dict[int, str]:
    return _names(path, column, paths.stamp(path))


@lru_cache(16)
def _names(path: Path, column: str | None, _stamp: str) -> dict[int, str]:
    if path.suffix.lower() != ".json":
        return dict(enumerate(records.lines_of(path, column)))
    text = records.text_of(path)
    try:
        found = json.loads(text)
        if isinstance(found, list) and found and isinstance(found[0], dict):  # a table, as io.WriteTable makes
            if column not in found[0]:
                raise OpError(f'{path.name} has the columns {", ".join(found[0])}; choose one with "column"', "column")
            found = [str(row[column]) for row in found]
        found = found.get("id2label", found) if isinstance(found, dict) else dict(enumerate(found))
        if all(isinstance(each, int) for each in found.values()):  # from names to numbers, as in a vocabulary
            found = {number: name for name, number in found.items()}
        return {int(key): str(name[-1] if isinstance(name, list) else name) for key, name in found.items()}
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        raise OpError(f"{path.name} is neither a JSON list of names nor a mapping of them: {error}", "path") from None
