"""Work out, on the host, the values that tracing needs: shape arithmetic and other small constants."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.primitives.affine import Affine, Shape
from clflow.ops.primitives.arithmetic import Array, applied, loaded, stored
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.kinds import Contract, Gather, Index, Map, Reduce, Reshape, Scatter, View, Write
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import computing

_MOST_VALUES = 1 << 25


def require_small(size: int) -> None:
    if size > _MOST_VALUES:
        raise OpError(f"{size:,} values are over the limit of {_MOST_VALUES:,} for working out sizes and settings")


def value(tensor: Lazy) -> Array:
    """A tensor's values now. If they depend on the run's data, the run so far is made to happen."""
    require_small(tensor.size)
    return evaluate(tensor) if tensor.is_constant else tracer().read(tensor)


def integers(values: Lazy | Sequence[int]) -> list[int]:
    """A list that ONNX passes as an attribute in one opset and as a tensor in another."""
    items = value(values).ravel().tolist() if isinstance(values, Lazy) else values
    if not all(map(math.isfinite, items)):
        raise OpError("expected whole numbers, not NaN or infinity")
    return list(map(int, items))


def number(tensor: Lazy) -> Any:
    """The value of a tensor that must hold just one."""
    if tensor.size != 1:
        raise OpError(f"expected one value, not {tensor}")
    return value(tensor).item()


def evaluate(root: Lazy) -> Array:
    """The values of a constant tensor, in its dtype."""
    return stored(_unrounded(root), root.dtype)


def fits_its_dtype(tensor: Lazy) -> bool:
    """Whether storing a constant tensor loses nothing. A kernel passes a float16 product on in float32, for one."""
    values = _unrounded(tensor)
    return values.dtype == tensor.dtype or np.array_equal(loaded(evaluate(tensor)), values, equal_nan=True)


def _unrounded(root: Lazy) -> Array:
    """Its values as a kernel has them before it stores them."""
    if root.array is None:
        with np.errstate(all="ignore"):
            for tensor in ancestry([root], stop=lambda tensor: tensor.array is not None):
                if tensor.array is None:
                    require_small(tensor.size)
                    tensor.array = np.asarray(_compute(tensor), object if tensor.dtype == object else None)
    assert root.array is not None
    return root.array


def _compute(tensor: Lazy) -> Any:
    sources = list(map(_unrounded, tensor.sources))
    match tensor.primitive:
        case Index():
            return np.arange(tensor.size, dtype=tensor.dtype)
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
        case Reduce(function, axes):
            return getattr(np, function).reduce(loaded(sources[0]), axes, computing(tensor.dtype), keepdims=True)
        case Contract(batch, depth):
            left, right = map(loaded, sources)
            leading = left.shape[:batch]
            inner = math.prod(left.shape[left.ndim - depth :])
            product = left.reshape(*leading, -1, inner) @ right.reshape(*leading, inner, -1)
            return product.reshape(tensor.shape)
        case Write():
            return sources[0]
        case Scatter():
            return _scatter(tensor)
    raise AssertionError(f"{tensor.primitive} is never constant")


def _scatter(tensor: Lazy) -> Array:
    result = np.zeros(tensor.shape, computing(tensor.dtype))
    for part in tensor.sources:
        assert isinstance(part.primitive, Write)
        where = _coordinates(part.primitive.mapping, part.shape)
        inside = np.ones(part.shape, bool)
        for axis, index in zip(part.primitive.axes, part.sources[1:], strict=True):
            where[axis] = evaluate(index)
            inside &= (where[axis] >= 0) & (where[axis] < tensor.shape[axis])
        result[tuple(np.broadcast_to(places, part.shape)[inside] for places in where)] = _unrounded(part)[inside]
    return result


def _coordinates(mapping: Affine, shape: Shape) -> list[Any]:
    grid = np.indices(shape, sparse=True)
    return [offset + sum(step * grid[axis] for axis, step in terms) for offset, terms in mapping]
