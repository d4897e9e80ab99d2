"""Canny's edge detector."""

from typing import Annotated

import numpy as np

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.image.filters import gaussian_blur, slopes
from clflow.ops.image.pixels import UINT8, white
from clflow.ops.image.relaxation import framed, spread
from clflow.ops.primitives import scope
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy

_TANGENT = 13573  # of 22.5°, in 32768ths, as OpenCV has it
_LEVEL, _UPRIGHT, _FALLING, _RISING = range(4)  # which way the slope points


def _strongest(image: Lazy, euclidean: bool) -> tuple[Lazy, Lazy, Lazy]:
    """The magnitude and both slopes of the colour channel in which it is greatest. A Euclidean one is squared."""
    colours = image.slice(2, 0, 3 if image.shape[2] >= 3 else 1)
    dx, dy = slopes(colours, "edge", np.dtype(np.int16) if image.dtype == UINT8 else FLOAT32)
    if euclidean and image.dtype == UINT8:
        dx, dy = dx.cast(INT32), dy.cast(INT32)
    size = dx * dx + dy * dy if euclidean else abs(dx) + abs(dy)
    best = [each.at(2, 0) for each in (size, dx, dy)]
    for channel in range(1, colours.shape[2]):
        wins = size.at(2, channel) > best[0]
        best = [wins.where(new.at(2, channel), old) for new, old in zip((size, dx, dy), best, strict=True)]
    return best[0], best[1], best[2]


def _direction(dx: Lazy, dy: Lazy) -> Lazy:
    across, down = (abs(each) if each.is_float else abs(each).cast(INT32) for each in (dx, dy))
    diagonal = ((dx < 0) ^ (dy < 0)).cast(INT32) + _FALLING
    upright = (down * 32768 > across * (_TANGENT + 65536)).where(_UPRIGHT, diagonal)
    return (down * 32768 < across * _TANGENT).where(_LEVEL, upright)


@op("image.Canny", output="mask")
def canny(
    image: Image,
    low: Annotated[float, Range(0)] | None = None,
    high: Annotated[float, Range(0)] | None = None,
    sigma: Annotated[float, Range(0, 100)] = 0.0,
    euclidean: bool = False,
) -> Lazy:
    """Mark thin edges as OpenCV does: the crests of the Sobel slope above `low` that are joined to one above `high`.

    These are by default 100 and 200 of 255. The slope is |dx| + |dy| unless it is `euclidean`. `sigma` blurs first.
    """
    height, width, _ = image.shape
    unit = white(image.dtype) / 255
    limits = sorted((100 * unit if low is None else low, 200 * unit if high is None else high))
    limits = [min(each, 1e18) ** (2 if euclidean else 1) for each in limits]
    smooth = gaussian_blur(image if not sigma or image.dtype != bool else image.cast(FLOAT32), sigma)
    with scope.full_precision():
        size, dx, dy = _strongest(smooth, euclidean)
        if size.is_float:
            around, way = framed(size), _direction(dx, dy).cast(UINT8).contiguous()
        else:  # there is room for the direction below the magnitude, which spares a pass
            limits = [int(min(each, np.iinfo(size.dtype).max)) for each in limits]
            both = framed(size << 2 | _direction(dx, dy).cast(size.dtype))
            around, way = both >> 2, both.slice(0, 1, -1).slice(1, 1, -1) & 3
        (nw, north, ne), (west, size, east), (sw, south, se) = (
            [around.slice(0, y, y + height).slice(1, x, x + width) for x in range(3)] for y in range(3)
        )
        before = (way < _FALLING).where(way.equal(_LEVEL).where(west, north), way.equal(_RISING).where(ne, nw))
        after = (way < _FALLING).where(way.equal(_LEVEL).where(east, south), way.equal(_RISING).where(sw, se))
        crest = (size > before) & ((size > after) | (size.equal(after) & (way < _FALLING))) & (size > limits[0])
        return spread(crest.where((size > limits[1]).cast(UINT8) + 1, 0)).along(0, 3)
