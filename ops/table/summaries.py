"""Sort a table's rows, and sum them up by group."""

import math
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import column_named, kept, kept_rows, picked, scalars
from clflow.ops.errors import OpError
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, full
from clflow.ops.primitives.scan_sort import argsort
from clflow.ops.primitives.sizes.size import lesser
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT, DType

_FIGURES = {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max}


@op("table.Sort")
def sort(table: Table, column: str, descending: bool = False, count: Annotated[int, Range(0)] | None = None) -> Table:
    """Put the rows in the order of a `column`, and keep the first `count`. Ties keep their order; NaN is last."""
    keys = table.columns[column_named(table, column, "column")]
    if keys.dtype == TEXT and keys.rank == 1:
        keys = tracer().on_host(_ranks, [keys], full(keys.shape, 0, INT64)).reshape(keys.shape)
    else:
        keys = scalars(table, column, "column")
    with scope.full_precision():
        order = argsort(keys, 0, descending=descending)
        if keys.is_float or table.kept is not None:
            lateness = kept(table).where((~keys.equal(keys)).cast(INT32), 2)
            order = take(order, 0, argsort(take(lateness, 0, order), 0))
    if count is not None:
        order = order.slice(0, 0, lesser(count, order.size))
    return picked(table, order, None if table.kept is None else take(table.kept, 0, order))


def _ranks(texts: NDArray[Any]) -> NDArray[np.int64]:
    return np.unique(texts, return_inverse=True)[1].astype(np.int64)


@op("table.Summarize", host=True)
def summarize(table: Table, by: list[str] | None = None, columns: list[str] | None = None) -> Table:
    """Give the `count` of rows, and the `mean`, `std`, `min` and `max` of a column, for each value of the columns `by`.

    Of several `columns`, or by default all that are numbers, they are `area_mean` and so on. Without `by` there is one
    row, even for an empty table. NaN is left out, and `std` is that of the rows themselves, as in NumPy.
    """
    keys = [column_named(table, name, "by") for name in dict.fromkeys(by or ())]
    for name in keys:
        if table.columns[name].rank != 1:
            raise OpError(f'"{name}" is {table.columns[name]}, not one value for each row', "by")
    usable = [name for name, x in table.columns.items() if x.dtype != TEXT and math.prod(x.shape[1:]) == 1]
    names = (
        [column_named(table, name, "columns") for name in columns] if columns else [x for x in usable if x not in keys]
    )
    values = {name: scalars(table, name, "columns").widened() for name in names}
    titles = {
        (name, figure): figure if len(columns or ()) == 1 else f"{name}_{figure}"
        for name in names
        for figure in _FIGURES
    }
    if clash := {"count", *titles.values()}.intersection(keys):
        raise OpError(f'the summary has a column "{min(clash)}" of its own; give yours another name', "by")
    dtypes = {name: each.dtype if each.dtype == np.float64 else FLOAT32 for name, each in values.items()}
    groups = 2 if keys else 1
    foreseen = {name: full([groups], 0, table.columns[name].dtype) for name in keys} | {
        "count": full([groups], 0, INT64)
    }
    foreseen |= {title: full([groups], 0, dtypes[name]) for (name, _), title in titles.items()}
    given = Table(values | {name: table.columns[name] for name in keys} or {"": kept(table)}, kept(table))
    return Table(tracer().on_host(partial(_summary, keys, titles, dtypes), [given], foreseen))


def _summary(
    keys: list[str], titles: dict[tuple[str, str], str], dtypes: dict[str, DType], table: Table
) -> dict[str, NDArray[Any]]:
    columns = kept_rows(table)
    groups = [np.arange(table.kept.sum())]
    if keys:
        ranks = _ranks_by(*(columns[name] for name in keys))
        groups = np.split(np.argsort(ranks, kind="stable"), np.cumsum(np.bincount(ranks)))[:-1]
    summary = {name: columns[name][[rows[0] for rows in groups]] for name in keys}
    summary["count"] = np.array(list(map(len, groups)), np.int64)
    with np.errstate(all="ignore"):
        for (name, figure), title in titles.items():
            parts = (columns[name][rows].astype(np.float64) for rows in groups)
            known = (part[~np.isnan(part)] for part in parts)
            summary[title] = np.array([_FIGURES[figure](x) if x.size else np.nan for x in known], dtypes[name])  # type: ignore[operator]
    return summary


def _ranks_by(*columns: NDArray[Any]) -> NDArray[np.int64]:
    ranks = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        ranks = _ranks(ranks * len(column) + _ranks(column))
    return ranks
