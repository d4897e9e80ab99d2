"""Weights of 2, 4 or 8 bits, with a scale for each block of them."""

from typing import Annotated, Literal

import numpy as np

from clflow.ops.declare.ports import Floats, Indices, Range
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.linear import matmul
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import checked_indices, take
from clflow.ops.primitives.lazy import FLOAT32, Lazy, arange, constant

Bits = Literal[2, 4, 8]
BlockSize = Annotated[int, Range(16, 1 << 16)]


def _unpacked(packed: Lazy, bits: int, count: int) -> Lazy:
    """The first `count` codes along the last axis of uint8. A byte's first is in its lowest bits."""
    each = 8 // bits
    if packed.dtype != np.uint8 or packed.shape[-1:] != (-(-count // each),):
        raise OpError(f"{count} codes of {bits} bits do not fill rows of {packed}")
    if each == 1:
        return packed
    codes = packed.along(0, packed.rank + 1) >> constant(range(0, 8, bits), np.uint8) & (1 << bits) - 1
    return codes.reshape(packed.resized(packed.rank - 1, packed.shape[-1] * each)).slice(-1, 0, count)


@microsoft_op("MatMulNBits", weight_prepacked=0)
def matmul_codes(
    a: Floats,
    b: Lazy,
    scales: Floats,
    zero_points: Lazy | None = None,
    g_idx: Indices | None = None,
    bias: Floats | None = None,
    *,
    k: Annotated[int, Range(1)],
    n: Annotated[int, Range(1)],
    block_size: BlockSize,
    bits: Bits = 4,
    accuracy_level: int = 0,
) -> Lazy:
    """MatMul with packed weights. `accuracy_level` is the least that the model accepts; the sums are in float32."""
    if g_idx is not None:
        raise OpError('"g_idx" is not supported; quantise without reordering', "g_idx")
    if block_size.bit_count() != 1:
        raise OpError(f"a block's size is a power of two, not {block_size}", "block_size")
    blocks = -(-k // block_size)
    codes = b.reshape((n, blocks, block_size * bits // 8))
    scales = scales.cast(FLOAT32).reshape((n, blocks, 1))
    zeros = constant(1 << bits - 1, FLOAT32)
    if zero_points is not None:
        if not zero_points.is_float:
            zero_points = _unpacked(zero_points.reshape((n, zero_points.size // n)), bits, blocks)
        zeros = zero_points.cast(FLOAT32).reshape(scales.shape)
    weights = (_unpacked(codes, bits, block_size).cast(FLOAT32) - zeros) * scales
    rows = a.cast(FLOAT32)
    y = matmul(rows, weights.reshape((n, blocks * block_size)).slice(1, 0, k).move_axis(0, 1))
    y = composite("matmul_codes", y, [rows, codes, scales, *([] if zero_points is None else [zeros])], bits=bits)
    return (y if bias is None else y + bias.cast(FLOAT32).expand(y.shape)).cast(a.dtype)


@microsoft_op("GatherBlockQuantized")
def gather_codes(
    data: Lazy,
    indices: Indices,
    scales: Floats,
    zero_points: Lazy | None = None,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: BlockSize = 128,
    bits: Bits = 4,
) -> Lazy:
    """Gather from quantised data, and dequantise only what is gathered."""
    axis, along = data.axis(gather_axis), data.axis(quantize_axis)
    is_packed = data.dtype == np.uint8
    if data.is_float or (is_packed and bits < 8 and (along != data.rank - 1 or axis == along)):
        raise OpError(f"{data} must be integers, and if it is packed, along its last axis and not the gather_axis")
    length = data.shape[along] * (8 // bits if is_packed else 1)
    blocks = data.resized(along, -(-length // block_size))
    if scales.shape != blocks:
        raise OpError(f"expected {describe_shape(blocks)}, not {describe_shape(scales.shape)}", "scales")
    indices = checked_indices(indices, data.shape[axis])

    def spread(of_blocks: Lazy) -> Lazy:
        if axis == along:
            return take(of_blocks, axis, indices / block_size).cast(FLOAT32)
        taken = take(of_blocks, axis, indices)
        return take(taken, along + (indices.rank - 1 if along > axis else 0), arange(length) / block_size).cast(FLOAT32)

    zeros = constant(1 << bits - 1 if is_packed else 0, FLOAT32)
    if zero_points is not None:
        zero_points = _unpacked(zero_points, bits, blocks[-1]) if is_packed else zero_points
        zeros = spread(zero_points.reshape(blocks))
    codes = take(data, axis, indices)
    codes = _unpacked(codes, bits, length) if is_packed and bits < 8 else codes
    return ((codes.cast(FLOAT32) - zeros) * spread(scales)).cast(scales.dtype)
