"""Work out small tensors that follow from free sizes, as a model's shape arithmetic does, without pinning them."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clflow.ops.primitives import affine
from clflow.ops.primitives.affine import Affine, Shape
from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.kinds import Gather, Map, Reduce, Reshape, Scatter, SizeValue, View, Write
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64, Lazy
from clflow.ops.primitives.sizes.assumptions import assumed
from clflow.ops.primitives.sizes.size import derived, is_free, simplified

MOST_ITEMS = 64
DTYPES = (BOOL, INT32, INT64, FLOAT32, np.dtype(np.float64))

Items = list[Any]  # row-major; a bool is 0 or 1


def _truncated_quotient(dividend: int, divisor: int) -> int:
    if divisor == 0:
        return 0
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


# Those that compare or choose do so under a guard, which keeps the sizes that follow simple.
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _truncated_quotient,
    "fmod": lambda left, right: left - _truncated_quotient(left, right) * right if right else 0,
    "negative": operator.neg,
    "absolute": abs,
    "maximum": max,
    "minimum": min,
    "equal": lambda left, right: int(left == right),
    "less": lambda left, right: int(left < right),
    "less_equal": lambda left, right: int(left <= right),
    "cast": lambda number: number,
}
_UNGUARDED = ("add", "subtract", "multiply", "negative", "cast")


def items_of(root: Lazy, leaf: Callable[[Lazy], Items | None]) -> Items | None:
    """None if it is made of anything large, or of a leaf for which `leaf` gives None."""
    memo = assumed().memo
    order = ancestry([root], stop=lambda tensor: tensor in memo or _is_leaf(tensor) or not is_small(tensor))
    for tensor in order:
        if tensor not in memo:
            if not is_small(tensor):
                return None
            found = leaf(tensor) if _is_leaf(tensor) else _computed(tensor, [memo[each] for each in tensor.sources])
            if found is None:
                return None
            memo[tensor] = found
    return list(map(simplified, memo[root]))


def is_small(tensor: Lazy) -> bool:
    return tensor.dtype in DTYPES and not any(map(is_free, tensor.shape)) and simplified(tensor.size) <= MOST_ITEMS


def _is_leaf(tensor: Lazy) -> bool:
    if isinstance(tensor.primitive, Write | SizeValue):
        return False
    return tensor.is_constant or not isinstance(tensor.primitive, View | Reshape | Map | Gather | Reduce | Scatter)


def _computed(tensor: Lazy, sources: Sequence[Items]) -> Items:
    match tensor.primitive:
        case SizeValue(value):
            return [value]
        case View(mapping):
            return [sources[0][_flat(place, tensor.sources[0])] for place in _places(mapping, tensor)]
        case Map(function):
            return [_applied(function, tensor, operands) for operands in zip(*sources, strict=True)]
        case Gather(mapping, axes):
            places = _places(mapping, tensor)
            for axis, indices in zip(axes, sources[1:], strict=True):
                for place, index in zip(places, indices, strict=True):
                    place[axis] = max(0, min(index, tensor.sources[0].shape[axis] - 1))
            return [sources[0][_flat(place, tensor.sources[0])] for place in places]
        case Reduce(function, _):
            groups: list[Items] = [[] for _ in range(tensor.size)]
            kept = affine.identity(tensor.shape)
            for place, item in zip(_places(kept, tensor.sources[0]), sources[0], strict=True):
                groups[_flat(place, tensor)].append(item)
            return [functools.reduce(lambda *pair: _applied(function, tensor, pair), group) for group in groups]
        case Scatter():
            return _scattered(tensor)
    return sources[0]  # a Reshape or a Write


def _scattered(tensor: Lazy) -> Items:
    memo = assumed().memo
    result: Items = [0] * int(tensor.size)
    for write in tensor.sources:
        assert isinstance(write.primitive, Write)
        places = _places(write.primitive.mapping, write)
        for axis, indices in zip(write.primitive.axes, write.sources[1:], strict=True):
            for place, index in zip(places, memo[indices], strict=True):
                place[axis] = index
        for place, item in zip(places, memo[write], strict=True):
            if all(0 <= each < size for each, size in zip(place, tensor.shape, strict=True)):
                result[_flat(place, tensor)] = item
    return result


def _places(mapping: Affine, tensor: Lazy) -> list[list[int]]:
    """Where `mapping` takes each of a tensor's positions."""
    return [
        [offset + sum(step * position[axis] for axis, step in terms) for offset, terms in mapping]
        for position in itertools.product(*map(range, tensor.shape))
    ]


def _flat(place: Sequence[int], tensor: Lazy) -> int:
    strides: Shape = affine.dense_strides(tensor.shape)
    return int(sum(map(math.prod, zip(place, strides, strict=True))))


def _applied(function: str, tensor: Lazy, operands: Sequence[Any]) -> Any:
    source, result = tensor.sources[-1].dtype, tensor.dtype
    if function == "where":
        return operands[1] if operands[0] else operands[2]
    known = _UNGUARDED if is_exporting() else _ON_INTEGERS
    if source.kind == "i" and result.kind in "bi" and function in known:
        value = _ON_INTEGERS[function](*operands)
        if result == BOOL:
            return int(value != 0)
        if np.iinfo(result).min <= value <= np.iinfo(result).max:
            return value
    value = derived("elementwise", function, source.name, result.name, *operands, whole_number=result.kind != "f")
    return int(value != 0) if result == BOOL else value
