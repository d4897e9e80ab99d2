"""Resize a picture one axis at a time, each output a weighted sum of a few inputs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.alpha import has_alpha, premultiplied, straightened
from clflow.ops.image.pixels import floats, saturate
from clflow.ops.image.resize_taps import Taps, enlarging_overlaps, filter_taps, nearest_places, overlaps, table
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.evaluate import require_small
from clflow.ops.primitives.exporting import is_exporting, replaceable
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.lazy import INT32, DType, Lazy, arange
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.shapes import MOST_ELEMENTS
from clflow.ops.primitives.sizes.size import greater, lesser

Method = Literal["nearest", "linear", "cubic", "area"]
Size = Annotated[int, Range(1, 1 << 20)]
Rule = Callable[[int, int, DType], Taps]  # of the old size and the new


@op("image.Resize")
def resize(
    image: Image,
    width: Size | None = None,
    height: Size | None = None,
    short_side: Size | None = None,
    scale: Annotated[float, Range(1e-4, 1e3)] | None = None,
    like: Image | None = None,
    multiple: Size = 1,
    method: Method = "linear",
    antialias: bool = False,
    premultiply: bool = False,
) -> Image:
    """Resize to a width and/or height, a short side, a scale, or the size of another image.

    One side alone keeps the proportions. Sizes are rounded to the nearest `multiple`. `premultiply` weighs colour by
    alpha, which `antialias` always does.
    """
    old = image.shape[:2]
    if sum(way is not None for way in (width or height, short_side, scale, like)) > 1:
        raise OpError("give only one of width and height, short_side, scale and like")
    if like is not None:
        height, width = like.shape[:2]
    elif not (width or height or short_side or scale or multiple > 1):
        raise OpError("give the new size: width and/or height, short_side, scale or like")
    factor = scale or 1
    if width or height or short_side:
        factor = width / old[1] if width else height / old[0] if height else (short_side or 0) / lesser(*old)
    wanted = (height or old[0] * factor, width or old[1] * factor)
    new = [greater(1, round(size if multiple == 1 else size / multiple)) * multiple for size in wanted]
    if math.prod(new) > MOST_ELEMENTS:
        raise OpError(f"a picture of {new[1]:,} × {new[0]:,} is over the limit of {MOST_ELEMENTS:,} elements")
    for size in new:
        require_small(size)
    if method == "nearest":
        for axis in _order(old, new):
            image = take(image, axis, nearest_places(old[axis], new[axis]).cast(INT32).contiguous())
        return image
    if (premultiply or antialias) and has_alpha(image) and tuple(new) != old:
        return straightened(resampled(premultiplied(image), new, method, antialias), image.dtype, image.dtype)
    return resampled(image, new, method, antialias)


def _order(old: Sequence[int], new: Sequence[int]) -> tuple[int, int]:
    """Down and then across, unless what lies between the two would be larger than both the picture and the result."""
    lopsided = not is_exporting() and lesser(new[0] - old[0], old[1] - new[1]) > 0
    return (1, 0) if lopsided else (0, 1)


@replaceable
def resampled(image: Lazy, new: Sequence[int], method: Method, antialias: bool) -> Lazy:
    old = image.shape[:2]
    values = floats(image)
    rule: Rule = functools.partial(filter_taps, cubic=method == "cubic", antialias=antialias)
    if method == "area":
        rule = overlaps if greater(new[0] - old[0], new[1] - old[1]) <= 0 else enlarging_overlaps
    taps = [table(rule(old[axis], new[axis], values.dtype), old[axis]) for axis in (0, 1)]
    result = image  # the first pass reads it as it is stored, which spares a float copy of it
    for axis in _order(old, new):
        first, weights = taps[axis]
        taken = take(result, axis, first + arange(weights.shape[1])).cast(values.dtype)
        result = reduce(taken * weights.along(axis, 4), "add", [axis + 1], keep=False)
    return composite("resize", saturate(result, image.dtype), [image, *taps[0], *taps[1]])
