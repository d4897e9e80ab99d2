"""The operators and functions of a formula, with NumPy's rules for dtypes.

A plain number has no dtype of its own: it takes that of the tensor that it meets, if it is of the same kind.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT64, DType, Lazy, constant
from clflow.ops.primitives.types import computing

Value = Lazy | bool | int | float


def folded(function: Callable[..., Lazy], *values: Value) -> Value:
    """Plain numbers give a plain number, worked out in 64 bits."""
    if any(isinstance(each, Lazy) for each in values):
        return function(*values)
    number: Value = evaluate(function(*(tensor_of(each, np.dtype(np.float64)) for each in values))).item()
    return number


def tensor_of(value: Value, floats: DType = FLOAT32) -> Lazy:
    if isinstance(value, Lazy):
        return value
    fits = isinstance(value, int) and -(1 << 63) <= value < 1 << 63
    return _number(value, BOOL if isinstance(value, bool) else INT64 if fits else floats)


def _number(value: float, dtype: DType) -> Lazy:
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise OpError(f"{value} does not fit {dtype}; convert the other value, as in float32(a)", "expression")
    with np.errstate(over="ignore"):
        return constant(value, dtype)


def _promoted(*values: Value, to_float: bool = False) -> list[Lazy]:
    values = tuple(x.widened() if isinstance(x, Lazy) and x.dtype.type.__module__ != "numpy" else x for x in values)
    dtype = np.result_type(*(each.dtype if isinstance(each, Lazy) else each for each in values))
    tensors = [each for each in values if isinstance(each, Lazy)]
    if (to_float and dtype.kind != "f") or (dtype == np.float64 and all(each.dtype != dtype for each in tensors)):
        is_plain = all(each.is_constant and not each.rank and each.dtype == INT64 for each in tensors)
        dtype = np.dtype(np.float64) if is_plain and len(tensors) == len(values) else FLOAT32
    return [each.cast(dtype) if isinstance(each, Lazy) else _number(each, dtype) for each in values]


def _alike(function: Callable[..., Lazy], *, to_float: bool = False) -> Callable[..., Lazy]:
    return lambda *values: function(*_promoted(*values, to_float=to_float))


def _in_floats(name: str) -> Callable[..., Lazy]:
    return _alike(lambda first, *others: first.apply(name, *others), to_float=True)


def _counting(function: Callable[..., Lazy]) -> Callable[..., Lazy]:
    """For what means nothing on two masks."""
    return _alike(lambda *values: function(*(each.cast(np.int8) if each.dtype == BOOL else each for each in values)))


def _comparing(function: Callable[[Lazy, Lazy], Lazy]) -> Callable[..., Lazy]:
    """An integer is compared exactly, even with a number that its type does not hold."""

    def compare(left: Value, right: Value) -> Lazy:
        for tensor, number, swap in ((left, right, False), (right, left, True)):
            if isinstance(tensor, Lazy) and tensor.dtype.kind in "iu" and not isinstance(number, Lazy):
                limits = np.iinfo(tensor.dtype)
                if not (limits.min <= number <= limits.max and number == int(number)):
                    pair = _beside(tensor, number, limits)
                    return function(*pair[::-1]) if swap else function(*pair)
                left, right = (int(number), tensor) if swap else (tensor, int(number))
        return function(*_promoted(left, right))

    return compare


def _beside(tensor: Lazy, number: float, limits: Any) -> tuple[Lazy, Lazy]:
    """Floats that compare as these two do, where the number is no value of the tensor's type."""
    if limits.min < number < limits.max:
        return (tensor > math.floor(number)).cast(FLOAT32), constant(0.5, FLOAT32)
    return tensor.cast(FLOAT32), constant(number * math.inf, FLOAT32)


def _bitwise(function: Callable[..., Lazy], symbol: str) -> Callable[..., Lazy]:
    def on_whole_numbers(*values: Lazy) -> Lazy:
        if values[0].is_float:
            advice = "a power is **" if symbol == "^" else "for conditions, write and, or and not"
            raise OpError(f"{symbol} takes whole numbers or masks; {advice}", "expression")
        return function(*values)

    return _alike(on_whole_numbers)


def _truth(value: Value) -> Lazy:
    return tensor_of(value).cast(BOOL)


def _remainder(left: Lazy, right: Lazy) -> Lazy:
    """With the divisor's sign."""
    rest = left.apply("fmod", right)
    return (~rest.equal(0) & ((rest < 0) ^ (right < 0))).where(rest + right, rest)


def _quotient(left: Lazy, right: Lazy) -> Lazy:
    if left.is_float:
        return right.equal(0).where(left / right, ((left - _remainder(left, right)) / right).apply("rint"))
    rest = left.apply("fmod", right)
    return (~rest.equal(0) & ((rest < 0) ^ (right < 0))).where(left / right - 1, left / right)


def _power(base: Value, exponent: Value) -> Lazy:
    power = tensor_of(exponent)
    is_negative = power.is_constant and not power.is_float and bool((evaluate(power) < 0).any())
    left, right = _promoted(base, exponent, to_float=is_negative)
    are_plain = left.dtype == INT64 and left.is_constant and right.is_constant and not (left.rank or right.rank)
    if are_plain and evaluate(right).item() * math.log2(max(1, abs(evaluate(left).item()))) >= 63:
        left, right = _promoted(left, right, to_float=True)
    return left * left if type(exponent) is int and exponent == 2 else left.apply("power", right)


def _where(condition: Value, *choices: Value) -> Lazy:
    if not any(isinstance(each, Lazy) for each in choices):
        choices = tuple(map(tensor_of, choices))
    return _truth(condition).where(*_promoted(*choices))


def _rounding(name: str) -> Callable[..., Lazy]:
    return _alike(lambda value: value.apply(name) if computing(value.dtype).kind == "f" else value)


def _extreme(name: str) -> Callable[..., Lazy]:
    return _alike(lambda *values: functools.reduce(lambda first, second: first.apply(name, second), values))


OPERATORS: dict[type, Callable[..., Lazy]] = {
    ast.Add: _alike(operator.add),
    ast.Sub: _counting(operator.sub),
    ast.Mult: _alike(operator.mul),
    ast.Div: _alike(operator.truediv, to_float=True),
    ast.FloorDiv: _counting(_quotient),
    ast.Mod: _counting(_remainder),
    ast.Pow: _power,
    ast.USub: _counting(operator.neg),
    ast.UAdd: tensor_of,
    ast.BitAnd: _bitwise(operator.and_, "&"),
    ast.BitOr: _bitwise(operator.or_, "|"),
    ast.BitXor: _bitwise(operator.xor, "^"),
    ast.LShift: _bitwise(operator.lshift, "<<"),
    ast.RShift: _bitwise(operator.rshift, ">>"),
    ast.Invert: _bitwise(operator.invert, "~"),
    ast.Not: lambda value: ~_truth(value),
    ast.And: lambda left, right: _truth(left) & _truth(right),
    ast.Or: lambda left, right: _truth(left) | _truth(right),
    ast.Eq: _comparing(Lazy.equal),
    ast.NotEq: _comparing(lambda left, right: ~left.equal(right)),
    ast.Lt: _comparing(operator.lt),
    ast.LtE: _comparing(operator.le),
    ast.Gt: _comparing(operator.gt),
    ast.GtE: _comparing(operator.ge),
}
_DTYPES = ("bool", "uint8", "uint16", "uint32", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
# Each with the count of values that it takes.
FUNCTIONS: dict[str, tuple[Callable[..., Lazy], int]] = {
    "abs": (_alike(abs), 1),
    "min": (_extreme("minimum"), 2),
    "max": (_extreme("maximum"), 2),
    "clip": (_alike(Lazy.clip), 3),
    "where": (_where, 3),
    "floor": (_rounding("floor"), 1),
    "ceil": (_rounding("ceil"), 1),
    "round": (_rounding("rint"), 1),
    **{name: (_in_floats(name), 1) for name in ("sqrt", "exp", "log", "sin", "cos", "tan")},
    "atan2": (_in_floats("arctan2"), 2),
    "hypot": (_in_floats("hypot"), 2),
    "isnan": (_alike(lambda value: ~value.equal(value)), 1),
    "isfinite": (_alike(lambda value: abs(value) < math.inf, to_float=True), 1),
    **{name: (functools.partial(Lazy.rounded, dtype=name), 1) for name in _DTYPES},
}
