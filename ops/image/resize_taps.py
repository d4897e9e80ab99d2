"""Where each output of a resize reads along an axis, and with what weights. Places are worked out in integers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from clflow.ops.primitives.exporting import replaceable
from clflow.ops.primitives.interpolation import cubic_weights
from clflow.ops.primitives.lazy import INT32, INT64, DType, Lazy, arange
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scope import full_precision
from clflow.ops.primitives.sizes.size import derived, greater


@dataclass(frozen=True)
class Taps:
    """Each output reads `count` places from its `first`, an int64 column. `weigh` gives any places' weights.

    If it `repeats_edges`, what lies outside the picture counts for the nearest pixel; otherwise, for nothing.
    """

    first: Lazy
    count: int
    weigh: Callable[[Lazy], Lazy]
    repeats_edges: bool


def table(taps: Taps, old: int) -> tuple[Lazy, Lazy]:
    """For each output, the first of some neighbouring places that are all inside the picture, and their weights."""
    with full_precision():
        count = min(old, taps.count)
        first = taps.first.clip(0, old - count).cast(INT32).contiguous()
        places = (first + arange(count)).cast(INT64)
        weights = taps.weigh(places)
        if taps.repeats_edges:  # these have at most four taps
            for tap in range(taps.count):
                place = taps.first + tap
                nearest = place.clip(0, old - 1)
                weights = weights + (~place.equal(nearest) & places.equal(nearest)).where(taps.weigh(place), 0)
        return first, (weights / reduce(weights, "add", [1])).contiguous()


def _outputs(new: int) -> Lazy:
    return arange(new).cast(INT64).along(0, 2)


def filter_taps(old: int, new: int, dtype: DType, *, cubic: bool, antialias: bool) -> Taps:
    """OpenCV's filters, with the edge repeated; or with `antialias`, Pillow's, which widen as they shrink."""
    unit = greater(old, new) if antialias else new
    reach = -(-(2 if cubic else 1) * unit // new) if antialias else 2 if cubic else 1
    centres = (2 * _outputs(new) + 1) * old - new  # in 2 × `new` parts of a pixel

    def weigh(places: Lazy) -> Lazy:
        distances = abs(places * (2 * new) - centres).cast(dtype) / (2 * unit)
        if not cubic:
            return (1 - distances).maximum(0)
        near, far = cubic_weights(distances, -0.5 if antialias else -0.75)
        return (distances <= 1).where(near, (distances < 2).where(far, 0))

    return Taps((centres + 2 * new) / (2 * new) - reach, 2 * reach, weigh, repeats_edges=not antialias)


def overlaps(old: int, new: int, dtype: DType) -> Taps:
    """How much of each input pixel an output pixel covers."""
    starts = _outputs(new) * old  # in `new` parts of a pixel

    def weigh(places: Lazy) -> Lazy:
        return (((places + 1) * new).minimum(starts + old) - (places * new).maximum(starts)).maximum(0).cast(dtype)

    return Taps(starts / new, -(-old // new) + 1, weigh, repeats_edges=False)


def enlarging_overlaps(old: int, new: int, dtype: DType) -> Taps:
    """What OpenCV does in place of area once either axis grows: it blends two neighbours only."""
    first = nearest_places(old, new).along(0, 2)
    share = ((_outputs(new) + 1) * old - (first + 1) * new).maximum(0).apply("fmod", old)

    def weigh(places: Lazy) -> Lazy:
        return places.equal(first).where(old - share, places.equal(first + 1).where(share, 0)).cast(dtype)

    return Taps(first, 2, weigh, repeats_edges=True)


@replaceable
def nearest_places(old: int, new: int) -> Lazy:
    """floor(i × (1 / (new / old))) as OpenCV gets it in float64, which a device may lack.

    That is the exact floor, except where the exact product is whole and the float's error takes it over half a unit
    in the last place below.
    """
    ratio = 1 / (new / old)
    exponent = derived("exponent", ratio)
    bits = 53 - exponent
    shortfall = old * 2**bits - math.trunc(ratio * 2.0**bits) * new  # of the ratio × new, in its last places
    outputs = arange(new).cast(INT64)
    exact: Lazy = outputs * old / new
    ceiling = exact - 1  # becomes the next power of two, less one
    for shift in (1, 2, 4, 8, 16):
        ceiling = ceiling | ceiling >> shift
    error = outputs * shortfall / new * 2 ** greater(0, exponent + 1)
    falls_short: Lazy = (exact * new).equal(outputs * old) & (error > (ceiling + 1) * 2 ** greater(0, -exponent - 1))
    return exact - falls_short.cast(INT64)
