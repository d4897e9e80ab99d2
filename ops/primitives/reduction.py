"""Reduce over axes, and contract two tensors: matmul and convolution are both contractions."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.kinds import Contract, Reduce
from clflow.ops.primitives.lazy import INT64, DType, Lazy, full
from clflow.ops.primitives.scope import full_precision
from clflow.ops.primitives.sizes.size import greater
from clflow.ops.primitives.types import NARROW, always_rounded, computing

# A longer reduction goes in stages: that keeps float sums accurate, and gives every core a share.
LONGEST = 1 << 15
_STAGE = 1 << 12
FEWEST_TILED_COLUMNS = 4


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
    """No sum overflows on the way. That of integers is exact, and rounded towards zero."""
    axes = set(map(source.axis, axes))
    count = math.prod(source.shape[axis] for axis in axes)
    if source.is_float:
        share = headroom(count)
        with full_precision():  # in float16 the shares could vanish
            shares = source.widened() * share
        return (reduce(shares, "add", axes, keep=keep) / (count * share)).cast(source.dtype)
    if source.dtype.itemsize < 8 or count == 0:
        return (reduce(source.cast(INT64), "add", axes, keep=keep) / count).cast(source.dtype)
    # The halves of 64 bits are summed apart, and divided as in long division. With its sign bit flipped,
    # no value is negative.
    sign = 1 << 63 if source.dtype == INT64 else 0
    bits = source.cast(np.uint64) ^ sign
    high, low = (reduce(half, "add", axes, keep=keep) for half in (bits >> 32, bits & 0xFFFFFFFF))
    rest = (high.apply("fmod", count) << 32) + low
    floor = ((((high / count) << 32) + rest / count) ^ sign).cast(source.dtype)
    return ((floor < 0) & (rest.apply("fmod", count) > 0)).where(floor + 1, floor)


def headroom(count: int) -> float:
    """A factor that keeps a sum of `count` floats finite. It is a power of two, and so rounds nothing."""
    return 0.5 ** greater(0, count - 1).bit_length()


def _reduce(source: Lazy, function: str, axes: tuple[int, ...]) -> Lazy:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    if not axes:
        return source
    if source.size == 0:
        return full(shape, neutral(function, source.dtype), source.dtype)
    is_short = is_exporting() or math.prod(source.shape[axis] for axis in axes) <= LONGEST
    if is_short and not always_rounded(source.dtype):
        return Lazy(Reduce(function, axes), [source], source.dtype, shape)
    if source.dtype != computing(source.dtype):  # the stages, or each step, would be rounded
        return _reduce(source.widened(), function, axes).cast(source.dtype)
    if len(axes) > 1:
        return _reduce(_reduce(source, function, axes[1:]), function, axes[:1])
    whole = source.shape[axes[0]] // _STAGE * _STAGE
    stages = reduce(source.windows(axes[0], _STAGE, stride=_STAGE), function, [-1], keep=False)
    rest = reduce(source.slice(axes[0], whole), function, axes)
    return reduce(stages, function, axes).apply(function, rest)


def contract(left: Lazy, right: Lazy, batch: int, depth: int) -> Lazy:
    """[batch..., rows..., depth...] × [batch..., depth..., column] → [batch..., rows..., column]."""
    outer = left.rank - depth
    columns = right.shape[-1]
    shape = (*left.shape[:outer], columns)
    if left.like(right).size == 0 or left.size == 0:
        return full(shape, 0, left.dtype)
    if left.dtype in NARROW:
        return contract(left.widened(), right.widened(), batch, depth).cast(left.dtype)
    if left.dtype in (np.float32, np.float16) and columns >= FEWEST_TILED_COLUMNS:
        return Lazy(Contract(batch, depth), [left, right], left.dtype, shape)
    return summed_products(left, right, batch, depth)


def summed_products(left: Lazy, right: Lazy, batch: int, depth: int) -> Lazy:
    """`contract`, as a reduction."""
    outer = left.rank - depth
    spread = right.reshape((*right.shape[:batch], *(1,) * (outer - batch), *right.shape[batch:]))
    return reduce(left.reshape((*left.shape, 1)) * spread, "add", range(outer, left.rank), keep=False)
