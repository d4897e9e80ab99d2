"""Resize a picture one axis at a time, each output a weighted sum of a few inputs."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.image import lines
from clflow.ops.image.pixels import floats, saturate
from clflow.ops.ports import Image, Range
from clflow.ops.primitives.evaluate import require_small
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.lazy import INT32, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.taps import cubic_weights
from clflow.ops.registry import op

Method = Literal["nearest", "linear", "cubic", "area"]
Size = Annotated[int, Range(1, 1 << 20)]
Array = NDArray[Any]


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
) -> Image:
    """Resize to a width and/or height, a short side, a scale, or the size of another image.

    One side alone keeps the proportions. Sizes are rounded to the nearest `multiple`.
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
    require_small(max(new))

    if method == "nearest":
        for axis in (0, 1):
            places = np.floor(np.arange(new[axis]) * (1 / (new[axis] / old[axis])))  # rounds as OpenCV does
            image = take(image, axis, constant(places, INT32))
        return image
    shrinks, taps = new[0] <= old[0] and new[1] <= old[1], []
    for axis in (0, 1):
        if method == "area":
            places, weights = (_overlaps if shrinks else _enlarging_overlaps)(old[axis], new[axis])
        else:
            places, weights = _filter_taps(old[axis], new[axis], method, antialias)
        taps.append((places, weights / weights.sum(axis=1, keepdims=True)))
    if lines.suits(image, max(places.shape[1] for places, _ in taps)):
        return lines.resized(image, *taps)
    values = floats(image)
    for axis, (places, weights) in enumerate(taps):
        # The first pass reads the image as it is stored, which spares a float copy of it.
        taken = take(image if axis == 0 else values, axis, constant(places, INT32)).cast(values.dtype)
        values = reduce(taken * constant(weights, values.dtype).along(axis, 4), "add", [axis + 1], keep=False)
    return saturate(values, image.dtype)


def _filter_taps(old: int, new: int, method: Method, antialias: bool) -> tuple[Array, Array]:
    """OpenCV's filters, with the edge repeated; or with `antialias`, Pillow's, which widen as they shrink."""
    stretch = max(1, old / new) if antialias else 1
    reach = math.ceil((2 if method == "cubic" else 1) * stretch)
    centres = (np.arange(new)[:, None] + 0.5) * (old / new) - 0.5
    places = np.floor(centres) + np.arange(1 - reach, reach + 1)
    distance = np.abs(places - centres) / stretch
    if method == "linear":
        weights = np.maximum(0, 1 - distance)
    else:
        weights = np.select([distance <= 1, distance < 2], cubic_weights(distance, -0.5 if antialias else -0.75))
    return places, weights * ((places >= 0) & (places < old)) if antialias else weights


def _overlaps(old: int, new: int) -> tuple[Array, Array]:
    """How much of each input pixel an output pixel covers."""
    starts = np.arange(new)[:, None] * (old / new)
    places = np.floor(starts) + np.arange(math.ceil(old / new) + 1)
    return places, np.maximum(0, np.minimum(places + 1, starts + old / new) - np.maximum(places, starts))


def _enlarging_overlaps(old: int, new: int) -> tuple[Array, Array]:
    """What OpenCV does in place of area once either axis grows: it blends two neighbours only."""
    steps = np.arange(new)[:, None]
    first = np.floor(steps * (1 / (new / old)))
    share = np.maximum(0, (steps + 1 - (first + 1) * (new / old)).astype(np.float32)) % 1
    return first + np.arange(2), np.hstack([1 - share, share])
