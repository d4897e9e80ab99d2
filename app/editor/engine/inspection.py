"""Cut the parts that the viewer shows out of the kept values, which stay in the child process."""

import math
import threading
from collections.abc import Callable, Mapping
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
    tensors,
    write_whole,
)
from clflow.app.editor.engine.answers import Excerpt, Exported, Found, Said, Sight, Summary
from clflow.app.editor.engine.excerpts import excerpt_of
from clflow.app.editor.engine.miniatures import as_bytes, as_picture
from clflow.app.editor.engine.requests import Export, Inspect, Key, Look, Summarise

_SAMPLE = 1 << 18
_CHUNK = 1 << 22
_BINS = 128


class Inspection:
    """A node's mark changes with its values. `trails` are the trackers' recent boxes."""

    def __init__(self, say: Callable[[object], None]) -> None:
        self._say = say
        self._lock = threading.Lock()
        self.values: dict[Key, Any] = {}
        self._marks: Mapping[Key, str] = {}
        self._trails: Mapping[str, NDArray[Any]] = {}
        self._looks: dict[str, Look] = {}
        self._sent: dict[str, dict[Inspect, object]] = {}

    def take(self, values: dict[Key, Any], marks: Mapping[Key, str], trails: Mapping[str, NDArray[Any]]) -> None:
        with self._lock:
            self.values, self._marks, self._trails = values, marks, trails
            for look in self._looks.values():
                if look.wants:
                    self._answer(look)

    def look(self, look: Look) -> None:
        with self._lock:
            self._looks[look.view] = look
            self._answer(look)

    def _answer(self, look: Look) -> None:
        before = self._sent.get(look.view, {})
        now: dict[Inspect, object] = {
            x: (self._marks.get(x.key), x.less and self._marks.get(x.less)) for x in look.wants
        }
        self._sent[look.view] = now
        self._say(Sight(look, {want: self._excerpt(want) for want in now if before.get(want) != now[want]}))

    def _excerpt(self, want: Inspect) -> Excerpt | None:
        try:
            return excerpt_of(self._value(want.key, want.less), want, self._trails)
        except OpError as error:
            self._say(Said(str(error), failed=True))
            return None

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
        if request.channel and request.channel[0] < value.ndim:
            value = value.take(request.channel[1], request.channel[0], mode="clip")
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
        if not finite:
            return Summary(request, facts)
        return Summary(request, facts, np.histogram(sample[np.isfinite(sample)], _bin_edges(value.dtype, low, high)))

    def export(self, request: Export) -> Exported:
        value = self._value(request.key)
        suffix = request.file.suffix.lower()
        if not isinstance(value, np.ndarray) or suffix not in (".npy", ".png"):
            raise OpError("a tensor can be exported as .npy or .png; write a table with io.WriteTable")
        if suffix == ".png":
            picture = as_picture(value)
            value = picture if picture.dtype in (np.uint8, np.uint16) else as_bytes(picture)
        if request.box:
            left, top, width, height = request.box
            value = value[top : top + height, left : left + width]
        data = (images.encode if suffix == ".png" else tensors.encode)(
            np.ascontiguousarray(value).reshape(value.shape), Occasion("", suffix)
        )
        request.file.parent.mkdir(exist_ok=True)
        write_whole(request.file, lambda draft: draft.write_bytes(data))
        return Exported(request)

    def first_nan(self) -> Found | Said:
        for key in list(self.values):
            if isinstance(value := self._value(key), np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any():
                return Found(key)
        return Said("No value holds a NaN." if self.values else "Run first.")


def _bin_edges(dtype: np.dtype[Any], low: float, high: float) -> NDArray[Any]:
    """Whole numbers get bins of a whole width, or some would hold more levels than others."""
    if dtype == np.uint8:
        low, high = 0, 255
    if high - low <= 1e-9 * abs(high):
        return np.linspace(low - max(1, 1e-6 * abs(low)), high + max(1, 1e-6 * abs(high)), _BINS + 1)
    if dtype.kind == "f":
        return np.linspace(low / 2, high / 2, _BINS + 1) * 2  # the whole span may be past the largest float
    width = math.ceil((high - low + 1) / _BINS)
    return low - 0.5 + float(width) * np.arange(math.ceil((high - low + 1) / width) + 1)
