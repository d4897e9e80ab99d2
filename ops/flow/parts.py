"""Run a body on each part of an item: a table's rows, or a picture's tiles."""

from collections.abc import Sequence
from typing import Annotated, Any

from clflow.ops.declare.ports import Arguments, Body, Range, Rows, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import compacted, picked, row_count, rows_at
from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.indexing import gather, take
from clflow.ops.primitives.lazy import INT32, Lazy, arange, constant
from clflow.ops.primitives.scan_sort import argsort
from clflow.ops.primitives.sizes.size import lesser
from clflow.ops.primitives.tracer import Loop, Turn, tracer


@op("flow.ForEach")
def for_each(body: Body, over: Rows, args: Arguments) -> Table:
    """Run a body for each row of a table, or along a tensor's first axis. Each of its outputs becomes a column.

    Its first input is the row: a tensor, or a table of one row, whose columns are scalars. An input named as a column
    takes that instead.
    """
    if not body.outputs or (isinstance(over, Lazy) and not over.rank):
        raise OpError(f"expected rows, not {over}" if body.outputs else "the body has no outputs")
    if isinstance(over, Table) and is_exporting():
        over = compacted(over)
    turns: int | None = over.shape[0] if isinstance(over, Lazy) else next(iter(over.columns.values())).shape[0]
    order = count = None
    if isinstance(over, Table) and over.kept is not None:  # the count stays on the device, so one plan serves all
        order = argsort(over.kept.cast(INT32), 0, descending=True)
        count = row_count(over)
        turns = None if number(count > 0) else 0

    def step(turn: Lazy, _state: Sequence[Any]) -> Turn:
        place = turn if order is None else take(order, 0, turn)
        row = rows_at(over, place) if isinstance(over, Lazy) else picked(over, place)
        if (
            isinstance(row, Table)
            and (isinstance(args, dict) or not args)
            and (named := row.columns.keys() & body.inputs)
        ):
            results = body({name: row.columns[name] for name in named} | dict(args))
        else:
            results = body(args, row)
        return Turn([], list(results.values()), None if count is None else turn + 1 < count)

    last = tracer().repeat(Loop(step, [], [over, order, count, args], turns, len(body.outputs)))
    return Table(dict(zip(body.outputs, last.rows, strict=True)))


@op("flow.Tiled")
def tiled(
    body: Body,
    image: Lazy,
    args: Arguments,
    size: Annotated[int, Range(1)] = 256,
    overlap: Annotated[int, Range(0)] = 16,
) -> dict[str, Lazy]:
    """Run a body on tiles of `size` × `size`, and join its outputs, which may be a whole multiple larger.

    `image`, the body's first input, is height × width × channels, or with four axes, NCHW. Each pixel of the result
    comes from a tile that reaches at least `overlap` pixels beyond it, or to the picture's edge.
    """
    axes = _sides(image, "image")
    if size <= 2 * overlap:
        raise OpError(f"tiles of {size} have nothing left inside an overlap of {overlap} on each side", "overlap")
    lengths = [image.shape[axis] for axis in axes]
    sides = [lesser(size, length) if is_exporting() else min(size, length) for length in lengths]
    stride = size - 2 * overlap
    counts = [-((side - length) // stride) + 1 for length, side in zip(lengths, sides, strict=True)]

    def step(turn: Lazy, _state: Sequence[Any]) -> Turn:
        places: list[int | Lazy] = list(range(image.rank))
        shape = list(image.shape)
        numbers = (turn.cast(INT32) / counts[1], turn.cast(INT32).apply("fmod", counts[1]))
        for axis, length, side, tile in zip(axes, lengths, sides, numbers, strict=True):
            places[axis] = (arange(side) + (tile * stride).minimum(length - side)).along(axis, image.rank)
            shape[axis] = side
        return Turn([], list(body(args, gather(image, places, shape)).values()))

    def joined(name: str, tiles: Lazy) -> Lazy:
        tile = tiles.at(0, 0)
        places: list[int | Lazy] = list(range(tile.rank))
        shape = list(tile.shape)
        which = constant(0, INT32)
        for axis, length, side, count in zip(_sides(tile, name), lengths, sides, counts, strict=True):
            scale, rest = divmod(tile.shape[axis], side)
            if rest or not scale:
                raise OpError(f"{name} is {tile}, which is no whole multiple of a tile of {sides[0]} × {sides[1]}")
            # A tile takes over `overlap` pixels past its start. The last starts wherever it ends at the edge.
            pixels = arange(length * scale)
            by_stride = ((pixels / scale - overlap).maximum(0) / stride).minimum(count - 1)
            owner = (pixels / scale >= length - side + overlap).where(count - 1, by_stride)
            inside = pixels - (owner * stride).minimum(length - side) * scale
            owner, places[axis] = (each.contiguous().along(axis, tile.rank) for each in (owner, inside))
            shape[axis] = length * scale
            which = which * count + owner
        return gather(tiles, [which, *places], shape)

    last = tracer().repeat(Loop(step, [], [image, args], counts[0] * counts[1], len(body.outputs)))
    return {name: joined(name, tiles) for name, tiles in zip(body.outputs, last.rows, strict=True)}


def _sides(tensor: Lazy, name: str) -> tuple[int, int]:
    if tensor.rank not in (2, 3, 4) or not tensor.size:
        raise OpError(f"{name} is {tensor}, which is neither an image nor NCHW")
    return (2, 3) if tensor.rank == 4 else (0, 1)
