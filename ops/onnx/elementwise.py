"""Arithmetic, comparison, and logic."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.indexing import stack
from clflow.ops.primitives.kinds import Map, Reduce
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, Lazy, broadcast
from clflow.ops.primitives.reduction import headroom, mean, reduce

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
def identity(x: Any) -> Any:
    return x


@onnx_op("Not")
@onnx_op("BitwiseNot")
def invert(x: Lazy) -> Lazy:
    return ~x


@onnx_op("Reciprocal")
def reciprocal(x: Lazy) -> Lazy:
    return 1 / x


@onnx_op("Log")
def log(x: Lazy) -> Lazy:
    """Exporters spell out a log-softmax or a log-sum-exp; a sum of exponentials keeps its small terms here too."""
    total = x.unreshaped
    if isinstance(total.primitive, Reduce) and total.primitive.function == "add":
        (terms,) = total.sources
        if terms.primitive == Map("exp"):
            return log_of_sum(terms, total.primitive.axes).reshape(x.shape)
    return x.apply("log")


def log_of_sum(terms: Lazy, axes: Sequence[int]) -> Lazy:
    """Terms of exactly 1, which a maximum leaves, are counted apart and given to log1p, or they swallow tiny ones."""
    ones = terms.equal(1)
    rest, count = reduce(ones.where(0, terms), "add", axes), reduce(ones.cast(INT32), "add", axes)
    return (count > 0).where((rest + (count - 1).cast(terms.dtype)).apply("log1p"), rest.apply("log"))


@onnx_op("Erf")
def erf(x: Lazy) -> Lazy:
    return x.apply("erf") if x.is_float else x.cast(FLOAT32).apply("erf").cast(x.dtype)


@onnx_op("Sign")
def sign(x: Lazy) -> Lazy:
    return (x > 0).where(1, (x < 0).where(-1, x))


@onnx_op("Mean")
def average(*inputs: Lazy) -> Lazy:
    if not inputs[0].is_float:
        return mean(stack(broadcast(*inputs), 0), [0], keep=False)
    share = headroom(len(inputs))
    total = functools.reduce(operator.add, (each.widened() * share for each in inputs))
    return (total / (len(inputs) * share)).cast(inputs[0].dtype)


@onnx_op("Pow")
def power(base: Lazy, exponent: Lazy) -> Lazy:
    # Exporters write a square or a cube as Pow, and the general function is many times slower.
    small = (
        evaluate(exponent).item() if exponent.is_constant and exponent.size == 1 and exponent.rank <= base.rank else 0
    )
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
