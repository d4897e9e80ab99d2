"""Operators from bytes to bytes. Each dequantises, does what the plain one does, and quantises, all in one kernel."""

import numpy as np

from clflow.ops.declare.ports import Bytes, Floats, Indices
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError
from clflow.ops.onnx import activations
from clflow.ops.onnx.conv import AutoPad
from clflow.ops.onnx.normalisation import softmax
from clflow.ops.onnx.pool import average_pool, global_average_pool
from clflow.ops.onnx.quantised import conv_quantised, dequantize, quantize
from clflow.ops.primitives.indexing import concatenate
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, Lazy
from clflow.ops.primitives.reduction import mean


def _real(x: Lazy, scale: Lazy, zero: Lazy | None) -> Lazy:
    return dequantize(x, scale.cast(FLOAT32).reshape(()), None if zero is None else zero.reshape(()))


def _as_bytes(y: Lazy, scale: Lazy, zero: Lazy | None, like: Lazy) -> Lazy:
    return quantize(y, scale.cast(FLOAT32).reshape(()), like.like(0) if zero is None else zero.reshape(()))


@microsoft_op("QuantizeLinear")
def quantize_widely(x: Floats, y_scale: Floats, y_zero_point: Lazy | None = None, axis: int = 1) -> Lazy:
    """QuantizeLinear, which gave 16 and 4 bits here before ONNX's did."""
    return quantize(
        x, y_scale, y_zero_point, axis=axis, output_dtype=np.dtype(np.uint8) if y_zero_point is None else None
    )


@microsoft_op("DequantizeLinear")
def dequantize_widely(x: Lazy, x_scale: Floats, x_zero_point: Lazy | None = None, axis: int = 1) -> Lazy:
    """DequantizeLinear, which took 16 and 4 bits here before ONNX's did."""
    return dequantize(x, x_scale, x_zero_point, axis=axis)


@microsoft_op("QLinearAdd")
def add(
    *,
    a: Bytes,
    a_scale: Floats,
    a_zero_point: Bytes | None = None,
    b: Bytes,
    b_scale: Floats,
    b_zero_point: Bytes | None = None,
    c_scale: Floats,
    c_zero_point: Bytes | None = None,
) -> Lazy:
    """Add, quantised."""
    return _as_bytes(_real(a, a_scale, a_zero_point) + _real(b, b_scale, b_zero_point), c_scale, c_zero_point, a)


@microsoft_op("QLinearMul")
def multiply(
    *,
    a: Bytes,
    a_scale: Floats,
    a_zero_point: Bytes | None = None,
    b: Bytes,
    b_scale: Floats,
    b_zero_point: Bytes | None = None,
    c_scale: Floats,
    c_zero_point: Bytes | None = None,
) -> Lazy:
    """Mul, quantised."""
    return _as_bytes(_real(a, a_scale, a_zero_point) * _real(b, b_scale, b_zero_point), c_scale, c_zero_point, a)


@microsoft_op("QLinearSigmoid")
def sigmoid(
    *, x: Bytes, x_scale: Floats, x_zero_point: Bytes | None = None, y_scale: Floats, y_zero_point: Bytes | None = None
) -> Lazy:
    """Sigmoid, quantised."""
    return _as_bytes(activations.sigmoid(_real(x, x_scale, x_zero_point)), y_scale, y_zero_point, x)


@microsoft_op("QLinearLeakyRelu")
def leaky_relu(
    *,
    x: Bytes,
    x_scale: Floats,
    x_zero_point: Bytes | None = None,
    y_scale: Floats,
    y_zero_point: Bytes | None = None,
    alpha: float = 0.01,
) -> Lazy:
    """LeakyRelu, quantised."""
    return _as_bytes(activations.leaky_relu(_real(x, x_scale, x_zero_point), alpha=alpha), y_scale, y_zero_point, x)


@microsoft_op("QLinearSoftmax")
def softmax_quantised(
    *,
    x: Bytes,
    x_scale: Floats,
    x_zero_point: Bytes | None = None,
    y_scale: Floats,
    y_zero_point: Bytes,
    opset: int,
    axis: int = -1,
) -> Lazy:
    """Softmax as it is in `opset`, quantised."""
    return _as_bytes(softmax(_real(x, x_scale, x_zero_point), axis=axis, opset=opset), y_scale, y_zero_point, x)


@microsoft_op("QLinearWhere")
def where(
    condition: Lazy,
    x: Bytes,
    x_scale: Floats,
    x_zero_point: Bytes,
    y: Bytes,
    y_scale: Floats,
    y_zero_point: Bytes,
    z_scale: Floats,
    z_zero_point: Bytes,
) -> Lazy:
    """Where, quantised."""
    chosen = condition.cast(BOOL).where(_real(x, x_scale, x_zero_point), _real(y, y_scale, y_zero_point))
    return _as_bytes(chosen, z_scale, z_zero_point, x)


@microsoft_op("QLinearConcat")
def concat(y_scale: Floats, y_zero_point: Bytes, inputs: list[Lazy], axis: int) -> Lazy:
    """Concat, quantised. `inputs` has each tensor, its scale and its zero point."""
    if not inputs or len(inputs) % 3:
        raise OpError(f"expected a tensor, a scale and a zero point for each part, not {len(inputs)} values", "inputs")
    parts = [_real(*inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    return concatenate([_as_bytes(part, y_scale, y_zero_point, y_zero_point) for part in parts], axis)


@microsoft_op("QLinearReduceMean")
def reduce_mean(
    *,
    data: Bytes,
    data_scale: Floats,
    data_zero_point: Bytes | None = None,
    reduced_scale: Floats,
    reduced_zero_point: Bytes | None = None,
    axes: list[int],
    keepdims: int,
) -> Lazy:
    """ReduceMean, quantised."""
    y = mean(_real(data, data_scale, data_zero_point), axes or range(data.rank), keep=bool(keepdims))
    return _as_bytes(y, reduced_scale, reduced_zero_point, data)


def _channels_first(x: Lazy, channels_last: int) -> Lazy:
    return x.move_axis(-1, 1) if channels_last else x


def _channels_back(y: Lazy, channels_last: int) -> Lazy:
    return y.move_axis(1, -1) if channels_last else y


@microsoft_op("QLinearGlobalAveragePool")
def global_pool(
    x: Bytes, x_scale: Floats, x_zero_point: Bytes, y_scale: Floats, y_zero_point: Bytes, channels_last: int = 0
) -> Lazy:
    """GlobalAveragePool, quantised."""
    y = global_average_pool(_real(_channels_first(x, channels_last), x_scale, x_zero_point))
    return _as_bytes(_channels_back(y, channels_last), y_scale, y_zero_point, x)


@microsoft_op("QLinearAveragePool")
def pool(
    *,
    x: Bytes,
    x_scale: Floats,
    x_zero_point: Bytes | None = None,
    y_scale: Floats,
    y_zero_point: Bytes | None = None,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    channels_last: int = 0,
) -> Lazy:
    """AveragePool, quantised."""
    y = average_pool(
        _real(_channels_first(x, channels_last), x_scale, x_zero_point),
        auto_pad=auto_pad,
        kernel_shape=kernel_shape,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _as_bytes(_channels_back(y, channels_last), y_scale, y_zero_point, x)


@microsoft_op("QLinearConv")
def conv(
    x: Bytes,
    x_scale: Floats,
    x_zero_point: Bytes,
    w: Bytes,
    w_scale: Floats,
    w_zero_point: Bytes,
    y_scale: Floats,
    y_zero_point: Bytes,
    b: Indices | None = None,
    auto_pad: AutoPad = "NOTSET",
    group: int = 1,
    dilations: list[int] | None = None,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    channels_last: int = 0,
) -> Lazy:
    """ONNX's QLinearConv, whose channels may be last."""
    y = conv_quantised(
        *(_channels_first(x, channels_last), x_scale.cast(FLOAT32), x_zero_point),
        *(w, w_scale.cast(FLOAT32), w_zero_point),
        *(y_scale.cast(FLOAT32), y_zero_point),
        bias=None if b is None else b.cast(INT32),
        auto_pad=auto_pad,
        group=group,
        dilations=dilations,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _channels_back(y, channels_last)
