"""Reductions and scans, and the normalisations made of them."""

from collections.abc import Callable, Sequence

import numpy as np

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.shapes import Integers, flatten
from clflow.ops.primitives.evaluate import integers
from clflow.ops.primitives.indexing import pad
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, Lazy, arange
from clflow.ops.primitives.ordering import cumulative_sum
from clflow.ops.primitives.reduction import mean, reduce
from clflow.ops.registry import onnx_op

Reduction = Callable[[Lazy, Sequence[int]], Lazy]


def _wide(x: Lazy) -> Lazy:
    """At least float32, for sums and roots."""
    return x if x.dtype in (np.float32, np.float64) else x.cast(FLOAT32)


def _log_sum_exp(x: Lazy, axes: Sequence[int]) -> Lazy:
    peak = reduce(_wide(x), "maximum", axes)
    peak = (abs(peak) < np.inf).where(peak, 0)
    return reduce((_wide(x) - peak).apply("exp"), "add", axes).apply("log") + peak


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes: reduce(abs(x), "add", axes),
    "ReduceL2": lambda x, axes: reduce(_wide(x) * _wide(x), "add", axes).apply("sqrt"),
    "ReduceLogSum": lambda x, axes: reduce(_wide(x), "add", axes).apply("log"),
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
onnx_op("ArgMax")(_locating("maximum"))
onnx_op("ArgMin")(_locating("minimum"))


@onnx_op("CumSum")
def cum_sum(x: Lazy, axis: Lazy, *, exclusive: int, reverse: int) -> Lazy:
    along, step = x.axis(integers(axis.reshape([1]))[0]), -1 if reverse else 1
    x = x.slice(along, None, None, step)
    if exclusive:
        x = pad(x, {along: (1, 0)}).slice(along, 0, -1)
    return cumulative_sum(x, along).slice(along, None, None, step)


def _softmax_input(x: Lazy, axis: int, opset: int) -> tuple[Lazy, int]:
    """Less its maximum. Before opset 13, the axis and all after it count as one."""
    if opset < 13 and x.axis(axis) != x.rank - 1:
        x, axis = flatten(x, axis=axis), 1
    return x - reduce(x, "maximum", [axis]), axis


@onnx_op("Softmax")
def softmax(x: Lazy, *, axis: int, opset: int) -> Lazy:
    shifted, axis = _softmax_input(x, axis, opset)
    powers = shifted.apply("exp")
    return (powers * (1 / reduce(powers, "add", [axis]))).reshape(x.shape)


@onnx_op("LogSoftmax")
def log_softmax(x: Lazy, *, axis: int, opset: int) -> Lazy:
    shifted, axis = _softmax_input(x, axis, opset)
    # The maximum's own 1 is left out of the sum and given to log1p, or it would swallow tiny probabilities.
    peaks = shifted.equal(0)
    rest = reduce(peaks.where(0, shifted.apply("exp")), "add", [axis])
    ties = reduce(peaks.cast(INT32), "add", [axis]) - 1
    return (shifted - (rest + ties.cast(x.dtype)).apply("log1p")).reshape(x.shape)


@onnx_op("LayerNormalization")
def layer_normalization(
    x: Lazy, scale: Lazy, bias: Lazy | None, *, axis: int, epsilon: float
) -> tuple[Lazy, Lazy, Lazy]:
    axes, wide = range(x.axis(axis), x.rank), _wide(x)
    average = mean(wide, axes)
    centred = wide - average
    inverse = 1 / (mean(centred * centred, axes) + epsilon).apply("sqrt")
    y = (centred * inverse).cast(x.dtype) * scale.expand(x.shape)
    return y if bias is None else y + bias.expand(x.shape), average.cast(FLOAT32), inverse.cast(FLOAT32)


@onnx_op("BatchNormalization")
def batch_normalization(
    x: Lazy, scale: Lazy, bias: Lazy, average: Lazy, variance: Lazy, *, epsilon: float, momentum: float
) -> Lazy:
    axis = x.axis(1)
    scale, bias, average, variance = (
        statistic.cast(_wide(x).dtype).expand([x.shape[axis]]) for statistic in (scale, bias, average, variance)
    )
    factor = scale / (variance + epsilon).apply("sqrt")
    centred = _wide(x) - average.along(axis, x.rank)
    return (centred * factor.along(axis, x.rank) + bias.along(axis, x.rank)).cast(x.dtype)
