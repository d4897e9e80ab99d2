"""Views, gathers and scatters as ONNX's Slice, Gather, Transpose, Concat and ScatterElements."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clflow.dataflow.export.nodes import Nodes
from clflow.dataflow.export.sizes import Sizes
from clflow.ops.primitives import affine
from clflow.ops.primitives.affine import Affine, Coordinate, Shape
from clflow.ops.primitives.kinds import Write
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.sizes.size import same


@dataclass(frozen=True)
class Value:
    """A tensor that has its length only along `spans`, and 1 along the axes on which it repeats. It may be a scalar."""

    name: str
    spans: frozenset[int]
    rank: int

    @classmethod
    def whole(cls, name: str, shape: Shape) -> "Value":
        return cls(name, frozenset(axis for axis, size in enumerate(shape) if not same(size, 1)), len(shape))


def joined(name: str, operands: Sequence[Value]) -> Value:
    """The result of an elementwise node."""
    return Value(name, frozenset().union(*(each.spans for each in operands)), max(each.rank for each in operands))


def concatenated_axis(scatter: Lazy) -> int | None:
    """The axis along which its writes lie end to end, if they do."""
    for axis in range(scatter.rank):
        start = 0
        for part in scatter.sources:
            assert isinstance(part.primitive, Write)
            if part.primitive.axes or part.rank != scatter.rank:
                return None
            wanted = [(start if place == axis else 0, place) for place in range(part.rank)]
            lies_there = all(
                same(offset, expected) and terms in ((), ((place, 1),)) and (terms or same(part.shape[place], 1))
                for (offset, terms), (expected, place) in zip(part.primitive.mapping, wanted, strict=True)
            )
            if not lies_there or not same(part.resized(axis, 0), scatter.resized(axis, 0)):
                break
            start += part.shape[axis]
        else:
            return axis
    return None


class Addressing:
    """`indices` are the int64 places on some of a tensor's axes. On the others, a mapping gives them."""

    def __init__(self, nodes: Nodes, sizes: Sizes):
        self._nodes, self._sizes = nodes, sizes

    def read(self, source: str, lengths: Shape, mapping: Affine, indices: Mapping[int, Value], shape: Shape) -> Value:
        """A tensor of `shape`, from one of `lengths`. Indices are clamped."""
        nodes = self._nodes
        indices = {axis: self._clamped(index, lengths[axis]) for axis, index in indices.items()}
        followed = [
            sorted(indices[axis].spans) if axis in indices else [inner for inner, _ in terms]
            for axis, (_, terms) in enumerate(mapping)
        ]
        spans = frozenset().union(*followed)
        if not lengths:
            return Value(source, spans, 0)
        if sum(map(len, followed)) > len(spans):
            place = self._flat(self._places(mapping, indices, shape), lengths)
            return joined(nodes("Gather", nodes("Reshape", source, nodes.integers(-1)), place.name), [place])
        sliced = [axis for axis, (_, terms) in enumerate(mapping) if axis not in indices and _is_slice(terms)]
        source = self._sliced(source, lengths, {axis: mapping[axis] for axis in sliced}, shape)
        layout: list[int | None] = []  # for each axis so far, the one of the result that it becomes
        for axis, own in enumerate(followed):
            if axis in sliced:
                layout += own or [None]
                continue
            index = indices.get(axis) or self._coordinate(mapping[axis], shape)
            places = nodes.along("Squeeze", index.name, [each for each in range(index.rank) if each not in own])
            if not isinstance(lengths[axis], int) and len(lengths) <= 2 and all(isinstance(shape[x], int) for x in own):
                # A table may have no row, and then reads as 0. The clamped index is -1.
                source = nodes("Pad", source, nodes.integers(0, 1), "", nodes.integers(len(layout)))
            source = nodes("Gather", source, places, axis=len(layout))
            layout += own
        return Value(self._arranged(source, layout, len(shape)), spans, len(shape))

    def write(self, flat: str, lengths: Shape, values: str, part: Lazy, indices: Mapping[int, Value]) -> str:
        """Into a row-major list that has one more element, which takes whatever is out of range."""
        assert isinstance(part.primitive, Write)
        nodes, sizes = self._nodes, self._sizes
        place = self._flat(self._places(part.primitive.mapping, indices, part.shape), lengths).name
        for axis, index in indices.items():
            inside = nodes("Equal", index.name, self._clamped(index, lengths[axis]).name)
            place = nodes("Where", inside, place, sizes.scalar(math.prod(lengths)))
        place = nodes("Expand", place, sizes.listed(part.shape))
        return nodes("ScatterElements", flat, *(nodes("Reshape", each, nodes.integers(-1)) for each in (place, values)))

    def _clamped(self, index: Value, length: int) -> Value:
        return joined(self._nodes("Clip", index.name, self._sizes.scalar(0), self._sizes.scalar(length - 1)), [index])

    def _sliced(self, source: str, lengths: Shape, coordinates: Mapping[int, Coordinate], shape: Shape) -> str:
        cuts = []
        for axis, (offset, terms) in coordinates.items():
            count, step = (shape[terms[0][0]], terms[0][1]) if terms else (1, 1)
            if not same((offset, count, step), (0, lengths[axis], 1)):
                cuts.append((offset, offset + count * step, axis, step))
        return self._nodes("Slice", source, *map(self._sizes.listed, zip(*cuts, strict=True))) if cuts else source

    def _arranged(self, source: str, layout: Sequence[int | None], rank: int) -> str:
        nodes = self._nodes
        missing = [axis for axis in range(rank) if axis not in layout]
        ones = [place for place, axis in enumerate(layout) if axis is None]
        if len(ones) == len(missing):
            spare = iter(missing)
            axes, missing = [next(spare) if axis is None else axis for axis in layout], []
        else:
            source = nodes.along("Squeeze", source, ones)
            axes = [axis for axis in layout if axis is not None]
        if axes != sorted(axes):
            source = nodes("Transpose", source, perm=[axes.index(axis) for axis in sorted(axes)])
        return nodes.along("Unsqueeze", source, missing)

    def _places(self, mapping: Affine, indices: Mapping[int, Value], shape: Shape) -> list[Value]:
        return [indices.get(axis) or self._coordinate(each, shape) for axis, each in enumerate(mapping)]

    def _coordinate(self, coordinate: Coordinate, shape: Shape) -> Value:
        offset, terms = coordinate
        rank = len(shape)
        parts = []
        for axis, step in terms:
            others = [each for each in range(rank) if each != axis]
            steps = self._nodes.along("Unsqueeze", self._sizes.range(shape[axis]), others)
            parts.append((Value(steps, frozenset([axis]), rank), step))
        return self._weighted(parts, offset)

    def _flat(self, places: Sequence[Value], lengths: Shape) -> Value:
        return self._weighted(list(zip(places, affine.dense_strides(lengths), strict=True)), 0)

    def _weighted(self, parts: Sequence[tuple[Value, int]], offset: int) -> Value:
        nodes, sizes = self._nodes, self._sizes
        terms = [] if parts and same(offset, 0) else [sizes.scalar(offset)]
        terms += [part.name if same(step, 1) else nodes("Mul", part.name, sizes.scalar(step)) for part, step in parts]
        total = functools.reduce(functools.partial(nodes, "Add"), terms)
        return joined(total, [Value(total, frozenset(), 0), *(part for part, _ in parts)])


def _is_slice(terms: Sequence[tuple[int, int]]) -> bool:
    return not terms or (len(terms) == 1 and isinstance(terms[0][1], int) and terms[0][1] > 0)
