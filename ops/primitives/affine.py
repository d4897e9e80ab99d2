"""Affine maps between the coordinates of two tensors: every view is one, and so is every fused access."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.sizes.size import same

Shape = tuple[int, ...]
# offset + the sum of step × coordinate over (axis, step). Axes of size 1 never appear, so equal maps compare equal.
Coordinate = tuple[int, tuple[tuple[int, int], ...]]
Affine = tuple[Coordinate, ...]

ZERO: Coordinate = (0, ())


def coordinate(shape: Shape, terms: Iterable[tuple[int, int]], offset: int = 0) -> Coordinate:
    return offset, tuple(sorted((axis, step) for axis, step in terms if shape[axis] != 1 and step))


def follow(shape: Shape, axes: Iterable[int | None]) -> Affine:
    """The map whose coordinates are the given axes of `shape`, or 0 for None."""
    return tuple(ZERO if axis is None or shape[axis] == 1 else (0, ((axis, 1),)) for axis in axes)


def identity(shape: Shape) -> Affine:
    return _identity(tuple([size == 1 for size in shape]))


@lru_cache(4096)
def _identity(ones: tuple[bool, ...]) -> Affine:
    """A cache must not be keyed by sizes: a hit would skip their guards."""
    return tuple(ZERO if is_one else (0, ((axis, 1),)) for axis, is_one in enumerate(ones))


def compose(outer: Affine, inner: Affine) -> Affine:
    """Apply `inner`, then `outer`."""
    result = []
    for offset, terms in outer:
        steps: dict[int, int] = {}
        for middle, scale in terms:
            offset += scale * inner[middle][0]
            for axis, step in inner[middle][1]:
                steps[axis] = steps.get(axis, 0) + scale * step
        result.append((offset, tuple(sorted(term for term in steps.items() if term[1]))))
    return tuple(result)


def used_axes(mapping: Affine) -> set[int]:
    return {axis for _, terms in mapping for axis, _ in terms}


def addresses(mapping: Affine, strides: Sequence[int], rank: int) -> tuple[Shape, int]:
    """The strides and offset, over `rank` axes, of reading a strided tensor through `mapping`."""
    result = [0] * rank
    start = 0
    for (offset, terms), stride in zip(mapping, strides, strict=True):
        start += offset * stride
        for axis, step in terms:
            result[axis] += step * stride
    return tuple(result), start


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides with no gaps; `order` lists the axes from outermost to innermost, and is row-major if absent."""
    strides = [0] * len(shape)
    stride = 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def splitting(source: Shape, shape: Shape) -> Affine | None:
    """The map of a reshape that only splits axes or adds and drops ones. Merging axes is not affine."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    result = []
    for size in source:
        taken: list[int] = []
        covered = 1
        while not same(covered, size) and (size != 1 if not taken else is_exporting() or covered < size):
            if not axes:
                return None
            taken.append(axes.pop(0))
            covered *= shape[taken[-1]]
        if covered != size:
            return None
        steps = dense_strides(tuple(shape[axis] for axis in taken))
        result.append(coordinate(shape, zip(taken, steps, strict=True)))
    return tuple(result)


def permuted_axes(mapping: Affine, source: Shape, shape: Sequence[int]) -> list[int | None] | None:
    """If `mapping` only reorders and broadcasts, the axis of `shape` that each source axis follows."""
    axes: list[int | None] = []
    for (offset, terms), size in zip(mapping, source, strict=True):
        if size == 1:
            axes.append(None)
        elif same(offset, 0) and len(terms) == 1 and terms[0][1] == 1 and same(shape[terms[0][0]], size):
            axes.append(terms[0][0])
        else:
            return None
    followed = [axis for axis in axes if axis is not None]
    return axes if len(set(followed)) == len(followed) else None
