"""Arithmetic, comparison, logic and conversion."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Literal

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import evaluate, value
from clflow.ops.primitives.kinds import Map
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT64, DType, Lazy, full
from clflow.ops.registry import onnx_op

_FUNCTIONS = {
    "Abs": "absolute",
    "Acos": "arccos",
    "Acosh": "arccosh",
    "Asin": "arcsin",
    "Asinh": "arcsinh",
    "Atan": "arctan",
    "Atanh": "arctanh",
    "Ceil": "ceil",
    "Cos": "cos",
    "Cosh": "cosh",
    "Equal": "equal",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "Log": "log",
    "Log1p": "log1p",
    "Neg": "negative",
    "Round": "rint",
    "Sin": "sin",
    "Sinh": "sinh",
    "Sqrt": "sqrt",
    "Tan": "tan",
    "Tanh": "tanh",
}
# Applied from left to right over any number of inputs.
_OPERATORS: dict[str, Callable[[Lazy, Lazy], Lazy]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": operator.truediv,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Max": Lazy.maximum,
    "Min": Lazy.minimum,
    "Mul": operator.mul,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Sum": operator.add,
    "Xor": operator.xor,
}


def _applying(function: str) -> Callable[..., Lazy]:
    return lambda first, *others: first.apply(function, *others)


def _chaining(combine: Callable[[Lazy, Lazy], Lazy]) -> Callable[..., Lazy]:
    return lambda *inputs: functools.reduce(combine, inputs)


for _name, _function in _FUNCTIONS.items():
    onnx_op(_name)(_applying(_function))
for _name, _combine in _OPERATORS.items():
    onnx_op(_name)(_chaining(_combine))


@onnx_op("Identity")
def identity(x: Lazy) -> Lazy:
    return x


@onnx_op("Not")
@onnx_op("BitwiseNot")
def invert(x: Lazy) -> Lazy:
    return ~x


@onnx_op("Reciprocal")
def reciprocal(x: Lazy) -> Lazy:
    return 1 / x


@onnx_op("Erf")
def erf(x: Lazy) -> Lazy:
    return x.apply("erf") if x.is_float else x.cast(FLOAT32).apply("erf").cast(x.dtype)


@onnx_op("Sign")
def sign(x: Lazy) -> Lazy:
    return (x > 0).where(1, (x < 0).where(-1, x))


@onnx_op("Mean")
def mean(*inputs: Lazy) -> Lazy:
    return functools.reduce(operator.add, inputs) / len(inputs)


@onnx_op("Pow")
def power(base: Lazy, exponent: Lazy) -> Lazy:
    # Exporters write a square or a cube as Pow, and the general function is many times slower.
    small = evaluate(exponent).item() if exponent.known and exponent.size == 1 and exponent.rank <= base.rank else 0
    if small in (1, 2, 3):
        return functools.reduce(operator.mul, [base] * int(small))
    if base.is_float:
        return base.apply("power", exponent.cast(base.dtype))
    common = np.dtype(np.float64) if exponent.is_float else INT64
    return base.cast(common).apply("power", exponent.cast(common)).cast(base.dtype)


@onnx_op("Mod")
def modulo(a: Lazy, b: Lazy, *, fmod: int) -> Lazy:
    remainder = a.apply("fmod", b)
    if fmod:
        return remainder
    floored = ((remainder < 0) ^ (b < 0)).where(remainder + b, remainder)
    zero = a.like(0).apply("copysign", b) if a.is_float else remainder
    return remainder.equal(0).where(zero, floored)


@onnx_op("BitShift")
def bit_shift(x: Lazy, amount: Lazy, *, direction: Literal["LEFT", "RIGHT"]) -> Lazy:
    return x.apply(f"{direction.lower()}_shift", amount)


@onnx_op("Clip")
def clip(x: Lazy, min: Lazy | float | None = None, max: Lazy | float | None = None) -> Lazy:
    x = x if min is None else x.maximum(min)
    return x if max is None else x.minimum(max)


@onnx_op("Where")
def where(condition: Lazy, x: Lazy, y: Lazy) -> Lazy:
    return condition.where(x, y)


@onnx_op("IsNaN")
def is_nan(x: Lazy) -> Lazy:
    return ~x.equal(x)


@onnx_op("IsInf")
def is_infinite(x: Lazy, *, detect_negative: int, detect_positive: int) -> Lazy:
    return (x.equal(math.inf) & bool(detect_positive)) | (x.equal(-math.inf) & bool(detect_negative))


# `saturate` and `round_mode` concern 8-bit floats only.
@onnx_op("Cast")
def cast(x: Lazy, *, to: DType, saturate: int = 1, round_mode: str = "up") -> Lazy:
    return x.cast(to)


@onnx_op("CastLike")
def cast_like(x: Lazy, like: Lazy, *, saturate: int = 1, round_mode: str = "up") -> Lazy:
    return x.cast(like.dtype)


@onnx_op("BitCast")
def bit_cast(x: Lazy, *, to: DType) -> Lazy:
    if to.itemsize != x.dtype.itemsize:
        raise OpError(f"{x.dtype} and {to} differ in width", "to")
    return x.cast(to) if BOOL in (to, x.dtype) or to == x.dtype else Lazy(Map("bitcast"), [x], to, x.shape)


@onnx_op("Dropout")
def dropout(
    x: Lazy,
    ratio: Lazy | float | None = None,
    training_mode: Lazy | None = None,
    *,
    seed: int = 0,
    opset: int,
) -> tuple[Lazy, Lazy]:
    if training_mode is not None and value(training_mode).any():
        raise OpError("training is not supported", "training_mode")
    return x, full(x.shape, 1, BOOL if opset >= 10 else x.dtype)
