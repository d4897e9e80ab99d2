"""Tell that a video file is cut short, from the sizes that its container states. FFmpeg just stops at such an end."""

import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from clflow.ops.io import video_matroska

_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MXF_HEADER = bytes.fromhex("060e2b34020501010d0102010102")
_PROGRAM_PACKET = re.compile(b"\0\0\1[\xbb-\xef]")
_TRANSPORT_PACKETS = (188, 192, 204)  # plain, with Blu-ray's time stamp, and with DVB's error correction
_LONGEST_PAGE = 65_600  # of Ogg, and of a program stream's packet


def is_cut(file: Path, container: Any, stream: Any, last_packet: Any) -> bool | None:
    """None where the container cannot tell."""
    kind = container.format.name.partition(",")[0]
    size = file.stat().st_size
    if kind == "mov" and any(entry.pos + entry.size > size for entry in stream.index_entries):
        return True
    if kind == "yuv4mpegpipe" and last_packet is not None:
        return bool(last_packet.pos + last_packet.size < size)
    if kind == "dv" and last_packet is not None:
        return bool(size % last_packet.size)
    if kind not in _CHECKS:
        return None
    with file.open("rb") as content:
        return _CHECKS[kind](content, size)


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(max(start, 0))
    return file.read(count)


def _little(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _big(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _mp4(file: BinaryIO, size: int) -> bool:
    start = 0
    while start + 8 <= size:
        header = _read(file, start, 16)
        length = _big(header[:4])
        if length == 1:
            length = _big(header[8:])
        if length < 8:
            break
        start += length
        if start > size:
            return header[4:8] in (b"mdat", b"moof", b"moov")  # some phones append data that is no box
    return False


def _avi(file: BinaryIO, size: int) -> bool | None:
    start = 0
    while (header := _read(file, start, 8)).startswith(b"RIFF"):
        length = _little(header[4:])
        if length in (0, 0xFFFFFFFF):  # written to a pipe
            return None
        start += 8 + length
    return start > size


def _asf(file: BinaryIO, size: int) -> bool | None:
    properties = _read(file, 0, _LONGEST_PAGE).partition(_ASF_PROPERTIES)[2]
    stated = _little(properties[24:32])
    return stated > size if stated else None


def _flv(file: BinaryIO, size: int) -> bool:
    stated = _read(file, 0, 4096).partition(b"\x08filesize\0")[2][:8]
    if len(stated) == 8 and struct.unpack(">d", stated)[0] > size:
        return True
    # Each tag is followed by its length, which counts 11 bytes more than the one in its header.
    length = _big(_read(file, size - 4, 4))
    return _big(_read(file, size - 3 - length, 3)) + 11 != length


def _mxf(file: BinaryIO, size: int) -> bool | None:
    pack = _read(file, 0, _LONGEST_PAGE).partition(_MXF_HEADER)[2][2:]
    if not pack:
        return None
    length_bytes = 1 + (pack[0] & 0x7F if pack[0] & 0x80 else 0)
    footer = _big(pack[length_bytes + 24 : length_bytes + 32])
    return footer > size if footer else None


def _ogg(file: BinaryIO, size: int) -> bool:
    page = _read(file, size - _LONGEST_PAGE, _LONGEST_PAGE).rpartition(b"OggS\0")[2]
    if len(page) < 22:
        return True
    ends_stream = page[0] & 4
    segments = page[21]
    return not ends_stream or len(page) < 22 + segments + sum(page[22 : 22 + segments])


def _ivf(file: BinaryIO, size: int) -> bool | None:
    start = 32
    while start < size:
        start += 12 + _little(_read(file, start, 4))
    return True if start > size else None


def _gif(file: BinaryIO, size: int) -> bool:
    """It may end after any frame, since some programs leave out the trailer."""
    start = 13 + _palette_size(_big(_read(file, 10, 1)))
    while (block := _read(file, start, 10))[:1] in (b"!", b","):
        if block.startswith(b"!"):  # an extension
            start += 2
        else:
            start += 11 + _palette_size(block[-1])
        while length := _big(_read(file, start, 1)):
            start += 1 + length
        start += 1
    return start > size


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _jpegs(file: BinaryIO, size: int) -> bool:
    end = _read(file, size - 64, 64)
    return b"\xff\xd9" not in end and any(end)


def _transport_stream(file: BinaryIO, size: int) -> bool | None:
    """A whole one ends with whole packets, each of which starts with a G."""
    for length in _TRANSPORT_PACKETS:
        last = size - (188 if length == 192 else length)
        if all(_read(file, last - back * length, 1) == b"G" for back in range(3)):
            return None
    return True


def _program_stream(file: BinaryIO, size: int) -> bool | None:
    """Packets are followed from the last pack's header, since sound may hold what looks like a packet's."""
    pack = _read(file, size - _LONGEST_PAGE, _LONGEST_PAGE).rpartition(b"\0\0\1\xba")[2]
    end = 0
    while found := _PROGRAM_PACKET.search(pack, end):
        end = found.end() + 2 + _big(pack[found.end() : found.end() + 2])
    return True if not end or end > len(pack) else None


_CHECKS: dict[str, Callable[[BinaryIO, int], bool | None]] = {
    "mov": _mp4,
    "matroska": video_matroska.is_cut,
    "avi": _avi,
    "asf": _asf,
    "flv": _flv,
    "mxf": _mxf,
    "ogg": _ogg,
    "ivf": _ivf,
    "gif": _gif,
    "mjpeg": _jpegs,
    "jpeg_pipe": _jpegs,
    "mpegts": _transport_stream,
    "mpeg": _program_stream,
}
