"""Reductions and scans."""

from collections.abc import Callable, Sequence

import numpy as np

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.shapes import Integers
from clflow.ops.primitives.evaluate import integers, number
from clflow.ops.primitives.indexing import pad
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, arange
from clflow.ops.primitives.ordering import cumulative
from clflow.ops.primitives.reduction import mean, neutral, reduce
from clflow.ops.registry import onnx_op

Reduction = Callable[[Lazy, Sequence[int]], Lazy]


def wide(x: Lazy) -> Lazy:
    """At least float32, for sums and roots."""
    return x if x.dtype in (np.float32, np.float64) else x.cast(FLOAT32)


def _log_sum_exp(x: Lazy, axes: Sequence[int]) -> Lazy:
    peak = reduce(wide(x), "maximum", axes)
    peak = (abs(peak) < np.inf).where(peak, 0)
    return reduce((wide(x) - peak).apply("exp"), "add", axes).apply("log") + peak


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes: reduce(abs(x), "add", axes),
    "ReduceL2": lambda x, axes: reduce(wide(x) * wide(x), "add", axes).apply("sqrt"),
    "ReduceLogSum": lambda x, axes: reduce(wide(x), "add", axes).apply("log"),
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
        along, step = x.axis(number(axis)), -1 if reverse else 1
        x = x.slice(along, None, None, step)
        if exclusive:
            x = pad(x, {along: (1, 0)}, fill=neutral(function, x.dtype)).slice(along, 0, -1)
        return cumulative(x, along, function).slice(along, None, None, step)

    return running


onnx_op("CumSum")(_running("add"))
onnx_op("CumProd")(_running("multiply"))
