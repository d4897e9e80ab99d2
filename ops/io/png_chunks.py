"""Take a PNG apart into its chunks, and put one together."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from isal.isal_zlib import crc32

from clflow.ops.errors import OpError
from clflow.ops.io.pictures import DAMAGED

Chunk = tuple[bytes, bytes]  # its name and its body

_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def header(stream: BinaryIO) -> dict[bytes, bytes]:
    """The chunks before the pixels, by name."""
    return dict(chunks(stream, until=b"IDAT"))


def chunks(stream: BinaryIO, until: bytes = b"IEND") -> Iterator[Chunk]:
    size = stream.seek(0, io.SEEK_END)
    place = stream.seek(len(_SIGNATURE))
    while place + 8 <= size:
        length, name = struct.unpack(">I4s", stream.read(8))
        if name == until:
            return
        place += length + 12
        if place > size:
            break
        body, checksum = stream.read(length), stream.read(4)
        if name in (b"IDAT", b"fdAT", b"fcTL") and checksum != _checksum(name, body):
            break
        yield name, body
    raise OpError(DAMAGED)


def join(pieces: Iterable[Chunk]) -> bytes:
    return b"".join([_SIGNATURE, *(_packed(name, body) for name, body in pieces), _packed(b"IEND", b"")])


def with_header_chunk(data: bytes, name: bytes, body: bytes) -> bytes:
    """The file with another body for one of the chunks before its pixels."""
    start = len(_SIGNATURE)
    for found, old in chunks(io.BytesIO(data), until=b"IDAT"):
        end = start + len(old) + 12
        if found == name:
            return data[:start] + _packed(name, body) + data[end:]
        start = end
    return data


def _packed(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + _checksum(name, body)


def _checksum(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", crc32(body, crc32(name)))
