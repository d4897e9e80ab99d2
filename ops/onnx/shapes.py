"""Operators that make constants, or rearrange elements without computing."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives import indexing
from clflow.ops.primitives.evaluate import integers, number
from clflow.ops.primitives.indexing import Border
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, arange, constant, full
from clflow.ops.primitives.shapes import broadcast_shapes
from clflow.ops.primitives.sizes.size import value_of
from clflow.ops.primitives.types import TEXT

_MOST_PARTS = 100_000

Integers = Lazy | Sequence[int]


def sizes_of(sizes: Integers) -> tuple[int, ...]:
    found = tuple(integers(sizes))
    if any(size < 0 for size in found):
        raise OpError(f"sizes cannot be negative: {describe_shape(found)}")
    return found


def _one_per_axis(name: str, found: Sequence[int], axes: int) -> Sequence[int]:
    if len(found) != axes:
        raise OpError(f"{name} needs {axes} values, not {describe_shape(found)}", name)
    return found


@onnx_op("Constant")
def constant_(
    *,
    value: NDArray[Any] | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
    value_string: str | None = None,
    value_strings: list[str] | None = None,
) -> Lazy:
    forms = [
        (value, None),
        (value_float, FLOAT32),
        (value_floats, FLOAT32),
        (value_int, INT64),
        (value_ints, INT64),
        (value_string, TEXT),
        (value_strings, TEXT),
    ]
    given = [constant(values, dtype) for values, dtype in forms if values is not None]
    if len(given) != 1:
        raise OpError("give exactly one value")
    return given[0]


@onnx_op("ConstantOfShape")
def constant_of_shape(shape: Lazy, *, value: NDArray[Any] | None = None) -> Lazy:
    return constant(np.float32(0) if value is None else value).reshape(()).expand(sizes_of(shape))


@onnx_op("Range")
def range_(start: Lazy, limit: Lazy, delta: Lazy, *, stash_type: int = 1) -> Lazy:
    first, last, step = (number(bound.widened()) for bound in (start, limit, delta))
    if step == 0 or not math.isfinite(value_of((last - first) / step)):
        raise OpError(f"steps of {step} never get from {first} to {last}")
    count = math.ceil((last - first) / step) if start.is_float else -((first - last) // step)
    counts = arange(max(0, count)).cast(start.widened().dtype)
    return (counts * counts.like(step) + counts.like(first)).cast(start.dtype)


@onnx_op("Shape")
def shape_(data: Lazy, *, start: int = 0, end: int | None = None) -> Lazy:
    return indexing.listed(data.shape[start:end], INT64)


@onnx_op("Size")
def size_(data: Lazy) -> Lazy:
    return full((), data.size, INT64)


@onnx_op("Reshape")
def reshape(data: Lazy, shape: Integers, *, allowzero: int = 0) -> Lazy:
    wanted = integers(shape)
    sizes = [
        data.shape[axis] if size == 0 and not allowzero and axis < data.rank else size
        for axis, size in enumerate(wanted)
    ]
    others = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and others > 0 and data.size % others == 0:
        sizes[sizes.index(-1)] = data.size // others
    return data.reshape(sizes)


@onnx_op("Flatten")
def flatten(data: Lazy, *, axis: int) -> Lazy:
    axis = axis if axis == data.rank else data.axis(axis)
    return data.reshape((math.prod(data.shape[:axis]), math.prod(data.shape[axis:])))


@onnx_op("Squeeze")
def squeeze(data: Lazy, axes: Integers | None = None) -> Lazy:
    ones = {axis for axis, size in enumerate(data.shape) if size == 1}
    dropped = ones if axes is None else set(map(data.axis, integers(axes)))
    if dropped - ones:
        raise OpError(f"axis {min(dropped - ones)} of {describe_shape(data.shape)} does not have size 1")
    return data.reshape([size for axis, size in enumerate(data.shape) if axis not in dropped])


@onnx_op("Unsqueeze")
def unsqueeze(data: Lazy, axes: Integers) -> Lazy:
    given = list(map(int, integers(axes)))
    sizes = iter(data.shape)
    rank = data.rank + len(given)
    added = {axis % rank for axis in given if -rank <= axis < rank}
    if len(added) != len(given):
        raise OpError(f"cannot add the axes {given} to {describe_shape(data.shape)}")
    return data.reshape([1 if axis in added else next(sizes) for axis in range(rank)])


@onnx_op("Transpose")
def transpose(data: Lazy, *, perm: list[int] | None = None) -> Lazy:
    return data.permute(reversed(range(data.rank)) if perm is None else perm)


@onnx_op("Expand")
def expand(data: Lazy, shape: Lazy) -> Lazy:
    return data.expand(broadcast_shapes(data.shape, sizes_of(shape)))


@onnx_op("Tile")
def tile(data: Lazy, repeats: Lazy) -> Lazy:
    pairs = list(zip(_one_per_axis("repeats", sizes_of(repeats), data.rank), data.shape, strict=True))
    spread = data.reshape([part for size in data.shape for part in (1, size)])
    return spread.expand(list(itertools.chain(*pairs))).reshape([count * size for count, size in pairs])


@onnx_op("Slice")
def slice_(
    data: Lazy, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Integers | None = None
) -> Lazy:
    count = len(integers(starts))
    bounds = {
        "axes": range(count) if axes is None else axes,
        "ends": ends,
        "steps": [1] * count if steps is None else steps,
    }
    lists = [_one_per_axis(name, integers(given), count) for name, given in bounds.items()]
    for start, axis, end, step in zip(integers(starts), *lists, strict=True):
        if step == 0:
            raise OpError("a step cannot be 0", "steps")
        # Going backwards, ONNX clamps a start before the first element to it; Python gives nothing.
        data = data.slice(axis, max(start, -data.shape[data.axis(axis)]), end, step)
    return data


@onnx_op("Concat")
def concat(*inputs: Lazy, axis: int = 1) -> Lazy:
    return indexing.concatenate(inputs, axis)


def require_few_parts(count: int) -> None:
    if count > _MOST_PARTS:
        raise OpError(f"{count:,} parts are over the limit of {_MOST_PARTS:,}")


@onnx_op("Split")
def split_(
    data: Lazy, split: Integers | None = None, *, axis: int, num_outputs: int | None = None, outputs: int
) -> list[Lazy]:
    size = data.shape[data.axis(axis)]
    count = max(1, num_outputs or outputs)
    require_few_parts(count)
    each = -(-size // count)
    sizes = sizes_of([each] * (count - 1) + [size - each * (count - 1)] if split is None else split)
    require_few_parts(len(sizes))
    if sum(sizes) != size:
        raise OpError(f"parts of {describe_shape(sizes)} do not add up to axis {axis} of {describe_shape(data.shape)}")
    return [data.slice(axis, *bounds) for bounds in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@onnx_op("Pad")
def pad(
    data: Lazy,
    pads: Integers,
    constant_value: Lazy | None = None,
    axes: Lazy | None = None,
    *,
    mode: Border,
    value: float = 0,
) -> Lazy:
    chosen = list(map(data.axis, range(data.rank) if axes is None else integers(axes)))
    amounts = _one_per_axis("pads", integers(pads), 2 * len(chosen))
    added = dict(zip(chosen, zip(amounts, amounts[len(chosen) :], strict=False), strict=True))
    sizes_of([size + sum(added.get(axis, ())) for axis, size in enumerate(data.shape)])
    if mode != "constant":  # a border is made from what is left once negative pads have cut
        for axis, (before, after) in added.items():
            data = data.slice(axis, max(0, -before), after if after < 0 else None)
            added[axis] = (max(0, before), max(0, after))
    fill = constant("", TEXT) if data.dtype == TEXT else value
    return indexing.pad(data, added, mode, fill if constant_value is None else constant_value.reshape(()))


def _blocks(x: Lazy, size: int, divided: Sequence[int], times: int) -> tuple[int, ...]:
    if x.rank != 4 or size < 1 or any(x.shape[axis] % size**times for axis in divided):
        raise OpError(f"{describe_shape(x.shape)} does not divide into blocks of {size} × {size}")
    return x.shape


@onnx_op("DepthToSpace")
def depth_to_space(x: Lazy, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Lazy:
    batch, depth, height, width = _blocks(x, blocksize, [1], 2)
    channels = depth // blocksize**2
    if mode == "DCR":
        blocks = x.split(1, blocksize, blocksize, channels).move_axis(3, 1)
    else:
        blocks = x.split(1, channels, blocksize, blocksize)
    return blocks.permute([0, 1, 4, 2, 5, 3]).reshape((batch, channels, height * blocksize, width * blocksize))


@onnx_op("SpaceToDepth")
def space_to_depth(x: Lazy, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Lazy:
    batch, channels, height, width = _blocks(x, blocksize, [2, 3], 1)
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape((batch, channels, rows, blocksize, columns, blocksize))
    order = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    return blocks.permute(order).reshape((batch, channels * blocksize**2, rows, columns))
