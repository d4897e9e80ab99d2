"""What a trace takes to be true of its free sizes. Each question is answered for this run, and kept as a guard."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from clflow.ops.primitives import scope
from clflow.ops.primitives.sizes import expressions
from clflow.ops.primitives.sizes.expressions import (
    FUNCTIONS,
    Atom,
    Operand,
    Polynomial,
    constant_of,
    normalised,
    single,
    whole,
)

LEAST_FREE = 2  # sizes of 0 and 1 change which axes broadcast and which kernels run, so they have plans of their own


@dataclass(frozen=True)
class Guard:
    """An expression must lie between bounds, and be none of the `excluded`."""

    expression: Polynomial
    lowest: int | None = None
    highest: int | None = None
    excluded: tuple[int, ...] = ()


class Assumptions:
    """`values` are the free sizes in this run; a size that is read back adds one.

    Two expressions that are found equal are used alike from then on, unless it is `settled`. `pins` has, for each
    expression that an op needed as a plain number, the op's node. `names` are those that free sizes were declared by.
    """

    def __init__(self, values: Sequence[int]):
        self.values = values
        self.settled = False
        self.names: dict[Atom, str] = {}
        self.pins: dict[Polynomial, str] = {}
        self.memo: dict[Any, Any] = {}  # for results that hold only under these assumptions
        self._bounds: dict[Polynomial, tuple[float, float]] = {}
        self._excluded: dict[tuple[Polynomial, int], None] = {}
        self._replacements: dict[Atom, Polynomial] = {}
        self._simplified: dict[Polynomial, Polynomial] = {}
        self._known: dict[Atom | Polynomial, Any] = {}

    def fork(self, values: Sequence[int] | None = None, *, settled: bool = False) -> Self:
        """A copy; or with `values`, for which these assumptions hold, one that starts with no guards."""
        fork = type(self)(self.values if values is None else values)
        fork.settled, fork.names = settled, self.names
        fork._replacements = dict(self._replacements)
        if values is None:
            fork.pins, fork.memo = dict(self.pins), dict(self.memo)
            fork._bounds, fork._excluded = dict(self._bounds), dict(self._excluded)
        return fork

    def guards(self, least_free: int = LEAST_FREE) -> list[Guard]:
        excluded: dict[Polynomial, list[int]] = {}
        for base, number in self._excluded:
            excluded.setdefault(base, []).append(number)
        guards = []
        for base in self._bounds | excluded:
            low, high = self._bounds.get(base, (-math.inf, math.inf))
            least = _least(base, least_free)
            holes = tuple(number for number in excluded.get(base, ()) if max(low, least) <= number <= high)
            guard = Guard(base, int(low) if low > least else None, int(high) if high < math.inf else None, holes)
            if guard != Guard(base):
                guards.append(guard)
        return guards

    def value(self, operand: Operand) -> Any:
        """In this run. Nothing is assumed, so it may guide only what cannot change a result."""
        if not isinstance(operand, Atom | tuple):
            return operand
        if operand not in self._known:
            if isinstance(operand, tuple):
                found = sum(factor * math.prod(map(self.value, monomial)) for monomial, factor in operand)
            elif operand.function == "free":
                found = self.values[operand.rank[0]]
            else:
                found = FUNCTIONS[operand.function](*map(self.value, operand.operands))
            self._known[operand] = found
        return self._known[operand]

    def is_negative(self, polynomial: Polynomial) -> bool:
        base, scale, offset = normalised(self.simplified(polynomial))
        if not base:
            return offset < 0
        # The sign changes between `last` and the next value of the base.
        last = (-offset - 1) // scale if scale > 0 else offset // -scale
        low, high = self._bounds.get(base, (-math.inf, math.inf))
        below = self.value(base) <= last
        self._bounds[base] = (low, min(high, last)) if below else (max(low, last + 1), high)
        return bool(below == (scale > 0))

    def are_equal(self, left: Polynomial, right: Polynomial) -> bool:
        return self.is_zero(expressions.plus(left, right, -1))

    def is_zero(self, polynomial: Polynomial) -> bool:
        base, scale, offset = normalised(self.simplified(polynomial))
        if not base or offset % scale:
            return offset == 0
        root = -offset // scale
        if self.value(base) != root:
            self._excluded[base, root] = None
            return False
        self._bounds[base] = (root, root)
        if not self.settled:
            self._solve(expressions.plus(base, whole(root), -1))
        return True

    def pinned(self, polynomial: Polynomial) -> int:
        """Its value, which is then the only one that the plan serves."""
        simple = self.simplified(polynomial)
        value: int = self.value(simple)
        if constant_of(simple) is None:
            place = scope.current.get(None)
            self.pins.setdefault(simple, place.origin.name if place else "")
            self.is_zero(expressions.plus(simple, whole(value), -1))
        return value

    def _solve(self, zero: Polynomial) -> None:
        """Replace the latest atom that the equation gives as a sum of others."""
        for monomial, factor in reversed(zero):
            if len(monomial) == 1 and abs(factor) == 1:
                rest = tuple(term for term in zero if term[0] != monomial)
                if monomial[0] not in expressions.all_atoms([rest]):
                    self._replacements[monomial[0]] = expressions.plus((), rest, -factor)
                    self._simplified.clear()
                    return

    def simplified(self, polynomial: Polynomial) -> Polynomial:
        if not self._replacements:
            return polynomial
        if polynomial not in self._simplified:
            self._simplified[polynomial] = polynomial  # replacements inside calls can lead back to it
            total: Polynomial = ()
            for monomial, factor in polynomial:
                product = whole(factor)
                for atom in monomial:
                    product = expressions.times(product, self._simplified_atom(atom))
                total = expressions.plus(total, product)
            self._simplified[polynomial] = total
        return self._simplified[polynomial]

    def _simplified_atom(self, atom: Atom) -> Polynomial:
        if atom in self._replacements:
            return self.simplified(self._replacements[atom])
        if atom.function == "free":
            return single(atom)
        operands = tuple(map(self.simplified_operand, atom.operands))
        if operands == atom.operands:
            return single(atom)
        if not any(map(expressions.atoms_of, operands)):
            return whole(self.value(atom))
        if atom.function == "floordiv":
            return self.simplified(expressions.floor_divided(*map(_as_polynomial, operands)))
        return self.simplified(single(expressions.call(atom.function, *operands)))

    def simplified_operand(self, operand: Operand) -> Operand:
        """An atom by itself is a float."""
        if isinstance(operand, tuple):
            simple = self.simplified(operand)
            number = constant_of(simple)
            return simple if number is None else number
        if not isinstance(operand, Atom) or not self._replacements:
            return operand
        operands = tuple(map(self.simplified_operand, operand.operands))
        if operands == operand.operands:
            return operand
        if any(map(expressions.atoms_of, operands)):
            return expressions.call(operand.function, *operands)
        return float(self.value(operand))


def _as_polynomial(operand: Any) -> Polynomial:
    return operand if isinstance(operand, tuple) else whole(operand)


def _least(base: Polynomial, least_free: int) -> float:
    """What it is at least, whatever the free sizes are."""
    if all(factor > 0 and all(atom.function == "free" for atom in monomial) for monomial, factor in base):
        return float(sum(factor * least_free ** len(monomial) for monomial, factor in base))
    return -math.inf


current: ContextVar[Assumptions | None] = ContextVar("assumptions", default=None)


def assumed() -> Assumptions:
    found = current.get()
    assert found is not None, "a free size has a value only in a trace"
    return found


@contextmanager
def assuming(assumptions: Assumptions | None) -> Iterator[None]:
    token = current.set(assumptions)
    try:
        yield
    finally:
        current.reset(token)
