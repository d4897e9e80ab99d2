"""Reduce over axes, and contract two tensors: matmul and convolution are both contractions."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from clflow.ops.primitives.kinds import Contract, Reduce
from clflow.ops.primitives.lazy import DType, Lazy, full
from clflow.ops.primitives.types import NARROW, computing

# A longer reduction goes in stages: that keeps float sums accurate, and gives every core a share.
LONGEST = 1 << 15
_STAGE = 1 << 12
_FEWEST_TILED_COLUMNS = 4


def neutral(function: str, dtype: DType) -> Any:
    """The result of reducing nothing."""
    dtype = computing(dtype)
    if function in ("add", "multiply"):
        return dtype.type(function == "multiply")
    if dtype.kind == "b":
        return np.bool(function == "minimum")
    if dtype.kind == "f":
        return dtype.type(np.inf if function == "minimum" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if function == "minimum" else np.iinfo(dtype).min)


def reduce(source: Lazy, function: str, axes: Iterable[int] | None = None, *, keep: bool = True) -> Lazy:
    """Combine with add, multiply, maximum or minimum along `axes`, or all of them."""
    chosen = set(range(source.rank) if axes is None else map(source.axis, axes))
    result = _reduce(source, function, tuple(sorted(axis for axis in chosen if source.shape[axis] != 1)))
    if keep:
        return result
    return result.reshape([size for axis, size in enumerate(source.shape) if axis not in chosen])


def mean(source: Lazy, axes: Iterable[int], *, keep: bool = True) -> Lazy:
    axes = set(map(source.axis, axes))
    total = reduce(source.widened(), "add", axes, keep=keep)
    return (total / math.prod(source.shape[axis] for axis in axes)).cast(source.dtype)


def _reduce(source: Lazy, function: str, axes: tuple[int, ...]) -> Lazy:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    if not axes:
        return source
    if source.size == 0:
        return full(shape, neutral(function, source.dtype), source.dtype)
    if math.prod(source.shape[axis] for axis in axes) <= LONGEST:
        return Lazy(Reduce(function, axes), [source], source.dtype, shape)
    if source.dtype != computing(source.dtype):  # the stages would be rounded
        return _reduce(source.widened(), function, axes).cast(source.dtype)
    if len(axes) > 1:
        return _reduce(_reduce(source, function, axes[1:]), function, axes[:1])
    whole = source.shape[axes[0]] // _STAGE * _STAGE
    stages = reduce(source.windows(axes[0], _STAGE, stride=_STAGE), function, [-1], keep=False)
    rest = reduce(source.slice(axes[0], whole), function, axes)
    return reduce(stages, function, axes).apply(function, rest)


def contract(left: Lazy, right: Lazy, batch: int, depth: int) -> Lazy:
    """[batch..., rows..., depth...] × [batch..., depth..., column] → [batch..., rows..., column]."""
    outer, columns = left.rank - depth, right.shape[-1]
    shape = (*left.shape[:outer], columns)
    if left.like(right).size == 0 or left.size == 0:
        return full(shape, 0, left.dtype)
    if left.dtype in NARROW:
        return contract(left.widened(), right.widened(), batch, depth).cast(left.dtype)
    if left.dtype in (np.float32, np.float16) and columns >= _FEWEST_TILED_COLUMNS:
        return Lazy(Contract(batch, depth), [left, right], left.dtype, shape)
    spread = right.reshape((*right.shape[:batch], *(1,) * (outer - batch), *right.shape[batch:]))
    return reduce(left.reshape((*left.shape, 1)) * spread, "add", range(outer, left.rank), keep=False)
