"""Each elementwise function on NumPy arrays, with the results that the compiler's functions.py gives on a device."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.primitives.types import DType, always_rounded, computing

Array = NDArray[Any]

SOFT = "soft_"  # starts the name of a float64 function that takes and gives bits, as uint64


def loaded(values: Array) -> Array:
    """In the type that a kernel computes with."""
    return values.astype(computing(values.dtype), copy=False)


def stored(values: Array, dtype: DType) -> Array:
    """What is left of computed values in the memory of a tensor of `dtype`."""
    if values.dtype == dtype:
        return values
    if dtype.name == "float8_e8m0fnu":  # the exponent alone, with no rounding
        return np.asarray(values.view(np.uint32) >> 23).astype(np.uint8).view(dtype)
    if always_rounded(dtype) and values.dtype.kind == "f":  # a NaN's sign would show in a type that has no NaN
        values = np.where(np.isnan(values), np.nan, values)
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def applied(function: str, operands: Sequence[Array], source: DType, result: DType) -> Array:
    """`source` is the dtype of the last operand. Floats of 16 bits come back in float32, but for `round`."""
    if function == "bitcast":
        return np.array(stored(operands[0], source)).view(result)
    operands = list(map(loaded, operands))
    if function.startswith(SOFT):
        return _on_bits(function.removeprefix(SOFT), operands, result)
    if function == "cast":
        return _cast(operands[0], result)
    if function == "round":
        return stored(operands[0], result)
    if source == np.bool:  # C computes with them as numbers
        operands = [each.astype(np.uint8) for each in operands]
    own = _FLOAT if computing(source).kind == "f" else _INTEGER
    compute = own.get(function) or getattr(np, function)
    values = np.asarray(compute(*operands)).astype(computing(result), copy=False)
    return stored(values, result) if always_rounded(result) else values


def _on_bits(function: str, operands: Sequence[Array], result: DType) -> Array:
    if function.startswith("of_"):
        return operands[0].astype(np.float64).view(result)
    values = [each.view(np.float64) for each in operands]
    if function.startswith("to_"):
        return _cast(values[0], result)
    return applied(function, values, values[0].dtype, result if result == np.bool else values[0].dtype).view(result)


def _cast(values: Array, result: DType) -> Array:
    if always_rounded(result):
        return stored(values, result)
    if values.dtype.kind == "f" and result.kind in "iu":
        return _truncated(values, result)
    return values.astype(computing(result), copy=False)


def truncating_type(result: DType) -> DType:
    """The integer through which a float is cast to another."""
    return np.dtype(np.int64 if result in (np.uint32, np.int64, np.uint64) else np.int32)


def _truncated(values: Array, result: DType) -> Array:
    """NumPy's own cast of a float that does not fit depends on the processor."""
    through = truncating_type(result)
    lowest = float(np.iinfo(through).min)
    whole = np.where(abs(values) < -lowest, values, lowest).astype(through).astype(result)
    if result == np.uint64:
        return np.where((values >= 2.0**63) & (values < 2.0**64), values.astype(result), whole)
    return whole


def _integer_power(base: Array, exponent: Array) -> Array:
    base, exponent = base.astype(np.int64), exponent.astype(np.int64)
    inverse = np.where(abs(base) == 1, base ** (exponent & 1), 0)
    return np.where(exponent >= 0, base ** np.maximum(exponent, 0), inverse)


def _integer_root(high: int, low: int) -> int:
    return math.isqrt(int(high) << 64 | int(low))


# Every other function has the name of NumPy's.
_FLOAT: dict[str, Callable[..., Any]] = {
    "erf": np.vectorize(math.erf, otypes=[float]),
    # NumPy's own choose between 0 and -0 by the processor, and take a power of 0.5 for a square root.
    "maximum": lambda left, right: np.where((left > right) | np.isnan(left), left, right),
    "minimum": lambda left, right: np.where((left < right) | np.isnan(left), left, right),
    "power": np.float_power,
}
_INTEGER: dict[str, Callable[..., Any]] = {
    "divide": lambda left, right: (left - np.fmod(left, right)) // right,
    "integer_root": np.vectorize(_integer_root, otypes=[np.uint64]),
    "power": _integer_power,
}
