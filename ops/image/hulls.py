"""Measure each region's convex hull, and find the object that it mostly lies in."""

from pathlib import Path

from clflow.ops.image.region_sums import Shares
from clflow.ops.primitives.indexing import pad, take
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, Lazy, arange, full
from clflow.ops.primitives.raw import filling, launch, launch_all
from clflow.ops.primitives.scan_sort import accumulate, argsort, cumulative, room_for
from clflow.ops.primitives.tracer import tracer

_HERE = Path(__file__).parent
_LOW_BITS = (1 << 31) - 1
_NO_SPAN = 1 << 29  # as in hull_fill.cl


def hull_sizes(shares: Shares) -> tuple[Lazy, Lazy]:
    """The count of pixels in each one, and its greatest width."""
    count = shares.ends.size
    height, width = shares.labels.shape
    rows = (shares.bounds.at(1, 3) - shares.bounds.at(1, 1)).maximum(0)
    ends = cumulative(rows, 0)
    room = tracer().capacity(ends.at(0, -1))
    launches = [
        filling(0, (INT32, (room, 2)), _NO_SPAN),
        TemplateLaunch(_HERE / "hull_spans.cl", height, (width, count)),
    ]
    (spans,) = launch_all(launches, [shares.labels, shares.bounds, ends], [(INT32, (room, 2))])
    launches = [launches[0], TemplateLaunch(_HERE / "hull_fill.cl", 2 * count)]
    filled, _ = launch_all(launches, [spans, ends], [(INT32, (room, 2)), (INT32, (room, 6))])
    squares = launch(TemplateLaunch(_HERE / "hull_feret.cl", room, (count,)), [filled, ends], FLOAT32, [room])

    def over_rows(values: Lazy, function: str) -> Lazy:
        kernel = TemplateLaunch(_HERE / "region_combine.cl", count, (1,), combine=function)
        return launch(kernel, [pad(values, {0: (0, 1)}), ends], values.dtype, [count])

    return over_rows(1 - filled.at(1, 0) - filled.at(1, 1), "add"), over_rows(squares, "maximum").apply("sqrt")


def parents_of(labels: Lazy, parents: Lazy, count: int) -> Lazy:
    """For each of `count` labels from 1, the parent that it overlaps most, or 0. Of equal ones, the lowest."""
    pairs = ((labels > 0) & (parents > 0)).where(labels.cast(INT64) << 31 | parents.cast(INT64), 0)
    around = pad(pairs, {1: (1, 1)})
    # Runs along the rows are far fewer to sort than pixels.
    firsts, real = room_for((pairs > 0) & ~pairs.equal(around.slice(1, 0, -2)))
    lasts, _ = room_for((pairs > 0) & ~pairs.equal(around.slice(1, 2)))
    keys = real.where(take(pairs.reshape([pairs.size]), 0, firsts), 0)
    order = argsort(keys, 0)
    keys = take(keys, 0, order)
    groups = cumulative((~keys.equal(take(keys, 0, arange(keys.size) - 1))).cast(INT32), 0)
    lengths = take(lasts - firsts + 1, 0, order).along(0, 2)
    overlaps = take(accumulate(full((keys.size, 1), 0, INT32), groups, lengths, "add"), 0, groups).cast(INT64)
    claims = overlaps << 31 | (~keys & _LOW_BITS).along(0, 2)
    best = accumulate(full((count, 1), _LOW_BITS, INT64), (keys >> 31) - 1, claims, "maximum")
    return (~best.at(1, 0) & _LOW_BITS).cast(INT32)
