"""Conversion between dtypes."""

from typing import Any, Literal

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import value
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, DType, Lazy, constant
from clflow.ops.primitives.types import TEXT, bit_width, computing, dtype_name, limits

Rounding = Literal["up", "down", "nearest"]


@onnx_op("Cast")
def cast(x: Lazy, *, to: DType, saturate: int = 1, round_mode: Rounding = "up") -> Lazy:
    if x.dtype == to:
        return x
    if to == TEXT:
        return constant(np.vectorize(_written, [TEXT])(value(x.widened())), TEXT)
    if x.dtype == TEXT:
        return cast(_parsed(value(x), computing(to)), to=to, saturate=saturate, round_mode=round_mode)
    if to.name == "float8_e8m0fnu":
        return _power_of_two(x.cast(FLOAT32), saturate, round_mode).bitcast(to)
    return (x.cast(FLOAT32).clip(*limits(to)) if saturate and to.name.startswith("float8") else x).rounded(to)


@onnx_op("CastLike")
def cast_like(x: Lazy, like: Lazy, *, saturate: int = 1, round_mode: Rounding = "up") -> Lazy:
    return cast(x, to=like.dtype, saturate=saturate, round_mode=round_mode)


@onnx_op("BitCast")
def bit_cast(x: Lazy, *, to: DType) -> Lazy:
    if to == TEXT or bit_width(to) != bit_width(x.dtype):
        raise OpError(f"{x.dtype} and {dtype_name(to)} differ in width", "to")
    x = x.cast(np.uint8) if x.dtype == BOOL else x
    return x.bitcast(np.uint8).cast(BOOL) if to == BOOL else x.bitcast(to)


def _power_of_two(x: Lazy, saturate: int, rounding: Rounding) -> Lazy:
    """The byte of a float8_e8m0fnu: 2 to the power of it less 127, or NaN for 255."""
    bits = x.bitcast(INT32) & 0x7FFFFFFF
    smallest, largest = 0x00400000, 0x7F000000
    carry = {"up": 0x7FFFFF, "down": 0, "nearest": 0x400000}[rounding]
    exponent = (bits <= smallest).where(0, (bits.minimum(largest) + carry) >> 23)
    undefined = bits > 0x7F800000 if saturate else (bits < smallest) | (bits > largest)
    return undefined.where(255, exponent).cast(np.uint8)


def _written(number: Any) -> str:
    text = str(int(number)) if isinstance(number, bool | np.bool) else str(number)
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(text, text)


def _parsed(texts: Any, dtype: DType) -> Lazy:
    def parse(text: str) -> Any:
        try:
            return dtype.type(int(text) if text.strip().lstrip("+-").isdecimal() else float(text))
        except (ValueError, OverflowError):
            raise OpError(f'"{text}" is not a {dtype} value') from None

    return constant(np.array([parse(text) for text in texts.ravel()], dtype).reshape(texts.shape))
