"""Expressions over free sizes as ONNX nodes. Each value is a list of one int64 or float64."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clflow.dataflow.export.maps import floor_divided, mapped, working
from clflow.dataflow.export.nodes import Nodes, UnwritableError
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT64
from clflow.ops.primitives.sizes.assumptions import Guard
from clflow.ops.primitives.sizes.expressions import Atom, Operand, Polynomial
from clflow.ops.primitives.sizes.size import Free
from clflow.ops.primitives.types import DType

FLOAT64 = np.dtype(np.float64)

_KEEP_THEIR_TYPE = {"add": "Add", "sub": "Sub", "mul": "Mul", "pow": "Pow", "abs": "Abs", "min": "Min", "max": "Max"}
_ROUNDINGS = {"floor": "Floor", "ceil": "Ceil", "round": "Round", "trunc": "Identity"}


class Sizes:
    """`free` gives the value of a free size, by its number."""

    def __init__(self, nodes: Nodes, free: Callable[[int], str]):
        self._nodes, self._free = nodes, free
        self._atoms: dict[Atom, tuple[str, DType]] = {}

    def number(self, number: Any, dtype: DType = INT64) -> str:
        return self._as(number.expression if isinstance(number, Free) else number, dtype)

    def listed(self, sizes: Sequence[int]) -> str:
        if not any(isinstance(size, Free) for size in sizes):
            return self._nodes.integers(*sizes)
        parts = [self.number(size) for size in sizes]
        return self._nodes("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def scalar(self, number: Any, dtype: DType = INT64) -> str:
        if not isinstance(number, Free):
            return self._nodes.constant(number, dtype)
        return self._nodes.along("Squeeze", self.number(number, dtype), [0])

    def range(self, count: int) -> str:
        return self._nodes("Range", self.scalar(0), self.scalar(count), self.scalar(1))

    def fails(self, guard: Guard) -> list[str]:
        """A truth for each way in which it can."""
        value = self._as(guard.expression, INT64)
        tests = [("Less", guard.lowest), ("Greater", guard.highest), *(("Equal", each) for each in guard.excluded)]
        return [self._nodes(test, value, self.number(bound)) for test, bound in tests if bound is not None]

    def _as(self, operand: Operand, dtype: DType) -> str:
        if not isinstance(operand, Atom | tuple):
            return self._nodes.constant([operand], dtype)
        return self._nodes.cast(*self._typed(operand), dtype)

    def _typed(self, operand: Atom | Polynomial) -> tuple[str, DType]:
        if isinstance(operand, tuple):
            return self._sum(operand), INT64
        if operand not in self._atoms:
            self._atoms[operand] = self._atom(operand)
        return self._atoms[operand]

    def _sum(self, polynomial: Polynomial) -> str:
        terms = []
        for monomial, factor in polynomial or [((), 0)]:
            factors: Sequence[Operand] = [*monomial, factor] if factor != 1 or not monomial else monomial
            terms.append(self._chained("Mul", [self._as(each, INT64) for each in factors]))
        return self._chained("Add", terms)

    def _chained(self, operator: str, operands: Sequence[str]) -> str:
        return functools.reduce(functools.partial(self._nodes, operator), operands)

    def _atom(self, atom: Atom) -> tuple[str, DType]:
        nodes, function = self._nodes, atom.function
        if function == "free":
            return self._free(atom.rank[0]), INT64
        if function == "elementwise":
            return self._elementwise(*atom.operands)
        # An atom by itself is a float. A whole number to a negative power is one too.
        in_floats = function in ("truediv", "sqrt", "float32", "pow", *_ROUNDINGS)
        kind = FLOAT64 if in_floats or any(isinstance(each, Atom | float) for each in atom.operands) else INT64
        operands = [self._as(each, kind) for each in atom.operands]
        match function:
            case "truediv":
                return nodes("Div", *operands), kind
            case "floordiv":
                return floor_divided(nodes, *operands), kind
            case "sqrt":
                return nodes("Sqrt", *operands), kind
            case "float32":
                return nodes.cast(operands[0], kind, FLOAT32), FLOAT32
            case "less" | "equal":
                return nodes(function.title(), *operands), BOOL
            case "bit_length":
                reached = nodes("GreaterOrEqual", operands[0], nodes.integers(*(1 << bit for bit in range(63))))
                return nodes("ReduceSum", nodes.cast(reached, BOOL, INT64)), INT64
        if function in _ROUNDINGS:
            return nodes.cast(nodes(_ROUNDINGS[function], *operands), kind, INT64), INT64
        if function in _KEEP_THEIR_TYPE:
            return nodes(_KEEP_THEIR_TYPE[function], *operands), kind
        raise UnwritableError(f"ONNX has no {function} of a size")

    def _elementwise(self, function: Any, source: Any, result: Any, *operands: Operand) -> tuple[str, DType]:
        source, result = np.dtype(source), np.dtype(result)
        given = [self._as(each, working(source)) for each in operands]
        return mapped(self._nodes, function, given, source, result), working(result)
