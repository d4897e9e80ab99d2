"""Resize a picture one axis at a time, each output a weighted sum of a few inputs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.alpha import has_alpha, premultiplied, straightened
from clflow.ops.image.pixels import floats, saturate
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.evaluate import require_small
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.interpolation import cubic_weights
from clflow.ops.primitives.lazy import INT32, DType, Lazy, arange, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.shapes import MOST_ELEMENTS

Method = Literal["nearest", "linear", "cubic", "area"]
Size = Annotated[int, Range(1, 1 << 20)]
Array = NDArray[Any]
# From a column of outputs and the old and new size, each output's neighbouring places and their weights.
Rule = Callable[[Array, int, int], tuple[Array, Array]]

_PART = 1 << 16  # taps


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
    factor = width / old[1] if width else height / old[0] if height else short_side / min(old) if short_side else scale
    wanted = (height or old[0] * (factor or 1), width or old[1] * (factor or 1))
    new = [max(1, round(size / multiple)) * multiple for size in wanted]
    if math.prod(new) > MOST_ELEMENTS:
        raise OpError(f"a picture of {new[1]:,} × {new[0]:,} is over the limit of {MOST_ELEMENTS:,} elements")
    require_small(max(new))
    if method == "nearest":
        for axis in _order(old, new):
            places = np.floor(np.arange(new[axis]) * (1 / (new[axis] / old[axis])))  # rounds as OpenCV does
            image = take(image, axis, constant(places, INT32))
        return image
    if (premultiply or antialias) and has_alpha(image) and tuple(new) != old:
        return straightened(_resampled(premultiplied(image), new, method, antialias), image.dtype, image.dtype)
    return _resampled(image, new, method, antialias)


def _order(old: Sequence[int], new: Sequence[int]) -> tuple[int, int]:
    """Down and then across, unless what lies between the two would be larger than both the picture and the result."""
    return (1, 0) if new[0] > old[0] and new[1] < old[1] else (0, 1)


def _resampled(image: Lazy, new: Sequence[int], method: Method, antialias: bool) -> Lazy:
    old = image.shape[:2]
    values = floats(image)
    rule: Rule = functools.partial(_filter_taps, method=method, antialias=antialias)
    if method == "area":
        rule = _overlaps if new[0] <= old[0] and new[1] <= old[1] else _enlarging_overlaps
    taps = [_table(rule, old[axis], new[axis], values.dtype) for axis in (0, 1)]
    result = image  # the first pass reads it as it is stored, which spares a float copy of it
    for axis in _order(old, new):
        first, weights = taps[axis]
        taken = take(result, axis, first + arange(weights.shape[1])).cast(values.dtype)
        result = reduce(taken * weights.along(axis, 4), "add", [axis + 1], keep=False)
    return composite("resize", saturate(result, image.dtype), [image, *taps[0], *taps[1]])


def _table(rule: Rule, old: int, new: int, dtype: DType) -> tuple[Lazy, Lazy]:
    """For each output along an axis, the first of some neighbouring places, and their weights.

    What lies outside the picture is moved onto its edge. It is made in parts, since a rule has many temporaries.
    """
    reach = rule(np.zeros((1, 1)), old, new)[0].shape[1]
    taps, rows = min(old, reach), max(1, _PART // reach)
    firsts, table = np.empty((new, 1), INT32), np.empty((new, taps), dtype)
    for start in range(0, new, rows):
        places, weights = rule(np.arange(start, min(start + rows, new))[:, None], old, new)
        first = places[:, :1].clip(0, old - taps).astype(int)
        moved = np.zeros((len(places), taps))
        np.add.at(moved, (np.arange(len(places))[:, None], places.clip(0, old - 1).astype(int) - first), weights)
        firsts[start : start + rows] = first
        table[start : start + rows] = moved / moved.sum(axis=1, keepdims=True)
    return constant(firsts), constant(table)


def _filter_taps(steps: Array, old: int, new: int, method: Method, antialias: bool) -> tuple[Array, Array]:
    """OpenCV's filters, with the edge repeated; or with `antialias`, Pillow's, which widen as they shrink."""
    stretch = max(1, old / new) if antialias else 1
    reach = math.ceil((2 if method == "cubic" else 1) * stretch)
    centres = (steps + 0.5) * (old / new) - 0.5
    places = np.floor(centres) + np.arange(1 - reach, reach + 1)
    distance = np.abs(places - centres) / stretch
    if method == "linear":
        weights = np.maximum(0, 1 - distance)
    else:
        weights = np.select([distance <= 1, distance < 2], cubic_weights(distance, -0.5 if antialias else -0.75))
    return places, weights * ((places >= 0) & (places < old)) if antialias else weights


def _overlaps(steps: Array, old: int, new: int) -> tuple[Array, Array]:
    """How much of each input pixel an output pixel covers."""
    starts = steps * (old / new)
    places = np.floor(starts) + np.arange(math.ceil(old / new) + 1)
    return places, np.maximum(0, np.minimum(places + 1, starts + old / new) - np.maximum(places, starts))


def _enlarging_overlaps(steps: Array, old: int, new: int) -> tuple[Array, Array]:
    """What OpenCV does in place of area once either axis grows: it blends two neighbours only."""
    first = np.floor(steps * (1 / (new / old)))
    share = np.maximum(0, (steps + 1 - (first + 1) * (new / old)).astype(np.float32)) % 1
    return first + np.arange(2), np.hstack([1 - share, share])
