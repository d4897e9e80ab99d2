"""Open the formats that can hold an animation, and give its frames as a viewer shows them."""

import io
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.io import paths, png_chunks
from clflow.ops.io import picture_decoding as decoding
from clflow.ops.io.pictures import DAMAGED, Contents, Picture, check_size, vips

_PASSED_OVER = 16  # frames kept, since threads and a cluster's workers ask for theirs slightly out of order
_CLEAR, _RESTORE = 1, 2  # what an APNG frame leaves of itself


class _Player:
    """Frames by number, where each is drawn over the one before. Going back starts over."""

    def __init__(self, play: Callable[[], Iterator[Picture]]):
        self._play = play
        self._lock = threading.Lock()
        self._start()

    def _start(self) -> None:
        self._frames = self._play()
        self._next = 0
        self._passed: dict[int, Picture] = {}
        self._failure: Exception = OpError(DAMAGED)

    def read(self, number: int) -> Picture:
        with self._lock:
            if number < self._next and number not in self._passed:
                self._start()
            while self._next <= number:
                self._passed[self._next] = self._draw()
                self._passed.pop(self._next - _PASSED_OVER, None)
                self._next += 1
            return self._passed.pop(number)

    def _draw(self) -> Picture:
        """Once a frame fails, so do those that would be drawn over it."""
        try:
            return next(self._frames)
        except StopIteration:
            raise self._failure.with_traceback(None) from None
        except Exception as error:
            self._failure = error
            raise


def _animation(play: Callable[[], Iterator[Picture]], count: int, missing: str | None = None) -> Contents:
    return Contents(count, _Player(play).read, missing, animated=True)


def gif(file: Path, stored: bool) -> Contents:
    data = file.read_bytes()
    count, whole = _gif_frame_count(data)
    missing = None if whole else DAMAGED

    def indices(number: int) -> Picture:
        if number:
            raise OpError("a GIF's later frames mix several palettes, so only the first has indices")
        return decoding.gif_indices(data)

    if stored:
        return Contents(count, indices, missing, animated=True)
    return _animation(lambda: _vips_frames("gifload", data), count, missing)


def _gif_frame_count(data: bytes) -> tuple[int, bool]:
    """How many are complete, and whether the trailer follows. libvips would give half a frame, or too few."""

    def palette_size(flags: bytes) -> int:
        return 6 << (flags[0] & 7) if flags >= b"\x80" else 0

    count = 0
    place = 13 + palette_size(data[10:11])
    while (block := data[place : place + 1]) in (b"!", b","):
        place += 2 if block == b"!" else 11 + palette_size(data[place + 9 : place + 10])
        while place < len(data) and data[place]:
            place += data[place] + 1
        if block == b"," and place < len(data):
            count += 1
        place += 1
    return count, block == b";"


def webp(file: Path, stored: bool) -> Contents:
    with file.open("rb") as stream:
        head = stream.read(21)
    if head[12:16] != b"VP8X" or not head[20] & 2:  # the flag of an animation
        return Contents(1, lambda _: decoding.decoded(decoding.opened("webpload", file.read_bytes())))
    data = file.read_bytes()
    return _animation(lambda: _vips_frames("webpload", data), decoding.opened("webpload", data).get_n_pages())


def _vips_frames(loader: str, data: bytes) -> Iterator[Picture]:
    """libvips lays the frames one below another. Asked for one alone, it would draw all those before it again."""
    strip = decoding.opened(loader, data, n=-1)
    width = strip.width
    height = strip.get_page_height()
    for top in range(0, strip.height, height):
        yield decoding.decoded(strip.crop(0, top, width, height))


def png(file: Path, stored: bool) -> Contents:
    with file.open("rb") as stream:
        header = png_chunks.header(stream)
    if b"acTL" not in header:
        return Contents(1, lambda _: decoding.png(file.read_bytes(), stored))
    count = int.from_bytes(header[b"acTL"][:4])
    if b"fcTL" not in header:  # the picture for viewers that do not animate is not among the frames
        count += 1
    return _animation(lambda: _png_frames(file.read_bytes(), stored), count)


def _png_frames(data: bytes, stored: bool) -> Iterator[Picture]:
    """Pillow's would have only 8 bits, and wrong alpha where one frame shows through another."""
    header = png_chunks.header(io.BytesIO(data))
    width, height = struct.unpack_from(">II", header[b"IHDR"])
    check_size(width, height)
    shared = [(name, body) for name, body in header.items() if name not in (b"IHDR", b"acTL", b"fcTL")]
    canvas = None
    for control, compressed in _png_parts(data):
        size = control[4:12] or header[b"IHDR"][:8]
        alone = png_chunks.join([(b"IHDR", size + header[b"IHDR"][8:]), *shared, (b"IDAT", compressed)])
        part = decoding.png(alone, stored)
        if not control:
            yield part
            continue
        left, top, disposal, blends = struct.unpack_from(">II4xBB", control, 12)
        if canvas is None:
            canvas = np.zeros((height, width, part.pixels.shape[2]), part.pixels.dtype)
            blends = False  # there is nothing under the first
        area = canvas[top : top + part.pixels.shape[0], left : left + part.pixels.shape[1]]
        before = area.copy()
        if blends and stored and b"tRNS" in header:
            area[...] = np.where(decoding.png(alone, False).pixels[..., -1:], part.pixels, before)
        elif blends and part.pixels.shape[2] in (2, 4):
            area[...] = _over(part.pixels, before)
        else:
            area[...] = part.pixels
        yield replace(part, pixels=canvas.copy())
        if disposal == _CLEAR:
            area[...] = 0
        elif disposal == _RESTORE:
            area[...] = before


def _png_parts(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each frame's control chunk and compressed pixels."""
    control = b""
    pieces: list[bytes] = []
    for name, body in png_chunks.chunks(io.BytesIO(data)):
        if name == b"fcTL":
            if pieces:
                yield control, b"".join(pieces)
            control = body
            pieces = []
        elif name == b"IDAT":
            pieces.append(body)
        elif name == b"fdAT":
            pieces.append(body[4:])  # after its sequence number
    yield control, b"".join(pieces)


def _over(front: NDArray[Any], back: NDArray[Any]) -> NDArray[Any]:
    opaque = np.iinfo(front.dtype).max
    front_share = front[..., -1:] / opaque
    back_share = back[..., -1:] / opaque * (1 - front_share)
    alpha = front_share + back_share
    colour = (front[..., :-1] * front_share + back[..., :-1] * back_share) / np.where(alpha, alpha, 1)
    return np.dstack([np.rint(colour), np.rint(alpha * opaque)])


def avif(file: Path, stored: bool) -> Contents:
    def read(number: int) -> Picture:
        return decoding.decoded(decoding.opened("heifload", file.read_bytes(), page=number))

    with file.open("rb") as stream:  # to list a folder, only the headers are read
        source = vips().SourceCustom()
        source.on_read(stream.read)
        source.on_seek(stream.seek)
        header = vips().Image.heifload_source(source)
    return Contents(header.get_n_pages(), read, animated=True, still=header.get("heif-primary"))


def avif_sequence(file: Path, stored: bool) -> Contents:
    from PIL.AvifImagePlugin import AvifImageFile  # libvips reads no sequences

    image = AvifImageFile(io.BytesIO(file.read_bytes()))
    check_size(*image.size)

    def play() -> Iterator[Picture]:
        for number in range(image.n_frames):
            image.seek(number)
            orientation = image.getexif().get(0x0112, 1)
            yield Picture(np.atleast_3d(np.asarray(image)), image.info.get("icc_profile"), orientation=orientation)

    return _animation(play, image.n_frames)


def heic(file: Path, stored: bool) -> Contents:
    pillow_heif = paths.extra("pillow_heif", "heic")

    def read(number: int) -> Picture:
        """libheif turns it upright."""
        image = pillow_heif.open_heif(file.read_bytes(), convert_hdr_to_8bit=False)[number]
        check_size(*image.size)
        return Picture(np.atleast_3d(np.array(image)), image.info.get("icc_profile"))

    with file.open("rb") as stream:
        if b"msf1" in stream.read(64):  # among the brands
            warnings.warn(f"{file.name} also holds a sequence of frames, which io.ReadVideo reads", stacklevel=1)
        images = pillow_heif.HeifFile(stream, lazy_read=True, filename=str(file))  # only its headers
        return Contents(len(images), read, animated=True, still=images.primary_index)
