"""What PyAV does not offer of Matroska and WebM: the sizes that elements state, and a shape to be shown in."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

# FFmpeg takes the shape from a field that PyAV cannot set. So the track is given a name that takes as many bytes, 14,
# as DisplayWidth and DisplayHeight will, and they take its room once the file is complete.
ROOM_FOR_SHAPE = "shape-to-be"

_SEGMENT = 0x18538067
_TRACKS = 0x1654AE6B
_TRACK = 0xAE
_NAME = 0x536E
_VIDEO = 0xE0
_DISPLAY_WIDTH = b"\x54\xb0\x84"  # each with its size, 4 bytes
_DISPLAY_HEIGHT = b"\x54\xba\x84"
_DISPLAY_UNIT = 0x54B2


@dataclass(frozen=True)
class _Element:
    """Its header is at `start`, and its content from `content` to `end`. One that was written live has no `end`."""

    kind: int
    start: int
    content: int
    end: int | None


def _number(file: BinaryIO) -> tuple[int, int]:
    """An EBML number with its marker bit, and its length. It moves on by that length even past the file's end."""
    start = file.tell()
    data = file.read(8).ljust(8, b"\0")
    length = min(8, 9 - data[0].bit_length())
    file.seek(start + length)
    return int.from_bytes(data[:length], "big"), length


def _elements(file: BinaryIO, start: int, end: int) -> Iterator[_Element]:
    """An element of unknown size is followed by those inside it."""
    while start < end:
        file.seek(start)
        kind, _ = _number(file)
        marked, length = _number(file)
        all_ones = (1 << 7 * length) - 1
        size = marked & all_ones
        content = file.tell()
        element = _Element(kind, start, content, None if size == all_ones else content + size)
        yield element
        start = element.end or content


def is_cut(file: BinaryIO, size: int) -> bool:
    for element in _elements(file, 0, size):
        if (element.end or element.content) > size:
            return True
        if element.kind == _SEGMENT and element.end is not None:
            break
    return False


def _children(file: BinaryIO, parent: _Element) -> Iterator[_Element]:
    assert parent.end is not None
    return _elements(file, parent.content, parent.end)


def _child(file: BinaryIO, parent: _Element, kind: int) -> _Element:
    return next(each for each in _children(file, parent) if each.kind == kind)


def _display_size(width: int, height: int, aspect: Fraction) -> tuple[int, int]:
    """A size of exactly the right shape, if there is one near the frame's own. Players make their window of it."""
    shape = aspect * width / height
    if shape.denominator > 2 * height:
        return max(1, round(width * aspect)), height
    scale = -(-height // shape.denominator)
    return shape.numerator * scale, shape.denominator * scale


def state_shape(path: Path, width: int, height: int, aspect: Fraction) -> None:
    """Give the first track, which is named ROOM_FOR_SHAPE and has no checksum, pixels of this `aspect`."""
    across, down = _display_size(width, height, aspect)
    shape = _DISPLAY_WIDTH + across.to_bytes(4, "big") + _DISPLAY_HEIGHT + down.to_bytes(4, "big")
    with path.open("r+b") as file:
        element = _Element(0, 0, 0, file.seek(0, os.SEEK_END))
        for kind in (_SEGMENT, _TRACKS, _TRACK):
            element = _child(file, element, kind)
        track = b""
        for child in _children(file, element):
            if child.kind == _VIDEO:
                track += _with_shape(file, child, shape)
            elif child.kind != _NAME:
                track += _bytes_of(file, child)
        file.seek(element.content)
        file.write(track)


def _with_shape(file: BinaryIO, video: _Element, shape: bytes) -> bytes:
    content = b""
    for child in _children(file, video):
        data = _bytes_of(file, child)
        if child.kind == _DISPLAY_UNIT:
            data = data[:-1] + b"\0"  # pixels
        content += data
    content += shape
    length = video.content - video.start - 1
    return bytes([_VIDEO]) + (1 << 7 * length | len(content)).to_bytes(length, "big") + content


def _bytes_of(file: BinaryIO, element: _Element) -> bytes:
    assert element.end is not None
    file.seek(element.start)
    return file.read(element.end - element.start)
