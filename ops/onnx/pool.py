"""Pooling: a reduction over each window's taps, in memory that follows the data however large the windows are."""

import math
from collections.abc import Sequence

from clflow.ops.declare.registry import onnx_op
from clflow.ops.onnx.conv import MOST_GROWTH, AutoPad, Sizes, Window, border, viewed
from clflow.ops.primitives.indexing import bordered, take
from clflow.ops.primitives.lazy import INT32, INT64, DType, Lazy, arange, constant
from clflow.ops.primitives.norms import norm
from clflow.ops.primitives.reduction import LONGEST, mean, neutral, reduce
from clflow.ops.primitives.scope import full_precision

Stage = dict[int, Window]  # the windows that one reduction covers, by axis


def _stages(x: Lazy, windows: Sequence[Window]) -> list[Stage]:
    """All the axes at once; or for large windows and pads one at a time, from the one that shrinks most."""
    by_axis = dict(enumerate(windows, 2))
    if math.prod(each.size for each in windows) <= LONGEST and _pads_little(x, by_axis):
        return [by_axis]
    order = sorted(by_axis, key=lambda axis: by_axis[axis].count(x.shape[axis]) / max(1, x.shape[axis]))
    return [{axis: by_axis[axis]} for axis in order]


def _pads_little(x: Lazy, stage: Stage) -> bool:
    return all(each.padded(x.shape[axis]) <= MOST_GROWTH * x.shape[axis] for axis, each in stage.items())


def _taps(x: Lazy, stage: Stage, fill: float, *, read_once: bool = False) -> Lazy:
    """The stage's axes count windows, and a new last axis for each runs inside them. Padding is `fill`, or left out."""
    if not _pads_little(x, stage):
        ((axis, window),) = stage.items()
        return _taps_inside(x, axis, window, fill)
    amounts = {axis - 1: (each.before, each.after + each.overhang) for axis, each in stage.items()}
    if any(map(any, amounts.values())):  # stored with its channels last, as a convolution leaves them
        x = (border if read_once else bordered)(x.move_axis(1, -1), amounts, fill=fill).move_axis(-1, 1)
    return viewed(x, list(stage.values()), min(stage))


def _taps_inside(x: Lazy, axis: int, window: Window, fill: float) -> Lazy:
    """No more taps than the axis has room for, from each window's first that is inside it."""
    length = x.shape[axis]
    first, count = _within(window, length, 0, length)
    first, count = (each.clip(0, length).cast(INT32).contiguous().along(0, 2) for each in (first, count))
    taps = arange(min(window.size, -(-length // window.dilation)))
    taken = take(x, axis, first + taps * min(window.dilation, length))
    return (taps < count).along(axis, taken.rank).where(taken, fill).move_axis(axis + 1, -1)


def _within(window: Window, length: int, low: int, high: int) -> tuple[Lazy, Lazy]:
    """For each window on an axis of `length`, its first tap from the place `low`, and how many come before `high`."""
    starts = window.starts(length)

    def taps_before(place: int) -> Lazy:
        return (starts < place).where((place - 1 - starts) / window.dilation + 1, 0).minimum(window.size)

    skipped = taps_before(low)
    return starts + skipped * window.dilation, taps_before(high) - skipped


def _reduced(taps: Lazy, function: str, rank: int) -> Lazy:
    return reduce(taps, function, range(rank, taps.rank), keep=False)


@onnx_op("MaxPool")
def max_pool(
    x: Lazy,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    outputs: int,
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,
    strides: Sizes = None,
) -> tuple[Lazy, ...]:
    windows = Window.along_each_axis(x, kernel_shape, strides, dilations, pads, auto_pad, ceil=ceil_mode)
    order = [0, 1, *range(2, x.rank)[:: -1 if storage_order else 1]]
    places = arange(x.size).reshape([x.shape[axis] for axis in order]).permute(order)
    y = x
    for stage in _stages(x, windows):
        values, lowest = y, neutral("maximum", x.dtype)
        y = _reduced(_taps(values, stage, lowest, read_once=True), "maximum", x.rank)
        if outputs > 1:
            taps = _taps(values, stage, lowest)
            peaks = taps.equal(y.along(0, taps.rank))
            places = _reduced(peaks.where(_taps(places, stage, x.size), x.size), "minimum", x.rank)
    return (y,) if outputs == 1 else (y, places.cast(INT64))


@onnx_op("AveragePool")
def average_pool(
    x: Lazy,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    windows = Window.along_each_axis(x, kernel_shape, strides, dilations, pads, auto_pad, ceil=ceil_mode)
    total = x
    for stage in _stages(x, windows):
        total = _reduced(_taps(total, stage, 0, read_once=True).widened(), "add", x.rank)
    # ONNX counts the overhang as padding. PyTorch does not, and its exports, which are never dilated, rely on that.
    if count_include_pad:
        whole = max(dilations or [1]) > 1 or not any(each.overhang for each in windows)
    else:
        whole = not any(each.before or each.after or each.overhang for each in windows)
    if whole:
        return (total / float(math.prod(kernel_shape))).cast(x.dtype)
    return (total / _counts(x.shape[2:], windows, total.dtype, with_pads=bool(count_include_pad))).cast(x.dtype)


def _counts(lengths: Sequence[int], windows: Sequence[Window], dtype: DType, *, with_pads: bool) -> Lazy:
    """How many of each window's taps lie in the input, or in that and its pads."""
    with full_precision():
        counts = constant(1, dtype)
        for axis, (length, each) in enumerate(zip(lengths, windows, strict=True)):
            bounds = (-each.before, length + each.after) if with_pads else (0, length)
            counts = counts * _within(each, length, *bounds)[1].cast(dtype).along(axis, len(windows))
        return counts.contiguous()


@onnx_op("LpPool")
def lp_pool(
    x: Lazy,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    p: float,
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    windows = Window.along_each_axis(x, kernel_shape, strides, dilations, pads, auto_pad, ceil=ceil_mode)
    y = x
    for stage in _stages(x, windows):
        taps = _taps(y, stage, 0)
        y = norm(taps, range(x.rank, taps.rank), p).reshape(taps.shape[: x.rank])
    return y.cast(x.dtype)


@onnx_op("GlobalAveragePool")
def global_average_pool(x: Lazy) -> Lazy:
    return mean(x, range(2, x.rank))


@onnx_op("GlobalMaxPool")
def global_max_pool(x: Lazy) -> Lazy:
    return reduce(x, "maximum", range(2, x.rank))


@onnx_op("GlobalLpPool")
def global_lp_pool(x: Lazy, *, p: float) -> Lazy:
    return norm(x, range(2, x.rank), p).cast(x.dtype)
