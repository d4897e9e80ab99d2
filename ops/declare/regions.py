"""Check a region as it is written: {rect: [left, top, width, height], angle: 0}, a circle, a line or a polygon."""

import math
from typing import Any

from clflow.ops.declare import literals
from clflow.ops.errors import OpError, suggest
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import TEXT

FORMS = {"rect": ("left", "top", "width", "height"), "circle": ("x", "y", "radius"), "line": ("x0", "y0", "x1", "y1")}

_MOST_CORNERS = 10_000
_FARTHEST = 1e7  # pixels; float32 tells no neighbours apart much beyond


def checked_region(given: Any) -> dict[str, Any]:
    """The same with lower-case keys. Each number, or the whole list, may be a tensor."""
    if not isinstance(given, dict):
        raise OpError(f"expected a region, such as {{circle: [x, y, radius]}}, or a table's row, not {given}")
    region = {str(key).lower(): value for key, value in given.items()}
    kinds = [*FORMS, "polygon"]
    for key in region.keys() - {*kinds, "angle"}:
        raise OpError(f'a region has no "{key}"{suggest(key, kinds)}')
    if len(region.keys() - {"angle"}) != 1:
        raise OpError(f"a region is just one of {', '.join(kinds)}")
    (kind,) = region.keys() - {"angle"}
    if "angle" in region and kind != "rect":
        raise OpError(f"only a rect has an angle, not a {kind}")
    checked = {kind: _corners(region[kind]) if kind == "polygon" else _numbers(kind, region[kind], FORMS[kind])}
    if "angle" in region:
        checked["angle"] = _number("angle", region["angle"])
    return checked


def _corners(given: Any) -> Any:
    shape = given.shape if isinstance(given, Lazy) else (len(given), 2) if isinstance(given, list) else ()
    if len(shape) != 2 or shape[1] != 2 or not 3 <= shape[0] <= _MOST_CORNERS:
        raise OpError(f"a polygon is 3 to {_MOST_CORNERS:,} corners, as in [[0, 0], [9, 0], [0, 9]]")
    return given if isinstance(given, Lazy) else [_numbers("polygon's corner", each, ("x", "y")) for each in given]


def _numbers(what: str, given: Any, names: tuple[str, ...]) -> Any:
    if isinstance(given, Lazy) and given.dtype != TEXT and given.size == len(names):
        return given
    if not isinstance(given, list) or len(given) != len(names):
        raise OpError(f"a {what} is [{', '.join(names)}], not {given}")
    return [_number(name, each) for name, each in zip(names, given, strict=True)]


def _number(name: str, given: Any) -> Any:
    if isinstance(given, Lazy):
        if given.size != 1 or given.dtype == TEXT:
            raise OpError(f"{name} is one number, not {given}")
        return given
    number = literals.number(given)
    if not math.fabs(number) <= _FARTHEST:
        raise OpError(f"{name} is {number}, and a region lies within ±{_FARTHEST:,.0f}")
    if number < 0 and name in ("width", "height", "radius"):
        raise OpError(f"{name} is {number}, and cannot be negative")
    return number
