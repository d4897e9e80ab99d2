"""Each elementwise function as ONNX nodes, in the few dtypes that every runtime has them for."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from clflow.dataflow.export.nodes import Nodes, UnwritableError
from clflow.ops.primitives.arithmetic import truncating_type
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64
from clflow.ops.primitives.types import NARROW, DType, always_rounded, computing

_ANY = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "negative": "Neg",
    "absolute": "Abs",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "where": "Where",
}
_LOGICAL = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor"}
_FLOAT = {
    **{name: name.title() for name in ("exp", "log", "sqrt", "floor", "ceil", "sin", "cos", "tanh")},
    **{"divide": "Div", "maximum": "Max", "minimum": "Min", "power": "Pow", "rint": "Round"},
}
# ONNX Runtime has none of these in float64.
_FLOAT32 = {
    **{name: name.title() for name in ("tan", "sinh", "cosh", "erf")},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
_SIGNLESS = ("add", "subtract", "multiply", "equal", "where", "cast", "left_shift", *_LOGICAL)


def working(dtype: DType) -> DType:
    """The type in which values of a dtype pass from one function to the next."""
    dtype = computing(dtype)
    if dtype.kind not in "iu":
        return dtype
    return INT32 if np.can_cast(dtype, INT32) else INT64


def mapped(nodes: Nodes, function: str, operands: Sequence[str], source: DType, result: DType) -> str:
    """Operands and result are in their working types. `source` is the dtype of the last operand."""
    kind = working(source)
    if function == "bitcast" or always_rounded(result):
        raise UnwritableError("it works on the bits of a number")
    if source == np.uint64 and (function not in _SIGNLESS or working(result).kind == "f"):
        raise UnwritableError("it computes in uint64")
    if function == "round":
        return nodes.cast(nodes.cast(operands[0], kind, result), result, kind)
    if function == "cast":
        made = truncating_type(result) if kind.kind == "f" and result.kind in "iu" else working(result)
        value = nodes.cast(operands[0], kind, made)
    else:
        made = working(result)
        compute = _on_truths if kind == BOOL else _on_floats if kind.kind == "f" else _on_integers
        value = compute(nodes, function, operands, kind)
    if result.kind in "iu" and result not in NARROW and made != result:  # so that it wraps as it would in memory
        value, made = nodes.cast(value, made, result), result
    return nodes.cast(value, made, working(result))


def _on_truths(nodes: Nodes, function: str, operands: Sequence[str], _kind: DType) -> str:
    if function in _LOGICAL:
        return nodes(_LOGICAL[function], *operands)
    if function == "where":
        condition, chosen, otherwise = operands
        return nodes("Or", nodes("And", condition, chosen), nodes("And", nodes("Not", condition), otherwise))
    value = _on_integers(nodes, function, [nodes.cast(each, BOOL, INT32) for each in operands], INT32)
    return value if function in ("less", "less_equal", "equal") else nodes.cast(value, INT32, BOOL)


def _on_integers(nodes: Nodes, function: str, operands: Sequence[str], kind: DType) -> str:
    left, right = operands[0], operands[-1]
    if function in _ANY:
        return nodes(_ANY[function], *operands)
    if function in _LOGICAL:
        return nodes(f"Bitwise{_LOGICAL[function]}", left, right)
    if function in ("maximum", "minimum"):
        return nodes(function[:3].title(), left, right)
    if function == "divide":
        return _quotient(nodes, left, right, kind)
    if function == "fmod":
        rest = nodes("Sub", left, nodes("Mul", _quotient(nodes, left, right, kind), right))
        return _unless_zero(nodes, right, rest, kind)
    if function == "power":
        return nodes("Pow", left, right)
    if function in ("left_shift", "right_shift"):  # BitShift takes no signed type
        powers = nodes.integers(*(1 << bit for bit in range(63)), 1 << 62)
        last = nodes.constant(63, kind)
        is_valid = nodes("And", nodes("Less", nodes.constant(-1, kind), right), nodes("Less", right, last))
        factor = nodes("Gather", powers, nodes("Where", is_valid, right, last))
        wide = nodes.cast(left, kind, INT64)
        shifted = nodes("Mul", wide, factor) if function == "left_shift" else floor_divided(nodes, wide, factor)
        return nodes.cast(shifted, INT64, kind)
    raise UnwritableError(f"ONNX has no {function} of whole numbers")


def floor_divided(nodes: Nodes, left: str, right: str) -> str:
    return nodes("Div", nodes("Sub", left, nodes("Mod", left, right)), right)


def _quotient(nodes: Nodes, left: str, right: str, kind: DType) -> str:
    return _unless_zero(nodes, right, nodes("Div", left, _unless_zero(nodes, right, right, kind, 1)), kind)


def _unless_zero(nodes: Nodes, divisor: str, value: str, kind: DType, otherwise: int = 0) -> str:
    known = nodes.shared.weights.get(divisor)
    if known is not None and known.all():
        return value
    return nodes("Where", nodes("Equal", divisor, nodes.constant(0, kind)), nodes.constant(otherwise, kind), value)


def _on_floats(nodes: Nodes, function: str, operands: Sequence[str], kind: DType) -> str:
    if operator := _ANY.get(function) or _FLOAT.get(function):
        return nodes(operator, *operands)
    if function in _FLOAT32:
        return nodes.cast(nodes(_FLOAT32[function], nodes.cast(operands[0], kind, FLOAT32)), FLOAT32, kind)
    if function == "fmod":
        return nodes("Mod", *operands, fmod=1)
    if function not in _DERIVED:
        raise UnwritableError(f"ONNX has no {function}")
    return _DERIVED[function](nodes, kind, *operands)


def _is_negative(nodes: Nodes, kind: DType, x: str) -> str:
    """Also of −0."""
    zero = nodes.constant(0, kind)
    return nodes("Or", nodes("Less", x, zero), nodes("Less", nodes("Reciprocal", x), zero))


def _copysign(nodes: Nodes, kind: DType, size: str, sign: str) -> str:
    factor = nodes("Where", _is_negative(nodes, kind, sign), nodes.constant(-1, kind), nodes.constant(1, kind))
    return nodes("Mul", nodes("Abs", size), factor)


def _arctan2(nodes: Nodes, kind: DType, y: str, x: str) -> str:
    zero = nodes.constant(0, kind)
    slope = nodes("Where", nodes("Equal", y, zero), zero, nodes("Abs", nodes("Div", y, x)))
    acute = _on_floats(nodes, "arctan", [slope], kind)
    angle = nodes("Where", _is_negative(nodes, kind, x), nodes("Sub", nodes.constant(math.pi, kind), acute), acute)
    return _copysign(nodes, kind, angle, y)


def _in_float64(compute: Callable[..., str]) -> Callable[..., str]:
    """For a formula that would overflow or cancel in float32."""

    def widened(nodes: Nodes, kind: DType, *operands: str) -> str:
        value = compute(nodes, *(nodes.cast(each, kind, np.float64) for each in operands))
        return nodes.cast(value, np.float64, kind)

    return widened


def _near_zero(compute: Callable[[Nodes, str], str]) -> Callable[..., str]:
    """For a function that is x itself there."""
    return _in_float64(
        lambda nodes, x: nodes("Where", nodes("Less", nodes("Abs", x), nodes.constant(1e-8)), x, compute(nodes, x))
    )


def _cube_root(nodes: Nodes, kind: DType, x: str) -> str:
    return _copysign(nodes, kind, nodes("Pow", nodes("Abs", x), nodes.constant(1 / 3, kind)), x)


_DERIVED: dict[str, Callable[..., str]] = {
    "arctan2": _arctan2,
    "cbrt": _cube_root,
    "copysign": _copysign,
    "hypot": _in_float64(lambda nodes, x, y: nodes("Sqrt", nodes("Add", nodes("Mul", x, x), nodes("Mul", y, y)))),
    "log1p": _near_zero(lambda nodes, x: nodes("Log", nodes("Add", x, nodes.constant(1.0)))),
    "expm1": _near_zero(lambda nodes, x: nodes("Sub", nodes("Exp", x), nodes.constant(1.0))),
}
