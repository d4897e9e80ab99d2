"""Numbers that follow from free sizes, and stand wherever an int or a float does.

Arithmetic builds an expression. A comparison gives this run's answer, and guards it. Anything else, such as `range`,
NumPy or text, pins the value: an op that knows nothing of free sizes stays right, and only needs a plan for each.
They do not subclass int or float, since Python and NumPy would then take the value with no guard.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from clflow.ops.primitives.sizes import expressions
from clflow.ops.primitives.sizes.assumptions import assumed, current
from clflow.ops.primitives.sizes.expressions import FUNCTIONS, Operand, Polynomial, constant_of, plus, single, whole

Number = TypeVar("Number", int, float)

_GIVE_INTEGERS = {"floor", "ceil", "trunc", "round", "bit_length", "exponent", "less", "equal"}
_KEEP_INTEGERS = {"min", "max", "abs"}


def _binary(name: str, *, reflected: bool = False) -> Callable[[Free, Any], Any]:
    plain = getattr(operator, name)

    def method(self: Free, other: Any) -> Any:
        if isinstance(other, int | np.integer) or type(other) is Size:
            if type(self) is Size and name in _ON_POLYNOMIALS:
                terms = other.expression if type(other) is Size else whole(int(other))
                ordered = (terms, self.expression) if reflected else (self.expression, terms)
                return _ON_POLYNOMIALS[name](*ordered)
        elif not isinstance(other, float | Real):
            if hasattr(other, "takes_free_sizes"):
                return NotImplemented
            return plain(other, self.pinned()) if reflected else plain(self.pinned(), other)
        operands: tuple[Any, Any] = (other, self) if reflected else (self, other)
        return _ON_FLOATS[name](*operands) if name in _ON_FLOATS else plain(*map(pinned, operands))

    return method


def _size(polynomial: Polynomial) -> Any:
    number = constant_of(polynomial)
    return Size(polynomial) if number is None else number


def _floor_divided(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    if not _size(divisor):
        raise ZeroDivisionError("division by zero")
    return expressions.floor_divided(dividend, divisor)


def _is_less(left: Polynomial, right: Polynomial) -> bool:
    return assumed().is_negative(plus(left, right, -1))


def _is_equal(left: Polynomial, right: Polynomial) -> bool:
    if left == right or current.get() is None:
        return left == right
    return assumed().are_equal(left, right)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) and 0 <= exponent <= 8 and type(base) is Size:
        return math.prod([base] * exponent)
    in_floats = isinstance(base, float | Real) or isinstance(exponent, float | Real) or exponent < 0
    return derived("pow", base, exponent, whole_number=not in_floats)


_ON_POLYNOMIALS: dict[str, Callable[[Polynomial, Polynomial], Any]] = {
    "add": lambda a, b: _size(plus(a, b)),
    "sub": lambda a, b: _size(plus(a, b, -1)),
    "mul": lambda a, b: _size(expressions.times(a, b)),
    "floordiv": lambda a, b: _size(_floor_divided(a, b)),
    "mod": lambda a, b: _size(plus(a, expressions.times(_floor_divided(a, b), b), -1)),
    "lshift": lambda a, b: _size(a) * 2 ** _size(b),
    "rshift": lambda a, b: _size(a) // 2 ** _size(b),
    "eq": _is_equal,
    "ne": lambda a, b: not _is_equal(a, b),
    "lt": _is_less,
    "gt": lambda a, b: _is_less(b, a),
    "le": lambda a, b: not _is_less(b, a),
    "ge": lambda a, b: not _is_less(a, b),
}
_ON_FLOATS: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda a, b: derived("add", a, b),
    "sub": lambda a, b: derived("sub", a, b),
    "mul": lambda a, b: derived("mul", a, b),
    "truediv": lambda a, b: derived("truediv", a, b),
    "pow": _power,
    "eq": lambda a, b: bool(derived("equal", a, b)),
    "ne": lambda a, b: not derived("equal", a, b),
    "lt": lambda a, b: bool(derived("less", a, b)),
    "gt": lambda a, b: bool(derived("less", b, a)),
    "le": lambda a, b: a < b or a == b,
    "ge": lambda a, b: b < a or a == b,
}


class Free:
    """What a Size and a Real share."""

    __slots__ = ("expression",)

    def __init__(self, expression: Any):
        self.expression = expression

    def pinned(self) -> Any:
        raise NotImplementedError

    def __hash__(self) -> int:
        """In a trace it is the value's, as an op expects. The compiler's keys go by the expression."""
        found = current.get()
        return hash(self.expression if found is None or found.settled else self.pinned())

    def __repr__(self) -> str:
        return repr(self.pinned()) if current.get() else f"<{type(self).__name__} {self.expression}>"

    def __format__(self, spec: str) -> str:
        return format(self.pinned(), spec)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pinned(), dtype)

    def __float__(self) -> float:
        return float(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("truediv"), _binary("truediv", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", reflected=True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", reflected=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", reflected=True)
    __lshift__, __rlshift__ = _binary("lshift"), _binary("lshift", reflected=True)
    __rshift__, __rrshift__ = _binary("rshift"), _binary("rshift", reflected=True)
    __and__ = __rand__ = _binary("and_")
    __or__ = __ror__ = _binary("or_")
    __xor__ = __rxor__ = _binary("xor")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    _equals, _differs = _binary("eq"), _binary("ne")

    def __eq__(self, other: object) -> Any:
        return self._equals(other) if isinstance(other, _NUMBERS) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self._differs(other) if isinstance(other, _NUMBERS) else NotImplemented


_NUMBERS = (int, Free, float, np.number, np.ndarray)


class Size(Free):
    """An integer. Annotations call it an int."""

    __slots__ = ()
    expression: Polynomial

    def pinned(self) -> int:
        return assumed().pinned(self.expression)

    __index__ = pinned

    def bit_length(self) -> Any:
        return derived("bit_length", self)

    def __trunc__(self) -> Size:
        return self

    __floor__ = __ceil__ = __round__ = __trunc__


class Real(Free):
    """A float, worked out for each run by the same operations in the same order."""

    __slots__ = ()
    expression: expressions.Atom

    def pinned(self) -> float:
        for atom in expressions.all_atoms([self.expression]):
            if atom.function == "free":
                assumed().pinned(single(atom))
        return float(assumed().value(self.expression))

    def __trunc__(self) -> Any:
        return derived("trunc", self)

    def __floor__(self) -> Any:
        return derived("floor", self)

    def __ceil__(self) -> Any:
        return derived("ceil", self)

    def __round__(self) -> Any:
        return derived("round", self)


def free_size(number: int) -> Any:
    """The one at this place among a run's."""
    return Size(single(expressions.free(number)))


def derived(function: str, *operands: Any, whole_number: bool = False) -> Any:
    """One of `expressions.FUNCTIONS`, with no guard."""
    operands = tuple(map(simplified, operands))
    if not any(isinstance(operand, Free) for operand in operands):
        return FUNCTIONS[function](*operands)
    atom = expressions.call(function, *map(_operand, operands))
    in_integers = function in _KEEP_INTEGERS and not any(isinstance(operand, float | Real) for operand in operands)
    if current.get():
        assumed().value(atom)  # so that it fails now, as a plain number would
    return Size(single(atom)) if whole_number or in_integers or function in _GIVE_INTEGERS else Real(atom)


def _operand(number: Any) -> Operand:
    if isinstance(number, Free):
        expression: Operand = number.expression
        return expression
    plain: Operand = number.item() if isinstance(number, np.generic) else number
    return plain


def lesser(*numbers: Number) -> Number:
    """`min`, with no guard: one plan serves whichever it is."""
    least: Number = _extreme("min", numbers)
    return least


def greater(*numbers: Number) -> Number:
    greatest: Number = _extreme("max", numbers)
    return greatest


def _extreme(function: str, numbers: Sequence[Any]) -> Any:
    plain = [number for number in numbers if not isinstance(number, Free)]
    free = {number.expression: number for number in numbers if isinstance(number, Free)}
    operands = [*free.values(), *([FUNCTIONS[function](plain)] if plain else [])]
    return operands[0] if len(operands) == 1 else derived(function, *operands)


def pinned(number: Number) -> Number:
    return number.pinned() if isinstance(number, Free) else number


def value_of(number: Number) -> Number:
    """In this run, with no guard. It may guide only what cannot change a result."""
    return assumed().value(number.expression) if isinstance(number, Free) else number


def is_free(number: Any) -> bool:
    return isinstance(simplified(number), Free)


def simplified(number: Number) -> Number:
    """With what has been found equal put in. It may have become a plain number."""
    if not isinstance(number, Free) or (found := current.get()) is None:
        return number
    simple = found.simplified_operand(number.expression)
    if simple is number.expression:
        return number
    return type(number)(simple) if isinstance(simple, tuple | expressions.Atom) else simple


def same(left: Any, right: Any) -> bool:
    """Whether two sizes, or two sequences of them, are known to be equal in every run. It guards nothing.

    It is for shortcuts, where `==` would cost a plan whenever two unrelated sizes happen to meet.
    """
    if left is right:
        return True
    if type(left) is int and type(right) is int:
        return left == right
    if isinstance(left, tuple | list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(_operand(simplified(left)) == _operand(simplified(right)))
