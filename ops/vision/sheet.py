"""Draw lines and letters on a clear sheet, on the host."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Table
from clflow.ops.declare.rows import kept_rows
from clflow.ops.image.palettes import palette

Array = NDArray[Any]
Colour = tuple[int, ...]

_MOST_LETTERS = 80
_REGION_COLOUR = (255, 210, 0)
_LEAST_VISIBLE = 0.5  # of a pose's point, as Ultralytics draws them
_LEAST_PIXELS = 8  # so that a sheet with little or nothing on it needs no kernels of its own


@dataclass(frozen=True)
class Style:
    """`labels` are the columns to write beside a box. Without a `colour`, the column `tinted_by` chooses one."""

    labels: Sequence[str]
    colour: Colour | None
    tinted_by: str
    thickness: int | None
    font: Path | None


def inked(style: Style, sides: Array, things: Mapping[str, Any]) -> tuple[Array, Array]:
    """The row-major places of the pixels that are drawn on, and their RGBA. A place to spare is -1."""
    height, width = sides.tolist()
    sheet = _Sheet(style, height, width)
    if "region" in things:
        sheet.outlines(things["region"])
    if "boxes" in things:
        sheet.boxes(things["boxes"])
    if "points" in things:
        points = kept_rows(things["points"])
        sheet.dots(np.stack([points["x"], points["y"]], 1), style.colour or _REGION_COLOUR)
    if "text" in things:
        sheet.caption(things["text"])
    places = np.flatnonzero(sheet.pixels != 0).astype(np.int32)
    places = np.concatenate([places, np.full(_LEAST_PIXELS, -1, np.int32)])
    return places, sheet.pixels[places].view(np.uint8).reshape(-1, 4)


@lru_cache(8)
def _font(path: Path | None, size: int) -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(size) if path is None else ImageFont.truetype(path, size)


@lru_cache(512)
def _tag(text: str, ink: Colour, font: Path | None, size: int) -> Any:
    """Text on a patch of colour. The same few come in frame after frame, and letters are slow to draw."""
    from PIL import Image, ImageDraw

    letters = _font(font, size)
    _, _, wide, tall = (round(each) + 4 for each in letters.getbbox(text))
    tag = Image.new("RGBA", (wide, tall), ink)
    ImageDraw.Draw(tag).text((2, 1), text, "black" if np.dot(ink, (2, 5, 1)) > 1000 else "white", letters)
    return tag


class _Sheet:
    def __init__(self, style: Style, height: int, width: int):
        from PIL import Image, ImageDraw

        self._style = style
        self._thickness = style.thickness or max(1, round(max(height, width) / 500))
        self._far = 4 * max(height, width)
        self.pixels = np.zeros(height * width, np.uint32)
        self._picture = Image.frombuffer("RGBA", (width, height), self.pixels, "raw", "RGBA", 0, 1)
        self._picture.readonly = 0  # or Pillow would draw on a copy
        self._pen = ImageDraw.Draw(self._picture)

    def outlines(self, regions: Array) -> None:
        for corners in regions:
            self._loop(corners, self._style.colour or _REGION_COLOUR)

    def boxes(self, boxes: Table) -> None:
        columns = kept_rows(boxes)
        for values in zip(*columns.values(), strict=True):
            row = {name: np.ravel(value)[0] for name, value in zip(columns, values, strict=True) if np.size(value)}
            kind = row.get(self._style.tinted_by, 0)
            tint = palette("labels")[1 + (int(kind) if isinstance(kind, np.integer) else 0) % 255]
            ink = self._style.colour or tuple(tint.tolist())
            corners = _corners(*(float(row.get(name, 0)) for name in ("left", "top", "width", "height", "angle")))
            points = np.asarray(dict(zip(columns, values, strict=True)).get("points"))
            if points.ndim == 2 and points.shape[1] in (2, 3) and points.dtype.kind == "f":
                self.dots(points[(points[:, 2:] >= _LEAST_VISIBLE).all(1), :2] - 0.5, ink)
            if drawn := self._loop(corners, ink):
                text = " ".join(_written(row.get(name, "")) for name in self._style.labels)
                self._write(text, ink, *drawn[0], above=True)

    def dots(self, points: Array, ink: Colour) -> None:
        radius = self._thickness + 1
        for x, y in np.rint(points[(abs(points) < self._far).all(1)]).tolist():
            self._pen.ellipse((x - radius, y - radius, x + radius, y + radius), ink)

    def caption(self, entries: Mapping[str, Any]) -> None:
        top = 0
        for name, value in entries.items():
            text = " ".join(map(_written, np.ravel(value)[:_MOST_LETTERS]))
            for line in (f"{name}: {text}" if name else text).splitlines():
                top += self._write(line, (0, 0, 0), 0, top, above=False)

    def _loop(self, corners: Array, ink: Colour) -> list[tuple[float, float]]:
        if not np.isfinite(corners).all():
            return []
        points = [(x, y) for x, y in np.rint(corners).clip(-self._far, self._far).tolist()]
        self._pen.line([*points, *points[:2]], ink, self._thickness, "curve")
        return points

    def _write(self, text: str, ink: Colour, x: float, y: float, *, above: bool) -> int:
        """Returns its height."""
        if not (text := " ".join(text.split())[:_MOST_LETTERS]):
            return 0
        tag = _tag(text, ink, self._style.font, 8 + 4 * self._thickness)
        x = min(max(0, x), max(0, self._picture.width - tag.width + 1))
        self._picture.paste(tag, (int(x), int(max(0, y - tag.height + 1) if above else y)))
        return int(tag.height)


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
