"""Scan and sort along an axis, and what is made of them: compaction, and scattering with repeats."""

import math
from pathlib import Path

from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.exporting import replaceable
from clflow.ops.primitives.indexing import gather, pad, scatter, take
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import INT32, Lazy, arange, full
from clflow.ops.primitives.raw import launch, launch_all
from clflow.ops.primitives.reduction import neutral, reduce
from clflow.ops.primitives.sizes.size import greater
from clflow.ops.primitives.tracer import tracer

_HERE = Path(__file__).parent
_RUN = 256
_UPDATES = 4096  # of one element, that a work-item combines
_PARTS = 1024  # of two keys, that one compares


@replaceable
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


@replaceable
def argsort_keys(keys: Lazy, *, descending: bool = False) -> Lazy:
    """The same along the last axis but one, for keys whose parts run along the last."""
    keys = keys.widened()
    while keys.size and keys.shape[-1] > _PARTS:
        keys = _shortened(keys)
    shape = keys.shape[:-1]
    order = arange(shape[-1]).expand(shape)
    run = 1
    while keys.size and run < shape[-1]:
        merge = TemplateLaunch(_HERE / "merge.cl", order.size, (*keys.shape[-2:], run, descending))
        order = launch(merge, [keys, order], INT32, shape)
        run *= 2
    return order


def _shortened(keys: Lazy) -> Lazy:
    """Keys in the same order, with each piece of a key replaced by its rank among the same pieces of the others."""
    last = keys.rank - 1
    count = -(-keys.shape[last] // _PARTS)
    pieces = take(keys, last, arange(count).along(0, 2) * _PARTS + arange(_PARTS)).move_axis(-2, -3)
    order = argsort_keys(pieces)
    earlier = take(order, last, arange(order.shape[last]) - 1)
    here, before = (
        gather(pieces, [*range(last), x.along(0, last + 2), last + 1], pieces.shape) for x in (order, earlier)
    )
    ranks = cumulative((~equal_keys(here, before)).cast(INT32), last)
    return scatter(ranks, [*range(last), order], order.shape).move_axis(-1, -2)


def equal_keys(one: Lazy, other: Lazy) -> Lazy:
    """Whether they are the same all along the last axis. NaN equals NaN, as in the sort."""
    return reduce(one.equal(other) | (~one.equal(one) & ~other.equal(other)), "minimum", [-1], keep=False)


@replaceable
def true_places(found: Lazy) -> Lazy:
    """The int32 places, in row-major order, at which it is true. Their count is read back."""
    found = found.reshape([found.size])
    count = number(reduce(found.cast(INT32), "add"))
    if count == 0:
        return full([0], 0, INT32)
    return scatter(arange(found.size), [found.where(cumulative(found.cast(INT32), 0) - 1, -1)], [count])


@replaceable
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


@replaceable
def accumulate(data: Lazy, targets: Lazy, updates: Lazy, function: str) -> Lazy:
    """A matrix with each row of `updates` combined, in order, into its row in `targets`."""
    if updates.size == 0:
        return data
    order = argsort(targets, 0)
    wide = data.widened()
    sources = [wide, updates.widened(), take(targets.cast(INT32), 0, order), order]
    count, columns = updates.shape
    run = greater(_UPDATES, math.ceil(count**0.5))  # so that there are no more runs than a run has updates
    launches = [
        TemplateLaunch(
            _HERE / "accumulate_runs.cl", count // run * columns, (columns, run), combine=function, buffers=(1, 3, 4, 5)
        ),
        TemplateLaunch(_HERE / "accumulate.cl", data.size, (count, columns, run), combine=function),
    ]
    forms = [(wide.dtype, data.shape), (wide.dtype, (count // run + 1, columns))]
    return launch_all(launches, sources, forms)[0].cast(data.dtype)
