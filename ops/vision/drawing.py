"""Draw boxes and their labels. The host draws them on a clear sheet, which the device lays over the picture."""

import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Image, Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import column_named, kept_rows
from clflow.ops.errors import OpError
from clflow.ops.image.colours import composite
from clflow.ops.image.palettes import palette
from clflow.ops.primitives.indexing import listed
from clflow.ops.primitives.lazy import INT64, full
from clflow.ops.primitives.tracer import tracer

_MOST_LETTERS = 80


@op("vision.Draw", host=True)
def draw(
    image: Image,
    boxes: Table,
    label: list[str] | None = None,
    color: Annotated[list[int], Range(0, 255)] | None = None,
    thickness: Annotated[int, Range(1, 100)] | None = None,
    font: Path | None = None,
) -> Image:
    """Outline boxes on a picture, which becomes colour if it was gray. `label` lists the columns to write beside them.

    `color` is 8-bit RGB, and by default goes by class. The built-in font has Latin letters; `font` names another.
    """
    Boxes.of(boxes)
    if color and len(color) != 3:
        raise OpError(f"a colour is red, green and blue, as in [255, 0, 0], not {color}", "color")
    names = [column_named(boxes, name, "label") for name in label or ()]
    if image.dtype == np.bool:
        image = image.cast(np.uint8) * 255
    size = image.shape[:2]
    function = partial(_sheet, names, color, thickness, font)
    return composite(image, tracer().on_host(function, [listed(size, INT64), boxes], full((*size, 4), 0, np.uint8)))


@lru_cache(8)
def _font(path: Path | None, size: int) -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(size) if path is None else ImageFont.truetype(path, size)


def _sheet(
    names: list[str],
    color: list[int] | None,
    thickness: int | None,
    font: Path | None,
    sides: NDArray[Any],
    boxes: Table,
) -> NDArray[np.uint8]:
    from PIL import Image as Picture
    from PIL import ImageDraw

    size = sides.tolist()
    thickness = thickness or max(1, round(max(size) / 500))
    sheet = Picture.new("RGBA", (size[1], size[0]))
    columns = kept_rows(boxes)
    pen = ImageDraw.Draw(sheet)
    far = 4 * max(size)
    for values in zip(*columns.values(), strict=True):
        row = {name: np.ravel(value)[0] for name, value in zip(columns, values, strict=True) if np.size(value)}
        corners = np.rint(_corners(*(float(row.get(name, 0)) for name in ("left", "top", "width", "height", "angle"))))
        if not np.isfinite(corners).all():
            continue
        kind = row.get("class", 0)
        ink = tuple(color or palette("labels")[1 + (int(kind) if isinstance(kind, np.integer) else 0) % 255].tolist())
        points = [(x, y) for x, y in corners.clip(-far, far).tolist()]
        pen.line([*points, *points[:2]], ink, thickness, "curve")
        if text := " ".join(" ".join(_written(row.get(name, "")) for name in names).split())[:_MOST_LETTERS]:
            letters = _font(font, 8 + 4 * thickness)
            _, _, wide, tall = (round(each) + 3 for each in pen.textbbox((0, 0), text, letters))
            x, y = min(max(0, points[0][0]), max(0, size[1] - wide)), max(0, points[0][1] - tall)
            pen.rectangle((x, y, x + wide, y + tall), ink)
            pen.text((x + 2, y + 1), text, "black" if np.dot(ink, (2, 5, 1)) > 1000 else "white", letters)
    return np.asarray(sheet)


def _corners(left: float, top: float, width: float, height: float, angle: float) -> NDArray[np.float64]:
    """The centres of a box's corner pixels, clockwise from the top left."""
    with np.errstate(all="ignore"):
        turn = np.exp(1j * math.radians(angle))
        steps = np.array([-1, 1, 1, -1]) * (width - 1) / 2 + 1j * np.array([-1, -1, 1, 1]) * (height - 1) / 2
        points = complex(left + (width - 1) / 2, top + (height - 1) / 2) + steps * turn
    return np.stack([points.real, points.imag], 1)


def _written(value: Any) -> str:
    if isinstance(value, np.floating):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.2f}"
    return str(value)
