"""Find lines of text in a detector's probability map."""

import math
from typing import Annotated

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Range, Share, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import picked
from clflow.ops.errors import OpError
from clflow.ops.image.region_sums import Regions
from clflow.ops.image.regions import label
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import stack, take
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, arange, full
from clflow.ops.primitives.scan_sort import argsort, argsort_keys, cumulative

_LEAST_ELONGATION = 3  # of a region's variances; a rounder one has no direction to speak of, and is taken as upright


@op("vision.TextBoxes", output="boxes")
def text_boxes(
    tensor: Lazy,
    threshold: Share = 0.3,
    score: Share = 0.5,
    unclip: Annotated[float, Range(0, 10)] = 1.6,
    min_size: Annotated[float, Range(0)] = 3.0,
) -> Table:
    """Turn a map of text probabilities, as PP-OCR's detector gives, into rotated boxes in reading order.

    A box is a region above `threshold` whose mean reaches `score`, along its main axis. The detector marks shrunken
    lines, so each side is moved out by `unclip` × area / perimeter.
    """
    sides = tensor.shape[:2] if tensor.rank == 3 and tensor.shape[2] == 1 else tensor.shape[-2:]
    if tensor.rank < 2 or math.prod(sides) != tensor.size or not tensor.size:
        raise OpError(f"expected one map, such as [1, 1, height, width], not {tensor}", "tensor")
    with scope.full_precision():
        chances = tensor.reshape((*sides, 1)).cast(FLOAT32)
        regions = Regions.of(label(chances > threshold).labels.reshape(sides), chances)
        x, y, xx, xy, yy = map(regions.mean, range(1, 6))
        xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
        gap = (xx - yy).apply("hypot", 2 * xy)
        turn = (xx + yy + gap > _LEAST_ELONGATION * (xx + yy - gap)).where((2 * xy).apply("arctan2", xx - yy) / 2, 0)
        turn = turn - math.pi / 2 * (turn / (math.pi / 2)).apply("rint")  # the side nearest to level is the width
        cosine, sine = turn.apply("cos"), turn.apply("sin")
        extents = regions.exist.along(0, 2).where(regions.extents(cosine, sine), 0)
        (width, height), (along, across) = (
            [(extents.at(1, 2 + axis) + sign * extents.at(1, axis)) * factor for axis in (0, 1)]
            for sign, factor in ((1, 1), (-1, 0.5))
        )
        mean = regions.totals.at(1, 0) / regions.sums.at(1, 0).maximum(1).cast(FLOAT32)
        good = regions.exist & (width.minimum(height) >= min_size) & (mean >= score)
        growth = unclip * width * height / (width + height).maximum(1)
        centre = (along * cosine - across * sine, along * sine + across * cosine)
        boxes = Boxes(*centre, width + growth, height + growth, turn * (180 / math.pi))
        columns = boxes.columns() | {"score": mean, "class": full(mean.shape, 0, INT64), "angle": boxes.angle}
        order = _reading_order(boxes, good)
        return picked(Table(columns), order, take(good, 0, order))


def _reading_order(boxes: Boxes, good: Lazy) -> Lazy:
    """Down the page, and from the left within a line. A line ends where the next centre is half a height lower."""
    order = argsort(good.where(boxes.y, math.inf), 0)
    x, y, height = (take(each, 0, order) for each in (boxes.x, good.where(boxes.y, math.inf), boxes.height))
    before = arange(y.size) - 1
    breaks = y - take(y, 0, before) > height.minimum(take(height, 0, before)) / 2
    return take(order, 0, argsort_keys(stack([cumulative(breaks.cast(FLOAT32), 0), x], 1)))
