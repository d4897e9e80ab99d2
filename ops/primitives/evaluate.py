"""Work out, on the host, the values that tracing needs: shape arithmetic and other small constants."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.primitives.affine import Affine, Shape
from clflow.ops.primitives.arithmetic import SOFT, Array, applied, loaded, stored
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.kinds import (
    Composite,
    Contract,
    Gather,
    Index,
    Map,
    Placeholder,
    Raw,
    Reduce,
    Reshape,
    Scatter,
    SizeValue,
    View,
    Write,
)
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.size_arithmetic import is_small, items_of
from clflow.ops.primitives.sizes.assumptions import assumed
from clflow.ops.primitives.sizes.size import Size, is_free, pinned, same, value_of
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import computing

_MOST_VALUES = 1 << 25


def require_small(size: int) -> None:
    if size > _MOST_VALUES:
        raise OpError(f"{size:,} values are over the limit of {_MOST_VALUES:,} for working out sizes and settings")


def value(tensor: Lazy) -> Array:
    """A tensor's values now, which pins any free size in them. If they depend on data, the run so far happens."""
    require_small(tensor.size)
    return evaluate(tensor) if tensor.is_known else tracer().read(tensor)


def items(tensor: Lazy) -> list[Any]:
    """`value` as a flat list, in which free sizes stay free. A count that depends on data becomes one."""
    found = None
    if not tensor.is_constant and is_small(tensor):
        found = items_of(tensor, _given_items) if _is_on_host(tensor) else _read_sizes(tensor)
    return value(tensor).ravel().tolist() if found is None else found


def known_items(tensor: Lazy) -> list[Any] | None:
    """The same where that reads nothing and pins nothing."""
    return items_of(tensor, lambda leaf: _given_items(leaf) if leaf.is_constant else None)


def _is_on_host(tensor: Lazy) -> bool:
    """Whether it follows from sizes and integer scalars that the run was given, such as a rate, with no kernel."""
    for each in ancestry([tensor], stop=lambda each: each.is_known or not is_small(each)):
        is_given = isinstance(each.primitive, Placeholder) and each.dtype.kind == "i" and same(each.size, 1)
        if not (each.is_known or is_given or (each.sources and is_small(each) and type(each.primitive) is not Raw)):
            return False
    return True


def _given_items(leaf: Lazy) -> list[Any] | None:
    if leaf.is_known:
        values = evaluate(leaf).ravel()
        return list((values.astype(int) if values.dtype == bool else values).tolist())
    return _read_sizes(leaf) if isinstance(leaf.primitive, Placeholder) else None


def _read_sizes(tensor: Lazy) -> list[Any] | None:
    if tensor.dtype.kind != "i":
        return None
    memo = assumed().memo
    if tensor not in memo:
        memo[tensor] = tracer().read_sizes(tensor)
    return list(memo[tensor])


def integers(values: Lazy | Sequence[int]) -> list[int]:
    """A list that ONNX passes as an attribute in one opset and as a tensor in another."""
    found: Sequence[Any] = items(values) if isinstance(values, Lazy) else values
    if not all(isinstance(each, Size) or math.isfinite(value_of(each)) for each in found):
        raise OpError("expected whole numbers, not NaN or infinity")
    return [math.trunc(each) if is_free(each) else int(each) for each in found]


def number(tensor: Lazy) -> Any:
    """The value of a tensor that must hold just one."""
    if tensor.size != 1:
        raise OpError(f"expected one value, not {tensor}")
    return items(tensor)[0]


def evaluate(root: Lazy) -> Array:
    """The values of a known tensor, in its dtype."""
    return stored(_unrounded(root), root.dtype)


def fits_its_dtype(tensor: Lazy) -> bool:
    """Whether storing a constant tensor loses nothing. A kernel passes a float16 product on in float32, for one."""
    values = _unrounded(tensor)
    return values.dtype == tensor.dtype or np.array_equal(loaded(evaluate(tensor)), values, equal_nan=True)


def _unrounded(root: Lazy) -> Array:
    """Its values as a kernel has them before it stores them."""
    if root.array is not None:
        return root.array
    found: dict[Lazy, Array] = {}
    with np.errstate(all="ignore"):
        for tensor in ancestry([root], stop=lambda tensor: tensor.array is not None):
            if tensor.array is not None:
                found[tensor] = tensor.array
                continue
            require_small(tensor.size)
            found[tensor] = np.asarray(_compute(tensor, found), object if tensor.dtype == object else None)
            if tensor.is_constant:  # one with free sizes has other values in another run
                tensor.array = found[tensor]
    return found[root]


def _compute(tensor: Lazy, found: Mapping[Lazy, Array]) -> Any:
    sources = [found[source] for source in tensor.sources]
    match tensor.primitive:
        case SizeValue(number):
            return np.array(pinned(number), tensor.dtype)
        case Index():
            return np.arange(int(tensor.size), dtype=tensor.dtype)
        case Reshape() | View(reshapes=True):
            return sources[0].reshape(tensor.shape)
        case View(mapping):
            return np.broadcast_to(sources[0][tuple(_coordinates(mapping, tensor.shape))], tensor.shape)
        case Map(function):
            return applied(function, sources, tensor.sources[-1].dtype, tensor.dtype)
        case Gather(mapping, axes):
            where = _coordinates(mapping, tensor.shape)
            for axis, index in zip(axes, sources[1:], strict=True):
                where[axis] = np.clip(index, 0, sources[0].shape[axis] - 1)
            return np.broadcast_to(sources[0][tuple(where)], tensor.shape)
        case Reduce(function, axes) if function == f"{SOFT}add":
            return sources[0].view(np.float64).sum(axes, keepdims=True).view(tensor.dtype)
        case Reduce(function, axes):
            return getattr(np, function).reduce(loaded(sources[0]), axes, computing(tensor.dtype), keepdims=True)
        case Contract(batch, depth):
            left, right = map(loaded, sources)
            leading = left.shape[:batch]
            inner = math.prod(left.shape[left.ndim - depth :])
            product = left.reshape(*leading, -1, inner) @ right.reshape(*leading, inner, -1)
            return product.reshape(tensor.shape)
        case Write() | Composite():
            return sources[0]
        case Scatter():
            return _scatter(tensor, found)
    raise AssertionError(f"{tensor.primitive} is never constant")


def _scatter(tensor: Lazy, found: Mapping[Lazy, Array]) -> Array:
    result = np.zeros(tensor.shape, computing(tensor.dtype))
    for part in tensor.sources:
        assert isinstance(part.primitive, Write)
        where = _coordinates(part.primitive.mapping, part.shape)
        inside = np.ones(part.shape, bool)
        for axis, index in zip(part.primitive.axes, part.sources[1:], strict=True):
            where[axis] = stored(found[index], index.dtype)
            inside &= (where[axis] >= 0) & (where[axis] < tensor.shape[axis])
        result[tuple(np.broadcast_to(places, part.shape)[inside] for places in where)] = found[part][inside]
    return result


def _coordinates(mapping: Affine, shape: Shape) -> list[Any]:
    grid = np.indices(tuple(map(int, shape)), sparse=True)
    return [offset + sum(step * grid[axis] for axis, step in terms) for offset, terms in mapping]
