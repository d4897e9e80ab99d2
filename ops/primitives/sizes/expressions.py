"""Expressions over free sizes, in a normal form: polynomials whose factors are free sizes and calls of functions."""

from __future__ import annotations

import hashlib
import math
import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from clflow.ops.primitives.arithmetic import applied

_MOST_TERMS = 64  # of a product that is multiplied out


def _elementwise(function: str, source: str, result: str, *operands: float) -> Any:
    """One of a kernel's functions on scalars of the dtype `source`."""
    with np.errstate(all="ignore"):
        arrays = [np.array(operand, source) for operand in operands]
        value = applied(function, arrays, np.dtype(source), np.dtype(result)).item()
    return int(value) if isinstance(value, bool) else value


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "abs")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "sqrt")},
    "round": round,
    "min": min,
    "max": max,
    "float32": lambda number: float(np.float32(number)),
    "bit_length": int.bit_length,
    "exponent": lambda number: math.frexp(number)[1],
    "less": lambda left, right: int(left < right),
    "equal": lambda left, right: int(left == right),
    "elementwise": _elementwise,
}


class Atom(str):
    """A free size, or one of FUNCTIONS applied to operands. Its text is a key, by which later ones sort last."""

    function: str
    operands: tuple[Operand, ...]
    rank: tuple[int, int]  # the last free size in it, and its depth


Monomial = tuple[Atom, ...]
Polynomial = tuple[tuple[Monomial, int], ...]  # sorted, so a constant term comes first
Operand = Atom | Polynomial | int | float | str


def call(function: str, *operands: Operand) -> Atom:
    ranks = [inner.rank for operand in operands for inner in atoms_of(operand)]
    rank = (max(last for last, _ in ranks), 1 + max(depth for _, depth in ranks))
    return _atom(function, operands, rank)


@lru_cache(4096)
def free(number: int) -> Atom:
    return _atom("free", (number,), (number, 0))


def _atom(function: str, operands: tuple[Operand, ...], rank: tuple[int, int]) -> Atom:
    digest = hashlib.blake2b(repr((function, operands)).encode(), digest_size=10).hexdigest()
    atom = Atom(f"{rank[0]:06}.{rank[1]:04}.{digest}")
    atom.function, atom.operands, atom.rank = function, operands, rank
    return atom


def atoms_of(operand: Operand) -> list[Atom]:
    """Those at its top, not those inside them."""
    if isinstance(operand, tuple):
        return [atom for monomial, _ in operand for atom in monomial]
    return [operand] if isinstance(operand, Atom) else []


def all_atoms(operands: Iterable[Operand]) -> list[Atom]:
    """Each once, after those inside it."""
    found: set[Atom] = set()
    pending = list(operands)
    while pending:
        for atom in atoms_of(pending.pop()):
            if atom not in found:
                found.add(atom)
                pending += atom.operands
    return sorted(found)


def whole(number: int) -> Polynomial:
    return (((), number),) if number else ()


def single(atom: Atom) -> Polynomial:
    return (((atom,), 1),)


def constant_of(polynomial: Polynomial) -> int | None:
    if len(polynomial) == 1 and not polynomial[0][0]:
        return polynomial[0][1]
    return None if polynomial else 0


def collected(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    return tuple(sorted(term for term in sums.items() if term[1]))


@lru_cache(1 << 13)
def plus(left: Polynomial, right: Polynomial, sign: int = 1) -> Polynomial:
    return collected([*left, *((monomial, sign * factor) for monomial, factor in right)])


@lru_cache(1 << 13)
def times(left: Polynomial, right: Polynomial) -> Polynomial:
    if min(len(left), len(right)) > 1 and len(left) * len(right) > _MOST_TERMS:
        return single(call("mul", *sorted([left, right])))
    return _multiplied_out(left, right)


def _multiplied_out(left: Polynomial, right: Polynomial) -> Polynomial:
    return collected((tuple(sorted(first + second)), a * b) for first, a in left for second, b in right)


@lru_cache(1 << 12)
def floor_divided(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    """The divisor must not be 0."""
    number = constant_of(divisor)
    if number is None:
        exact = _exact_quotient(dividend, divisor)
        return single(call("floordiv", dividend, divisor)) if exact is None else exact
    if number < 0:
        return floor_divided(plus((), dividend, -1), whole(-number))
    outside = collected((monomial, factor // number) for monomial, factor in dividend)
    inside = collected((monomial, factor % number) for monomial, factor in dividend)
    if constant_of(inside) is not None:
        return outside
    common = math.gcd(number, *(factor for monomial, factor in inside if monomial))
    inside = collected((monomial, factor // common) for monomial, factor in inside)
    return plus(outside, single(call("floordiv", inside, number // common)))


def _exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """By long division, the term of the highest degree first."""

    def leading(polynomial: Polynomial) -> tuple[Monomial, int]:
        return max(polynomial, key=lambda term: (len(term[0]), term[0][::-1]))

    lead, lead_factor = leading(divisor)
    quotient = []
    while dividend:
        monomial, factor = leading(dividend)
        rest = list(monomial)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % lead_factor:
            return None
        quotient.append((tuple(rest), factor // lead_factor))
        dividend = plus(dividend, _multiplied_out((quotient[-1],), divisor), -1)
    return collected(quotient)


@lru_cache(1 << 13)
def normalised(polynomial: Polynomial) -> tuple[Polynomial, int, int]:
    """A base, a scale and an offset, such that it is base × scale + offset. Its multiples have the same base."""
    offset = polynomial[0][1] if polynomial and not polynomial[0][0] else 0
    terms = polynomial[1:] if offset else polynomial
    if not terms:
        return (), 0, offset
    scale = math.gcd(*(factor for _, factor in terms)) * (1 if terms[0][1] > 0 else -1)
    return tuple((monomial, factor // scale) for monomial, factor in terms), scale, offset
