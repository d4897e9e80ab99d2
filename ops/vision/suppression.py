"""Thin out boxes that overlap."""

import math
from typing import Annotated, Literal

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Range, Share, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import kept, numbers, picked
from clflow.ops.onnx.suppression import surviving
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import stack, take
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import argsort, cumulative, room_for
from clflow.ops.primitives.sizes.size import lesser

_TINY = 1e-7


@op("vision.Nms", output="boxes")
def suppress(
    boxes: Table,
    iou: Share = 0.45,
    per_class: bool = True,
    limit: Annotated[int, Range(1)] = 300,
    rotated: Literal["upright", "gaussian"] = "upright",
) -> Table:
    """Keep, best first, up to `limit` boxes that overlap no better one by more than `iou`.

    A `rotated` box counts as the upright one around it, or as a Gaussian of its shape. The second is Ultralytics' way
    for oriented boxes, in which a box that is itself dropped still drops others.
    """
    with scope.full_precision():
        found = Boxes.of(boxes)
        scores = numbers(boxes, "score", "boxes")
        if scores.size == 0:
            return boxes
        by_class = per_class and "class" in boxes.columns
        if rotated == "gaussian" and "angle" in boxes.columns:
            return apart(picked(boxes, *room_for(kept(boxes))), iou, limit, by_class=by_class)
        cosine, sine = map(abs, found.direction()) if "angle" in boxes.columns else (scores.like(1), scores.like(0))
        across = (cosine * found.width + sine * found.height) / 2
        down = (sine * found.width + cosine * found.height) / 2
        corners = stack([found.x - across, found.y - down, found.x + across, found.y + down], 1)
        groups = numbers(boxes, "class", "boxes") if by_class else None
        scores = kept(boxes).where(scores, -math.inf).along(2, 3)
        limits = constant([iou, -math.inf], FLOAT32)
        places = surviving(corners.along(1, 3), scores, limits, lesser(limit, scores.size), groups)
        return picked(boxes, places, places >= 0)


def apart(boxes: Table, iou: float, limit: int, *, by_class: bool = False) -> Table:
    """Best first, up to `limit` of the boxes that no better one is more like than `iou`."""
    scores = numbers(boxes, "score", "boxes")
    real = kept(boxes) & scores.equal(scores)
    order = argsort(real.where(scores, -math.inf), 0, descending=True)
    boxes = picked(boxes, order, take(real, 0, order))
    row = arange(scores.size)
    beaten = (row < row.along(0, 2)) & (_likeness(Boxes.of(boxes)) > iou)
    if by_class:
        classes = numbers(boxes, "class", "boxes")
        beaten = beaten & classes.equal(classes.along(0, 2))
    stays = kept(boxes) & ~reduce(beaten, "maximum", [1], keep=False)
    return Table(boxes.columns, stays & (cumulative(stays.cast(INT32), 0) <= min(limit, (1 << 31) - 1)))


def _likeness(boxes: Boxes) -> Lazy:
    """Of each pair: 1 less the Hellinger distance between Gaussians with the boxes' means and covariances."""
    cosine, sine = boxes.direction()
    along, across = boxes.width * boxes.width / 12, boxes.height * boxes.height / 12
    own = stack(
        [
            along * cosine * cosine + across * sine * sine,
            along * sine * sine + across * cosine * cosine,
            (along - across) * cosine * sine,
            abs(boxes.width * boxes.height) / 12,
        ],
        0,
    )
    xx, yy, xy = (own.at(0, n) + own.at(0, n).along(0, 2) for n in range(3))
    x, y = (each - each.along(0, 2) for each in (boxes.x, boxes.y))
    determinant = xx * yy - xy * xy
    apartness = (yy * x * x + xx * y * y - 2 * xy * x * y) / (4 * (determinant + _TINY))
    unlikeness = (determinant / (4 * own.at(0, 3) * own.at(0, 3).along(0, 2) + _TINY) + _TINY).apply("log") / 2
    return 1 - (1 - (-(apartness + unlikeness).clip(_TINY, 100)).apply("exp")).apply("sqrt")
