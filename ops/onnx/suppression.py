"""Non-maximum suppression."""

import math
from pathlib import Path

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.indexing import concatenate, stack, take
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, Lazy, constant, full
from clflow.ops.primitives.raw import launch
from clflow.ops.primitives.scan_sort import argsort, true_places

_HERE = Path(__file__).parent


@onnx_op("NonMaxSuppression")
def non_max_suppression(
    boxes: Lazy, scores: Lazy, most: Lazy | None, overlap: Lazy | None, lowest: Lazy | None, *, center_point_box: int
) -> Lazy:
    if scores.rank != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise OpError(f"boxes of {describe_shape(boxes.shape)} do not fit scores of {describe_shape(scores.shape)}")
    _, classes, count = scores.shape
    each = 0 if most is None else min(count, number(most))
    if each <= 0 or scores.size == 0:
        return full((0, 3), 0, INT64)
    first, second = boxes.slice(2, 0, 2), boxes.slice(2, 2)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    corners = concatenate([first.minimum(second), first.maximum(second)], 2)
    limits = [
        constant(default, FLOAT32) if given is None else given.reshape(())
        for given, default in ((overlap, 0), (lowest, -math.inf))
    ]
    kept = surviving(corners, scores, stack(limits, 0), each)
    places = true_places(kept >= 0)
    columns = [places / (classes * each), (places / each).apply("fmod", classes), take(kept, 0, places)]
    return stack([column.cast(INT64) for column in columns], 1)


def surviving(corners: Lazy, scores: Lazy, limits: Lazy, most: int, groups: Lazy | None = None) -> Lazy:
    """See suppress.cl."""
    pictures, classes, count = scores.shape
    order = argsort(scores, 2, descending=True)
    sources = [corners, scores, order, full([count], 0, FLOAT32) if groups is None else groups, limits]
    kernel = TemplateLaunch(_HERE / "suppress.cl", pictures * classes, (classes, count, most))
    return launch(kernel, sources, INT32, [pictures * classes * most])
