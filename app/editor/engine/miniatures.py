"""What a card shows of a computed value: a thumbnail, and a few words."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.app.editor.core import TEXT, OpError, computing, on_host, palette
from clflow.app.editor.engine.answers import Thumbnail
from clflow.app.editor.engine.forms import Digest, Form, Span, counted, number_text

Array = NDArray[Any]

CARD = (144, 270)
ITEM = (72, 128)

_SAMPLE = 1 << 16
_MOST_LISTED = 4
_MOST_SPANNED = 1 << 16  # elements of a tensor that is no picture; a larger one stays on its device


def span_of(array: Array) -> Span | None:
    """Of the finite numbers of a sample."""
    if array.dtype == TEXT or not array.size:
        return None
    step = max(1, round((array.size / _SAMPLE) ** 0.5))
    sample = array[::step, ::step] if array.ndim > 1 else array.reshape(-1)[:: step * step]
    finite = sample[np.isfinite(sample)] if sample.dtype.kind not in "biu" else sample
    return (float(finite.min()), float(finite.max())) if finite.size else None


def levels_of(array: Array) -> Span:
    """From black to white: all of uint8 and of a mask, else the range of a sample."""
    if array.dtype in (np.uint8, np.bool):
        return 0, 255 if array.dtype == np.uint8 else 1
    low, high = span_of(array) or (0, 1)
    return low, high if high > low else low + 1


def as_picture(array: Array) -> Array:
    if array.ndim == 4 and array.shape[3] <= 4 < array.shape[1]:
        array = array[len(array) // 2]  # of a stack
    array = np.moveaxis(array[0], 0, 2) if array.ndim == 4 and len(array) == 1 else np.atleast_3d(array)
    if array.ndim != 3 or not 0 < array.shape[2] <= 4 or not array.size or array.dtype == TEXT:
        raise OpError("this value is no picture; export it as .npy")
    return array


def as_bytes(picture: Array) -> NDArray[np.uint8]:
    if picture.dtype == np.uint8:
        return picture
    wide = picture.astype(np.float32)
    low, high = levels_of(picture if picture.dtype == np.bool else wide)
    return np.asarray(np.nan_to_num((wide - low) * (255 / (high - low))).clip(0, 255).round(), np.uint8)


def label_colours(labels: Array) -> NDArray[np.uint8]:
    return palette("labels")[np.where(labels > 0, (labels - 1) % 255 + 1, 0)]


def thumbnail(array: Array, room: tuple[int, int] = CARD) -> Thumbnail:
    picture = as_picture(array)
    step = max(1, *(math.ceil(size / most) for size, most in zip(picture.shape, room, strict=False)))
    small = picture[::step, ::step, : 3 if picture.shape[2] >= 3 else 1]
    if Form.of(array.dtype, array.shape).is_labels:
        return label_colours(small[..., 0])
    return np.ascontiguousarray(np.broadcast_to(as_bytes(small), (*small.shape[:2], 3)))


def digest_of(value: Any, form: Form) -> Digest:
    if form.kind == "table":
        plain = {name: on_host(column) for name, column in value.items() if len(column.shape) == 1}
        spans = {name: span for name, column in plain.items() if (span := span_of(column))}
        return Digest(counted(next(iter(value.values())).shape[0] if value else 0, "row"), columns=spans)
    size = math.prod(form.shape)
    if form.dtype is None or not (form.pictured or size <= _MOST_SPANNED):
        return Digest()
    array = on_host(value)
    if form.kind == "text":
        first = " ".join(str(array.flat[0])[:80].split()) if size else ""
        return Digest(first if size == 1 else counted(size, "text"))
    if form.kind == "mask" and size > _MOST_LISTED:
        return Digest(f"{100 * np.count_nonzero(array) / size:.3g}% marked", (0, 1))
    if size > _MOST_LISTED:
        return Digest(span=span_of(as_picture(array) if form.pictured else array.reshape(-1)))
    numbers = array.astype(computing(array.dtype)).reshape(-1)
    return Digest(", ".join(map(number_text, numbers)), span_of(numbers))
