"""Scan and sort along an axis, and what is made of them: compaction, and scattering with repeats."""

from pathlib import Path

from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.indexing import pad, scatter, take
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import INT32, Lazy, arange, full
from clflow.ops.primitives.raw import launch
from clflow.ops.primitives.reduction import neutral, reduce
from clflow.ops.primitives.tracer import tracer

_HERE = Path(__file__).parent
_RUN = 256


def cumulative(source: Lazy, axis: int, function: str = "add") -> Lazy:
    """Totals within short runs, combined with the cumulative total of the runs before."""
    if source.size == 0:
        return source
    rows = source.move_axis(axis, -1).widened()
    last = rows.rank - 1
    length = rows.shape[-1]
    runs = -(-length // _RUN)
    scan = TemplateLaunch(_HERE / "scan.cl", rows.size // length * runs, (length, _RUN), combine=function)
    totals = launch(scan, [rows], rows.dtype, rows.shape)
    if runs > 1:
        ends = cumulative(totals.slice(last, _RUN - 1, -1, _RUN), last, function)
        before = pad(ends, {last: (1, 0)}, fill=neutral(function, rows.dtype))
        totals = totals.apply(function, take(before, last, arange(length) / _RUN))
    return totals.cast(source.dtype).move_axis(-1, axis)


def argsort(source: Lazy, axis: int, *, descending: bool = False) -> Lazy:
    """The int32 indices of a stable merge sort. NaN counts as the largest value."""
    rows = source.move_axis(axis, -1)
    return argsort_keys(rows.along(0, rows.rank + 1), descending=descending).move_axis(-1, axis)


def argsort_keys(keys: Lazy, *, descending: bool = False) -> Lazy:
    """The same along the last axis but one, for keys whose parts run along the last."""
    keys = keys.widened()
    shape = keys.shape[:-1]
    order = arange(shape[-1]).expand(shape)
    run = 1
    while keys.size and run < shape[-1]:
        merge = TemplateLaunch(_HERE / "merge.cl", order.size, (*keys.shape[-2:], run, descending))
        order = launch(merge, [keys, order], INT32, shape)
        run *= 2
    return order


def true_places(found: Lazy) -> Lazy:
    """The int32 places, in row-major order, at which it is true. Their count is read back."""
    found = found.reshape([found.size])
    count = number(reduce(found.cast(INT32), "add"))
    if count == 0:
        return full([0], 0, INT32)
    return scatter(arange(found.size), [found.where(cumulative(found.cast(INT32), 0) - 1, -1)], [count])


def room_for(found: Lazy) -> tuple[Lazy, Lazy]:
    """`true_places`, and zeros up to a capacity, so that all counts share their kernels; and which are real."""
    found = found.reshape([found.size])
    ranks = cumulative(found.cast(INT32), 0)
    count = ranks.at(0, -1)
    room = tracer().capacity(count)
    places = scatter(arange(found.size), [found.where(ranks - 1, -1)], [room], full([room], 0, INT32))
    return places, arange(room) < count


def placed(values: Lazy, places: Lazy, size: int) -> Lazy:
    """A list of zeros with `values` at `places`. Of those at one place the last counts, and none outside the list."""
    zeros = full([size], 0, values.dtype)
    if places.size == 0:
        return zeros
    order = argsort(places, 0)
    ordered = take(places, 0, order)
    row = arange(places.size)
    is_last = ~take(ordered, 0, row + 1).equal(ordered) | row.equal(places.size - 1)
    return scatter(take(values, 0, order), [is_last.where(ordered, -1)], [size], zeros)


def accumulate(data: Lazy, targets: Lazy, updates: Lazy, function: str) -> Lazy:
    """A matrix with each row of `updates` combined, in order, into its row in `targets`."""
    if updates.size == 0:
        return data
    order = argsort(targets, 0)
    wide = data.widened()
    sources = [wide, updates.widened(), take(targets.cast(INT32), 0, order), order]
    kernel = TemplateLaunch(_HERE / "accumulate.cl", data.size, updates.shape, combine=function)
    return launch(kernel, sources, wide.dtype, data.shape).cast(data.dtype)
