"""The lazy tensor: a dtype, a shape and the primitive that would compute it; its views and its arithmetic."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives import affine, scope
from clflow.ops.primitives.affine import Affine, Shape
from clflow.ops.primitives.kinds import Constant, Index, Map, Placeholder, Primitive, Raw, Reshape, SizeValue, View
from clflow.ops.primitives.shapes import broadcast_shapes, checked_size, sliced
from clflow.ops.primitives.sizes.size import Size, derived, is_free, same, simplified
from clflow.ops.primitives.types import NARROW, computing, dtype_name
from clflow.ops.primitives.types import DType as DType

BOOL, INT32, INT64, FLOAT16, FLOAT32 = (np.dtype(name) for name in ("bool", "int32", "int64", "float16", "float32"))

_COMPARISONS = {"less", "less_equal", "equal"}
_serials = itertools.count()


class Lazy:
    """A tensor that has not been computed. Treat it as immutable; `==` is identity, so compare with `equal`."""

    __slots__ = (
        "array",
        "dtype",
        "is_constant",
        "is_invariant",
        "is_known",
        "origin",
        "primitive",
        "serial",
        "shape",
        "size",
        "sources",
    )
    takes_free_sizes = True  # so a Size leaves arithmetic with a tensor to the tensor

    def __init__(self, primitive: Primitive, sources: Sequence[Lazy], dtype: DType, shape: Sequence[int]):
        self.primitive = primitive
        self.sources = tuple(sources)
        self.dtype = dtype
        self.shape = tuple(map(simplified, shape) if Size in map(type, shape) else shape)
        self.size = checked_size(self.shape)
        self.origin = scope.current.get().origin
        self.serial = next(_serials)
        self._classify()

    def _classify(self) -> None:
        primitive = self.primitive
        # A constant tensor follows from constants alone; an invariant one, from those and weights read from a file;
        # a known one, from constants and free sizes.
        is_constant = is_invariant = is_known = type(primitive) is not Raw
        if type(primitive) is Placeholder:
            is_constant = is_known = False
            is_invariant = primitive.identity is not None
        for source in self.sources:
            is_constant = is_constant and source.is_constant
            is_invariant = is_invariant and source.is_invariant
            is_known = is_known and source.is_known
        if is_invariant and self._has_free_sizes():
            is_constant = is_invariant = False
        self.is_constant: bool = is_constant
        self.is_invariant: bool = is_invariant
        self.is_known: bool = is_known
        # Its values, once somebody has worked them out; unless it is a Constant, perhaps in a wider type.
        self.array: NDArray[Any] | None = primitive.array if type(primitive) is Constant else None

    def _has_free_sizes(self) -> bool:
        numbers = list(self.shape)
        for offset, terms in getattr(self.primitive, "mapping", ()):
            numbers += [offset, *(step for _, step in terms)]
        return type(self.primitive) is SizeValue or Size in map(type, numbers)

    def with_sources(self, replacements: Mapping[Lazy, Lazy]) -> Lazy:
        """Itself if none of its sources is replaced, or else a copy with the same origin and serial."""
        sources = tuple([replacements.get(source, source) for source in self.sources])
        if sources == self.sources:
            return self
        copy = Lazy.__new__(Lazy)
        copy.primitive, copy.sources = self.primitive, sources
        copy.dtype, copy.shape, copy.size = self.dtype, self.shape, self.size
        copy.origin, copy.serial = self.origin, self.serial
        copy._classify()
        return copy

    def __repr__(self) -> str:
        return f"{dtype_name(self.dtype)} {describe_shape(self.shape)}"

    def __bool__(self) -> bool:
        raise TypeError("a lazy tensor has no truth value; compare it with None, or read its value")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return computing(self.dtype).kind == "f"

    def axis(self, axis: int) -> int:
        """A checked axis, counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise OpError(f"axis {axis} is out of range for shape {describe_shape(self.shape)}")
        return int(axis) % self.rank

    # Views

    def view(self, shape: Sequence[int], mapping: Affine, *, reshapes: bool = False) -> Lazy:
        source = self
        shape = tuple(shape)
        if isinstance(self.primitive, View):
            source = self.sources[0]
            mapping = affine.compose(self.primitive.mapping, mapping)
            reshapes = reshapes and self.primitive.reshapes
        if same(shape, source.shape) and same(mapping, affine.identity(shape)):
            return source
        return Lazy(View(mapping, reshapes), [source], self.dtype, shape)

    def reshape(self, shape: Sequence[int]) -> Lazy:
        shape = tuple(shape)
        if math.prod(shape) != self.size or any(size < 0 for size in shape):
            raise OpError(f"cannot reshape {describe_shape(self.shape)} to {describe_shape(shape)}")
        if same(shape, self.shape):
            return self
        for source in (self, self.unreshaped):
            if self.size and (mapping := affine.splitting(source.shape, shape)) is not None:
                return source.view(shape, mapping, reshapes=True)
        return Lazy(Reshape(), [self.unreshaped], self.dtype, shape)

    @property
    def unreshaped(self) -> Lazy:
        """The earliest tensor with the same elements in the same row-major order."""
        tensor = self
        while tensor.primitive == Reshape() or (isinstance(tensor.primitive, View) and tensor.primitive.reshapes):
            tensor = tensor.sources[0]
        return tensor

    @property
    def base(self) -> Lazy:
        """The tensor behind all its views and reshapes."""
        tensor = self
        while isinstance(tensor.primitive, View | Reshape):
            tensor = tensor.sources[0]
        return tensor

    def contiguous(self) -> Lazy:
        """The same tensor, stored row-major."""
        return Lazy(Reshape(), [self.unreshaped], self.dtype, self.shape)

    def permute(self, order: Iterable[int]) -> Lazy:
        order = [self.axis(axis) for axis in order]
        if sorted(order) != list(range(self.rank)):
            raise OpError(f"{order} is not an order of the axes of {describe_shape(self.shape)}")
        shape = tuple(self.shape[axis] for axis in order)
        moved = [axis for axis in order if self.shape[axis] != 1]
        mapping = affine.follow(shape, map(order.index, range(self.rank)))
        return self.view(shape, mapping, reshapes=moved == sorted(moved))

    def move_axis(self, source: int, target: int) -> Lazy:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(target), self.axis(source))
        return self.permute(order)

    def expand(self, shape: Sequence[int]) -> Lazy:
        shape = tuple(shape)
        if same(shape, self.shape):
            return self
        if broadcast_shapes(self.shape, shape) != shape:
            raise OpError(f"shape {describe_shape(self.shape)} does not broadcast to {describe_shape(shape)}")
        axes = (None if size == 1 else axis for axis, size in enumerate(self.shape, len(shape) - self.rank))
        return self.view(shape, affine.follow(shape, axes), reshapes=same(math.prod(shape), self.size))

    def slice(self, axis: int, start: int | None, stop: int | None = None, step: int = 1) -> Lazy:
        """Python's slicing along one axis."""
        axis = self.axis(axis)
        first, count = sliced(self.shape[axis], start, stop, step)
        shape = self.resized(axis, count)
        mapping = list(affine.identity(shape))
        mapping[axis] = affine.coordinate(shape, [(axis, step)], first)
        return self.view(shape, tuple(mapping))

    def at(self, axis: int, place: int) -> Lazy:
        """One position along an axis, without that axis."""
        axis = self.axis(axis)
        return self.slice(axis, place, place + 1 or None).reshape(self.shape[:axis] + self.shape[axis + 1 :])

    def split(self, axis: int, *sizes: int) -> Lazy:
        """One axis as several."""
        axis = self.axis(axis)
        return self.reshape((*self.shape[:axis], *sizes, *self.shape[axis + 1 :]))

    def windows(self, axis: int, size: int, stride: int = 1, dilation: int = 1) -> Lazy:
        """Sliding windows: `axis` counts them, and a new last axis runs inside each."""
        count = (self.shape[axis] - dilation * (size - 1) - 1) // stride + 1
        shape = (*self.resized(axis, count), size)
        mapping = list(affine.identity(shape)[:-1])
        mapping[axis] = affine.coordinate(shape, [(axis, stride), (self.rank, dilation)])
        return self.view(shape, tuple(mapping))

    def along(self, axis: int, rank: int) -> Lazy:
        """A tensor reshaped so that its axes start at `axis` of `rank`, for broadcasting."""
        return self.reshape((1,) * axis + self.shape + (1,) * (rank - axis - self.rank))

    def resized(self, axis: int, size: int) -> Shape:
        """Its shape with one size changed."""
        return (*self.shape[:axis], size, *self.shape[axis + 1 :])

    # Maps

    def apply(self, function: str, *others: Lazy | float) -> Lazy:
        operands = broadcast(self, *(self.like(other) for other in others))
        return Lazy(Map(function), operands, BOOL if function in _COMPARISONS else self.dtype, operands[0].shape)

    def like(self, value: Lazy | float) -> Lazy:
        """A number as a constant of this tensor's dtype."""
        if is_free(value):
            return sized(value, self.dtype)
        if not isinstance(value, Lazy):
            return constant(np.array(value).astype(self.dtype))
        if value.dtype != self.dtype:
            raise OpError(f"{self.dtype} and {value.dtype} do not mix; convert one of them with Cast")
        return value

    def cast(self, dtype: DTypeLike) -> Lazy:
        """A float of 16 bits is rounded only where it is stored; see `rounded`."""
        dtype = np.dtype(dtype)
        if self.dtype == dtype:
            return self
        # A narrow type converts only to and from the one that it is computed in.
        through = NARROW.get(self.dtype, NARROW.get(dtype, dtype))
        if through not in (self.dtype, dtype):
            return self.cast(through).cast(dtype)
        return Lazy(Map("cast"), [self], dtype, self.shape)

    def rounded(self, dtype: DTypeLike) -> Lazy:
        """Cast, and lose now what the type cannot hold."""
        result = self.cast(dtype)
        return (
            result.apply("round") if result is not self and result.is_float and result.dtype.itemsize == 2 else result
        )

    def bitcast(self, dtype: DTypeLike) -> Lazy:
        """The same bits as another type of the same width."""
        return self if self.dtype == dtype else Lazy(Map("bitcast"), [self], np.dtype(dtype), self.shape)

    def widened(self) -> Lazy:
        """In the type that it is computed in: float32 for any smaller float."""
        return self.cast(computing(self.dtype))

    def where(self, chosen: Lazy | float, otherwise: Lazy | float) -> Lazy:
        """Choose by this boolean tensor. At least one choice is a tensor."""
        typed = chosen if isinstance(chosen, Lazy) else otherwise
        assert isinstance(typed, Lazy)
        operands = broadcast(self, typed.like(chosen), typed.like(otherwise))
        return Lazy(Map("where"), operands, typed.dtype, operands[0].shape)

    def clip(self, low: Lazy | float, high: Lazy | float) -> Lazy:
        return self.maximum(low).minimum(high)

    def maximum(self, other: Lazy | float) -> Lazy:
        return self.apply("maximum", other)

    def minimum(self, other: Lazy | float) -> Lazy:
        return self.apply("minimum", other)

    def equal(self, other: Lazy | float) -> Lazy:
        return self.apply("equal", other)

    def __add__(self, other: Lazy | float) -> Lazy:
        return self.apply("add", other)

    def __sub__(self, other: Lazy | float) -> Lazy:
        return self.apply("subtract", other)

    def __mul__(self, other: Lazy | float) -> Lazy:
        return self.apply("multiply", other)

    def __truediv__(self, other: Lazy | float) -> Lazy:
        """Integers divide as in C, towards zero; by zero they give zero."""
        return self.apply("divide", other)

    def __rsub__(self, other: float) -> Lazy:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Lazy:
        return self.like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Lazy | float) -> Lazy:
        return self.apply("less", other)

    def __le__(self, other: Lazy | float) -> Lazy:
        return self.apply("less_equal", other)

    def __gt__(self, other: Lazy | float) -> Lazy:
        return self.like(other) < self

    def __ge__(self, other: Lazy | float) -> Lazy:
        return self.like(other) <= self

    def __and__(self, other: Lazy | float) -> Lazy:
        return self.apply("bitwise_and", other)

    def __or__(self, other: Lazy | float) -> Lazy:
        return self.apply("bitwise_or", other)

    def __xor__(self, other: Lazy | float) -> Lazy:
        return self.apply("bitwise_xor", other)

    def __lshift__(self, other: Lazy | int) -> Lazy:
        return self.apply("left_shift", other)

    def __rshift__(self, other: Lazy | int) -> Lazy:
        return self.apply("right_shift", other)

    def __invert__(self) -> Lazy:
        return self ^ (True if self.dtype == BOOL else -1)

    def __neg__(self) -> Lazy:
        return self.apply("negative")

    def __abs__(self) -> Lazy:
        return self.apply("absolute")


def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> Lazy:
    array = np.asarray(values, dtype)
    return Lazy(Constant(array), [], array.dtype, array.shape)


def full(shape: Sequence[int], value: float, dtype: DTypeLike) -> Lazy:
    return (sized(value, np.dtype(dtype)) if is_free(value) else constant(value, dtype)).expand(shape)


def sized(value: Any, dtype: DType) -> Lazy:
    """A scalar that follows from free sizes."""
    if isinstance(value, Size) and -(1 << 63) <= value < 1 << 63:
        return Lazy(SizeValue(value), [], INT64, ()).cast(dtype)
    if dtype in (FLOAT32, np.float64):  # rounded on the host, since a device may have no float64
        return Lazy(SizeValue(derived("float32", value) if dtype == FLOAT32 else value * 1.0), [], dtype, ())
    return constant(np.array(value).astype(dtype))


def arange(size: int) -> Lazy:
    return Lazy(Index(), [], INT32, (size,))


def broadcast(*tensors: Lazy) -> list[Lazy]:
    shape = tensors[0].shape
    if not all(same(tensor.shape, shape) for tensor in tensors):
        shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return [tensor.expand(shape) for tensor in tensors]
