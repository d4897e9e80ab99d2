"""Cut the parts that the inspector shows out of the kept values, which stay in the child process."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.app.editor.core import (
    TEXT,
    Occasion,
    OpError,
    Table,
    Tensor,
    computing,
    dtype_name,
    images,
    on_host,
    palette,
    tensors,
    write_whole,
)
from clflow.app.editor.engine.messages import (
    TABLE_WINDOW,
    Excerpt,
    Export,
    Found,
    Inspect,
    Key,
    Said,
    Summarise,
    Summary,
    Thumbnail,
)

Array = NDArray[Any]

_THUMBNAIL = (192, 360)
_MOST_PIXELS = 36_000_000
_MOST_POINTS = 20_000
_MOST_CELLS_A_SIDE = 1_000_000
_SAMPLE = 1 << 18
_CHUNK = 1 << 22


def levels_of(array: Array) -> tuple[float, float]:
    """From black to white: all of uint8 and of a mask, else the range of a sample."""
    if array.dtype in (np.uint8, np.bool):
        return 0, 255 if array.dtype == np.uint8 else 1
    step = max(1, round((array.size / _SAMPLE) ** 0.5))
    sample = array[::step, ::step] if array.ndim > 1 else array
    finite = sample[np.isfinite(sample)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    return low, high if high > low else low + 1


def _as_picture(array: Array) -> Array:
    array = np.moveaxis(array[0], 0, 2) if array.ndim == 4 and len(array) == 1 else np.atleast_3d(array)
    if array.ndim != 3 or not 0 < array.shape[2] <= 4 or not array.size or array.dtype == TEXT:
        raise OpError("this value is no picture; export it as .npy")
    return array


def _bytes(picture: Array) -> NDArray[np.uint8]:
    wide = picture.astype(np.float32)
    low, high = levels_of(picture if picture.dtype in (np.uint8, np.bool) else wide)
    return np.asarray(np.nan_to_num((wide - low) * (255 / (high - low))).clip(0, 255).round(), np.uint8)


def thumbnail(array: Array) -> Thumbnail:
    picture = _as_picture(array)
    step = max(1, *(math.ceil(size / room) for size, room in zip(picture.shape, _THUMBNAIL, strict=False)))
    small = _bytes(picture[::step, ::step, : 3 if picture.shape[2] >= 3 else 1])
    measured = small.shape[2] == 1 and array.dtype not in (np.uint8, np.uint16, np.bool)
    return np.ascontiguousarray(
        palette("viridis")[small[..., 0]] if measured else np.broadcast_to(small, (*small.shape[:2], 3))
    )


class Inspection:
    def __init__(self) -> None:
        self.values: dict[Key, Any] = {}

    def _value(self, key: Key, less: Key | None = None) -> Any:
        """An array, or a table's columns. A bundle or a sequence is listed as a table."""
        value = self.values.get(key)
        if isinstance(value, dict | list | tuple) and not (
            isinstance(value, dict) and all(hasattr(x, "shape") for x in value.values())
        ):
            parts: dict[str, Any] = {
                str(name): getattr(x, "value", x)
                for name, x in (value.items() if isinstance(value, dict) else enumerate(value))
            }
            facts = [(name, dtype_name(x.dtype), "×".join(map(str, x.shape))) for name, x in parts.items()]
            return dict(zip(("name", "dtype", "shape"), np.array(facts, TEXT).reshape(-1, 3).T, strict=True))
        value = on_host(value.columns if isinstance(value, Table) else value)
        if not isinstance(value, np.ndarray):
            return value if isinstance(value, dict) else None
        value = value.astype(computing(value.dtype), copy=False)
        if less is None or (other := self._value(less)) is None:
            return value
        if getattr(other, "shape", None) != value.shape or TEXT in (value.dtype, other.dtype):
            raise OpError("only numbers of the same shape have a difference")
        return np.subtract(value, other, dtype=np.result_type(value, other, np.float32))

    def excerpt(self, request: Inspect) -> Excerpt | None:
        value = self._value(request.key, request.less)
        if isinstance(value, dict):
            rows = slice(request.window[0], request.window[0] + TABLE_WINDOW[0])
            columns = [np.array([str(cell) for cell in column[rows]], TEXT) for column in value.values()]
            return Excerpt(
                request, np.stack(columns, 1), size=(len(next(iter(value.values()))), len(value)), headings=list(value)
            )
        if value is None or value.ndim != len(request.places):
            return None
        places = [
            slice(None) if axis in request.axes else min(place, size - 1)
            for axis, (place, size) in enumerate(zip(request.places, value.shape, strict=True))
        ]
        part = (
            np.asarray(value[tuple(places)], value.dtype).transpose(np.argsort(np.argsort(request.axes)))
            if value.size
            else np.empty((0, 0))
        )
        if request.mode == "table" or not part.size:
            return _cells(request, part)
        if request.mode == "line":
            return _line(request, part)
        levels = levels_of(part.reshape(len(part), -1) if request.mode == "grid" else part)
        part = _mosaic(part) if request.mode == "grid" else part
        step = math.ceil((part.shape[0] * part.shape[1] / _MOST_PIXELS) ** 0.5)
        return Excerpt(request, np.ascontiguousarray(part[::step, ::step]), step, levels=levels)

    def summarise(self, request: Summarise) -> Summary | None:
        value = self._value(request.key, request.less)
        kept = self.values.get(request.key)
        if not isinstance(value, np.ndarray):
            return value and Summary(
                request, {"rows": f"{len(next(iter(value.values()))):,}", "columns": str(len(value))}
            )
        dtype: Any = (
            getattr(getattr(kept, "value", kept), "dtype", value.dtype) if request.less is None else value.dtype
        )
        facts = {"dtype": dtype_name(dtype), "shape": "×".join(map(str, value.shape)) or "scalar"}
        facts["device"] = str(kept.device) if isinstance(kept, Tensor) else "host"
        if value.dtype == TEXT or not value.size:
            return Summary(request, facts)
        flat = value.reshape(-1)
        low = math.inf
        high = -math.inf
        total = 0.0
        nans = 0
        finite = 0
        for start in range(0, flat.size, _CHUNK):
            part = flat[start : start + _CHUNK]
            if part.dtype.kind == "f" and not (good := np.isfinite(part)).all():
                nans = nans + int(np.isnan(part).sum())
                part = part[good]
            if part.size:
                low, high = min(low, float(part.min())), max(high, float(part.max()))
                total, finite = total + float(part.sum(dtype=np.float64)), finite + part.size
        figures = {"min": low, "max": high, "mean": total / finite} if finite else {}
        facts |= {name: f"{figure:.6g}" for name, figure in figures.items()} | {
            "NaN / inf": f"{nans:,} / {flat.size - finite - nans:,}"
        }
        sample = flat[:: flat.size // _SAMPLE | 1].astype(np.float64)
        span = (low, high) if high - low > 1e-9 * abs(high) else (low - 1, high + 1)
        return Summary(request, facts, np.histogram(sample[np.isfinite(sample)], 64, span) if finite else None)

    def export(self, request: Export) -> Said:
        value = self._value(request.key)
        suffix = request.file.suffix.lower()
        if not isinstance(value, np.ndarray) or suffix not in (".npy", ".png"):
            raise OpError("a tensor can be exported as .npy or .png; write a table with io.WriteTable")
        if suffix == ".png":
            picture = _as_picture(value)
            value = picture if picture.dtype in (np.uint8, np.uint16) else _bytes(picture)
        data = (images.encode if suffix == ".png" else tensors.encode)(
            np.ascontiguousarray(value).reshape(value.shape), Occasion("", suffix)
        )
        write_whole(request.file, lambda draft: draft.write_bytes(data))
        return Said(f"Wrote {request.file}")

    def first_nan(self) -> Found | Said:
        for key in list(self.values):
            if isinstance(value := self._value(key), np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any():
                return Found(key)
        return Said("No value holds a NaN." if self.values else "Run first.")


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
