"""The part of a value that one display needs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from clflow.app.editor.core import TEXT
from clflow.app.editor.engine.answers import Excerpt
from clflow.app.editor.engine.forms import number_text
from clflow.app.editor.engine.miniatures import Array, levels_of
from clflow.app.editor.engine.requests import TABLE_WINDOW, Inspect

_MOST_PIXELS = 36_000_000
_MOST_POINTS = 20_000
_MOST_CELLS_A_SIDE = 1_000_000
_MOST_SHAPES = 100_000
_MOST_IN_A_CELL = 8
_RANKS = {"table": range(3), "line": (1,), "picture": (2, 3), "grid": (3,)}


def excerpt_of(value: Any, request: Inspect, trails: Mapping[str, Array]) -> Excerpt | None:
    """Of an array, or a table's columns."""
    if isinstance(value, dict):
        if request.mode == "shapes":
            return _shapes(request, value, trails)
        return _rows(request, value) if request.mode == "table" and value else None
    if value is None or request.mode == "shapes" or (request.places and value.ndim != len(request.places)):
        return None
    part = value
    if request.places and value.size:
        places = [
            slice(None) if axis in request.axes else min(place, size - 1)
            for axis, (place, size) in enumerate(zip(request.places, value.shape, strict=True))
        ]
        part = np.asarray(value[tuple(places)], value.dtype).transpose(np.argsort(np.argsort(request.axes)))
    if part.size > 1 and (part.ndim not in _RANKS[request.mode] or (part.dtype == TEXT and request.mode != "table")):
        return None  # it was asked for before an edit changed the value's form
    if part.size == 1 and request.mode != "table":
        return None
    if request.mode == "table" or not part.size:
        return _cells(request, part if part.size > 1 else part.reshape(part.size, part.size))
    if request.mode == "line":
        return _line(request, part)
    levels = levels_of(part.reshape(-1, part.shape[2]) if request.mode == "grid" else part)
    part = _mosaic(part) if request.mode == "grid" else part
    step = math.ceil((part.shape[0] * part.shape[1] / _MOST_PIXELS) ** 0.5)
    return Excerpt(request, np.ascontiguousarray(part[::step, ::step]), step, levels=levels)


def _rows(request: Inspect, table: Mapping[str, Array]) -> Excerpt:
    count = len(next(iter(table.values())))
    order = np.arange(count)
    if request.order and (column := table.get(request.order[0])) is not None and column.ndim == 1:
        ranks = np.unique(column, return_inverse=True)[1]
        is_nan = column != column  # these stay last either way
        order = np.lexsort((-ranks if request.order[1] else ranks, is_nan))
    chosen = order[request.window[0] : request.window[0] + TABLE_WINDOW[0]]
    names = list(table)[request.window[1] : request.window[1] + TABLE_WINDOW[1]]
    cells = np.array([[_cell(table[name][row]) for name in names] for row in chosen], TEXT)
    return Excerpt(request, cells, size=(count, len(table)), headings=list(table), rows=order)


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    if not np.ndim(value):
        return number_text(value)
    if value.size > _MOST_IN_A_CELL:
        return "×".join(map(str, value.shape))
    return ", ".join(map(number_text, value.ravel()))


def _shapes(request: Inspect, table: Mapping[str, Array], trails: Mapping[str, Array]) -> Excerpt:
    """Its array has, for each pixel, the number from 1 of the first row whose mask holds it."""
    columns = {name.lower(): x[:_MOST_SHAPES] for name, x in table.items() if x.ndim == 1 or name == "points"}
    if "id" in columns and trails:
        columns["trails"] = trails.get(request.key[0], next(iter(trails.values())))
    masks = table.get("mask")
    if masks is None or masks.dtype != np.bool or masks.ndim != 3:
        return Excerpt(request, np.empty((0, 0)), columns=columns)
    rows = np.zeros(masks.shape[1:], np.int32)
    for row in reversed(range(len(masks))):
        rows[masks[row]] = row + 1
    return Excerpt(request, rows, columns=columns)


def _cells(request: Inspect, part: Array) -> Excerpt:
    """A very long side is wrapped into rows of a power of ten."""
    part = part.reshape(-1, 1) if part.ndim < 2 else part
    (row, column), (height, width) = request.window, part.shape
    if max(height, width) <= _MOST_CELLS_A_SIDE:
        return Excerpt(
            request, part[row : row + TABLE_WINDOW[0], column : column + TABLE_WINDOW[1]].copy(), size=(height, width)
        )
    width = 10 ** math.ceil(math.log10(part.size / _MOST_CELLS_A_SIDE))
    places = (
        (row + np.arange(TABLE_WINDOW[0]))[:, None] * width + column + np.arange(min(TABLE_WINDOW[1], width - column))
    )
    cells = np.where(
        places < part.size, part[np.unravel_index(places.clip(0, part.size - 1), part.shape)].astype(object), ""
    )
    return Excerpt(request, cells, width, (-(-part.size // width), width))


def _line(request: Inspect, part: Array) -> Excerpt:
    """A long one as the lowest and the highest of each stretch, so that no peak is lost."""
    if part.size <= _MOST_POINTS:
        return Excerpt(request, part.astype(np.float64))
    length = math.ceil(2 * part.size / _MOST_POINTS)
    starts = np.arange(0, part.size, length)
    ends = np.stack([np.fmin.reduceat(part, starts), np.fmax.reduceat(part, starts)], 1)
    return Excerpt(request, ends.ravel().astype(np.float64), length / 2)


def _mosaic(planes: Array) -> Array:
    """Side by side, twice as wide as high, with NaN between."""
    count, height, width = planes.shape
    across = min(count, math.ceil((2 * count * height / width) ** 0.5))
    down = -(-count // across)
    sheet = np.full((down * across, height + 1, width + 1), np.nan, np.float32)
    sheet[:count, :height, :width] = planes
    return sheet.reshape(down, across, height + 1, width + 1).transpose(0, 2, 1, 3).reshape(down * (height + 1), -1)
