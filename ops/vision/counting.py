"""Count tracked objects across a line, or into and out of an area. The totals are kept on the host."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Region, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import kept, scalars
from clflow.ops.errors import OpError
from clflow.ops.image.shapes import Shapes
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import stack
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, Lazy, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.tracer import tracer
from clflow.ops.vision.tracking import MOST_LOST

Array = NDArray[Any]

# `depth` is how far past the line it was when last on its `side`, and `along` how far down the line, from 0 to 1.
# It is `clear` once it has been well away from the line on that side.
_OBJECT = np.dtype([("id", "i8"), ("missed", "i4"), ("depth", "f4"), ("along", "f4"), ("clear", "i4")])
_HEADER = 16  # bytes of the state, for the two totals
_MARGIN = 0.25  # of a box's shorter side


class Counted(NamedTuple):
    forward: Lazy
    backward: Lazy
    inside: Lazy


@op("vision.Count", host=True, has_state=True)
def count(boxes: Table, region: Region) -> Counted:
    """Count the tracked boxes whose centres have crossed a line. `forward` is left to right, if it is drawn downwards.

    `inside` is forward less backward. For any other region, those two count entries and exits, and `inside` the boxes
    that are in it now. One that wavers on the line, by under a quarter of its size, is counted once.
    """
    if "id" not in boxes.columns:
        raise OpError('the boxes have no "id"; vision.Track gives them one', "boxes")
    with scope.full_precision():
        shape, exists = Shapes.one(region)
        found = Boxes.of(boxes)
        x, y = found.x - 0.5, found.y - 0.5
        if shape.kind == "line":
            x0, y0, x1, y1 = shape.numbers()
            length = (x1 - x0).apply("hypot", y1 - y0)
            depth = ((x - x0) * (y1 - y0) - (y - y0) * (x1 - x0)) / length
            along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / (length * length)
        else:
            clearance = shape.clearance(x, y).maximum(1e-6)
            depth, along = shape.contains(x, y).where(clearance, -clearance).at(1, 0), full(x.shape, 0.5, FLOAT32)
        seen = kept(boxes) & exists & (abs(depth) < np.inf)
        places = stack([depth, along, found.width.minimum(found.height) * _MARGIN], 1)
        inputs = [scalars(boxes, "id", "boxes").cast(INT64), places, seen, *(tracer().earlier() or {}).values()]
        foreseen = full((), 0, INT64), full((), 0, INT64), full([_HEADER], 0, np.uint8)
        forward, backward, state = tracer().on_host(_counted, inputs, foreseen)
        tracer().carry({"objects": state})
        inside = reduce((seen & (depth > 0)).cast(INT32), "add", keep=False).cast(INT64)
        return Counted(forward, backward, forward - backward if shape.kind == "line" else inside)


def _counted(ids: Array, places: Array, seen: Array, state: Array | None = None) -> tuple[Array, Array, Array]:
    state = np.zeros(_HEADER, np.uint8) if state is None else state
    totals = state[:_HEADER].view(np.int64).copy()
    objects = state[_HEADER:].copy().view(_OBJECT)
    objects["missed"] += 1
    rows = {number: row for row, number in enumerate(objects["id"].tolist())}
    new = {}
    for number, (depth, along, margin) in zip(ids[seen].tolist(), places[seen].tolist(), strict=True):
        is_clear = abs(depth) > margin
        if number not in rows:
            new[number] = (number, 0, depth, along, is_clear)
            continue
        _, _, last_depth, last_along, was_clear = objects[rows[number]].tolist()
        if (depth > 0) == (last_depth > 0):
            is_clear = is_clear or was_clear
        elif was_clear or is_clear:
            if 0 <= last_along + (along - last_along) * last_depth / (last_depth - depth) <= 1:
                totals[0 if depth > 0 else 1] += 1
        else:
            depth, along = last_depth, last_along
        objects[rows[number]] = (number, 0, depth, along, is_clear)
    alive = objects[objects["missed"] <= MOST_LOST].tobytes() + np.array(list(new.values()), _OBJECT).tobytes()
    return np.array(totals[0]), np.array(totals[1]), np.frombuffer(totals.tobytes() + alive, np.uint8)
