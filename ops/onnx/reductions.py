"""Reductions and scans."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.elementwise import log_of_sum
from clflow.ops.onnx.shapes import Integers
from clflow.ops.primitives.evaluate import integers, number
from clflow.ops.primitives.indexing import pad, take
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, arange, constant
from clflow.ops.primitives.norms import integer_length, norm
from clflow.ops.primitives.reduction import headroom, mean, neutral, reduce
from clflow.ops.primitives.scan_sort import cumulative

Reduction = Callable[[Lazy, Sequence[int]], Lazy]

_POWERS_OF_E = [math.ceil(Decimal(power).exp()) for power in range(44)]  # all that an int64 holds


def wide(x: Lazy) -> Lazy:
    """At least float32, for sums and roots."""
    return x if x.dtype in (np.float32, np.float64) else x.cast(FLOAT32)


def _length(x: Lazy, axes: Sequence[int]) -> Lazy:
    return norm(x, axes, 2) if x.is_float else integer_length(x, axes)


def _log_sum(x: Lazy, axes: Sequence[int]) -> Lazy:
    total = reduce(wide(x), "add", axes)
    if x.is_float:
        share = headroom(math.prod(x.shape[axis] for axis in set(axes)))
        large = reduce(wide(x) * share, "add", axes).apply("log") - math.log(share)
        return (abs(total) < np.inf).where(total.apply("log"), large)
    # A float32 cannot tell on which side of a power of e a sum of integers lies.
    exact = reduce(x.cast(INT64), "add", axes)
    nearest = exact.cast(FLOAT32).apply("log").apply("rint").cast(INT64)
    power = take(constant(_POWERS_OF_E, INT64), 0, nearest)
    small = ((exact > 0) & (exact < power)).where(nearest - 1, nearest.minimum(len(_POWERS_OF_E) - 1))
    return (abs(total) < 2.0**62).where(small, total.apply("log").cast(INT64))


def _log_sum_exp(x: Lazy, axes: Sequence[int]) -> Lazy:
    if x.is_float or x.size == 0:
        peak = reduce(wide(x), "maximum", axes)
        peak = (abs(peak) < np.inf).where(peak, 0)
        return reduce((wide(x) - peak).apply("exp"), "add", axes).apply("log") + peak
    # Only the distances from the peak become floats, which would round the peak itself.
    peak = reduce(x, "maximum", axes)
    distances = (peak - x).cast(f"u{x.dtype.itemsize}").cast(FLOAT32)
    excess = log_of_sum((-distances).apply("exp"), axes)
    floor = peak + excess.cast(x.dtype)
    return ((floor < 0) & (excess > 0)).where(floor + 1, floor)


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes: reduce(abs(x), "add", axes),
    "ReduceL2": _length,
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda x, axes: reduce(x, "maximum", axes),
    "ReduceMean": mean,
    "ReduceMin": lambda x, axes: reduce(x, "minimum", axes),
    "ReduceProd": lambda x, axes: reduce(x, "multiply", axes),
    "ReduceSum": lambda x, axes: reduce(x, "add", axes),
    "ReduceSumSquare": lambda x, axes: reduce(x * x, "add", axes),
}


def _kept(result: Lazy, axes: Sequence[int], keepdims: int) -> Lazy:
    return result.reshape([size for axis, size in enumerate(result.shape) if keepdims or axis not in axes])


def _reducing(reduction: Reduction) -> Callable[..., Lazy]:
    def function(data: Lazy, axes: Integers | None = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Lazy:
        chosen = [] if axes is None else list(map(data.axis, integers(axes)))
        chosen = chosen if chosen or noop_with_empty_axes else list(range(data.rank))
        return _kept(reduction(data, chosen).cast(data.dtype), chosen, keepdims)

    return function


def _locating(extreme: str) -> Callable[..., Lazy]:
    def function(data: Lazy, *, axis: int, keepdims: int, select_last_index: int = 0) -> Lazy:
        axis = data.axis(axis)
        size = data.shape[axis]
        if size == 0:
            raise OpError(f"axis {axis} of {describe_shape(data.shape)} is empty")
        found = data.equal(reduce(data, extreme, [axis])) | ~data.equal(data)
        places = found.where(arange(size).along(axis, data.rank), -1 if select_last_index else size)
        place = reduce(places, "maximum" if select_last_index else "minimum", [axis])
        return _kept(place.cast(INT64), [axis], keepdims)

    return function


for _name, _reduction in _REDUCTIONS.items():
    onnx_op(_name)(_reducing(_reduction))
arg_max = onnx_op("ArgMax")(_locating("maximum"))
onnx_op("ArgMin")(_locating("minimum"))


def _running(function: str) -> Callable[..., Lazy]:
    def running(x: Lazy, axis: Lazy, *, exclusive: int, reverse: int) -> Lazy:
        along = x.axis(number(axis))
        step = -1 if reverse else 1
        x = x.slice(along, None, None, step)
        if exclusive:
            x = pad(x, {along: (1, 0)}, fill=neutral(function, x.dtype)).slice(along, 0, -1)
        return cumulative(x, along, function).slice(along, None, None, step)

    return running


onnx_op("CumSum")(_running("add"))
onnx_op("CumProd")(_running("multiply"))
