"""Turn a formula into ops. Python's parser reads it, and nothing ever evaluates it."""

import ast
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

from clflow.ops.declare import literals
from clflow.ops.declare.binding import as_tensor
from clflow.ops.declare.ports import Arguments
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError, suggest
from clflow.ops.math.functions import FUNCTIONS, OPERATORS, Value, folded, tensor_of
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import TEXT

_MOST_LETTERS = 2000
_CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan, "true": True, "false": False}


@op("math.Expression", output="value")
def expression(expression: str, args: Arguments) -> Lazy:
    """Work out a formula in Python's notation, such as "39 < width < 41", on the tensors that `args` names.

    It has arithmetic, comparisons, and, or, not, the bitwise operators, `a if c else b`, pi, inf and nan, and these
    functions: abs, min, max, clip, where, floor, ceil, round, sqrt, exp, log, sin, cos, tan, atan2, hypot, isnan,
    isfinite, and a dtype's name, which converts. Dtypes promote as in NumPy, but to float32. So uint8 − uint8 wraps
    around, and float32(a) − b does not.
    """
    if args and not isinstance(args, Mapping):
        raise OpError("args: give each its name in the expression, as in {a: $first}")
    names = _CONSTANTS | {name: _argument(name, value) for name, value in dict(args or {}).items()}
    try:
        return tensor_of(_value(_parsed(expression), names))
    except RecursionError:
        raise OpError("the expression is nested too deeply", "expression") from None


def names_in(text: str) -> list[str]:
    """Those that `args` has to give. A formula that cannot be read has none."""
    try:
        nodes = list(ast.walk(_parsed(text)))
    except OpError:
        return []
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = sorted((x for x in nodes if isinstance(x, ast.Name) and x not in called), key=lambda x: x.col_offset)
    return [name for name in dict.fromkeys(each.id for each in names) if name not in _CONSTANTS]


def _parsed(text: str) -> ast.expr:
    if len(text) > _MOST_LETTERS:
        raise OpError(f"the expression is over the limit of {_MOST_LETTERS:,} characters", "expression")
    try:
        return ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        advice = '; write a name without "$", and give it in args' if "$" in text else ""
        raise OpError(f"the expression cannot be read: {getattr(error, 'msg', error)}{advice}", "expression") from None


def _argument(name: str, given: Any) -> Value:
    try:
        value = literals.number(given) if isinstance(given, bool | int | float | str) else as_tensor(given)
    except OpError as error:
        raise OpError(f"args: {name}: {error}") from None
    if isinstance(value, Lazy) and value.dtype == TEXT:
        raise OpError(f"args: {name}: expected numbers, not text")
    return value


def _value(node: ast.expr, names: Mapping[str, Value]) -> Value:
    def applied(function: Callable[..., Lazy], *operands: ast.expr) -> Value:
        return folded(function, *(_value(each, names) for each in operands))

    match node:
        case ast.Constant(bool() | int() | float() as number):
            return literals.number(number)
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Name(name):
            raise OpError(f'"{name}" is not in args{suggest(name, names.keys() - _CONSTANTS.keys())}', "expression")
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            return applied(OPERATORS[type(operator)], left, right)
        case ast.UnaryOp(operator, operand):
            return applied(OPERATORS[type(operator)], operand)
        case ast.BoolOp(operator, operands):
            values = [_value(each, names) for each in operands]
            return functools.reduce(functools.partial(folded, OPERATORS[type(operator)]), values)
        case ast.Compare(first, operators, others) if all(type(each) in OPERATORS for each in operators):
            values = [_value(each, names) for each in (first, *others)]
            holds = [folded(OPERATORS[type(x)], *values[n : n + 2]) for n, x in enumerate(operators)]
            return functools.reduce(functools.partial(folded, OPERATORS[ast.And]), holds)
        case ast.IfExp(condition, chosen, otherwise):
            return applied(FUNCTIONS["where"][0], condition, chosen, otherwise)
        case ast.Call(ast.Name(name), operands, []):
            if name not in FUNCTIONS:
                raise OpError(f'there is no function "{name}"{suggest(name, FUNCTIONS)}', "expression")
            function, count = FUNCTIONS[name]
            if len(operands) != count and not (name in ("min", "max") and len(operands) > count):
                raise OpError(f"{name} takes {count} values, not {len(operands)}, element by element", "expression")
            result = applied(function, *operands)
            return tensor_of(result).cast(name) if name.rstrip("0123456789") in ("int", "uint", "float") else result
    advice = "; give a column in args, as in {area: $table.area}" if isinstance(node, ast.Attribute) else ""
    advice = "; a fraction has a point, not a comma" if isinstance(node, ast.Tuple) else advice
    raise OpError(f'"{ast.unparse(node)}" has no place in an expression{advice}', "expression")
