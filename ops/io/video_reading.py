"""Read a video's frames, upright and with their times."""

import bisect
import itertools
import threading
import warnings
from collections import OrderedDict, defaultdict, deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import ItemSource, Loaded, Metadata, Moment, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.io import paths, streams
from clflow.ops.io.video_colour import HDR_TRANSFERS, to_rgb
from clflow.ops.io.video_files import SUFFIXES as SUFFIXES
from clflow.ops.io.video_files import decode, is_video, pyav
from clflow.ops.io.video_timeline import Timeline, survey

_PASSED_OVER = 16  # frames kept, since a cluster's worker may ask for its own slightly out of order
_WORTH_A_JUMP = 200  # frames; a jump reads the file's packets again from its start


@op("io.ReadVideo", output="frame")
def read_video(
    path: Path,
    start: Annotated[int, Range(0)] = 0,
    stop: Annotated[int, Range(0)] | None = None,
    step: Annotated[int, Range(1)] = 1,
    recursive: bool = False,
) -> ItemSource:
    """Read the frames of a video, or of each video of a folder or glob, as upright 8-bit RGB. HDR is tone-mapped.

    `start`, `stop` and `step` count each video's frames from 0, as a Python slice does. A `path` that is given for the
    run may also be camera:0, or an rtsp, rtmp, srt, udp or http address.
    """
    pyav()
    if isinstance(path, streams.Address):
        return streams.source_of(path, start, stop, step)
    decoder = _Decoder(step)

    def readers(file: Path) -> list[paths.Reader]:
        timeline = survey(file)
        if timeline.transfer in HDR_TRANSFERS:
            kind = HDR_TRANSFERS[timeline.transfer]
            warnings.warn(f"{file.name} is HDR ({kind}), and is tone-mapped to SDR", stacklevel=1)
        count = len(timeline.slots)
        found: list[paths.Reader] = [
            (number, partial(decoder.read, file, timeline, number)) for number in range(count)[start:stop:step]
        ]
        if timeline.problem and (stop is None or stop > count):
            found.append((count or None, partial(paths.refuse, timeline.problem)))
        return found

    return ItemSource(*paths.source_items(path, recursive, is_video, "video frames", readers), ordered=True)


class _Decoder:
    """Decodes one file at a time, forwards. A jump starts at a key frame where that is exact, and else at the first."""

    def __init__(self, step: int):
        self._step = step
        self._lock = threading.Lock()
        self._file: Path | None = None
        self._frames: Iterator[Any] | None = None
        self._passed: OrderedDict[int, Any] = OrderedDict()
        self._next = 0

    def read(self, file: Path, timeline: Timeline, number: int) -> Loaded:
        with self._lock:
            frame = self._frame(file, timeline, number)
        if frame is None:
            raise OpError(f"this frame of {file.name} is damaged, and cannot be decoded")
        try:
            pixels = to_rgb(frame, *timeline.size)
        except pyav().FFmpegError as error:
            raise OpError(f"cannot turn this frame of {file.name} into RGB: {error.strerror}") from None
        pixels, turned = _upright(pixels, frame)
        moment = Moment(
            file,
            timeline.slots[number].time,
            timeline.duration(number, self._step),
            aspect=1 / timeline.aspect if turned else timeline.aspect,
            rate=timeline.rate and timeline.rate / self._step,
            joins=timeline.joins,
        )
        return Loaded(pixels, Metadata(moment=moment))

    def _frame(self, file: Path, timeline: Timeline, number: int) -> Any:
        is_gone = number < self._next and number not in self._passed
        before = bisect.bisect_right(timeline.entries, number)
        entry = timeline.entries[before - 1] if before else 0
        if self._frames is None or file != self._file or is_gone or entry > self._next + _WORTH_A_JUMP:
            self._file = file
            self._next, self._frames = _entered(file, timeline, entry)
            self._passed.clear()
        while self._next <= number:
            frame = next(self._frames, None)
            if (number - self._next) % self._step == 0:
                self._passed[self._next] = frame
            if len(self._passed) > _PASSED_OVER:
                self._passed.popitem(last=False)
            self._next += 1
        return self._passed.pop(number)


def _entered(file: Path, timeline: Timeline, entry: int) -> tuple[int, Iterator[Any]]:
    """The frames from `entry` on, or from 0 if that one does not stand alone after all, as with a gradual refresh."""
    if entry:
        frames = _frames(file, timeline, entry)
        first = next(frames, None)
        if first is not None and first.pict_type == pyav().video.frame.PictureType.I:
            return entry, itertools.chain([first], frames)
    return 0, _frames(file, timeline, 0)


def _frames(file: Path, timeline: Timeline, start: int) -> Generator[Any, None, None]:
    """The frame of each of the timeline's slots from `start` on, or None for one that is damaged."""
    numbers = defaultdict[int | None, deque[int]](deque)
    for number, slot in enumerate(timeline.slots):
        numbers[slot.packet].append(number)
    given = start
    is_resized = False
    with suppress(pyav().FFmpegError):
        for packet, frame in decode(file, (timeline.slots[start].packet or 0) if start else 0):
            if frame is None or frame.is_corrupt or not numbers[packet]:
                continue
            number = numbers[packet].popleft()
            if number < given:
                continue
            if not is_resized and (frame.width, frame.height) != timeline.size:
                is_resized = True
                warnings.warn(f"the frames of {file.name} change size, and are scaled to the first one's", stacklevel=1)
            for _ in range(given, number):
                yield None
            yield frame
            given = number + 1


def _upright(pixels: NDArray[np.uint8], frame: Any) -> tuple[NDArray[np.uint8], bool]:
    """Turned and mirrored as the frame's display matrix says, and whether its sides changed places."""
    # frame.side_data would tie the frame into a cycle, and keep its memory until Python next collects those.
    matrix = pyav().sidedata.sidedata.SideDataContainer(frame).get("DISPLAYMATRIX")
    if matrix is None:
        return np.ascontiguousarray(pixels), False
    (across, across_to_down), (down_to_across, down) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
    turned = abs(across_to_down) > abs(across)
    if turned:
        pixels = pixels.transpose(1, 0, 2)
        across, down = down_to_across, across_to_down
    if across < 0:
        pixels = pixels[:, ::-1]
    if down < 0:
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels), turned
