"""DequantizePacked: GGUF's block formats. A decoder takes a row of bytes for each block, and gives a row of values."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape, suggest
from clflow.ops.primitives.indexing import concatenate, take
from clflow.ops.primitives.lazy import FLOAT32, INT32, DType, Lazy, arange, constant

_NON_LINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


@dataclass(frozen=True)
class _Blocks:
    rows: Lazy

    def bytes(self, start: int, count: int) -> Lazy:
        return self.rows.slice(1, start, start + count).cast(INT32)

    def signed(self, start: int, count: int) -> Lazy:
        return self.rows.slice(1, start, start + count).bitcast(np.int8)

    def half(self, start: int) -> Lazy:
        return (self.bytes(start, 1) | self.bytes(start + 1, 1) << 8).cast(np.uint16).bitcast(np.float16).widened()

    def single(self, start: int) -> Lazy:
        low, second, third, high = (self.bytes(start + place, 1) for place in range(4))
        return (low | second << 8 | third << 16 | high << 24).bitcast(FLOAT32)

    def fields(self, start: int, count: int, bits: int, run: int) -> Lazy:
        """Within each run of bytes, the lowest `bits` of every byte come first, then the next, and so on."""
        shifted = self.bytes(start, count).split(1, count // run, 1, run) >> (arange(8 // bits) * bits).along(0, 2)
        return (shifted & (1 << bits) - 1).reshape([self.rows.shape[0], count * 8 // bits])


def _scaled(codes: Lazy, scales: Lazy, offsets: Lazy | None = None) -> Lazy:
    """Each of a block's scales and offsets serves an equal share of its codes."""
    values = codes.cast(FLOAT32).split(1, scales.shape[1], codes.shape[1] // scales.shape[1]) * scales.along(0, 3)
    return values if offsets is None else values + offsets.along(0, 3)


def _times(scale: Lazy, codes: Lazy) -> Lazy:
    return scale * codes.cast(FLOAT32)


def _five_bits(b: _Blocks, start: int) -> Lazy:
    return b.fields(start + 4, 16, 4, 16) | b.fields(start, 4, 1, 1) << 4


def _non_linear(codes: Lazy) -> Lazy:
    return take(constant(_NON_LINEAR_LEVELS, FLOAT32), 0, codes)


def _doubled_float4(codes: Lazy) -> Lazy:
    """GGUF keeps these doubled and their scales halved, and has no negative zero."""
    return codes.cast(np.uint8).bitcast(ml_dtypes.float4_e2m1fn).widened() * 2 + 0


def _q2_k(b: _Blocks) -> Lazy:
    packed = b.bytes(0, 16)
    return _scaled(b.fields(16, 64, 2, 32), _times(b.half(80), packed & 15), -_times(b.half(82), packed >> 4))


def _q3_k(b: _Blocks) -> Lazy:
    scales = (b.fields(96, 8, 4, 8) | b.fields(104, 4, 2, 4) << 4) - 32
    return _scaled((b.fields(32, 64, 2, 32) | b.fields(0, 32, 1, 32) << 2) - 4, _times(b.half(108), scales))


def _with_six_bit_scales(b: _Blocks, codes: Lazy) -> Lazy:
    def six_bits(start: int, shift: int) -> Lazy:
        first = b.bytes(start, 4)
        return concatenate([first & 63, (b.bytes(12, 4) >> shift & 15) | (first >> 6) << 4], 1)

    return _scaled(codes, _times(b.half(0), six_bits(4, 0)), -_times(b.half(2), six_bits(8, 4)))


def _q6_k(b: _Blocks) -> Lazy:
    codes = (b.fields(0, 128, 4, 64) | b.fields(128, 64, 2, 32) << 4) - 32
    return _scaled(codes, _times(b.half(208), b.signed(192, 16)))


def _iq4_xs(b: _Blocks) -> Lazy:
    scales = (b.fields(4, 4, 4, 1) | b.fields(2, 2, 2, 1) << 4) - 32
    return _scaled(_non_linear(b.fields(8, 128, 4, 16)), _times(b.half(0), scales))


def _tq1_0(b: _Blocks) -> Lazy:
    """A byte is a fraction of 256, whose digits in base 3 are the codes."""
    digits = [
        (b.bytes(start, count) * 3**digit & 255) * 3 >> 8
        for start, count, places in ((0, 32, 5), (32, 16, 5), (48, 4, 4))
        for digit in range(places)
    ]
    return _scaled(concatenate(digits, 1) - 1, b.half(52))


def _mxfp4(b: _Blocks) -> Lazy:
    exponent = b.bytes(0, 1)
    scale = (exponent < 2).where(exponent.like(1 << 21) << exponent, (exponent - 1) << 23).bitcast(FLOAT32)
    return _scaled(_doubled_float4(b.fields(1, 16, 4, 16)), scale)


def _nvfp4(b: _Blocks) -> Lazy:
    codes = b.bytes(0, 4)
    scales = (codes & 127).cast(np.uint8).bitcast(ml_dtypes.float8_e4m3fn).widened()
    scales = codes.equal(127).where(0, codes.equal(255).where(480, scales))
    return _scaled(_doubled_float4(b.fields(4, 32, 4, 8)), scales / 2)


# Name → the elements and the bytes of a block, and its decoder.
_FORMATS: dict[str, tuple[int, int, Callable[[_Blocks], Lazy]]] = {
    "gguf:q1_0": (128, 18, lambda b: _scaled(b.fields(2, 16, 1, 1) * 2 - 1, b.half(0))),
    "gguf:q2_0": (64, 18, lambda b: _scaled(b.fields(2, 16, 2, 1) - 1, b.half(0))),
    "gguf:q4_0": (32, 18, lambda b: _scaled(b.fields(2, 16, 4, 16) - 8, b.half(0))),
    "gguf:q4_1": (32, 20, lambda b: _scaled(b.fields(4, 16, 4, 16), b.half(0), b.half(2))),
    "gguf:q5_0": (32, 22, lambda b: _scaled(_five_bits(b, 2) - 16, b.half(0))),
    "gguf:q5_1": (32, 24, lambda b: _scaled(_five_bits(b, 4), b.half(0), b.half(2))),
    "gguf:q8_0": (32, 34, lambda b: _scaled(b.signed(2, 32), b.half(0))),
    "gguf:q8_1": (32, 36, lambda b: _scaled(b.signed(4, 32), b.half(0))),
    "gguf:q2_k": (256, 84, _q2_k),
    "gguf:q3_k": (256, 110, _q3_k),
    "gguf:q4_k": (256, 144, lambda b: _with_six_bit_scales(b, b.fields(16, 128, 4, 32))),
    "gguf:q5_k": (256, 176, lambda b: _with_six_bit_scales(b, b.fields(48, 128, 4, 32) | b.fields(16, 32, 1, 32) << 4)),
    "gguf:q6_k": (256, 210, _q6_k),
    "gguf:q8_k": (256, 292, lambda b: _scaled(b.signed(4, 256), b.single(0))),
    "gguf:iq4_nl": (32, 18, lambda b: _scaled(_non_linear(b.fields(2, 16, 4, 16)), b.half(0))),
    "gguf:iq4_xs": (256, 136, _iq4_xs),
    "gguf:tq1_0": (256, 54, _tq1_0),
    "gguf:tq2_0": (256, 66, lambda b: _scaled(b.fields(0, 64, 2, 32) - 1, b.half(64))),
    "gguf:mxfp4": (32, 17, _mxfp4),
    "gguf:nvfp4": (64, 36, _nvfp4),
}


@onnx_op("DequantizePacked")
def dequantize_packed(x: Lazy, *, format: str, shape: list[int], output_dtype: DType) -> Lazy:
    if format.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
        raise OpError(f"{format} needs one of GGUF's codebooks, which clflow does not have", "format")
    if format not in _FORMATS:
        raise OpError(f'there is no format "{format}"{suggest(format, _FORMATS)}', "format")
    elements, size, decode = _FORMATS[format]
    blocks = math.prod(shape) // elements
    if not shape or shape[-1] % elements or x.shape != (blocks * size,):
        raise OpError(f"{x} is not {describe_shape(shape)} in rows of blocks of {elements} elements and {size} bytes")
    return decode(_Blocks(x.reshape([blocks, size]))).reshape(shape).cast(output_dtype)
