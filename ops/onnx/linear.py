"""Matrix products, and the determinant."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import INT32, Lazy, constant, full
from clflow.ops.primitives.raw import copying, launch_all
from clflow.ops.primitives.reduction import contract
from clflow.ops.primitives.shapes import broadcast_shapes
from clflow.ops.primitives.tracer import Loop, Turn, tracer

_HERE = Path(__file__).parent
_SMALL_MATRIX = 48  # the side up to which one work-item finds a determinant
_MEDIUM_MATRIX = 192  # the same on a CPU; other devices need no loop up to it
_COLUMNS = 32  # that are eliminated from a larger one in a turn, which also costs a copy of it


@onnx_op("MatMul")
def matmul(a: Lazy, b: Lazy) -> Lazy:
    if 0 in (a.rank, b.rank) or a.shape[-1] != b.shape[max(-2, -b.rank)]:
        raise OpError(f"shapes {describe_shape(a.shape)} and {describe_shape(b.shape)} cannot be multiplied")
    if b.rank == 1:
        return contract(a, b.along(0, 2), batch=0, depth=1).reshape(a.shape[:-1])
    if b.rank == 2:
        return contract(a, b, batch=0, depth=1)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows = a.shape[-2:-1]
    return contract(a.expand((*batch, *rows, a.shape[-1])), b.expand((*batch, *b.shape[-2:])), len(batch), depth=1)


@onnx_op("Gemm")
def gemm(a: Lazy, b: Lazy, c: Lazy | None, *, alpha: float, beta: float, trans_a: int, trans_b: int) -> Lazy:
    if b.rank != 2:
        raise OpError(f"B must be a matrix, not {describe_shape(b.shape)}", "B")
    a = a.move_axis(-2, -1) if trans_a and a.rank > 1 else a
    y = _scaled(matmul(a, b.permute([1, 0]) if trans_b else b), alpha)
    return y if c is None or beta == 0 else y + _scaled(c, beta).expand(y.shape)


def _scaled(x: Lazy, factor: float) -> Lazy:
    if not x.is_float and not factor.is_integer():
        raise OpError(f"{x.dtype} cannot be scaled by {factor}; convert it with Cast")
    return x if factor == 1 else x * factor


@onnx_op("Det")
def determinant(x: Lazy) -> Lazy:
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise OpError(f"expected square matrices, not {describe_shape(x.shape)}", "X")
    if x.size == 0:
        return full(x.shape[:-2], 1, x.dtype)
    size = x.shape[-1]
    values = x.widened()
    if size <= _SMALL_MATRIX:
        return eliminated_whole(values).cast(x.dtype)
    state: Sequence[Lazy] = [full(x.shape[:-2], 1, values.dtype), values]
    if size > _MEDIUM_MATRIX:

        def step(turn: Lazy, state: Sequence[Any]) -> Turn:
            first = turn.cast(INT32) * _COLUMNS
            return Turn(_eliminated(state, first), [], first + _COLUMNS < size)

        state = tracer().repeat(Loop(step, state, [], None, 0)).state
        return state[0].cast(x.dtype)
    for first in range(0, _MEDIUM_MATRIX, _COLUMNS):
        if first < size:
            state = _eliminated(state, constant(first, INT32))
    return composite("determinant", state[0], [values]).cast(x.dtype)


def eliminated_whole(matrices: Lazy) -> Lazy:
    """Their determinants, by a work-item for each."""
    kernel = TemplateLaunch(_HERE / "determinant.cl", math.prod(matrices.shape[:-2]), matrices.shape[-1:])
    forms = [(matrices.dtype, matrices.shape[:-2]), (matrices.dtype, matrices.shape)]
    return launch_all([kernel], [matrices], forms)[0]


def _eliminated(state: Sequence[Lazy], first: Lazy) -> list[Lazy]:
    """The products of the pivots, and the matrices, after some more columns from the `first`."""
    products, matrices = state
    size = matrices.shape[-1]
    forms = [(each.dtype, each.shape) for each in state]
    launches = [copying(place, 2 + place, form) for place, form in enumerate(forms)]
    for column in range(_COLUMNS):
        launches += [
            TemplateLaunch(_HERE / "determinant_pivot.cl", products.size, (size, column), "coarse", buffers=(0, 1, 4)),
            TemplateLaunch(_HERE / "determinant_rows.cl", products.size * size, (size, column), buffers=(1, 4)),
        ]
    return launch_all(launches, [*state, first], forms)
