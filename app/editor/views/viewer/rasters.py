"""Turn arrays into the pixels of the screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage

from clflow.app.editor.core import palette
from clflow.app.editor.engine.forms import Span
from clflow.app.editor.engine.miniatures import label_colours

Array = NDArray[Any]

LARGE = 4_500_000  # pixels, from which a picture takes too long to prepare on the window's thread

_FORMATS = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}
_FILL = 70  # of 255
_MASK = (255, 70, 60)
_OVERSAMPLING = 3


@dataclass(frozen=True)
class Stain:
    """How one channel is shown. With no `levels`, it has the picture's."""

    colour: str
    levels: Span | None = None
    visible: bool = True


@dataclass(frozen=True)
class Tone:
    """With `stains`, the channels are added up in their colours. Else one channel has the `colours` of a palette."""

    levels: Span | None = None
    colours: str = "gray"
    stains: Sequence[Stain] = ()


def _stretched(array: Array, levels: Span) -> Array:
    low, high = levels
    if array.dtype == np.uint8 and (low, high) == (0, 255):
        return array
    gain = 255 / (high - low) if high > low else 255
    with np.errstate(all="ignore"):
        if array.dtype.itemsize <= 2 and array.dtype.kind in "bu":
            table = ((np.arange(1 << 8 * array.dtype.itemsize) - low) * gain + 0.5).clip(0, 255).astype(np.uint8)
            return table.take(array.view(np.uint8) if array.dtype == np.bool else array)
        wide = np.subtract(array, low - 0.5 / gain, dtype=np.result_type(array, np.float32))
        wide *= gain
        return np.fmin(np.fmax(wide, 0, out=wide), 255, out=wide).astype(np.uint8)


def _toned(array: Array, levels: Span, tone: Tone) -> Array:
    levels = tone.levels or levels
    if tone.stains:
        total = np.zeros((*array.shape[:2], 3), np.uint16)
        for channel, stain in enumerate(tone.stains[: array.shape[2]]):
            if stain.visible:
                colour = QColor(stain.colour)
                ramp = np.arange(256)[:, None] * [colour.red(), colour.green(), colour.blue()] // 255
                total += ramp.astype(np.uint16).take(_stretched(array[..., channel], stain.levels or levels), 0)
        return np.minimum(total, 255).astype(np.uint8)
    if array.shape[2] == 1:
        if tone.colours == "labels":
            return label_colours(np.nan_to_num(array[..., 0]).astype(np.int64, copy=False))
        gray = _stretched(array, levels)
        return gray if tone.colours == "gray" else palette(tone.colours).take(gray[..., 0], 0)
    if array.shape[2] == 3:
        return _stretched(array, levels)
    array = array[..., [0, 0, 0, 1]] if array.shape[2] == 2 else array
    opaque = np.iinfo(array.dtype).max if array.dtype.kind in "iu" else 1
    return np.concatenate([_stretched(array[..., :3], levels), _stretched(array[..., 3:4], (0, opaque))], 2)


class Raster:
    """A picture, and for a large one its halves. A part of it is shrunk by averaging, so that thin lines stay."""

    def __init__(self, array: Array, levels: Span, tone: Tone):
        self._pixels = np.ascontiguousarray(_toned(np.atleast_3d(array), levels, tone))
        self.height, self.width, channels = self._pixels.shape
        self.has_alpha = channels == 4
        self._images = [QImage(self._pixels.data, self.width, self.height, self.width * channels, _FORMATS[channels])]
        while (last := self._images[-1]).width() * last.height() > LARGE / 2 and self.width * self.height > LARGE:
            self._images.append(_shrunk(last, last.width() / 2, last.height() / 2))

    def part(self, area: QRectF, zoom: float) -> tuple[QImage, QRectF]:
        """Whole pixels around `area`, no finer than the screen's, and where they lie."""
        image = self._images[min(len(self._images) - 1, max(0, math.floor(-math.log2(zoom))))]
        across, down = image.width() / self.width, image.height() / self.height
        box = QRectF(area.x() * across, area.y() * down, area.width() * across, area.height() * down).toAlignedRect()
        box = box.intersected(image.rect())
        place = QRectF(box.x() / across, box.y() / down, box.width() / across, box.height() / down)
        cut = image if box == image.rect() else image.copy(box)
        if zoom < across and not box.isEmpty():
            cut = _shrunk(cut, place.width() * zoom, place.height() * zoom)
        return cut, place


def _shrunk(image: QImage, width: float, height: float) -> QImage:
    size = (max(1, round(width)), max(1, round(height)))
    if image.format() == QImage.Format.Format_Grayscale8:  # which Qt would convert there and back
        image = image.convertToFormat(QImage.Format.Format_RGB32)
    return image.scaled(*size, Qt.AspectRatioMode.IgnoreAspectRatio, Qt.TransformationMode.SmoothTransformation)


def on_screen(labels: Array, area: QRectF, width: int, height: int) -> Array:
    """The highest label under each pixel of the screen, so that no small object is lost."""
    steps = [
        max(1, int(size / count / _OVERSAMPLING)) for size, count in ((area.height(), height), (area.width(), width))
    ]
    labels = labels[:: steps[0], :: steps[1]]
    inside = []
    for axis, (start, size, count) in enumerate(
        ((area.top(), area.height(), height), (area.left(), area.width(), width))
    ):
        places = np.floor((start + (np.arange(count) + 0.5 * (size < count)) * (size / count)) / steps[axis]).astype(
            int
        )
        inside.append(np.flatnonzero((places >= 0) & (places < labels.shape[axis])))
        places = places[inside[-1]]
        ends = np.append(places[1:], places[-1:] + 1) - 1
        pooled = labels.take(places, axis)
        for further in range(1, math.ceil(size / count / steps[axis])):
            np.maximum(pooled, labels.take(np.minimum(places + further, np.maximum(places, ends)), axis), out=pooled)
        labels = pooled
    screen = np.zeros((height, width), labels.dtype)
    if labels.size:
        screen[inside[0][0] : inside[0][-1] + 1, inside[1][0] : inside[1][-1] + 1] = labels
    return screen


def tinted(labels: Array, *, fill: bool, outline: bool, chosen: int | None) -> QImage:
    """A mask in red, and labels each in its colour. The `chosen` label is white."""
    table = np.zeros((2, 257, 4), np.uint8)
    table[:, :256, :3] = _MASK if labels.dtype == np.bool else palette("labels")
    table[:, 1:, 3] = [[_FILL if fill else 0], [255 if outline else _FILL if fill else 0]]
    table[:, 256] = [(255, 255, 255, 110), (255, 255, 255, 255)]
    labels = labels if labels.dtype in (np.bool, np.int32) else np.nan_to_num(labels).astype(np.int64)
    codes = labels.astype(np.uint16) if labels.dtype == np.bool else np.where(labels > 0, (labels - 1) % 255 + 1, 0)
    if chosen is not None:
        codes[labels == chosen] = 256
    edge = np.zeros(labels.shape, bool)
    down, across = labels[1:] != labels[:-1], labels[:, 1:] != labels[:, :-1]
    edge[1:] |= down
    edge[:-1] |= down
    edge[:, 1:] |= across
    edge[:, :-1] |= across
    codes[edge] += 257
    pixels = table.reshape(-1, 4).view(np.uint32).take(codes)
    height, width = labels.shape
    image = QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGBA8888)
    return image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
