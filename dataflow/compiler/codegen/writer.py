"""Write a task as OpenCL C: its loops' dimensions, its arguments and its expression. A family adds the loops."""

import math
from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from clflow.dataflow.compiler.codegen import functions, narrow
from clflow.dataflow.compiler.codegen.outlining import outlined
from clflow.dataflow.compiler.codegen.task import (
    Access,
    Apply,
    Argument,
    Expression,
    Kernel,
    Memory,
    Product,
    Reduction,
    Scalar,
    Task,
    leading_read,
    scalar_argument,
)
from clflow.dataflow.compiler.codegen.templates import prelude
from clflow.devices.program import KernelSource
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import INT32, DType
from clflow.ops.primitives.reduction import neutral
from clflow.ops.primitives.shapes import MOST_ELEMENTS
from clflow.ops.primitives.sizes.size import same
from clflow.ops.primitives.types import NARROW, c_type, computing

# Sizes and strides are arguments, so that a new shape builds nothing. Up to this they are constants in the
# innermost loops, where they are channel counts and vectorising depends on them.
SMALL = 4


@dataclass(frozen=True, eq=False)
class Dimension:
    """One loop: neighbouring axes that every access crosses with one stride, that of `axis`, the innermost."""

    name: str
    size: int
    axis: int


def extent(dimensions: Sequence[Dimension]) -> int:
    return math.prod(dimension.size for dimension in dimensions)


class Writer:
    """Collects one kernel's lines and arguments. If it is told which memories are `shared`, all others are restrict."""

    def __init__(self, task: Task, shared: Container[Memory | None] | None = None):
        self.task = task
        self._shared = shared
        # The C for each dimension's current position, and for each finished reduction or product.
        self.position: dict[Dimension, str] = {}
        self.results: dict[Expression, str] = {}
        self.innermost: set[Dimension] = set()
        self._accesses = task.accesses
        self._lines: list[str] = []
        self._depth = 1
        self._variables: ChainMap[str, str] = ChainMap()
        self._count = 0
        self._names: dict[object, str] = {}
        self._declarations: list[str] = []
        self._arguments: list[Argument] = []

    # Dimensions

    def dimensions(self, prefix: str, axes: Sequence[int]) -> list[Dimension]:
        """The fewest loops that cover `axes`, which run from outermost to innermost."""
        merged: list[tuple[int, int]] = []
        for axis in axes:
            size = self.task.sizes[axis]
            if size == 1:
                continue
            if merged and all(same(a.strides[merged[-1][1]], a.strides[axis] * size) for a in self._accesses):
                size *= merged.pop()[0]
            merged.append((size, axis))
        return [Dimension(f"{prefix}{number}", *entry) for number, entry in enumerate(merged)]

    def outer_and_reduced(self) -> tuple[list[Dimension], list[Dimension], bool]:
        """A map's or reduction's loops in memory order, and whether a reduced one is the contiguous one."""
        task = self.task
        kept = [axis for axis in range(len(task.sizes)) if axis not in task.reduced]
        outer = self.dimensions("i", sorted(kept, key=lambda axis: -task.target.pace[axis]))
        if not task.reduced:
            return outer, [], False
        pace = (leading_read(task.reductions[0].operand) or task.target).pace
        reduced = self.dimensions("r", sorted(task.reduced, key=lambda axis: -pace[axis]))
        if not outer:
            return outer, reduced, True
        is_repeated = not pace[outer[-1].axis] and outer[-1].size <= SMALL  # a few totals of the same row
        along_rows = 0 < pace[reduced[-1].axis] < pace[outer[-1].axis] or (is_repeated and pace[reduced[-1].axis] == 1)
        return outer, reduced, along_rows

    def contraction_dimensions(
        self, product: Product
    ) -> tuple[list[Dimension], list[Dimension], list[Dimension], Dimension]:
        """The loops over its batches, rows, depth and columns."""
        batch, rows = self.dimensions("b", product.batch), self.dimensions("m", product.rows)
        return batch, rows, self.dimensions("k", self.task.reduced), self.dimensions("n", [product.column])[0]

    def size(self, dimension: Dimension) -> str:
        return self.number(f"{dimension.name}_size", dimension.size)

    def unravel(self, flat: str, dimensions: Sequence[Dimension]) -> None:
        """Position `dimensions` from one row-major count."""
        for dimension in reversed(dimensions[1:]):
            self.position[dimension] = self.assign("int", f"{flat} % {self.size(dimension)}")
            flat = self.assign("int", f"{flat} / {self.size(dimension)}")
        if dimensions:
            self.position[dimensions[0]] = flat

    def count(self, name: str, dimensions: Sequence[Dimension]) -> str:
        return self.number(name, extent(dimensions))

    # Arguments

    def number(self, name: str, value: int) -> str:
        if not -MOST_ELEMENTS <= value <= MOST_ELEMENTS:
            raise OpError(f"it works on {abs(value):,} elements, over the limit of {MOST_ELEMENTS:,}")
        return self._argument(name, "int {}", name, scalar_argument(value, INT32))

    def scalar(self, key: object, value: Any, dtype: DType) -> str:
        passed = np.dtype(np.uint8) if dtype == np.bool else computing(dtype)
        return self._argument(key, f"{c_type(passed)} {{}}", f"s{len(self._arguments)}", scalar_argument(value, passed))

    def pointer(self, memory: Memory) -> str:
        written = memory is self.task.target.memory
        restrict = "" if self._shared is None or memory in self._shared else "restrict "
        declaration = f"global {'' if written else 'const '}{c_type(memory.dtype)} *{restrict}{{}}"
        return self._argument(memory, declaration, "out" if written else f"in{len(self._arguments)}", memory)

    def _argument(self, key: object, declaration: str, name: str, value: Argument) -> str:
        if key not in self._names:
            self._names[key] = name
            self._declarations.append(declaration.format(name))
            self._arguments.append(value)
        return self._names[key]

    # Lines

    def line(self, text: str) -> None:
        self._lines += ["    " * self._depth + line for line in text.splitlines()]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        position = dict(self.position)
        self._variables = self._variables.new_child()
        yield
        self._variables, self.position = self._variables.parents, position
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loops(self, dimensions: Sequence[Dimension], innermost_hint: str = "") -> Iterator[None]:
        with ExitStack() as stack:
            for dimension in dimensions:
                name = dimension.name
                hint = innermost_hint if dimension is dimensions[-1] else ""
                header = f"{hint} for (int {name} = 0; {name} < {self.size(dimension)}; {name}++)"
                stack.enter_context(self.block(header))
                self.position[dimension] = name
            yield

    @contextmanager
    def fragment(self, into: dict[str, str], key: str) -> Iterator[None]:
        """Write lines for a place in a template."""
        lines, depth = self._lines, self._depth
        self._lines = []
        self._depth = 0
        position = dict(self.position)
        self._variables = self._variables.new_child()
        yield
        into[key] = "\n".join(self._lines)
        self._lines = lines
        self._depth = depth
        self._variables = self._variables.parents
        self.position = position

    def assign(self, kind: str, text: str) -> str:
        """A variable holding `text`; the same one if that is in scope already."""
        key = f"{kind} {text}"
        if key not in self._variables:
            self._count += 1
            self._variables[key] = f"v{self._count}"
            self.line(f"{kind} v{self._count} = {text};")
        return self._variables[key]

    def finish(self, family: str, global_size: Sequence[int], local_size: Sequence[int], helpers: str = "") -> Kernel:
        declarations, body = ",\n    ".join(self._declarations), "\n".join(self._lines)
        # Knowing its group, a compiler leaves a kernel few enough registers for it.
        group = f"__attribute__((reqd_work_group_size({local_size[0]}, 1, 1)))\n" if family == "gpu" else ""
        text = f"{helpers}{group}kernel void KERNEL(\n    {declarations}\n) {{\n{body}\n}}\n"
        source = KernelSource(text, prelude(family), self.task.title)
        source = outlined(source) if family == "cpu" else source
        return Kernel(source, self._arguments, tuple(global_size), tuple(local_size))

    # Expressions

    def offset(self, access: Access, dimensions: Sequence[Dimension] | None = None) -> str:
        """The affine part of an address: all of it, or only the terms of some dimensions."""
        name = f"a{self._accesses.index(access)}"
        terms = (
            [self.number(f"{name}_start", access.offset)] if dimensions is None and not same(access.offset, 0) else []
        )
        for dimension in self.position if dimensions is None else dimensions:
            if access.strides[dimension.axis]:
                terms.append(f"{self.position[dimension]} * {self.stride(access, dimension)}".removesuffix(" * 1"))
        return " + ".join(terms) or "0"

    def address(self, access: Access, value: Callable[[Expression], str]) -> str:
        bounded = zip(access.indices, self.bounds(access), strict=True)
        return self.offset(access) + "".join(
            f" + CLAMP({value(x.value)}, {last}) * {step}" for x, (last, step) in bounded
        )

    def stride(self, access: Access, dimension: Dimension) -> str:
        stride = access.strides[dimension.axis]
        if stride == 1 or (abs(stride) <= SMALL and dimension in self.innermost):
            return str(stride)
        return self.number(f"a{self._accesses.index(access)}_{dimension.name}", stride)

    def read(self, memory: Memory, address: str) -> str:
        pointer = self.pointer(memory)
        if memory.dtype in NARROW:
            return narrow.decoded(f"{pointer}[{address}]", memory.dtype)
        return f"load_half({address}, {pointer})" if memory.dtype == np.float16 else f"{pointer}[{address}]"

    def value(self, root: Expression) -> str:
        """Write the lines that compute an expression at the current position; returns its variable."""
        done = dict(self.results)

        def visit(expression: Expression) -> str:
            if expression not in done:
                done[expression] = compute(expression)
            return done[expression]

        def compute(expression: Expression) -> str:
            if isinstance(expression, Scalar):
                return self.scalar(expression, expression.value, expression.dtype)
            if isinstance(expression, Apply):
                operands = [visit(part) for part in expression.operands]
                source = expression.operands[-1].dtype
                text = functions.render(expression.function, operands, source, expression.dtype)
            else:
                assert isinstance(expression, Access)
                text = self.address(expression, visit)
                if expression.memory is not None:
                    text = self.read(expression.memory, text)
            return self.assign(functions.register_type(expression.dtype), text)

        return visit(root)

    def store(self) -> str:
        """Write the lines that compute the task's value here; returns the statement that stores it."""
        target = self.task.target
        assert target.memory is not None
        value = self.value(self.task.value)
        address = self.offset(target)
        conditions = []
        for index, (last, stride) in zip(target.indices, self.bounds(target), strict=True):
            place = self.value(index.value)
            conditions.append(f"{place} >= 0 && {place} <= {last}")
            address += f" + (int){place} * {stride}"
        pointer = self.pointer(target.memory)
        if target.memory.dtype in NARROW:
            value = narrow.encoded(value, target.memory.dtype)
        half = target.memory.dtype == np.float16
        statement = f"store_half({value}, {address}, {pointer});" if half else f"{pointer}[{address}] = {value};"
        return f"if ({' && '.join(conditions)}) {statement}" if conditions else statement

    def start_of(self, reduction: Reduction) -> str:
        return self.scalar(reduction, neutral(reduction.function, reduction.dtype), reduction.dtype)

    def combine(self, reduction: Reduction, total: str, operand: str) -> None:
        self.line(
            f"{total} = {functions.render(reduction.function, [operand, total], reduction.dtype, reduction.dtype)};"
        )

    def bounds(self, access: Access) -> Iterator[tuple[str, str]]:
        """The last place and the stride of each computed index."""
        for number, index in enumerate(access.indices):
            name = f"a{self._accesses.index(access)}_index{number}"
            stride = "1" if index.stride == 1 else self.number(f"{name}_stride", index.stride)
            yield self.number(f"{name}_last", index.size - 1), stride
