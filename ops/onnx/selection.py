"""Operators that pick elements by index or by value."""

import math
import operator

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives import indexing
from clflow.ops.primitives.affine import dense_strides
from clflow.ops.primitives.evaluate import evaluate, integers, number, value
from clflow.ops.primitives.indexing import checked_indices, require, take
from clflow.ops.primitives.lazy import BOOL, INT32, INT64, DType, Lazy, arange, constant, full
from clflow.ops.primitives.scan_sort import argsort, argsort_keys, cumulative, equal_keys, true_places
from clflow.ops.primitives.types import TEXT


def element_places(data: Lazy, indices: Lazy, axis: int) -> list[int | Lazy]:
    """Where indices along one axis point, as in GatherElements."""
    axis = data.axis(axis)
    if indices.rank != data.rank or any(map(operator.gt, indices.resized(axis, 0), data.shape)):
        raise OpError(f"indices of {describe_shape(indices.shape)} do not fit data of {describe_shape(data.shape)}")
    return [checked_indices(indices, data.shape[axis]) if each == axis else each for each in range(data.rank)]


def slice_places(data: Lazy, indices: Lazy, batch: int = 0) -> tuple[list[int | Lazy], tuple[int, ...]]:
    """Where rows of coordinates point, as in GatherND, and the shape of what they pick."""
    fits = 0 <= batch < indices.rank and indices.shape[:batch] == data.shape[:batch]
    if not fits or batch + indices.shape[-1] > data.rank:
        raise OpError(f"indices of {describe_shape(indices.shape)} do not fit data of {describe_shape(data.shape)}")
    count = indices.shape[-1]
    shape = (*indices.shape[:-1], *data.shape[batch + count :])
    picked = [checked_indices(indices.at(-1, n), data.shape[batch + n]).along(0, len(shape)) for n in range(count)]
    return [*range(batch), *picked, *range(indices.rank - 1, len(shape))], shape


@onnx_op("Gather")
def gather(data: Lazy, indices: Lazy, *, axis: int) -> Lazy:
    axis = data.axis(axis)
    return take(data, axis, checked_indices(indices, data.shape[axis]))


@onnx_op("GatherElements")
def gather_elements(data: Lazy, indices: Lazy, *, axis: int) -> Lazy:
    return indexing.gather(data, element_places(data, indices, axis), indices.shape)


@onnx_op("GatherND")
def gather_slices(data: Lazy, indices: Lazy, *, batch_dims: int = 0) -> Lazy:
    return indexing.gather(data, *slice_places(data, indices, batch_dims))


@onnx_op("NonZero")
def non_zero(x: Lazy) -> Lazy:
    flat = true_places(constant(evaluate(x) != "") if x.dtype == TEXT else x.cast(BOOL))
    if flat.size == 0 or x.rank == 0:
        return full((x.rank, flat.size), 0, INT64)
    rows = [(flat / stride).apply("fmod", size) for stride, size in zip(dense_strides(x.shape), x.shape, strict=True)]
    return indexing.stack([row.cast(INT64) for row in rows], 0)


@onnx_op("Compress")
def compress(data: Lazy, condition: Lazy, *, axis: int | None = None) -> Lazy:
    data, axis = (data.reshape([data.size]), 0) if axis is None else (data, data.axis(axis))
    return _take_rows(data, axis, true_places(condition.reshape([condition.size]).slice(0, 0, data.shape[axis])))


def _take_rows(data: Lazy, axis: int, places: Lazy) -> Lazy:
    return take(data, axis, constant(value(places)) if data.dtype == TEXT else places)


@onnx_op("TopK")
def top_k(x: Lazy, k: Lazy | int, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Lazy, Lazy]:
    axis = x.axis(axis)
    count = number(k) if isinstance(k, Lazy) else k
    if not 0 <= count <= x.shape[axis]:
        raise OpError(f"cannot take {count} along axis {axis} of {describe_shape(x.shape)}", "K")
    indices = argsort(x, axis, descending=bool(largest)).slice(axis, 0, count)
    places = [indices if each == axis else each for each in range(x.rank)]
    return indexing.gather(x, places, indices.shape), indices.cast(INT64)


@onnx_op("Unique")
def unique(x: Lazy, *, sorted: int, axis: int | None = None) -> tuple[Lazy, Lazy, Lazy, Lazy]:
    x, axis = (x.reshape([x.size]), 0) if axis is None else (x, x.axis(axis))
    length = x.shape[axis]
    keys = constant(np.unique(evaluate(x), return_inverse=True)[1].reshape(x.shape)) if x.dtype == TEXT else x
    keys = keys.move_axis(axis, 0).reshape([length, math.prod(x.resized(axis, 1))])
    order = argsort_keys(keys)
    here, before = (take(keys, 0, take(order, 0, arange(length) - back)) for back in (0, 1))
    opens = ~equal_keys(here, before) | arange(length).equal(0)
    starts = true_places(opens)
    first = take(order, 0, starts)  # since the sort is stable
    counts = indexing.pad(starts.slice(0, 1), {0: (0, min(1, length))}, fill=length) - starts
    inverse = indexing.scatter(cumulative(opens.cast(INT32), 0) - 1, [order], [length])
    if not sorted:
        by_first = argsort(first, 0)
        first, counts = take(first, 0, by_first), take(counts, 0, by_first)
        inverse = take(indexing.scatter(arange(first.size), [by_first], first.shape), 0, inverse)
    return _take_rows(x, axis, first), first.cast(INT64), inverse.cast(INT64), counts.cast(INT64)


@onnx_op("OneHot")
def one_hot(indices: Lazy, depth: Lazy, values: Lazy, *, axis: int) -> Lazy:
    count = integers(depth.reshape([1]))[0]
    values = values.reshape([2])
    if count < 0:
        raise OpError(f"the depth cannot be negative: {count}", "depth")
    places = indices.cast(INT64).along(0, indices.rank + 1).move_axis(-1, axis)
    classes = arange(count).cast(INT64).along(places.axis(axis), places.rank)
    return (places < 0).where(places + count, places).equal(classes).where(values.at(0, 1), values.at(0, 0))


@onnx_op("ReverseSequence")
def reverse_sequence(x: Lazy, lengths: Lazy, *, batch_axis: int, time_axis: int) -> Lazy:
    batch, time = x.axis(batch_axis), x.axis(time_axis)
    lengths = lengths.reshape([x.shape[batch]]).along(batch, x.rank)
    require((lengths >= 0) & (lengths <= x.shape[time]), "a length is outside the range 0 to {}", x.shape[time])
    steps = arange(x.shape[time]).cast(lengths.dtype).along(time, x.rank)
    turned = (steps < lengths).where(lengths - 1 - steps, steps)
    return indexing.gather(x, [turned if axis == time else axis for axis in range(x.rank)], x.shape)


def _diagonals(x: Lazy) -> Lazy:
    """Which diagonal each element of its last two axes is on."""
    return (arange(x.shape[x.axis(-1)]) - arange(x.shape[x.axis(-2)]).along(0, 2)).cast(INT64)


@onnx_op("Trilu")
def triangle(x: Lazy, k: Lazy | None, *, upper: int) -> Lazy:
    edge = 0 if k is None else k.reshape(())
    return (_diagonals(x) >= edge if upper else _diagonals(x) <= edge).where(x, 0)


@onnx_op("EyeLike")
def eye_like(x: Lazy, *, k: int, dtype: DType | None = None) -> Lazy:
    if x.rank != 2:
        raise OpError(f"expected a matrix, not {describe_shape(x.shape)}", "input")
    return _diagonals(x).equal(k).cast(x.dtype if dtype is None else dtype)
