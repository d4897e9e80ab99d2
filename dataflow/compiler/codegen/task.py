"""What one kernel must do, in terms of memory: an iteration space, an expression and where it is stored."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from clflow.devices.program import KernelSource
from clflow.ops.primitives.affine import Shape
from clflow.ops.primitives.kinds import Codes
from clflow.ops.primitives.lazy import DType
from clflow.ops.primitives.sizes.size import Free, is_free, simplified


class Memory(Protocol):
    """A buffer, of which a kernel needs only its identity and the type it holds."""

    @property
    def dtype(self) -> DType: ...


@dataclass(frozen=True, eq=False)
class Access:
    """The element at offset + strides · position + each computed index × its stride.

    With no memory it is that number itself.
    """

    memory: Memory | None
    dtype: DType
    strides: Shape
    offset: int = 0
    indices: tuple[ComputedIndex, ...] = ()

    @cached_property
    def pace(self) -> Shape:
        """Roughly how far it moves through memory for a step along each axis."""
        pace = list(map(abs, self.strides))
        for index in self.indices:
            inner = [part.pace for part in parts(index.value) if isinstance(part, Access)]
            for axis, steps in enumerate(zip(*inner, strict=True)):
                pace[axis] += abs(index.stride) * max(steps)
        return tuple(pace)


@dataclass(frozen=True)
class ComputedIndex:
    value: Expression
    stride: int
    size: int


@dataclass(frozen=True, eq=False)
class Scalar:
    """Always an argument, so a new value builds no kernel."""

    value: Any
    dtype: DType


@dataclass(frozen=True, eq=False)
class Apply:
    function: str
    operands: tuple[Expression, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class Reduction:
    """The operand combined over the task's reduced axes."""

    function: str
    operand: Expression
    dtype: DType


@dataclass(frozen=True, eq=False)
class Product:
    """left × right summed over the reduced axes. `right` is packed in panels, and gives the first of them.

    Where one of the left's computed indices is out of range, its value is 0.
    """

    left: Access
    right: Access
    batch: tuple[int, ...]
    rows: tuple[int, ...]
    column: int
    panel: int  # its width
    dtype: DType
    codes: Codes | None = None
    in_half: bool = False  # whether it may multiply in float16

    def panel_rows(self, depth: int) -> int:
        return depth // self.codes.block * self.codes.rows if self.codes else depth


Expression = Access | Scalar | Apply | Reduction | Product


def parts(*roots: Expression, known: Container[Expression] = ()) -> list[Expression]:
    """Every subexpression once, operands first. Those that are `known` are left out, with what only they need."""
    found: dict[Expression, None] = {}

    def visit(expression: Expression) -> None:
        if expression in found or expression in known:
            return
        match expression:
            case Access():
                operands = [index.value for index in expression.indices]
            case Apply():
                operands = list(expression.operands)
            case Reduction():
                operands = [expression.operand]
            case Product():
                operands = [expression.left, expression.right]
            case Scalar():
                operands = []
        for operand in operands:
            visit(operand)
        found[expression] = None

    for root in roots:
        visit(root)
    return list(found)


def varying(axis: int, *roots: Expression) -> list[Expression]:
    """The subexpressions that change along an axis."""
    found: dict[Expression, None] = {}
    for part in parts(*roots):
        if isinstance(part, Access):
            varies = bool(part.strides[axis]) or any(index.value in found for index in part.indices)
        else:
            varies = any(x in found for x in part.operands) if isinstance(part, Apply) else not isinstance(part, Scalar)
        if varies:
            found[part] = None
    return list(found)


def leading_read(value: Expression) -> Access | None:
    """The first read that varies along the most axes. Loops and layouts follow it."""
    reads = [part for part in parts(value) if isinstance(part, Access) and part.memory is not None]
    return max(reads, key=lambda read: sum(map(bool, read.pace)), default=None)


@dataclass(frozen=True)
class Task:
    """Store `value` at `target` for every position. The target spans all the reduced axes, or none."""

    title: str
    sizes: Shape
    reduced: tuple[int, ...]
    value: Expression
    target: Access

    @cached_property
    def parts(self) -> list[Expression]:
        return parts(self.value, self.target)

    @property
    def accesses(self) -> list[Access]:
        return [part for part in self.parts if isinstance(part, Access)]

    @property
    def reductions(self) -> list[Reduction]:
        return [part for part in self.parts if isinstance(part, Reduction)]

    @property
    def product(self) -> Product | None:
        return next((part for part in self.parts if isinstance(part, Product)), None)

    def stays_inside(self, access: Access, size: int) -> bool:
        """Whether it reaches only the first `size` elements of its memory."""
        steps = [stride * (length - 1) for stride, length in zip(access.strides, self.sizes, strict=True)]
        steps += [index.stride * (index.size - 1) for index in access.indices]
        lowest = access.offset + sum(step for step in steps if step < 0)
        return lowest >= 0 and lowest + sum(map(abs, steps)) < size

    @property
    def writes_rows(self) -> bool:
        """Whether it stores along the reduced axes too, as a softmax does."""
        return any(self.target.pace[axis] for axis in self.reduced)


@dataclass(frozen=True, eq=False)
class SizeArgument:
    """A kernel's argument that follows from free sizes."""

    value: Any
    dtype: DType


Argument = Memory | np.generic | SizeArgument


def scalar_argument(value: Any, dtype: DType) -> np.generic | SizeArgument:
    value = simplified(value)
    return SizeArgument(value, dtype) if isinstance(value, Free) else dtype.type(value)


@dataclass(frozen=True)
class Kernel:
    """A task made runnable."""

    source: KernelSource
    arguments: list[Argument] = field(repr=False)
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None

    @property
    def has_free_sizes(self) -> bool:
        return any(isinstance(each, SizeArgument) for each in self.arguments) or any(map(is_free, self.global_size))
