"""Operators that give a tensor with some of its elements replaced or added to."""

import math
from typing import Literal

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.elementwise import modulo
from clflow.ops.onnx.selection import element_places, slice_places
from clflow.ops.primitives.affine import dense_strides
from clflow.ops.primitives.indexing import Places, require, scatter
from clflow.ops.primitives.lazy import BOOL, INT32, INT64, Lazy, arange, full
from clflow.ops.primitives.scan_sort import accumulate
from clflow.ops.primitives.types import TEXT

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

_FUNCTIONS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _updated(data: Lazy, places: Places, updates: Lazy, whole: int, reduction: Reduction) -> Lazy:
    """The last `whole` axes of `updates` are those of `data`."""
    if reduction == "none":
        return scatter(updates, places, data.shape, onto=data)
    if data.dtype == TEXT or (data.dtype, reduction) == (BOOL, "mean"):
        raise OpError(f'"{reduction}" is not defined for {data}', "reduction")
    leading = data.shape[: data.rank - whole]
    columns = math.prod(data.shape[data.rank - whole :])
    targets = full((*updates.shape[: updates.rank - whole], *[1] * whole), 0, INT32)
    for place, stride in zip(places, dense_strides(leading), strict=False):
        along = place if isinstance(place, Lazy) else arange(updates.shape[place]).along(place, updates.rank)
        targets = targets + along.cast(INT32) * stride
    targets = targets.reshape([targets.size])
    matrix, rows = data.reshape([math.prod(leading), columns]), updates.reshape([targets.size, columns])
    if reduction != "mean":
        function = "maximum" if (data.dtype, reduction) == (BOOL, "add") else _FUNCTIONS[reduction]
        return accumulate(matrix, targets, rows, function).reshape(data.shape)
    wide = matrix.widened().dtype if data.is_float or data.dtype.itemsize == 8 else INT64
    total = accumulate(matrix.cast(wide), targets, rows.cast(wide), "add")
    counts = accumulate(full((matrix.shape[0], 1), 1, wide), targets, full((targets.size, 1), 1, wide), "add")
    floored = total if data.is_float else total - modulo(total, counts, fmod=0)
    return (floored / counts).cast(data.dtype).reshape(data.shape)


def _require_shape(updates: Lazy, shape: tuple[int, ...]) -> None:
    if updates.shape != shape:
        raise OpError(f"the updates should be {describe_shape(shape)}, not {describe_shape(updates.shape)}", "updates")


@onnx_op("Scatter")
@onnx_op("ScatterElements")
def scatter_elements(data: Lazy, indices: Lazy, updates: Lazy, *, axis: int, reduction: Reduction = "none") -> Lazy:
    _require_shape(updates, indices.shape)
    return _updated(data, element_places(data, indices, axis), updates, 0, reduction)


@onnx_op("ScatterND")
def scatter_slices(data: Lazy, indices: Lazy, updates: Lazy, *, reduction: Reduction = "none") -> Lazy:
    places, shape = slice_places(data, indices)
    _require_shape(updates, shape)
    return _updated(data, places, updates, data.rank - indices.shape[-1], reduction)


@onnx_op("TensorScatter")
def update_cache(
    cache: Lazy, update: Lazy, starts: Lazy | None, *, axis: int, mode: Literal["linear", "circular"]
) -> Lazy:
    axis = cache.axis(axis)
    room = cache.shape[axis]
    if axis == 0 or update.rank != cache.rank or update.resized(axis, room) != cache.shape or update.shape[axis] > room:
        raise OpError(f"an update of {describe_shape(update.shape)} does not fit {describe_shape(cache.shape)}")
    steps = arange(update.shape[axis]).cast(INT64).along(axis, cache.rank)
    if starts is not None:
        steps = steps + starts.reshape(cache.shape[:1]).along(0, cache.rank)
    if mode == "circular":
        steps = modulo(steps, steps.like(room), fmod=0)
    else:
        require((steps >= 0) & (steps < room), "the update reaches outside the cache's {} places", room)
    return scatter(update, [steps if each == axis else each for each in range(cache.rank)], cache.shape, onto=cache)
