"""Even out a picture's contrast or its lighting."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.alpha import colours_of, keeping_alpha
from clflow.ops.image.filters import gaussian_blur
from clflow.ops.image.levels import histogram, require_levels
from clflow.ops.image.morphology import from_ordered_keys, ordered_keys
from clflow.ops.image.pixels import floats, require_same_size, saturate, white
from clflow.ops.primitives import scope
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import concatenate, gather, take
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64, DType, Lazy, arange, constant, full
from clflow.ops.primitives.raw import launch
from clflow.ops.primitives.reduction import mean, reduce
from clflow.ops.primitives.scan_sort import cumulative
from clflow.ops.primitives.sizes.size import greater, lesser

Percent = Annotated[float, Range(0, 100)]

_HERE = Path(__file__).parent
_SHARE = 1 << 15  # pixels that a work-item counts, if there are few levels
_WHOLE = 100_000_000  # the parts of 100%


@op("image.Clahe")
def clahe(
    image: Image, limit: Annotated[float, Range(0, 1e6)] = 40.0, tiles: Annotated[int, Range(1, 64)] = 8
) -> Image:
    """Equalise each of `tiles` × `tiles` parts of a uint8 or uint16 picture, and blend them, as OpenCV's CLAHE does.

    No level counts for more than `limit` times its even share; 2 to 4 is gentle, and 0 is no limit. Each colour
    channel is done alone.
    """
    require_levels(image)
    colours = colours_of(image)
    with scope.full_precision():
        planes = [_equalised_by_tiles(colours.at(2, n), limit, tiles).along(0, 3) for n in range(colours.shape[2])]
    return keeping_alpha(image, planes[0] if len(planes) == 1 else concatenate(planes, 2))


def _equalised_by_tiles(plane: Lazy, limit: float, tiles: int) -> Lazy:
    height, width = plane.shape
    bits = 8 * plane.dtype.itemsize
    # Unless both sides divide evenly, OpenCV lengthens both.
    uneven = lesser(1, height % tiles + width % tiles)
    tall, wide = height // tiles + uneven, width // tiles + uneven
    counts = _tile_histograms(plane, tiles, tall, wide)
    if limit:
        counts = _clipped(counts, greater(1, math.trunc(lesser(limit, 1 << bits) * (tall * wide) / (1 << bits))))
    curves = saturate(cumulative(counts, 2).cast(FLOAT32) * (white(plane.dtype) / (tall * wide)), plane.dtype)

    # One load gives a pixel the curves of the four tiles around it. A cell lies between four tiles' centres.
    cells = arange(tiles + 1)
    corners = [(down, across) for down in (0, 1) for across in (0, 1)]
    packed = full((), 0, f"u{bits // 2}")
    for place, (down, across) in enumerate(corners):
        tile = [(cells + down - 1).along(0, 3), (cells + across - 1).along(1, 3)]
        packed = (
            packed | gather(curves, [*tile, 2], (tiles + 1, tiles + 1, 1 << bits)).cast(packed.dtype) << bits * place
        )
    y, x = (arange(size).cast(FLOAT32) * (1 / side) + 0.5 for size, side in ((height, tall), (width, wide)))
    y = y.along(0, 2)
    cell = y.apply("floor").cast(INT32) * (tiles + 1) + x.apply("floor").cast(INT32)
    found = take(packed.reshape([packed.size]), 0, cell * (1 << bits) + plane.cast(INT32))
    nw, ne, sw, se = ((found >> bits * place & (1 << bits) - 1).cast(INT32).cast(FLOAT32) for place in range(4))
    y, x = y - y.apply("floor"), x - x.apply("floor")
    upper, lower = nw + (ne - nw) * x, sw + (se - sw) * x
    return (upper + (lower - upper) * y).apply("rint").cast(INT32).cast(plane.dtype)


def _tile_histograms(plane: Lazy, tiles: int, tall: int, wide: int) -> Lazy:
    """Tiles × tiles × levels. Past its edges, the picture is reflected."""
    places = []
    for axis, (size, side) in enumerate(zip(plane.shape, (tall, wide), strict=True)):
        period = greater(1, 2 * size - 2)
        place = (arange(tiles).along(axis, 4) * side + arange(side).along(2 + axis, 4)).apply("fmod", period)
        places.append(place.minimum(period - place))
    counts = histogram(gather(plane, places, (tiles, tiles, tall, wide)).reshape([tiles * tiles, tall * wide]))
    return composite("tile_histograms", counts.cast(INT32).split(0, tiles, tiles), [plane], tall=tall, wide=wide)


def counted_by_rows(plane: Lazy, tiles: int, tall: int, wide: int) -> Lazy:
    """The same with no copy of the picture, by work-items that have a table each."""
    bins = 1 << 8 * plane.dtype.itemsize
    parts = greater(2, lesser(tall, tall * wide // max(_SHARE, 4 * bins)))
    scalars = (parts, tiles, tall, wide, *plane.shape, bins)
    kernel = TemplateLaunch(_HERE / "tile_histograms.cl", tiles * tiles * parts, scalars, grain="coarse")
    return reduce(launch(kernel, [plane], INT32, (tiles, tiles, parts, bins)), "add", [2], keep=False)


def _clipped(counts: Lazy, most: int) -> Lazy:
    """What is cut off is shared by all the levels, and the remainder by some that are evenly spaced."""
    bins = counts.shape[2]
    excess = reduce((counts - most).maximum(0), "add", [2])
    rest = excess.apply("fmod", bins)
    step = bins / rest.maximum(1)
    level = arange(bins)
    return (
        counts.minimum(most) + excess / bins + (level.apply("fmod", step).equal(0) & (level / step < rest)).cast(INT32)
    )


@op("image.Normalize")
def normalize(
    image: Image,
    low: Percent = 0.0,
    high: Percent = 100.0,
    min: float = 0.0,
    max: float | None = None,
    dtype: DType | None = None,
) -> Image:
    """Stretch the levels from the percentile `low` to the percentile `high` over `min` to `max`, and clip the rest.

    The result has `dtype`, or the image's, and `max` is by default its white. The percentiles are NumPy's, over all
    colour channels together. If they are equal, what is not above them becomes `min`.
    """
    if low > high:
        raise OpError(f"the percentile {low:g} is above {high:g}", "low")
    dtype = image.dtype if dtype is None else dtype
    colours = colours_of(image)
    with scope.full_precision():
        ends = _percentiles(colours.cast(np.uint8) if image.dtype == BOOL else colours.widened(), [low, high])
        darkest, brightest = ends.at(0, 0), ends.at(0, 1)
        values = floats(colours).cast(ends.dtype)
        share = (brightest > darkest).where(
            (values - darkest) / (brightest - darkest), (values > darkest).cast(ends.dtype)
        )
        top = white(dtype) if max is None else max
        return keeping_alpha(image, saturate(share.clip(0, 1) * (top - min) + min, dtype))


def _percentiles(values: Lazy, percents: list[float]) -> Lazy:
    """Of the finite values. Each is between two of them, which are found a digit at a time, by histograms."""
    keys = ordered_keys(values).reshape([1, values.size])
    bits = 8 * keys.dtype.itemsize
    count = full((), values.size, INT64)
    if values.is_float:
        finite = (abs(values) < math.inf).reshape(keys.shape)
        keys = finite.where(keys, (1 << bits) - 1)
        count = reduce(finite.cast(INT64), "add", keep=False)
    places = constant([round(each * _WHOLE / 100) for each in percents for _ in "lh"], INT64) * (count - 1).maximum(0)
    ranks = ((places + constant([0, _WHOLE - 1] * len(percents), INT64)) / _WHOLE).along(0, 2)
    found = full(ranks.shape, 0, keys.dtype)
    digit = np.dtype(np.uint8 if bits == 8 else np.uint16)
    width = 8 * digit.itemsize
    for shift in range(bits - width, -1, -width):
        digits = (keys >> shift).cast(digit)
        if shift + width < bits:  # the values with other digits so far are counted as if they came first
            is_on = (keys >> shift + width).equal(found)
            digits = is_on.where(digits, 0)
            ranks = ranks + reduce((~is_on).cast(INT64), "add", [1])
        below = cumulative(histogram(digits), 1)
        passed = below <= ranks
        found = found << width | reduce(passed.cast(INT32), "add", [1]).cast(keys.dtype)
        ranks = ranks - reduce(passed.where(below, 0), "maximum", [1])
        if shift + width < bits:  # in the first bin, the others have not been passed
            ranks = passed.slice(1, 0, 1).where(ranks, ranks - reduce((~is_on).cast(INT64), "add", [1]))
    levels = floats(from_ordered_keys(found, values)).reshape([len(percents), 2])
    share = places.slice(0, 0, None, 2).apply("fmod", _WHOLE).cast(levels.dtype) / _WHOLE
    return levels.at(1, 0) + (levels.at(1, 1) - levels.at(1, 0)) * share


@op("image.FlatField")
def flat_field(
    image: Image, flat: Image | None = None, dark: Image | None = None, sigma: Annotated[float, Range(1, 1000)] = 50.0
) -> Image:
    """Correct uneven light: (image − dark) / (flat − dark), times the mean of flat − dark in each channel.

    `flat` is a picture of the empty field, by default the image blurred by `sigma`, and `dark` one with no light. Where
    flat is not above dark, the result is 0.
    """
    values = floats(colours_of(image))

    def levels(given: Lazy, port: str) -> Lazy:
        require_same_size(image, given, port)
        if colours_of(given).shape[2] > values.shape[2]:
            raise OpError(f"{port} is {given}, and the image is gray", port)
        return colours_of(given).cast(values.dtype)

    field = gaussian_blur(values, sigma) if flat is None else levels(flat, "flat")
    if dark is not None:
        values, field = values - levels(dark, "dark"), field - levels(dark, "dark")
    with scope.full_precision():
        finite = abs(field) < math.inf
        usual = mean(finite.where(field, 0), [0, 1]) / mean(finite.cast(field.dtype), [0, 1])
        return keeping_alpha(image, saturate((field > 0).where(values * usual / field, 0), image.dtype))
