"""Quantisation, and products of quantised tensors."""

import functools
import math
import operator
from typing import Any

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.conv import AutoPad, Sizes, Window, conv, conv_attributes
from clflow.ops.onnx.conversion import cast
from clflow.ops.onnx.linear import matmul
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.lazy import FLOAT32, INT32, DType, Lazy, arange, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scope import full_precision
from clflow.ops.primitives.types import computing, limits

# Products of two bytes less their zero points, up to 255² each, that a float32 adds exactly. So the float
# kernels can do the work, this many at a time.
_EXACT_TERMS = 2**24 // 255**2
_FEW_WEIGHTS = 64  # which are better worked out as constants


def _spread(factor: Lazy, x: Lazy, axis: int, block: int = 0) -> Lazy:
    """A scale or zero point, be it for the tensor, for each place on an axis or for each block."""
    if factor.size == 1 and not block:
        return factor.reshape(())
    axis = x.axis(axis)
    expected = x.resized(axis, -(-x.shape[axis] // block)) if block > 0 else x.shape[axis : axis + 1]
    if factor.shape != expected:
        shapes = f"{describe_shape(expected)}, not {describe_shape(factor.shape)}"
        raise OpError(f"the scale and zero point of {describe_shape(x.shape)} should be {shapes}")
    return take(factor, axis, arange(x.shape[axis]) / block) if block > 0 else factor.along(axis, x.rank)


def quantised(values: Lazy, zero: Lazy | None, dtype: DType, saturate: int = 1) -> Lazy:
    whole = computing(dtype).kind != "f"
    values = values.cast(FLOAT32)
    values = values.apply("rint") if whole else values
    values = values if zero is None else values + zero.cast(FLOAT32)
    if whole:
        values = values.equal(values).where(values, -math.inf).clip(*limits(dtype))
    return cast(values, to=dtype, saturate=saturate)


@onnx_op("QuantizeLinear")
def quantize(
    x: Lazy,
    scale: Lazy,
    zero: Lazy | None,
    *,
    axis: int = 1,
    block_size: int = 0,
    saturate: int = 1,
    output_dtype: DType | None = None,
    precision: DType | None = None,
) -> Lazy:
    if zero is not None and output_dtype not in (None, zero.dtype):
        raise OpError(f"the zero point is {zero.dtype}, not {output_dtype}", "output_dtype")
    dtype = zero.dtype if zero is not None else np.dtype(np.uint8) if output_dtype is None else output_dtype
    if precision is None:
        precision = x.dtype if x.dtype == scale.dtype and x.is_float else FLOAT32
    ratio = x.rounded(precision).cast(FLOAT32) / _spread(scale, x, axis, block_size).rounded(precision).cast(FLOAT32)
    zero = None if zero is None else _spread(zero, x, axis, block_size)
    return quantised(ratio.rounded(precision), zero, dtype, saturate)


@onnx_op("DequantizeLinear")
def dequantize(
    x: Lazy, scale: Lazy, zero: Lazy | None, *, axis: int = 1, block_size: int = 0, output_dtype: DType | None = None
) -> Lazy:
    zeros = x.like(0) if zero is None else _spread(zero, x, axis, block_size)
    scales = _spread(scale, x, axis, block_size).cast(FLOAT32)
    values = centred(x, None if zero is None else zeros) * scales
    if x.rank > 1 and not x.is_float and x.dtype.itemsize == 1:
        block = block_size if block_size and x.axis(axis) == 0 else None if block_size else 0
        values = composite("dequantize", values, [x, scales, zeros], of_weights=x.size > _FEW_WEIGHTS, block=block)
    return values.cast(scale.dtype if output_dtype is None else output_dtype)


@onnx_op("DynamicQuantizeLinear")
def quantize_dynamically(x: Lazy) -> tuple[Lazy, Lazy, Lazy]:
    with full_precision():
        # One kernel finds both ends of each row, as the greatest of it and of its negative.
        rows = x.along(0, max(1, x.rank))
        signed = rows.split(-1, 1, rows.shape[-1]) * constant([[1], [-1]], FLOAT32)
        ends = reduce(reduce(signed, "maximum", [-1]), "maximum", range(rows.rank - 1)).reshape([2]).maximum(0)
        above, below = ends.at(0, 0), ends.at(0, 1)
        scale = (above + below).equal(0).where(1, (above + below) / 255)
        zero = quantised(below / scale, None, np.dtype(np.uint8))
        return quantised(x / scale, zero, zero.dtype), scale, zero


def centred(x: Lazy, zero: Lazy | None) -> Lazy:
    return x.cast(FLOAT32) if zero is None else x.cast(FLOAT32) - zero.cast(FLOAT32).expand(x.shape)


def _per_row(factor: Lazy | None, matrix: Lazy) -> Any:
    if factor is None or factor.rank != 1:
        return factor
    return factor.along(0, min(2, matrix.rank))


@onnx_op("MatMulInteger")
def matmul_integer(a: Lazy, b: Lazy, a_zero: Lazy | None, b_zero: Lazy | None) -> Lazy:
    matmul(a, b.cast(a.dtype))  # for its errors, which name the whole shapes
    inner = max(-2, -b.rank)
    with full_precision():
        left, right = centred(a, _per_row(a_zero, a)), centred(b, b_zero)
        parts = [
            matmul(left.slice(-1, start, start + _EXACT_TERMS), right.slice(inner, start, start + _EXACT_TERMS))
            for start in range(0, max(1, a.shape[-1]), _EXACT_TERMS)
        ]
        total = functools.reduce(operator.add, (part.cast(INT32) for part in parts))
        zeros = [x.like(0) if zero is None else zero for x, zero in ((a, _per_row(a_zero, a)), (b, b_zero))]
        return composite("matmul_integer", total, [a, b, *zeros])


@onnx_op("QLinearMatMul")
def matmul_quantised(
    a: Lazy, a_scale: Lazy, a_zero: Lazy, b: Lazy, b_scale: Lazy, b_zero: Lazy, scale: Lazy, zero: Lazy
) -> Lazy:
    if a.is_float or b.is_float:
        total = matmul(centred(a, _per_row(a_zero, a)), centred(b, b_zero))
    else:
        total = matmul_integer(a, b, a_zero, b_zero).cast(FLOAT32)
    factor = _per_row(a_scale, a).cast(FLOAT32) * b_scale.cast(FLOAT32) / _per_row(scale, a).cast(FLOAT32)
    return quantised(total * factor.expand(total.shape), _per_row(zero, a).expand(total.shape), zero.dtype)


@onnx_op("ConvInteger")
def conv_integer(
    x: Lazy,
    weights: Lazy,
    x_zero: Lazy | None,
    weights_zero: Lazy | None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    convolve = functools.partial(
        conv, auto_pad=auto_pad, group=group, dilations=dilations, kernel_shape=kernel_shape, pads=pads, strides=strides
    )
    with full_precision():
        pixels = centred(x, None if x_zero is None else x_zero.reshape(()))
        taps = centred(weights, None if weights_zero is None else _spread(weights_zero, weights, 0))
        whole = convolve(pixels.cast(INT32), taps.cast(INT32), None)
        channels = weights.shape[1]
        each = _EXACT_TERMS // math.prod(weights.shape[2:])
        parts = []
        for start in range(0, channels, each) if each else ():
            some = pixels.split(1, group, channels).slice(2, start, start + each)
            some = some.reshape(x.resized(1, group * some.shape[2]))
            parts.append(convolve(some, taps.slice(1, start, start + each), None).cast(INT32))
        total = functools.reduce(operator.add, parts) if parts else whole
        windows = Window.along_each_axis(x, weights.shape[2:], strides, dilations, pads, auto_pad)
        zeros = [x.like(0) if x_zero is None else x_zero.reshape(())]
        zeros.append(weights.like(0) if weights_zero is None else _spread(weights_zero, weights, 0))
        inputs = [x.move_axis(1, -1), weights, *zeros]
        return composite("conv_integer", total.move_axis(1, -1), inputs, **conv_attributes(windows, group)).move_axis(
            -1, 1
        )


@onnx_op("QLinearConv")
def conv_quantised(
    x: Lazy,
    x_scale: Lazy,
    x_zero: Lazy,
    weights: Lazy,
    weights_scale: Lazy,
    weights_zero: Lazy,
    scale: Lazy,
    zero: Lazy,
    bias: Lazy | None,
    **window: Any,
) -> Lazy:
    total = conv_integer(x, weights, x_zero, weights_zero, **window)
    total = total if bias is None else total + _spread(bias, total, 1)
    factor = x_scale.reshape(()) * _spread(weights_scale, total, 1) / scale.reshape(())
    return quantised(total.cast(FLOAT32) * factor, zero.reshape(()), zero.dtype)
