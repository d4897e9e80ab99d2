"""Draw lines and letters on a clear sheet, on the host."""

import itertools
import re
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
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

_rooms = deque[NDArray[np.uint32]](maxlen=2)  # for a sheet; wiping what was drawn is quicker than clearing new memory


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
    room = _clear_room(height * width)
    sheet = _Sheet(style, room[: height * width].reshape(height, width))
    if "region" in things:
        sheet.outlines(things["region"])
    if "boxes" in things:
        sheet.boxes(things["boxes"])
    if "points" in things:
        points = kept_rows(things["points"])
        sheet.dots(np.stack([points["x"], points["y"]], 1), style.colour or _REGION_COLOUR)
    if "text" in things:
        sheet.caption(things["text"])
    first, end = (min(max(0, row), height) * width for row in (sheet.top, sheet.bottom))
    places = np.flatnonzero(room[first:end] != 0) + first
    inks = np.pad(room[places], (0, _LEAST_PIXELS))
    room[places] = 0
    _rooms.append(room)
    return np.pad(places.astype(np.int32), (0, _LEAST_PIXELS), constant_values=-1), inks.view(np.uint8).reshape(-1, 4)


def _clear_room(size: int) -> NDArray[np.uint32]:
    with suppress(IndexError):
        if (room := _rooms.pop()).size >= size:
            return room
    return np.zeros(size, np.uint32)


@lru_cache(8)
def _font(path: Path | None, size: int) -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(size) if path is None else ImageFont.truetype(path, size)


@lru_cache(512)
def _lettering(text: str, font: Path | None, size: int) -> tuple[Any, float, int]:
    """Its mask, how far it moves the pen, and its height. Letters are slow to draw, and the same few keep coming."""
    from PIL import Image, ImageDraw

    letters = _font(font, size)
    _, _, wide, tall = map(round, letters.getbbox(text))
    mask = Image.new("L", (wide + 1, tall + 1))
    ImageDraw.Draw(mask).text((0, 0), text, 255, letters)
    return mask, letters.getlength(text), tall


class _Sheet:
    """Nothing has been drawn outside the rows from `top` to `bottom`."""

    def __init__(self, style: Style, pixels: NDArray[np.uint32]):
        from PIL import Image, ImageDraw

        height, width = pixels.shape
        self.top, self.bottom = height, 0
        self._style = style
        self._thickness = style.thickness or max(1, round(max(height, width) / 500))
        self._far = 4 * max(height, width)
        self._picture = Image.frombuffer("RGBA", (width, height), pixels, "raw", "RGBA", 0, 1)
        self._picture.readonly = 0  # or Pillow would draw on a copy
        self._pen = ImageDraw.Draw(self._picture)

    def outlines(self, regions: Array) -> None:
        for corners in filter(None, self._rounded(regions)):
            self._loop(corners, self._style.colour or _REGION_COLOUR)

    def boxes(self, boxes: Table) -> None:
        columns = kept_rows(boxes)
        count = len(next(iter(columns.values())))
        firsts = {name.lower(): x.reshape(count, -1)[:, 0] for name, x in columns.items() if x.size}
        if not count:
            return
        kinds = firsts.get(self._style.tinted_by)
        tints = palette("labels")[
            1 + (kinds.astype(int) % 255 if kinds is not None and kinds.dtype.kind in "iu" else np.zeros(count, int))
        ]
        sides = (
            firsts.get(name, np.zeros(count)).astype(float) for name in ("left", "top", "width", "height", "angle")
        )
        labels = [firsts[name.lower()] for name in self._style.labels if name.lower() in firsts]
        points = columns.get("points", np.zeros(0))
        for row, corners in enumerate(self._rounded(_corners(*sides))):
            ink = self._style.colour or tuple(tints[row].tolist())
            if points.ndim == 3 and points.shape[2] in (2, 3) and points.dtype.kind == "f":
                self.dots(points[row, (points[row, :, 2:] >= _LEAST_VISIBLE).all(1), :2] - 0.5, ink)
            if corners:
                self._loop(corners, ink)
                self._write(" ".join(_written(each[row]) for each in labels), ink, *corners[0], above=True)

    def dots(self, points: Array, ink: Colour) -> None:
        radius = self._thickness + 1
        for x, y in np.rint(points[(abs(points) < self._far).all(1)]).tolist():
            self._pen.ellipse((x - radius, y - radius, x + radius, y + radius), ink)
            self._reach(int(y), int(y))

    def caption(self, entries: Mapping[str, Any]) -> None:
        top = 0
        for name, value in entries.items():
            text = " ".join(map(_written, np.ravel(value)[:_MOST_LETTERS]))
            for line in (f"{name}: {text}" if name else text).splitlines():
                top += self._write(line, (0, 0, 0), 0, top, above=False)

    def _reach(self, top: int, bottom: int) -> None:
        """With room for a line's thickness."""
        self.top = min(self.top, top - self._thickness - 2)
        self.bottom = max(self.bottom, bottom + self._thickness + 3)

    def _rounded(self, shapes: Array) -> list[list[tuple[int, int]]]:
        """Each one's corners as pixels, or none if one is not finite."""
        finite = np.isfinite(shapes).all((1, 2))
        whole = np.rint(np.nan_to_num(shapes)).clip(-self._far, self._far).astype(int)
        if whole.size:
            self._reach(whole[..., 1].min(), whole[..., 1].max())
        pixels = whole.tolist()
        return [
            list(map(tuple, corners)) if is_finite else []
            for corners, is_finite in zip(pixels, np.ravel(finite), strict=True)
        ]

    def _loop(self, corners: list[tuple[int, int]], ink: Colour) -> None:
        self._pen.line([*corners, *corners[:2]], ink, self._thickness, "curve")

    def _write(self, text: str, ink: Colour, x: int, y: int, *, above: bool) -> int:
        """On a patch of the ink's colour. Returns its height."""
        if not (text := " ".join(text.split())[:_MOST_LETTERS]):
            return 0
        pieces = re.findall("[0-9]|[^0-9]+", text) if text.isascii() else [text]
        masks, steps, heights = zip(
            *(_lettering(x, self._style.font, 8 + 4 * self._thickness) for x in pieces), strict=True
        )
        wide, tall = round(sum(steps)) + 3, max(heights) + 3
        x, y = min(max(0, x), max(0, self._picture.width - wide)), max(0, y - tall) if above else y
        self._pen.rectangle((x, y, x + wide, y + tall), ink)
        self._reach(y, y + tall)
        letters = (0, 0, 0) if 2 * ink[0] + 5 * ink[1] + ink[2] > 1000 else (255, 255, 255)
        for mask, offset in zip(masks, itertools.accumulate(steps, initial=0), strict=False):
            self._pen.bitmap((x + 2 + round(offset), y + 1), mask, letters)
        return int(tall) + 1


def _corners(left: Array, top: Array, width: Array, height: Array, angle: Array) -> Array:
    """Boxes × 4 × 2: the centres of the corner pixels, clockwise from the top left."""
    with np.errstate(all="ignore"):
        steps = np.outer((width - 1) / 2, [-1, 1, 1, -1]) + 1j * np.outer((height - 1) / 2, [-1, -1, 1, 1])
        centres = left + (width - 1) / 2 + 1j * (top + (height - 1) / 2)
        points = centres[:, None] + steps * np.exp(1j * np.radians(angle))[:, None]
    return np.stack([points.real, points.imag], 2)


def _written(value: Any) -> str:
    if isinstance(value, np.floating):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.2f}"
    return str(value)
