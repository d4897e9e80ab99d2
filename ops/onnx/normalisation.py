"""Softmax and the normalisations."""

from collections.abc import Sequence

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.elementwise import log_of_sum
from clflow.ops.onnx.reductions import arg_max, wide
from clflow.ops.onnx.shapes import flatten
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import pad
from clflow.ops.primitives.lazy import INT64, DType, Lazy, arange
from clflow.ops.primitives.norms import plain_norm, rescaled
from clflow.ops.primitives.reduction import mean, reduce


def _rows(x: Lazy, axis: int, opset: int) -> tuple[Lazy, int]:
    """Before opset 13, the axis and all after it count as one."""
    return (flatten(x, axis=axis), 1) if opset < 13 and x.axis(axis) != x.rank - 1 else (x, x.axis(axis))


@onnx_op("Softmax")
def softmax(x: Lazy, *, axis: int, opset: int) -> Lazy:
    rows, axis = _rows(wide(x), axis, opset)
    powers = (rows - reduce(rows, "maximum", [axis])).apply("exp")
    shares = composite("softmax", powers * (1 / reduce(powers, "add", [axis])), [rows], axis=axis)
    return shares.cast(x.dtype).reshape(x.shape)


@onnx_op("LogSoftmax")
def log_softmax(x: Lazy, *, axis: int, opset: int) -> Lazy:
    rows, axis = _rows(wide(x), axis, opset)
    shifted = rows - reduce(rows, "maximum", [axis])
    return (shifted - log_of_sum(shifted.apply("exp"), [axis])).cast(x.dtype).reshape(x.shape)


@onnx_op("Hardmax")
def hardmax(x: Lazy, *, axis: int, opset: int) -> Lazy:
    if x.size == 0:
        return x
    rows, axis = _rows(x, axis, opset)
    places = arange(rows.shape[axis]).cast(INT64).along(axis, rows.rank)
    return arg_max(rows, axis=axis, keepdims=1).equal(places).cast(x.dtype).reshape(x.shape)


def _standardised(x: Lazy, axes: Sequence[int], epsilon: float) -> tuple[Lazy, Lazy, Lazy]:
    """In at least float32, with its mean and the inverse of its deviation."""
    average = mean(x := wide(x), axes)
    centred = x - average
    inverse = 1 / (mean(centred * centred, axes) + epsilon).apply("sqrt")
    return centred * inverse, average, inverse


def _per_channel(statistic: Lazy, x: Lazy) -> Lazy:
    """Opset 7 allows one for each element of a sample, too."""
    shape = x.shape[x.axis(1) : 1 + max(1, statistic.rank)]
    return statistic.cast(wide(x).dtype).expand(shape).along(1, x.rank)


# Statistics are always kept in at least float32, whatever `stash_type` allows.
@onnx_op("LayerNormalization")
def layer_normalization(
    x: Lazy, scale: Lazy, bias: Lazy | None, *, axis: int, epsilon: float, stash_type: DType
) -> tuple[Lazy, Lazy, Lazy]:
    y, average, inverse = _standardised(x, range(x.axis(axis), x.rank), epsilon)
    y = y.cast(x.dtype) * scale.expand(x.shape)
    return y if bias is None else y + bias.expand(x.shape), average.cast(stash_type), inverse.cast(stash_type)


@onnx_op("RMSNormalization")
def root_mean_square(x: Lazy, scale: Lazy, *, axis: int, epsilon: float, stash_type: int) -> Lazy:
    values = wide(x)
    inverse = 1 / (mean(values * values, range(x.axis(axis), x.rank)) + epsilon).apply("sqrt")
    return (values * inverse).cast(scale.dtype) * scale.expand(x.shape)


@onnx_op("InstanceNormalization")
def instance_normalization(x: Lazy, scale: Lazy, bias: Lazy, *, epsilon: float) -> Lazy:
    y = _standardised(x, range(2, x.rank), epsilon)[0]
    return (y * _per_channel(scale, x) + _per_channel(bias, x)).cast(x.dtype)


@onnx_op("GroupNormalization")
def group_normalization(
    x: Lazy, scale: Lazy, bias: Lazy, *, epsilon: float, num_groups: int, opset: int, stash_type: int = 1
) -> Lazy:
    channels = x.shape[x.axis(1)]
    if num_groups < 1 or channels % num_groups:
        raise OpError(f"the channels of {describe_shape(x.shape)} do not make {num_groups} groups", "num_groups")
    y = _standardised(x.split(1, num_groups, channels // num_groups), range(2, x.rank + 1), epsilon)[0]
    shape = y.shape[1:3] if opset >= 21 else (num_groups,)  # opset 18 has a scale for each group
    scale, bias = (each.cast(y.dtype).reshape(shape).along(1, y.rank) for each in (scale, bias))
    return (y * scale + bias).cast(x.dtype).reshape(x.shape)


@onnx_op("BatchNormalization")
def batch_normalization(
    x: Lazy,
    scale: Lazy,
    bias: Lazy,
    average: Lazy,
    variance: Lazy,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: int = 1,
) -> list[Lazy]:
    values = wide(x)
    centre = _per_channel(average, x)
    spread = _per_channel(variance, x)
    running = []
    if training_mode:
        axes = [0, *range(2, x.rank)]
        before = (centre, spread)
        centre = mean(values, axes)
        spread = mean((values - centre) * (values - centre), axes)
        for old, new in zip(before, (centre, spread), strict=True):
            running.append((old * momentum + new * (1 - momentum)).cast(average.dtype).reshape(average.shape))
    factor = _per_channel(scale, x) / (spread + epsilon).apply("sqrt")
    return [((values - centre) * factor + _per_channel(bias, x)).cast(x.dtype), *running]


@onnx_op("LpNormalization")
def lp_normalization(x: Lazy, *, axis: int, p: int) -> Lazy:
    if p not in (1, 2):
        raise OpError(f"p is 1 or 2, not {p}", "p")
    values, _ = rescaled(wide(x), [axis])
    norm = plain_norm(values, [axis], p)
    return norm.equal(0).where(0, values / norm).cast(x.dtype)


@onnx_op("LRN")
def local_response(x: Lazy, *, alpha: float, beta: float, bias: float, size: int) -> Lazy:
    if size < 1:
        raise OpError(f"the size must be positive, not {size}", "size")
    values = wide(x)
    farthest = max(0, x.shape[x.axis(1)] - 1)  # beyond it there is only padding
    before, after = min((size - 1) // 2, farthest), min(size // 2, farthest)
    squares = pad(values * values, {1: (before, after)})
    near = reduce(squares.windows(1, before + 1 + after), "add", [-1], keep=False)
    return (values / (bias + alpha / size * near).apply("power", beta)).cast(x.dtype)
