"""Change a picture's colour space, colour its levels, or lay one picture over another."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.palettes import Palette, palette
from clflow.ops.image.pixels import BT601, floats, gray, one_channel, saturate, white
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.lazy import BOOL, INT32, DType, Lazy, arange, constant
from clflow.ops.primitives.reduction import reduce

Space = Literal["rgb", "bgr", "hsv", "lab", "ycrcb"]
Planes = Sequence[Lazy]

# From linear sRGB to XYZ over the D65 white.
_TO_XYZ = np.array([[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_XYZ /= _TO_XYZ.sum(1, keepdims=True)
_TO_YCRCB = np.array([BT601, 0.713 * (np.eye(3)[0] - BT601), 0.564 * (np.eye(3)[2] - BT601)])


def _planes(image: Lazy) -> list[Lazy]:
    return [image.slice(2, channel, channel + 1) for channel in range(image.shape[2])]


def _joined(planes: Planes) -> Lazy:
    """A choice by channel, which fuses with what made the planes."""
    result = planes[-1]
    for channel, plane in enumerate(planes[:-1]):
        result = arange(len(planes)).equal(channel).where(plane, result)
    return result


def _mixed(matrix: Sequence[Sequence[float]], planes: Planes) -> list[Lazy]:
    return [functools.reduce(operator.add, map(operator.mul, planes, map(float, row))) for row in matrix]


def _to_hsv(rgb: Planes) -> Planes:
    red, green, blue = rgb
    value = red.maximum(green).maximum(blue)
    spread = value - red.minimum(green).minimum(blue)
    turn = value.equal(red).where(
        green - blue, value.equal(green).where(blue - red + 2 * spread, red - green + 4 * spread)
    )
    hue = (spread > 0).where(60 * turn / spread, 0)
    return (hue < 0).where(hue + 360, hue), (value > 0).where(spread / value, 0), value


def _from_hsv(hsv: Planes) -> Planes:
    hue, saturation, value = hsv
    sextants = [hue / 60 + start - 6 * ((hue / 60 + start) / 6).apply("floor") for start in (5, 3, 1)]
    return [value * (1 - saturation * each.minimum(4 - each).clip(0, 1)) for each in sextants]


def _to_lab(rgb: Planes) -> Planes:
    linear = [(x > 0.04045).where(((x + 0.055) / 1.055).apply("power", 2.4), x / 12.92) for x in rgb]
    x, y, z = ((t > 0.008856).where(t.apply("cbrt"), 7.787 * t + 16 / 116) for t in _mixed(_TO_XYZ.tolist(), linear))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def _from_lab(lab: Planes) -> Planes:
    y = (lab[0] + 16) / 116
    xyz = [(t > 6 / 29).where(t * t * t, (t - 16 / 116) / 7.787) for t in (y + lab[1] / 500, y, y - lab[2] / 200)]
    linear = [each.clip(0, 1) for each in _mixed(np.linalg.inv(_TO_XYZ).tolist(), xyz)]
    return [(x > 0.0031308).where(1.055 * x.apply("power", 1 / 2.4) - 0.055, 12.92 * x) for x in linear]


# From RGB between 0 and 1, and back.
_SPACES: dict[str, tuple[Callable[[Planes], Planes], Callable[[Planes], Planes]]] = {
    "rgb": (list, list),
    "bgr": (lambda planes: planes[::-1], lambda planes: planes[::-1]),
    "hsv": (_to_hsv, _from_hsv),
    "lab": (_to_lab, _from_lab),
    "ycrcb": (lambda x: _mixed(_TO_YCRCB.tolist(), x), lambda x: _mixed(np.linalg.inv(_TO_YCRCB).tolist(), x)),
}


def _storage(space: str, dtype: DType) -> list[tuple[float, float]]:
    """Each channel's scale and offset in an image of this dtype."""
    top = white(dtype)
    whole = dtype.kind != "f"
    middle = (top + 1) / 2 if whole else 0.5
    if space == "hsv" and whole:
        return [(0.5 if top == 255 else (top + 1) / 360, 0), (top, 0), (top, 0)]
    if space == "lab" and whole:
        return [(top / 100, 0), (middle / 128, middle), (middle / 128, middle)]
    return [(top, 0), *[(top, middle if space == "ycrcb" else 0)] * 2]


@op("image.Color")
def color(
    image: Image, to: Literal["gray", "rgb", "rgba", "bgr", "hsv", "lab", "ycrcb"], source: Space = "rgb"
) -> Image:
    """Convert from the colour space `source` to another, with OpenCV's ranges. Alpha is dropped, except for rgba.

    Floats have RGB from 0 to 1 and hue to 360; uint8 has hue to 180.
    """
    planes = _planes(image)
    target = "rgb" if to in ("gray", "rgba") else to
    alpha = planes.pop() if len(planes) % 2 == 0 else image.like(white(image.dtype))
    planes *= 3 // len(planes)
    if {source, target} <= {"rgb", "bgr"}:
        planes = planes if source == target else planes[::-1]
    elif source != target:
        stored = zip(planes, _storage(source, image.dtype), strict=True)
        rgb = _SPACES[source][1]([(floats(plane) - offset) / scale for plane, (scale, offset) in stored])
        wanted = zip(_SPACES[target][0](rgb), _storage(target, image.dtype), strict=True)
        planes = [saturate(plane * scale + offset, image.dtype) for plane, (scale, offset) in wanted]
        if target == "hsv" and image.dtype == np.uint8:
            planes[0] = (planes[0] < 180).where(planes[0], 0)
    result = _joined([*planes, alpha] if to == "rgba" else planes)
    return gray(result) if to == "gray" else result


@op("image.Colormap")
def colormap(image: Image, name: Palette = "viridis", low: float | None = None, high: float | None = None) -> Image:
    """Colour one channel's levels from `low` to `high`, as uint8 RGB. `labels` gives each region its own colour.

    The range is by default all of uint8, and for other types that of the picture's finite values.
    """
    plane = one_channel(image, "image")
    if name == "labels":
        numbers = plane.cast(INT32)
        return take(constant(palette(name)), 0, (numbers > 0).where((numbers - 1).apply("fmod", 255) + 1, 0))
    values = floats(plane)
    ends = [
        values.like(usual if given is None else given)
        if given is not None or plane.dtype == np.uint8
        else reduce((abs(values) < np.inf).where(values, passed), function)
        for given, usual, function, passed in ((low, 0, "minimum", np.inf), (high, 255, "maximum", -np.inf))
    ]
    levels = ((values - ends[0]) * (255 / (ends[1] - ends[0]))).apply("rint")
    return take(constant(palette(name)), 0, (levels > 0).where(levels, 0).minimum(255).cast(INT32))


@op("image.Composite")
def composite(
    image: Image, overlay: Lazy, mask: Image | None = None, opacity: Annotated[float, Range(0, 1)] = 1.0
) -> Image:
    """Blend `overlay`, a picture or a colour such as [255, 0, 0], over an image.

    Its share is `opacity` × its alpha × `mask`, which counts from 0 to its dtype's white.
    """
    top = overlay.along(0, 3) if overlay.rank == 2 else overlay.along(3 - min(3, overlay.rank), max(3, overlay.rank))
    sizes = [each.shape[:2] for each in (top, mask) if each is not None]
    if top.rank > 3 or not 1 <= top.shape[2] <= 4 or any(size not in ((1, 1), image.shape[:2]) for size in sizes):
        raise OpError(f"{image} does not fit the overlay, {overlay}{'' if mask is None else f', or the mask, {mask}'}")
    # A colour is in the image's units, and a picture in its own dtype's.
    scale = white(image.dtype) / white(top.dtype) if overlay.rank >= 2 else 1
    under = floats(image)
    over = top.cast(floats(image).dtype) * scale
    if mask is not None and mask.dtype == BOOL and opacity == 1 and top.shape[2] % 2 and image.shape[2] % 2:
        return mask.where(saturate(over, image.dtype), image)  # nothing is blended
    share = under.like(opacity)
    if top.shape[2] % 2 == 0:
        share = share * over.slice(2, -1) / white(image.dtype)
        over = over.slice(2, 0, -1)
    if mask is not None:
        share = share * mask.cast(under.dtype) / white(mask.dtype)
    if image.shape[2] % 2:
        return saturate(under + (over - under) * share, image.dtype)
    colour = under.slice(2, 0, -1)
    shown = under.slice(2, -1) / white(image.dtype) * (1 - share)
    alpha = share + shown
    blended = (alpha > 0).where((over * share + colour * shown) / alpha, colour)
    return saturate(_joined([*_planes(blended), alpha.slice(2, 0, 1) * white(image.dtype)]), image.dtype)
