"""Write frames as a video, with their source's timing and sound."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError, suggest
from clflow.ops.io import paths
from clflow.ops.io.video_reading import USUAL_RATE, open_video
from clflow.ops.ports import Destination, Image, Moment, Occasion, Range, Sink
from clflow.ops.primitives.lazy import BOOL, Lazy
from clflow.ops.registry import op

# Without cpu-independent, x264 makes other bytes of the same frames from run to run.
_H264 = ("libx264", {"preset": "veryfast", "x264-params": "cpu-independent=1"})
_VP9 = ("libvpx-vp9", {"b": "0", "cpu-used": "4"})
_FORMATS = {".mp4": ("mp4", *_H264), ".mov": ("mov", *_H264), ".mkv": ("matroska", *_H264), ".webm": ("webm", *_VP9)}
_TICK = Fraction(1, 120_000)  # the frames of every usual rate, 29.97 and 23.976 too, last a whole number of these
_BT601, _LIMITED_RANGE = 6, 1  # as FFmpeg numbers them


@dataclass(frozen=True)
class _Frame:
    """Without a `moment` it lasts 1 / `rate`."""

    pixels: NDArray[np.uint8]
    moment: Moment | None
    rate: Fraction
    crf: int


def _onwards(packets: Iterable[Any]) -> Iterator[Any]:
    """Where recordings were joined, times start over. Those are moved to follow on, as the frames' are."""
    shifts, ends = Counter[int](), dict[int, tuple[int, int]]()
    for packet in (each for each in packets if each.dts is not None and each.pts is not None):
        track = packet.stream.index
        if track in ends and packet.dts + shifts[track] <= ends[track][0]:
            shifts[track] = sum(ends[track]) - packet.dts
        packet.pts, packet.dts = packet.pts + shifts[track], packet.dts + shifts[track]
        ends[track] = (packet.dts, packet.duration or 1)
        yield packet


class _Sound:
    """A source's audio tracks, copied as far as the frames have got. The video's time 0 is its `start`."""

    def __init__(self, file: Path, start: Fraction, target: Any, closing: ExitStack):
        self.file, self._start, self._target = file, start, target
        source, self._tracks = closing.enter_context(open_video(file)), dict[int, tuple[Any, bool]]()
        for track in source.streams.audio:
            if copied := track.codec_context.codec.canonical_name in target.supported_codecs:
                stream = target.add_stream_from_template(track)
            else:
                stream = target.add_stream(target.default_audio_codec, rate=48_000)
                warnings.warn(f"the sound of {file.name} does not fit this format, and is encoded anew", stacklevel=1)
            self._tracks[track.index] = (stream, copied)
        packets = source.demux(source.streams.audio) if self._tracks else ()
        self._packets, self._damaged = _onwards(packets), False
        self._packet = next(self._packets, None)

    def copy_until(self, time: Fraction) -> None:
        """Damaged sound fails no frame."""
        while (packet := self._packet) is not None and packet.pts * packet.time_base < self._start + time:
            try:
                self._packet = None
                self._packet = next(self._packets, None)
                self._copy(packet)
            except paths.extra("av", "video").FFmpegError:
                if not self._damaged:
                    warnings.warn(f"some of the sound of {self.file.name} is damaged, and is left out", stacklevel=1)
                self._damaged = True

    def _copy(self, packet: Any) -> None:
        stream, copied = self._tracks[packet.stream.index]
        shift, priming = round(self._start / packet.time_base), packet.pts < 0 and not self._start
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        if packet.pts >= 0 or priming:
            if copied:
                packet.stream = stream
                self._target.mux(packet)
            for samples in () if copied else packet.decode():
                self._target.mux(stream.encode(samples))

    def finish(self) -> None:
        for stream, copied in self._tracks.values():
            if not copied:
                self._target.mux(stream.encode(None))


class _Video:
    """Each further source video follows the one before, without its sound."""

    resumable = False

    def __init__(self, draft: Path, suffix: str):
        self._av, self._closing = paths.extra("av", "video"), ExitStack()
        kind, self._codec, self._options = _FORMATS[suffix]
        # bitexact leaves out the random identifiers that would make two runs' files differ.
        target = self._closing.enter_context(draft.open("wb"))
        self._container = self._av.open(target, "w", kind, container_options={"fflags": "+bitexact"})
        self._stream: Any = None
        self._sound: _Sound | None = None
        self._source: Path | None = None
        self._shift = self._end = Fraction(0)
        self._lengths: dict[int, int] = {}

    def check(self, piece: _Frame) -> None:
        height, width = piece.pixels.shape[:2]
        if self._stream is not None and (width, height) != (self._stream.width, self._stream.height):
            sizes = f"{width} × {height}, and the video's are {self._stream.width} × {self._stream.height}"
            raise OpError(f"this frame is {sizes}; resize it, or put {{stem}} in the path")

    def add(self, piece: _Frame) -> None:
        moment = piece.moment
        with self._encoding():
            if self._stream is None:
                self._start(piece)
            if moment and moment.file != self._source:
                if self._source and self._sound and self._sound._tracks:
                    warnings.warn(f"only the sound of {self._sound.file.name} is copied", stacklevel=1)
                self._source, self._shift = moment.file, self._end - moment.time
            time = moment.time + self._shift if moment else self._end
            self._end = time + (moment.duration if moment else 1 / piece.rate)
            frame = self._av.VideoFrame.from_ndarray(piece.pixels, "rgb24")
            frame = frame.reformat(format=self._stream.pix_fmt, dst_colorspace="ITU601", dst_color_range="MPEG")
            frame.pts, frame.time_base = round(time / _TICK), _TICK
            self._lengths[frame.pts] = round((self._end - time) / _TICK)
            self._mux(frame)
            if self._sound and self._sound.file == self._source:
                self._sound.copy_until(self._end)

    def _start(self, piece: _Frame) -> None:
        height, width = piece.pixels.shape[:2]
        rate = (1 / piece.moment.duration).limit_denominator(1001) if piece.moment else piece.rate
        stream = self._stream = self._container.add_stream(self._codec, rate, self._options | {"crf": str(piece.crf)})
        # The usual layout halves the colour planes, which takes even sizes.
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv444p" if (width | height) & 1 else "yuv420p"
        stream.time_base = stream.codec_context.time_base = _TICK
        stream.codec_context.colorspace, stream.codec_context.color_range = _BT601, _LIMITED_RANGE
        if piece.moment:
            if piece.moment.aspect != 1:
                stream.codec_context.sample_aspect_ratio = piece.moment.aspect
            self._sound = _Sound(piece.moment.file, piece.moment.time, self._container, self._closing)

    def _mux(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._lengths.pop(packet.pts, 0)
            self._container.mux(packet)

    def finish(self) -> None:
        with self._encoding(), self._closing, self._container:
            if self._stream is not None:
                self._mux(None)
            if self._sound:
                self._sound.finish()

    @contextmanager
    def _encoding(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as error:
            raise OpError(f"cannot encode the video: {error.strerror}") from None


@op("io.WriteVideo", collector=_Video)
def write_video(
    frame: Image,
    path: Destination,
    fps: Annotated[float, Range(0.001, 10_000)] | None = None,
    crf: Annotated[int, Range(0, 51)] = 18,
    when: Lazy | None = None,
) -> Sink:
    """Write the items' frames as MP4, MOV or Matroska (H.264), or WebM (VP9). A lower `crf` is a better quality.

    Frames of a video keep its timing and sound, unless `fps` is given. Pictures last 1/25 s by default.
    """
    paths.extra("av", "video")
    if not path.endswith("{name}"):  # else the ending is each item's own
        _require_format(Path(path).suffix.lower())
    frame = frame.cast(np.uint8) * 255 if frame.dtype == BOOL else frame
    if frame.dtype != np.uint8:
        raise OpError(f"a video holds uint8, not {frame.dtype}; convert it with image.FromTensor or Cast", "frame")
    colour = frame.slice(2, 0, 3 if frame.shape[2] >= 3 else 1).expand(frame.resized(2, 3))
    return Sink(colour, path, partial(_piece, fps, crf), when)


def _require_format(suffix: str) -> None:
    if suffix not in _FORMATS:
        raise OpError(f'"{suffix}" is not a video format that can be written{suggest(suffix, _FORMATS)}', "path")


def _piece(fps: float | None, crf: int, pixels: NDArray[np.uint8], occasion: Occasion) -> _Frame:
    _require_format(occasion.suffix)
    moment = None if fps else occasion.metadata.moment
    return _Frame(pixels, moment, Fraction(fps or USUAL_RATE).limit_denominator(1001), crf)
