"""Scan and sort along an axis, as raw kernels that suit any device."""

from collections.abc import Sequence

import numpy as np

from clflow.ops.kernels.templates import filled
from clflow.ops.primitives.indexing import pad, take
from clflow.ops.primitives.kinds import Raw
from clflow.ops.primitives.lazy import FLOAT32, INT32, DType, Lazy, arange
from clflow.ops.primitives.types import c_type

_GROUP = 64
_RUN = 256


def _launch(name: str, dtype: DType, sources: Sequence[Lazy], items: int, *scalars: int) -> Lazy:
    text = filled(name, {"T": c_type(sources[0].dtype)})
    arguments = tuple(map(np.int32, (items, *scalars)))
    raw = Raw(text, arguments, (-(-items // _GROUP) * _GROUP,), (_GROUP,), flops=sources[0].size)
    return Lazy(raw, sources, dtype, sources[0].shape)


def _rows(source: Lazy, axis: int) -> Lazy:
    """The axis moved last, in a type that every device computes in."""
    return source.move_axis(axis, -1).cast(FLOAT32 if source.dtype == np.float16 else source.dtype)


def cumulative_sum(source: Lazy, axis: int) -> Lazy:
    """Sums within short runs, plus the cumulative sum of the runs before."""
    if source.size == 0:
        return source
    rows = _rows(source, axis)
    last, length = rows.rank - 1, rows.shape[-1]
    runs = -(-length // _RUN)
    sums = _launch("scan.cl", rows.dtype, [rows], rows.size // length * runs, length, _RUN)
    if runs > 1:
        before = pad(cumulative_sum(sums.slice(last, _RUN - 1, -1, _RUN), last), {last: (1, 0)})
        sums = sums + take(before, last, arange(length) / _RUN)
    return sums.cast(source.dtype).move_axis(-1, axis)


def argsort(source: Lazy, axis: int, *, descending: bool = False) -> Lazy:
    """The int32 indices of a stable merge sort. NaN counts as the largest value."""
    rows = _rows(source, axis)
    length = rows.shape[-1]
    order = arange(length).expand(rows.shape)
    for level in range((length - 1).bit_length() if source.size else 0):
        order = _launch("merge.cl", INT32, [rows, order], rows.size, length, 1 << level, descending)
    return order.move_axis(-1, axis)
