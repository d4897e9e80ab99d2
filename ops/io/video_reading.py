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

from clflow.ops.errors import OpError
from clflow.ops.io import paths
from clflow.ops.ports import Loaded, Moment, Range, Source
from clflow.ops.registry import op

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".gif")
USUAL_RATE = Fraction(25)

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
    decoder = _Decoder(step)

    def readers(file: Path) -> list[paths.Reader]:
        count, missing = _count(file)
        numbers = range(count + bool(missing))[start:stop:step]
        found: list[paths.Reader] = [(n, partial(decoder.read, file, n)) for n in numbers if n < count]
        if missing and (stop is None or stop > count):
            found.append((count or None, partial(_refuse, missing)))
        return found

    return Source(*paths.source_items(path, recursive, SUFFIXES, "video frames", readers), ordered=True)


def _refuse(message: str) -> Loaded:
    raise OpError(message)


def _count(file: Path) -> tuple[int, str | None]:
    """How many frames it holds, and why any more cannot be read. Nothing is decoded."""
    av, count = paths.extra("av", "video"), 0
    try:
        with open_video(file) as container:
            if not container.streams.video:
                return 0, f"{file.name} holds no video"
            stream, packets, end = container.streams.best("video"), 0, Fraction(0)
            for packet in container.demux():
                if packet.size and packet.stream is stream:
                    packets, count = packets + 1, count + (not packet.is_discard)
                if packet.pts is not None:
                    end = max(end, (packet.pts + (packet.duration or 0)) * packet.time_base)
            # MP4 states a count of frames, and Matroska a length.
            length = Fraction(container.duration or 0, av.time_base)
            short = packets < stream.frames if "mp4" in container.format.name else end < length - 1
            return count, f"{file.name} is cut short after {count:,} frames" if short or not count else None
    except (av.FFmpegError, OSError) as error:
        return count, f"cannot read {file.name} as a video: {error.strerror}"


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
        frame, time, duration = found
        pixels = np.rot90(frame.to_ndarray(format="rgb24", interpolation="BICUBIC"), round(frame.rotation / 90))
        return Loaded(np.ascontiguousarray(pixels), moment=Moment(file, time, duration * self._step))


def _frames(file: Path) -> Generator[Any, None, None]:
    """Each frame with its time and duration, or None for one that is damaged."""
    av = paths.extra("av", "video")
    with suppress(av.FFmpegError), open_video(file) as container:
        stream, end = container.streams.best("video"), None
        usual, last = 1 / (stream.average_rate or stream.guessed_rate or USUAL_RATE), None
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                frames = [None]
            for frame in frames:
                if frame is None:
                    yield None
                    continue
                time = None if frame.pts is None else frame.pts * stream.time_base
                if time is None or (last is not None and time <= last):  # a format without times, or one joined up
                    time = end or Fraction(0)
                duration = frame.duration * stream.time_base or usual
                last, end = time, time + duration
                yield None if frame.is_corrupt else (frame, time, duration)
