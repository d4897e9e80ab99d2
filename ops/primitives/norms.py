"""Norms along axes, whose powers neither overflow nor vanish on the way."""

import math
from collections.abc import Sequence

import numpy as np

from clflow.ops.primitives.lazy import INT64, Lazy
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scope import full_precision
from clflow.ops.primitives.types import limits

_DIGIT = 0xFFFFFFFF


def rescaled(values: Lazy, axes: Sequence[int]) -> tuple[Lazy, Lazy]:
    """float32 or float64 values over a power of two near their largest magnitude along `axes`, and that power."""
    facts = np.finfo(values.dtype)
    bits = f"u{values.dtype.itemsize}"
    with full_precision():
        peak = reduce(abs(values), "maximum", axes).clip(facts.tiny, 1 / facts.tiny)
        exponent_bits = values.like(math.inf).bitcast(bits)
        unit = (peak.bitcast(bits) & exponent_bits).bitcast(values.dtype)
        return values * (1 / unit), unit


def plain_norm(values: Lazy, axes: Sequence[int], p: float) -> Lazy:
    """For floats that are near 1."""
    if p == 1:
        return reduce(abs(values), "add", axes)
    if p == 2:
        return reduce(values * values, "add", axes).apply("sqrt")
    return reduce(abs(values).apply("power", p), "add", axes).apply("power", 1 / p if p else math.inf)


def norm(source: Lazy, axes: Sequence[int], p: float) -> Lazy:
    """Of floats, in the type that they are computed in. The axes keep size 1."""
    values, unit = rescaled(source.widened(), axes)
    return plain_norm(values, axes, p) * unit


def integer_length(source: Lazy, axes: Sequence[int]) -> Lazy:
    """The exact 2-norm of integers, rounded down, or the dtype's highest value if it is more than that."""
    sizes = (abs(source.cast(INT64)) if source.dtype.kind == "i" else source).cast(np.uint64)
    low, high = sizes & _DIGIT, sizes >> 32
    # A square as four digits of 32 bits, each of which can be summed in 64.
    lowest, middle, highest = low * low, low * high, high * high
    columns = [lowest & _DIGIT, lowest >> 32]
    if source.dtype.itemsize == 8:
        columns[1] += (middle & _DIGIT) * 2
        columns = _carried([*columns, (middle >> 32) * 2 + (highest & _DIGIT), highest >> 32])
    sums = [reduce(column, "add", axes) for column in columns]
    first, second, third, fourth = _carried(sums + [sizes.like(0)] * (4 - len(sums)))
    root = (fourth << 32 | third).apply("integer_root", second << 32 | first)
    most = limits(source.dtype)[1]
    return (fourth > _DIGIT).where(most, root.minimum(most)).cast(source.dtype)


def _carried(columns: Sequence[Lazy]) -> list[Lazy]:
    """The same number, with every digit but the last, which is the highest, within 32 bits."""
    digits = list(columns)
    for place in range(len(digits) - 1):
        digits[place + 1] += digits[place] >> 32
        digits[place] &= _DIGIT
    return digits
