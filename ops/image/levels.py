"""Ops that go by a picture's levels: thresholds and histogram equalisation."""

import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.pixels import floats, one_channel, saturate, white
from clflow.ops.onnx.reductions import arg_max
from clflow.ops.primitives import scope
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.exporting import replaceable
from clflow.ops.primitives.indexing import gather, pad
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, Lazy, arange
from clflow.ops.primitives.raw import filling, launch, launch_all
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import cumulative
from clflow.ops.primitives.sizes.size import greater, lesser

_HERE = Path(__file__).parent
_SHARE = 1 << 10  # values that a work-item counts
_MOST_COUNTS = 1 << 22  # in all the tables of a histogram


class Thresholded(NamedTuple):
    mask: Lazy
    level: Lazy


@op("image.Threshold")
def threshold(
    image: Image,
    method: Literal["fixed", "otsu", "adaptive"] = "fixed",
    value: Lazy | None = None,
    invert: bool = False,
    size: Annotated[int, Range(3, 1001)] = 11,
) -> Thresholded:
    """Mark the pixels above a `level`, or with `invert`, the others.

    fixed: the level is `value`, by default half of white. otsu: the one that best splits a one-channel image.
    adaptive: the mean of the square of `size` around each pixel, less `value`. Both leave out NaN and infinity, and
    where nothing else is left, the level is NaN.
    """
    with scope.full_precision():
        values = floats(image)
        if method == "otsu":
            level = _otsu(one_channel(image, "image")).cast(values.dtype)
        elif method == "fixed":
            level = values.like(white(image.dtype) / 2) if value is None else value.cast(values.dtype)
        else:
            if size % 2 == 0:
                raise OpError(f"the size must be odd, not {size}", "size")
            level = _local_mean(image, size)
            level = level if value is None else level - value.cast(values.dtype)
        above = values > level.expand(values.shape)
        if level.dtype == np.float64:  # so that a device without it can give it all the same
            level = composite("own_float64", level, [])
        return Thresholded(~above if invert else above, level)


def _local_mean(image: Lazy, size: int) -> Lazy:
    if not image.is_float:
        return (_box_sums(image, size) / size**2).apply("rint")
    finite = abs(image) < math.inf
    return _box_sums(finite.where(image, 0), size) / _box_sums(finite, size).cast(floats(image).dtype)


def _box_sums(image: Lazy, size: int) -> Lazy:
    """Over the square around each pixel, with the edge repeated."""
    radii = [min(size // 2, side) for side in image.shape[:2]]
    sums = floats(pad(image, {axis: (radius, radius) for axis, radius in enumerate(radii)}, "edge")).contiguous()
    for axis, radius in enumerate(radii):
        edges = sums.slice(axis, 0, 1) + sums.slice(axis, -1)
        sums = reduce(sums.windows(axis, 2 * radius + 1), "add", [-1], keep=False)
        if radius < size // 2:  # the rest of the square holds only the two edges
            sums = sums + edges * (size // 2 - radius)
    return sums


@replaceable
def histogram(planes: Lazy) -> Lazy:
    """The count of each level in each row of uint8 or uint16."""
    count, length = planes.shape
    bins = 1 << 8 * planes.dtype.itemsize
    parts = -(-length // _SHARE)
    tables = greater(2, lesser(parts, _MOST_COUNTS // bins // count))
    form = (INT32, (count, tables, bins))
    kernel = TemplateLaunch(_HERE / "histogram_shared.cl", count * parts, (parts, _SHARE, length, tables, bins))
    (counts,) = launch_all([filling(0, form), kernel], [planes], [form])
    return composite("histogram", reduce(counts.cast(INT64), "add", [1], keep=False), [planes])


def counted_in_parts(planes: Lazy, share: int) -> Lazy:
    """A histogram whose work-items have a table each. They take `share` values, or more to keep the tables few."""
    count, length = planes.shape
    bins = 1 << 8 * planes.dtype.itemsize
    parts = greater(2, lesser(length // share, _MOST_COUNTS // bins), length // (16 * share))
    kernel = TemplateLaunch(_HERE / "histogram.cl", count * parts, (parts, length, bins), grain="coarse")
    counts = launch(kernel, [planes], INT32, (count, parts, bins))
    return reduce(counts.cast(INT64), "add", [1], keep=False)


def _otsu(plane: Lazy) -> Lazy:
    """Other types than uint8 and uint16 have 256 bins over their range, and get a bin's middle, as in scikit-image."""
    if plane.dtype in (np.uint8, np.uint16):
        return _best_split(histogram(plane.reshape([1, plane.size])).at(0, 0))
    values = floats(plane)
    finite = abs(values) < math.inf
    low = reduce(finite.where(values, math.inf), "minimum", keep=False)
    high = reduce(finite.where(values, -math.inf), "maximum", keep=False)
    half_range = high / 2 - low / 2  # the whole can overflow
    place = (values / 2 - low / 2) / half_range * 256
    bins = (finite & (place > 0)).where(place, 0).minimum(255).cast(np.uint8)
    counts = histogram(bins.reshape([1, plane.size])).at(0, 0)
    # What is not finite went into the first bin.
    counts = counts - arange(256).equal(0).where(reduce((~finite).cast(INT64), "add", keep=False), 0)
    return (low / 2 + (_best_split(counts).cast(low.dtype) + 0.5) * (half_range / 256)) * 2


def _best_split(counts: Lazy) -> Lazy:
    """The last bin of the darker class."""
    below, weight = cumulative(counts, 0), cumulative(counts * arange(counts.size).cast(INT64), 0)
    dark, light = below.cast(FLOAT32), (below.at(0, -1) - below).cast(FLOAT32)
    gap = (weight.at(0, -1) - weight).cast(FLOAT32) / light - weight.cast(FLOAT32) / dark
    level: Lazy = arg_max((dark * light > 0).where(dark * light * gap * gap, 0), axis=0, keepdims=0)
    return level


def require_levels(image: Lazy) -> None:
    if image.dtype not in (np.uint8, np.uint16):
        raise OpError(f"expected uint8 or uint16, not {image.dtype}; convert it with image.FromTensor", "image")


@op("image.Equalize")
def equalize(image: Image) -> Image:
    """Spread each colour channel's levels so that its histogram is as flat as can be. It takes uint8 and uint16."""
    require_levels(image)
    pixels = image.size // image.shape[2]
    channels = image.shape[2]
    with scope.full_precision():
        below = cumulative(histogram(image.move_axis(2, 0).reshape([channels, pixels])), 1)
        darkest = reduce((below > 0).where(below, pixels), "minimum", [1])
        spread = (below - darkest).cast(FLOAT32) * (white(image.dtype) / (pixels - darkest).cast(FLOAT32))
        alpha = arange(channels).along(0, 2).equal(channels - 1 if channels % 2 == 0 else -1)
        levels = (darkest.equal(pixels) | alpha).where(arange(below.shape[1]).cast(FLOAT32), spread)
        return gather(saturate(levels, image.dtype), [2, image.cast(INT32)], image.shape)
