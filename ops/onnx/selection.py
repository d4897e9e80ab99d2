"""Operators that pick elements by index or by value."""

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives import indexing
from clflow.ops.primitives.affine import dense_strides
from clflow.ops.primitives.evaluate import integers, value
from clflow.ops.primitives.lazy import BOOL, INT32, INT64, Lazy, arange, full
from clflow.ops.primitives.ordering import argsort, cumulative_sum
from clflow.ops.primitives.reduction import reduce
from clflow.ops.registry import onnx_op


def _take_along(data: Lazy, indices: Lazy, axis: int) -> Lazy:
    return indexing.gather(data, [indices if each == axis else each for each in range(data.rank)], indices.shape)


@onnx_op("Gather")
def gather(data: Lazy, indices: Lazy, *, axis: int) -> Lazy:
    axis = data.axis(axis)
    return indexing.take(data, axis, indexing.checked_indices(indices, data.shape[axis]))


@onnx_op("GatherElements")
def gather_elements(data: Lazy, indices: Lazy, *, axis: int) -> Lazy:
    axis = data.axis(axis)
    if indices.rank != data.rank or any(map(int.__gt__, indices.resized(axis, 0), data.shape)):
        raise OpError(f"indices of {describe_shape(indices.shape)} do not fit data of {describe_shape(data.shape)}")
    return _take_along(data, indexing.checked_indices(indices, data.shape[axis]), axis)


@onnx_op("NonZero")
def non_zero(x: Lazy) -> Lazy:
    found = x.cast(BOOL).reshape([x.size])
    count = int(value(reduce(found.cast(INT32), "add", keep=False)))
    if count == 0 or x.rank == 0:
        return full((x.rank, count), 0, INT64)
    flat = indexing.scatter(arange(x.size), [found.where(cumulative_sum(found.cast(INT32), 0) - 1, -1)], [count])
    rows = [(flat / stride).apply("fmod", size) for stride, size in zip(dense_strides(x.shape), x.shape, strict=True)]
    return indexing.concatenate([row.cast(INT64).along(1, 2) for row in rows], 0)


@onnx_op("TopK")
def top_k(x: Lazy, k: Lazy | int, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Lazy, Lazy]:
    axis, count = x.axis(axis), k if isinstance(k, int) else integers(k.reshape([1]))[0]
    if not 0 <= count <= x.shape[axis]:
        raise OpError(f"cannot take {count} along axis {axis} of {describe_shape(x.shape)}", "K")
    indices = argsort(x, axis, descending=bool(largest)).slice(axis, 0, count)
    return _take_along(x, indices, axis), indices.cast(INT64)
