"""Read a video's frames, upright and with their times."""

import threading
from collections import OrderedDict
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.io import paths
from clflow.ops.ports import Loaded, Metadata, Moment, Range, Source
from clflow.ops.registry import op

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".gif")
USUAL_RATE = Fraction(25)

_UNSTAMPED = ("avi", "asf")  # formats that know only the order of decoding
_PASSED_OVER = 16  # frames kept, since a cluster's worker may ask for its own slightly out of order


def open_video(file: Path) -> Any:
    """A playlist, whatever its file's ending, is not followed to other files or hosts."""
    return paths.extra("av", "video").open(
        file.open("rb"), options={"protocol_whitelist": "none"}, metadata_errors="ignore"
    )


@op("io.ReadVideo", output="frame")
def read_video(
    path: Path,
    start: Annotated[int, Range(0)] = 0,
    stop: Annotated[int, Range(0)] | None = None,
    step: Annotated[int, Range(1)] = 1,
    recursive: bool = False,
) -> Source:
    """Read the frames of a video, or of each video of a folder or glob, as upright 8-bit RGB.

    `start`, `stop` and `step` count each video's frames from 0, as a Python slice does.
    """
    paths.extra("av", "video")
    decoder = _Decoder(step)

    def readers(file: Path) -> list[paths.Reader]:
        times, missing = _survey(file)
        count = len(times)
        numbers = range(count + bool(missing))[start:stop:step]
        found: list[paths.Reader] = [(n, partial(decoder.read, file, n)) for n in numbers if n < count]
        if missing and (stop is None or stop > count):
            found.append((count or None, partial(paths.refuse, missing)))
        return found

    return Source(
        *paths.source_items(path, recursive, lambda x: x.suffix.lower() in SUFFIXES, "video frames", readers),
        ordered=True,
    )


def _survey(file: Path) -> tuple[list[int | None], str | None]:
    """The time stamp of each frame that can be shown, and why any more cannot be read. Nothing is decoded."""
    av, times = paths.extra("av", "video"), list[int | None]()
    try:
        with open_video(file) as container:
            if not container.streams.video:
                return [], f"{file.name} holds no video"
            stream, kind = container.streams.best("video"), container.format.name
            packets, end, first = 0, Fraction(0), None
            for packet in container.demux():
                if packet.size and packet.stream is stream:
                    # A recording may start among frames that depend on one from before it.
                    packets, first = packets + 1, packet if first is None and packet.is_keyframe else first
                    early = first is None or (
                        None not in (packet.pts, first.pts) and len(times) < 16 and packet.pts < first.pts
                    )
                    times += [] if early or packet.is_discard else [None if kind in _UNSTAMPED else packet.pts]
                if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, (time + (packet.duration or 0)) * packet.time_base)
            # MP4 states a count of frames, and AVI and Matroska a length.
            length = (
                stream.frames * stream.time_base if kind == "avi" else Fraction(container.duration or 0, av.time_base)
            )
            slack = max(Fraction(1, 5), 2 / (stream.average_rate or USUAL_RATE))
            short = (
                packets < stream.frames
                if "mp4" in kind
                else kind.startswith(("avi", "matroska")) and end < length - slack
            )
            return times, f"{file.name} is cut short after {len(times):,} frames" if short or not times else None
    except (av.FFmpegError, OSError) as error:
        return times, f"cannot read {file.name} as a video: {error.strerror}"


class _Decoder:
    """Decodes one file at a time, forwards. Seeking is not exact in every format, so going back starts over."""

    def __init__(self, step: int):
        self._step, self._lock = step, threading.Lock()
        self._file: Path | None = None
        self._frames: Generator[Any, None, None] | None = None
        self._passed: OrderedDict[int, Any] = OrderedDict()
        self._next = 0

    def read(self, file: Path, number: int) -> Loaded:
        with self._lock:
            if self._frames is None or file != self._file or (number < self._next and number not in self._passed):
                self._file, self._frames, self._next = file, _frames(file), 0
                self._passed.clear()
            while number >= self._next:
                found, self._next = next(self._frames, None), self._next + 1
                if (number - self._next + 1) % self._step == 0:
                    self._passed[self._next - 1] = found
                if len(self._passed) > _PASSED_OVER:
                    self._passed.popitem(last=False)
            found = self._passed.pop(number)
        if found is None:
            raise OpError(f"this frame of {file.name} is damaged, and cannot be decoded")
        frame, time, duration, aspect = found
        pixels, turned = _upright(frame)
        moment = Moment(file, time, duration * self._step, 1 / aspect if turned else aspect)
        return Loaded(pixels, Metadata(moment=moment))


def _upright(frame: Any) -> tuple[NDArray[np.uint8], bool]:
    """Turned and mirrored as its display matrix says, and whether its sides changed places."""
    pixels, matrix = frame.to_ndarray(format="rgb24", interpolation="BICUBIC"), frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
    if turned := abs(b) > abs(a):
        pixels, a, d = pixels.transpose(1, 0, 2), c, b
    return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]), turned


def _frames(file: Path) -> Generator[Any, None, None]:
    """Each frame with its time, duration and pixel aspect, or None for one that is damaged.

    Time stamps tell which those are. Without them, frames are counted.
    """
    av, times = paths.extra("av", "video"), _survey(file)[0]
    stamps = sorted({each for each in times if each is not None})
    numbers, number = {stamp: place for place, stamp in enumerate(stamps)} if len(stamps) == len(times) else None, 0
    with suppress(av.FFmpegError), open_video(file) as container:
        stream, last, end = container.streams.best("video"), None, Fraction(0)
        usual = 1 / (stream.average_rate or stream.guessed_rate or USUAL_RATE)
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                frames = []
                yield from [None] * (numbers is None and last is not None)
            for frame in frames:
                if numbers is not None:
                    if numbers.get(frame.pts, -1) < number:
                        continue
                    yield from [None] * (numbers[frame.pts] - number)
                    number = numbers[frame.pts] + 1
                time = None if frame.pts is None else frame.pts * stream.time_base
                if time is None or (last is not None and time <= last):  # a format without times, or one joined up
                    time = end
                duration = frame.duration * stream.time_base or usual
                last, end = time, time + duration
                yield None if frame.is_corrupt else (frame, time, duration, stream.sample_aspect_ratio or Fraction(1))
