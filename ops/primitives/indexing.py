"""Read and write at computed places: gather, scatter, and the padding and joining made of them."""

from collections.abc import Mapping, Sequence
from typing import Literal

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives import affine
from clflow.ops.primitives.affine import Affine, Shape
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.exporting import is_exporting, replaceable
from clflow.ops.primitives.kinds import Gather, Scatter, View, Write
from clflow.ops.primitives.lazy import DType, Lazy, arange, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.sizes.size import greater, is_free, pinned, same
from clflow.ops.primitives.tracer import tracer

Border = Literal["constant", "edge", "reflect", "wrap"]
# For each axis of a tensor: an axis of the other shape to follow, or a tensor of indices.
Places = Sequence[int | Lazy]
Amounts = Mapping[int, tuple[int, int]]  # by axis, before and after


def _addressing(places: Places, shape: Shape) -> tuple[Affine, tuple[int, ...], list[Lazy]]:
    mapping = affine.follow(shape, (place if isinstance(place, int) else None for place in places))
    computed = {axis: place.expand(shape) for axis, place in enumerate(places) if isinstance(place, Lazy)}
    return mapping, tuple(computed), list(computed.values())


def gather(source: Lazy, places: Places, shape: Sequence[int]) -> Lazy:
    """A tensor of `shape` read from `source` at `places`, which are clamped to its bounds."""
    if source.size == 0:
        return full(shape, 0, source.dtype)
    mapping, axes, indices = _addressing(places, tuple(shape))
    return Lazy(Gather(mapping, axes), [source, *indices], source.dtype, shape)


def take(source: Lazy, axis: int, indices: Lazy) -> Lazy:
    """NumPy's take, clamped."""
    shape = (*source.shape[:axis], *indices.shape, *source.shape[axis + 1 :])
    places: Places = [*range(axis), indices.along(axis, len(shape)), *range(axis + indices.rank, len(shape))]
    return gather(source, places, shape)


def require(condition: Lazy, message: str, *sizes: int) -> None:
    """Raise unless all of it is true: now if it is constant, else when results are read. Each {} takes a size."""
    if not condition.is_constant and condition.size:
        tracer().require(reduce(~condition, "maximum", keep=False), message, sizes)
    elif condition.size and not evaluate(condition).all():
        raise OpError(message.format(*sizes))


def listed(values: Sequence[float], dtype: DType) -> Lazy:
    """`constant` for a list that may hold free sizes."""
    if not any(map(is_free, values)):
        return constant(list(map(pinned, values)), dtype)
    return concatenate([full([1], value, dtype) for value in values], 0)


def checked_indices(indices: Lazy, size: int) -> Lazy:
    """A user's indices, counted from the front. One out of range is an error, now or when results are read."""
    message = "an index is outside the range {} to {}"
    if not indices.is_constant and indices.size:
        require((indices >= -size) & (indices < size), message, -size, size - 1)
    elif indices.size:
        lowest, highest = evaluate(indices).min().item(), evaluate(indices).max().item()
        if lowest < -size or highest >= size:
            raise OpError(f"{message.format(-size, size - 1)}: {lowest if lowest < -size else highest}")
        if lowest >= 0:
            return indices
    return (indices < 0).where(indices + size, indices)


def scatter(values: Lazy, places: Places, shape: Sequence[int], onto: Lazy | None = None) -> Lazy:
    """A tensor of `shape` with `values` at `places`, which name an element once at most, and without `onto`, once.

    Values whose place is out of range are dropped.
    """
    if onto is not None and 0 in (values.size, onto.size):
        return onto
    mapping, axes, indices = _addressing(places, values.shape)
    under = [] if onto is None else [Lazy(Write(affine.identity(onto.shape), ()), [onto], onto.dtype, onto.shape)]
    write = Lazy(Write(mapping, axes), [values, *indices], values.dtype, values.shape)
    return Lazy(Scatter(), [*under, write], values.dtype, shape)


def unexpanded(tensor: Lazy) -> Lazy:
    """With size 1 along each axis that it only repeats along."""
    if not isinstance(tensor.primitive, View):
        return tensor
    used = affine.used_axes(tensor.primitive.mapping)
    shape = tuple(size if axis in used else 1 for axis, size in enumerate(tensor.shape))
    return tensor.view(shape, affine.identity(shape))


def stack(parts: Sequence[Lazy], axis: int) -> Lazy:
    """Join along a new axis."""
    axis = parts[0].along(1, parts[0].rank + 1).axis(axis)
    return concatenate([part.reshape((*part.shape[:axis], 1, *part.shape[axis:])) for part in parts], axis)


def concatenate(parts: Sequence[Lazy], axis: int) -> Lazy:
    first = parts[0]
    axis = first.axis(axis)
    start = 0
    writes = []
    for part in map(first.like, parts):
        if part.rank != first.rank or part.resized(axis, 0) != first.resized(axis, 0):
            shapes = f"{describe_shape(first.shape)} and {describe_shape(part.shape)}"
            raise OpError(f"shapes {shapes} may differ only on axis {axis}")
        mapping = list(affine.identity(part.shape))
        mapping[axis] = (start, mapping[axis][1])
        start += part.shape[axis]
        if part.size:
            writes.append(Lazy(Write(tuple(mapping), ()), [part], part.dtype, part.shape))
    if not writes:
        return full(first.resized(axis, start), 0, first.dtype)
    return Lazy(Scatter(), writes, first.dtype, first.resized(axis, start))


def pad(source: Lazy, amounts: Amounts, border: Border = "constant", fill: Lazy | float = 0) -> Lazy:
    """Extend axes by (before, after). `reflect` does not repeat the edge."""
    if border != "constant":
        amounts = {axis: amount for axis, amount in amounts.items() if any(amount)}
    amounts = {axis: amount for axis, amount in amounts.items() if not same(amount, (0, 0))}
    if not amounts:
        return source
    lengths = {axis: source.shape[axis] + sum(amount) for axis, amount in amounts.items()}
    return _extended(source, amounts, {axis: arange(length) for axis, length in lengths.items()}, border, fill)


@replaceable
def bordered(source: Lazy, amounts: Amounts, border: Border = "constant", fill: Lazy | float = 0) -> Lazy:
    """`pad`, stored row-major. What makes the source can write it in place, and only the margins cost a pass."""
    amounts = {axis: amount for axis, amount in amounts.items() if any(amount)}
    if not amounts or not source.size:
        return pad(source, amounts, border, fill).contiguous()
    shape = tuple(size + sum(amounts.get(axis, ())) for axis, size in enumerate(source.shape))
    inside = tuple((amounts.get(axis, (0,))[0], terms) for axis, (_, terms) in enumerate(affine.identity(source.shape)))
    writes = [Lazy(Write(affine.compose(inside, at), ()), [x], x.dtype, x.shape) for x, at in _pieces(source)]
    for axis, (before, after) in amounts.items():
        count = arange(before + after)
        margins = (count < before).where(count, count + source.shape[axis])
        if border == "constant":
            values = source.like(fill).expand((*shape[:axis], before + after, *shape[axis + 1 :]))
        else:
            values = _extended(
                source, amounts, {x: margins if x == axis else arange(shape[x]) for x in amounts}, border
            )
        places: Places = [margins.along(axis, source.rank) if x == axis else x for x in range(source.rank)]
        writes += scatter(values, places, shape).sources
    return Lazy(Scatter(), writes, source.dtype, shape).contiguous()


def _pieces(tensor: Lazy) -> list[tuple[Lazy, Affine]]:
    """What a concatenation joins, though its axes have been reordered, and where each goes. Or else the whole."""
    view = tensor.primitive if isinstance(tensor.primitive, View) else View(affine.identity(tensor.shape))
    joined = tensor.sources[0] if view is tensor.primitive else tensor
    axes = affine.permuted_axes(view.mapping, joined.shape, tensor.shape)
    places = [x.primitive.mapping for x in joined.sources if isinstance(x.primitive, Write) and not x.primitive.axes]
    if axes is None or not same(joined.size, tensor.size) or not places or len(places) < len(joined.sources):
        return [(tensor, affine.identity(tensor.shape))]
    back = affine.follow(joined.shape, (axes.index(axis) if axis in axes else None for axis in range(tensor.rank)))
    return [(write.sources[0], affine.compose(back, at)) for write, at in zip(joined.sources, places, strict=True)]


def _extended(
    source: Lazy, amounts: Amounts, wanted: Mapping[int, Lazy], border: Border, fill: Lazy | float = 0
) -> Lazy:
    """The padded tensor at the `wanted` places of its padded axes."""
    shape = [wanted[axis].size if axis in wanted else size for axis, size in enumerate(source.shape)]
    places: list[int | Lazy] = list(range(source.rank))
    inside = None
    for axis, (before, after) in amounts.items():
        size = source.shape[axis]
        place = (wanted[axis] - before).along(axis, source.rank)
        if border == "constant":
            within = (place >= 0) & (place < size)
            inside = within if inside is None else inside & within
        elif size == 0:
            raise OpError(f"an empty axis has no {border} border")
        elif border == "wrap":
            place = (place + before * size).apply("fmod", size)
        elif border == "reflect":
            place = abs(place)
            if is_exporting():
                place = place.apply("fmod", greater(1, 2 * size - 2))
            elif before >= size or after >= size:  # rare, and a division for every element
                place = place.apply("fmod", max(1, 2 * size - 2))
            place = place.minimum(2 * size - 2 - place)
        places[axis] = place
    padded = gather(source, places, shape)
    return padded if inside is None else inside.where(padded, fill)
