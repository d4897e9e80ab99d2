"""Filters that pick among a window's values: the least, the greatest and the middle one."""

import functools
import math
from typing import Annotated, Literal

import numpy as np

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.primitives.indexing import bordered
from clflow.ops.primitives.lazy import BOOL, Lazy, full
from clflow.ops.primitives.reduction import neutral, reduce

Operation = Literal["erode", "dilate", "open", "close", "tophat", "blackhat"]
Shape = Literal["rect", "ellipse", "cross"]


@op("image.Morphology")
def morphology(
    image: Image, operation: Operation, shape: Shape = "rect", size: Annotated[int, Range(1, 1001)] = 3
) -> Image:
    """Erode or dilate by a shape of `size` × `size`, or combine the two. What lies outside the picture is ignored."""
    steps = {
        "erode": ["minimum"],
        "dilate": ["maximum"],
        "open": ["minimum", "maximum"],
        "close": ["maximum", "minimum"],
    }
    result = image
    for function in steps[{"tophat": "open", "blackhat": "close"}.get(operation, operation)]:
        result = _extreme(result, function, shape, size)
    if operation in steps:
        return result
    larger, smaller = (image, result) if operation == "tophat" else (result, image)
    return (
        larger & ~smaller
        if image.dtype == BOOL
        else larger - (smaller.minimum(larger) if image.dtype.kind == "u" else smaller)
    )


def _spans(shape: Shape, size: int) -> list[tuple[int, int]]:
    """The first column and the width of each of the shape's rows, as OpenCV draws it."""
    middle = size // 2
    if shape == "rect" or size == 1:
        return [(0, size)] * size
    reaches = [round(math.sqrt(middle**2 - (row - middle) ** 2)) for row in range(size)]
    if shape == "cross":
        reaches = [middle if row == middle else 0 for row in range(size)]
    return [(middle - reach, min(size, middle + reach + 1) - middle + reach) for reach in reaches]


def _extreme(image: Lazy, function: str, shape: Shape, size: int) -> Lazy:
    """The shape is a union of rectangles, one for each width of its rows, and each goes on from the last."""
    height, width, _ = image.shape
    # Of the shape, what is further from its middle than the picture is long never meets a pixel.
    up, down, left, right = (min(each, side) for side in (height, width) for each in (size // 2, (size - 1) // 2))
    spans = []
    for start, length in _spans(shape, size)[size // 2 - up : size // 2 + down + 1]:
        first = start - size // 2 + left
        spans.append((max(0, first), min(first + length, left + 1 + right) - max(0, first)))
    runs = bordered(image, {0: (up, down), 1: (left, right)}, fill=neutral(function, image.dtype))
    reach = 1
    parts = []
    for start, length in sorted(set(spans), key=lambda span: span[1]):
        runs = _widened(runs, 1, reach, length, function)
        reach = length
        rows = [row for row, (_, own) in enumerate(spans) if own >= length]
        tall = runs.slice(1, start, start + width).slice(0, rows[0], rows[-1] + height)
        parts.append(_widened(tall, 0, 1, len(rows), function))
    return functools.reduce(lambda first, second: first.apply(function, second), parts)


def _widened(runs: Lazy, axis: int, reach: int, wanted: int, function: str) -> Lazy:
    """From the extremes of runs of `reach` to those of `wanted`. A pass can triple it, since runs may overlap."""
    while reach < wanted:
        step = min(2 * reach, wanted - reach)
        length = runs.shape[axis] - step
        starts = dict.fromkeys([0, step // 2 if step > reach else 0, step])
        first, *others = (runs.slice(axis, start, start + length) for start in starts)
        runs = functools.reduce(lambda x, y: x.apply(function, y), others, first)
        reach = reach + step
    return runs


@op("image.Median")
def median(image: Image, size: Annotated[int, Range(1, 255)] = 3) -> Image:
    """Take each channel's median over a square of an odd `size`. Borders repeat the edge."""
    if size % 2 == 0:
        raise OpError(f"the size must be odd, not {size}", "size")
    values = image.cast(np.uint8) if image.dtype == BOOL else image.widened()
    if size > 3:
        return from_ordered_keys(_middle_by_bits(ordered_keys(values), size), values).cast(image.dtype)
    if size == 1:
        return image
    padded = bordered(values, {0: (1, 1), 1: (1, 1)}, "edge")
    # With each column of three sorted, it is the middle of the largest low, the middle middle and the smallest high.
    lows, middles, highs = (
        [each.slice(1, x, x + image.shape[1]) for x in range(3)]
        for each in _sorted(*(padded.slice(0, y, y + image.shape[0]) for y in range(3)))
    )
    return _sorted(_sorted(*lows)[2], _sorted(*middles)[1], _sorted(*highs)[0])[1].cast(image.dtype)


def _sorted(a: Lazy, b: Lazy, c: Lazy) -> tuple[Lazy, Lazy, Lazy]:
    low, high = a.minimum(b), a.maximum(b)
    return low.minimum(c), low.maximum(c).minimum(high), high.maximum(c)


def _middle_by_bits(keys: Lazy, size: int) -> Lazy:
    """The largest number that half of the window at most is below, found from its highest bit down."""
    margins = (size // 2, size // 2)
    windows = bordered(keys, {0: margins, 1: margins}, "edge").windows(0, size).windows(1, size)
    found = full(keys.shape, 0, keys.dtype)
    for bit in reversed(range(8 * keys.dtype.itemsize)):
        tried = (found | 1 << bit).contiguous()
        below = reduce((windows < tried.along(0, 5)).cast(np.uint16), "add", [3, 4], keep=False)
        found = (below <= size * size // 2).where(tried, tried ^ 1 << bit)
    return found


def ordered_keys(values: Lazy) -> Lazy:
    """Unsigned integers in the same order."""
    bits = values.bitcast(f"u{values.dtype.itemsize}")
    sign = 1 << 8 * values.dtype.itemsize - 1
    if values.is_float:
        return (bits >= sign).where(~bits, bits | sign)
    return bits ^ sign if values.dtype.kind == "i" else bits


def from_ordered_keys(keys: Lazy, like: Lazy) -> Lazy:
    sign = 1 << 8 * keys.dtype.itemsize - 1
    if like.is_float:
        return (keys >= sign).where(keys ^ sign, ~keys).bitcast(like.dtype)
    return (keys ^ sign).bitcast(like.dtype) if like.dtype.kind == "i" else keys
