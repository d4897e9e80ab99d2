"""Non-maximum suppression."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.exporting import replaceable
from clflow.ops.primitives.indexing import concatenate, gather, stack, take
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64, Lazy, arange, constant, full
from clflow.ops.primitives.raw import launch, launch_all
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import argsort, true_places
from clflow.ops.primitives.sizes.size import lesser
from clflow.ops.primitives.tracer import Loop, Turn, tracer

_HERE = Path(__file__).parent
_BATCH = 256  # boxes that one work-item compares with each other
_FEW_BATCHES = 4  # that are all launched, since a loop makes the host wait for the device
_SPAN = 4096  # kept boxes that one compares a box with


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


@replaceable
def surviving(corners: Lazy, scores: Lazy, limits: Lazy, most: int, groups: Lazy | None = None) -> Lazy:
    """For each picture and class, the places of up to `most` boxes that stay, best first, and then -1.

    The boxes are decided a batch at a time, by falling score: against those that are kept so far, and then in turn.
    """
    pictures, classes, count = scores.shape
    rows = pictures * classes
    order = argsort(scores, 2, descending=True)
    sources = [corners, scores, order, full([count], 0, FLOAT32) if groups is None else groups, limits]
    batch = lesser(count, _BATCH)
    sizes = (classes, count, most, batch)

    def decided(first: Lazy, taken: Lazy, beaten: Lazy) -> list[Lazy]:
        kernel = TemplateLaunch(_HERE / "suppress.cl", rows, sizes, grain="coarse")
        forms = [(INT32, (rows, batch)), (INT32, (rows, 1)), (BOOL, (rows,))]
        return launch_all([kernel], [*sources, first, taken, beaten], forms)

    def step(turn: Lazy, state: Sequence[Any]) -> Turn:
        kept, taken = state
        first = turn.cast(INT32) * batch
        parts = -(-most // _SPAN)
        kernel = TemplateLaunch(_HERE / "suppress_earlier.cl", rows * batch * parts, (*sizes, parts, _SPAN))
        beaten = launch(kernel, [*sources, first, taken, kept], BOOL, (rows, batch, parts))
        chosen, total, unfinished = decided(first, taken, reduce(beaten, "maximum", [2]))
        place = arange(most)
        kept = ((place >= taken) & (place < total)).where(gather(chosen, [0, place - taken], kept.shape), kept)
        return Turn([kept, total], [], reduce(unfinished, "maximum", keep=False))

    none_taken = full((rows, 1), 0, INT32)
    state: Sequence[Lazy] = [full((rows, most), -1, INT32), none_taken]
    if count <= _BATCH:
        kept = decided(full((), 0, INT32), none_taken, full((rows, batch), False, BOOL))[0].slice(1, 0, most)
    elif count <= _FEW_BATCHES * _BATCH:
        for turn in range(_FEW_BATCHES):
            state = step(constant(turn, INT64), state).state
        kept = state[0]
    else:
        kept, _ = tracer().repeat(Loop(step, state, sources, None, 0)).state
    return kept.reshape([rows * most])
