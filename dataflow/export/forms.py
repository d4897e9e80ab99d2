"""What an export calls in place of the ops' replaceable functions, which launch kernels or choose by size."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.export.maps import working
from clflow.dataflow.export.nodes import UnwritableError
from clflow.dataflow.export.record import USUAL_COUNT, Unknown
from clflow.dataflow.export.tracer import ExportTracer
from clflow.ops.image import filters, levels, resize, resize_taps
from clflow.ops.image.pixels import floats, saturate
from clflow.ops.onnx import suppression
from clflow.ops.primitives import indexing, scan_sort
from clflow.ops.primitives.indexing import concatenate, listed, pad, require, take
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64, Lazy, arange, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.sizes.size import greater, lesser, same
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT
from clflow.ops.table import tables

_MOST_PARTS = 16  # of a key, each of which takes a sort
_MOST_NAMES = 1 << 20
_REDUCTIONS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}


def _tracer() -> ExportTracer:
    found = tracer()
    assert isinstance(found, ExportTracer)
    return found


def _call(
    operator: str, inputs: Sequence[Lazy | None], like: Lazy, shape: Sequence[int] | None = None, **attributes: Any
) -> Lazy:
    """One output, in the dtype of `like`, and by default in its shape."""
    return _tracer().record.call(
        operator, inputs, [(like.dtype, like.shape if shape is None else shape)], **attributes
    )[0]


def _numbers(tensor: Lazy) -> Lazy:
    return tensor.cast(INT32 if tensor.dtype == BOOL else working(tensor.dtype))


def _cumulative(source: Lazy, axis: int, function: str = "add") -> Lazy | None:
    if function != "add":
        return None
    values = _numbers(source)
    return _call("CumSum", [values, constant(axis, INT64)], values).cast(source.dtype)


def _argsort_keys(keys: Lazy, *, descending: bool = False) -> Lazy | None:
    """TopK keeps ties in order, so sorting by each part from the last sorts by all."""
    if not isinstance(keys.shape[-1], int) or not 1 <= keys.shape[-1] <= _MOST_PARTS or keys.dtype == np.uint64:
        return None
    keys = _numbers(keys)
    keys = keys.equal(keys).where(keys, math.inf) if keys.is_float else keys
    shape = keys.shape[:-1]
    places: list[int | Lazy] = list(range(len(shape) - 1))
    order = None
    for part in reversed(range(keys.shape[-1])):
        values = keys.at(-1, part) if order is None else indexing.gather(keys.at(-1, part), [*places, order], shape)
        forms = [(keys.dtype, shape), (INT64, shape)]
        _, ranks = _tracer().record.call("TopK", [values, listed(shape[-1:], INT64)], forms, largest=int(descending))
        order = ranks if order is None else indexing.gather(order, [*places, ranks], shape)
    assert order is not None
    return order.cast(INT32)


def _true_places(found: Lazy) -> Lazy:
    flat = found.reshape([found.size])
    (places,) = _tracer().record.call("NonZero", [flat], [(INT64, [1, Unknown(_tracer().guess())])])
    return places.reshape(places.shape[1:]).cast(INT32)


def _room_for(found: Lazy) -> tuple[Lazy, Lazy]:
    places = _true_places(found)
    return places, full(places.shape, True, BOOL)


def _accumulate(data: Lazy, targets: Lazy, updates: Lazy, function: str) -> Lazy:
    values = _numbers(data)
    inputs = [values, targets.cast(INT64).along(0, 2), _numbers(updates)]
    return _call("ScatterND", inputs, values, reduction=_REDUCTIONS[function]).cast(data.dtype)


def _histogram(planes: Lazy) -> Lazy:
    counts = full((planes.shape[0], 1 << 8 * planes.dtype.itemsize), 0, INT64)
    inputs = [counts, planes.cast(INT32), full(planes.shape, 1, INT64)]
    return _call("ScatterElements", inputs, counts, axis=1, reduction="add")


def _surviving(corners: Lazy, scores: Lazy, limits: Lazy, most: int, groups: Lazy | None = None) -> Lazy | None:
    """For one picture and one row of scores, with no -1 after the places. Each group is one of ONNX's classes."""
    if not same(scores.shape[:2], (1, 1)):
        return None
    record = _tracer().record
    scores = scores.reshape([scores.size])
    candidates = _true_places(scores > limits.at(0, 1))
    scores = take(scores, 0, candidates)
    boxes = take(corners.reshape((corners.size // 4, 4)), 0, candidates)
    low = boxes.slice(1, 0, 2)
    boxes = concatenate([low, boxes.slice(1, 2).maximum(low)], 1)  # ONNX would turn an inverted box round
    table = scores.along(1, 2)
    if groups is not None:
        groups = take(groups, 0, candidates)
        # With a spare one, since ONNX Runtime's Unique fails on an empty list.
        spared = concatenate([groups, constant([0], groups.dtype)], 0)
        (kinds,) = record.call("Unique", [spared], [(groups.dtype, [Unknown(USUAL_COUNT)])])
        table = kinds.along(0, 2).equal(groups).where(table, -math.inf)
    inputs = [boxes.along(1, 3), table.along(1, 3), listed([most], INT64), limits.slice(0, 0, 1), limits.slice(0, 1)]
    (kept,) = record.call("NonMaxSuppression", inputs, [(INT64, [Unknown(USUAL_COUNT), 3])])
    places = kept.at(1, 2)
    places = take(places, 0, scan_sort.argsort(places, 0))
    best = scan_sort.argsort(take(scores, 0, places), 0, descending=True)
    return take(candidates, 0, take(places, 0, take(best, 0, arange(lesser(most, best.size)))))


def _blurred(image: Lazy, bell: NDArray[Any]) -> Lazy | None:
    if floats(image).dtype != FLOAT32:  # ONNX Runtime has no other Conv
        return None
    radius = bell.size // 2
    values = floats(pad(image, {0: (radius, radius), 1: (radius, radius)}, "reflect")).move_axis(2, 0).along(1, 4)
    channels = int(image.shape[2])
    for axis, shape in ((2, (-1, 1)), (3, (1, -1))):
        weights = constant(np.tile(bell.reshape(shape), (channels, 1, 1, 1)), FLOAT32)
        values = _call("Conv", [values, weights], values, values.resized(axis, image.shape[axis - 2]), group=channels)
    return saturate(values.reshape(values.shape[1:]).move_axis(0, 2), image.dtype)


def _resampled(image: Lazy, new: Sequence[int], method: str, antialias: bool) -> Lazy | None:
    if floats(image).dtype != FLOAT32:
        return None
    if method == "area":
        return saturate(_averaged(image, new), image.dtype)
    planes = floats(image).move_axis(2, 0).along(1, 4)
    shape = (*planes.shape[:2], *new)
    settings = {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1} if antialias else {}
    resized = _call("Resize", [planes, None, None, listed(shape, INT64)], planes, shape, mode=method, **settings)
    return saturate(resized.reshape(shape[1:]).move_axis(0, 2), image.dtype)


def _averaged(image: Lazy, new: Sequence[int]) -> Lazy:
    """ONNX's Resize has no such mode. The model chooses between the taps that shrink and those that enlarge."""
    old = image.shape[:2]
    shrinks = full((), greater(new[0] - old[0], new[1] - old[1]), INT64) <= 0
    for axis in (0, 1):
        less, more = (
            rule(old[axis], new[axis], FLOAT32) for rule in (resize_taps.overlaps, resize_taps.enlarging_overlaps)
        )
        places = shrinks.where(less.first, more.first) + arange(less.count).cast(INT64)
        weights = shrinks.where(less.weigh(places) * (places < old[axis]).cast(FLOAT32), more.weigh(places))
        weights = weights / reduce(weights, "add", [1])
        rows = take(image, 0, places).cast(FLOAT32)
        flat = rows.reshape((new[axis], less.count, rows.shape[2] * rows.shape[3]))
        lines = _call("MatMul", [weights.reshape((new[axis], 1, less.count)), flat], flat, flat.resized(1, 1))
        image = lines.reshape((new[axis], *rows.shape[2:])).move_axis(0, 1)
    return image


def _nearest_places(old: int, new: int) -> Lazy:
    return (arange(new).cast(np.float64) * (1 / (new / old))).cast(INT64)


def _named(indices: Lazy, names: dict[int, str], path: Path) -> Lazy:
    lowest, highest = min(names, default=0), max(names, default=0)
    if highest - lowest >= _MOST_NAMES:
        raise UnwritableError(f"the numbers in {path.name} span more than {_MOST_NAMES:,}")
    numbers = range(lowest - 1, highest + 2)  # one that is out of range reads an end
    places = indices.cast(INT64) - numbers[0]
    require(take(constant([each in names for each in numbers]), 0, places), "an index has no name")
    return take(constant([names.get(each, "") for each in numbers], TEXT), 0, places)


FORMS: dict[Callable[..., Any], Callable[..., Any]] = {
    scan_sort.cumulative: _cumulative,
    scan_sort.argsort_keys: _argsort_keys,
    scan_sort.true_places: _true_places,
    scan_sort.room_for: _room_for,
    scan_sort.accumulate: _accumulate,
    indexing.bordered: pad,
    levels.histogram: _histogram,
    suppression.surviving: _surviving,
    filters.blurred: _blurred,
    resize.resampled: _resampled,
    resize_taps.nearest_places: _nearest_places,
    tables.named: _named,
}
