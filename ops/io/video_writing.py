"""Write frames as a video, with their source's timing, shape and sound."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Destination, Image, Moment, Occasion, Range, Sink
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError, suggest
from clflow.ops.io import video_matroska
from clflow.ops.io.video_colour import BT709, usual_matrix
from clflow.ops.io.video_files import USUAL_RATE, pyav
from clflow.ops.io.video_sound import Sound
from clflow.ops.primitives.lazy import BOOL, Lazy


@dataclass(frozen=True)
class _Format:
    muxer: str
    codec: str
    options: dict[str, str]
    is_matroska: bool = False


# Without cpu-independent, x264 makes other bytes of the same frames from run to run.
_H264 = {"preset": "veryfast", "x264-params": "cpu-independent=1"}
_VP9 = {"b": "0", "cpu-used": "4"}
_FORMATS = {
    ".mp4": _Format("mp4", "libx264", _H264),
    ".mov": _Format("mov", "libx264", _H264),
    ".mkv": _Format("matroska", "libx264", _H264, is_matroska=True),
    ".webm": _Format("webm", "libvpx-vp9", _VP9, is_matroska=True),
}
# In a live run, nothing is held back for a better picture, and no index is kept for the end.
_LIVE_CODECS = {"libx264": {"tune": "zerolatency"}, "libvpx-vp9": {"lag-in-frames": "0", "deadline": "realtime"}}
_LIVE_MP4 = {"movflags": "empty_moov+default_base_moof+frag_every_frame+skip_trailer", "flush_packets": "1"}
_LIVE_MATROSKA = {"live": "1", "cluster_size_limit": "1", "flush_packets": "1"}
_TICK = Fraction(1, 120_000)  # the frames of every usual rate, 29.97 and 23.976 too, last a whole number of these
_LIMITED_RANGE = 1  # as FFmpeg numbers it
_LONGEST_SIDE = 16_384  # x264's limit


@dataclass(frozen=True)
class _Frame:
    """Without a `moment` it lasts 1 / `rate`."""

    pixels: NDArray[np.uint8]
    moment: Moment | None
    rate: Fraction
    aspect: Fraction
    crf: int


class _Video:
    """Each further source video follows the one before, without its sound."""

    resumable = False
    can_grow = True

    def __init__(self, draft: Path, suffix: str, *, live: bool):
        self._live = live
        self._av = pyav()
        self._draft = draft
        self._format = _FORMATS[suffix]
        self._closing = ExitStack()
        # Unbuffered, only a write can fail, and FFmpeg tries none after that. PyAV raises one error of a call as the
        # OSError that it is, but prints any second one.
        self._file = self._closing.enter_context(draft.open("wb", buffering=0))
        # bitexact leaves out the random identifiers that would make two runs' files differ.
        options = {"fflags": "+bitexact"}
        if self._format.is_matroska:
            options["write_crc32"] = "0"  # the header is changed afterwards, to state the pixels' shape
        if live:
            options |= _LIVE_MATROSKA if self._format.is_matroska else _LIVE_MP4
        self._container = self._av.open(self._file, "w", self._format.muxer, container_options=options)
        self._stream: Any = None
        self._sound: Sound | None = None
        self._source: Path | None = None
        self._size = (0, 0)
        self._aspect = Fraction(1)
        self._shift = Fraction(0)
        self._end = Fraction(0)
        self._last_pts = -1
        self._lengths: dict[int, int] = {}

    def check(self, piece: _Frame) -> None:
        height, width = piece.pixels.shape[:2]
        if self._stream is not None and (width, height) != self._size:
            sizes = f"{width} × {height}, and the video's are {self._size[0]} × {self._size[1]}"
            raise OpError(f"this frame is {sizes}; resize it, or put {{stem}} in the path")

    def add(self, piece: _Frame) -> None:
        with self._encoding():
            if self._stream is None:
                self._start(piece)
            time = self._advance(piece)
            frame = self._av.VideoFrame.from_ndarray(piece.pixels, "rgb24").reformat(
                format=self._stream.codec_context.pix_fmt,
                dst_colorspace="ITU709" if self._stream.codec_context.colorspace == BT709 else "ITU601",
                dst_color_range="MPEG",
            )
            frame.time_base = _TICK
            frame.pts = self._last_pts = max(round(time / _TICK), self._last_pts + 1)
            self._lengths[frame.pts] = round((self._end - time) / _TICK)
            self._mux(frame)
            if self._sound and self._sound.file == self._source:
                self._sound.copy_until(self._end)

    def _advance(self, piece: _Frame) -> Fraction:
        """Move the video's end past the frame, and return the frame's time."""
        moment = piece.moment
        if moment is None:
            time = self._end
            self._end += 1 / piece.rate
            return time
        if moment.file != self._source:
            if self._source and self._sound and self._sound.tracks:
                warnings.warn(f"only the sound of {self._sound.file.name} is copied", stacklevel=1)
            self._source = moment.file
            self._shift = self._end - moment.time
        time = moment.time + self._shift
        self._end = time + moment.duration
        return time

    def _start(self, piece: _Frame) -> None:
        height, width = piece.pixels.shape[:2]
        options = self._format.options | {"crf": str(piece.crf)}
        if self._live:
            options |= _LIVE_CODECS[self._format.codec]
        stream = self._container.add_stream(self._format.codec, piece.rate, options, width=width, height=height)
        encoder = stream.codec_context
        # The usual layout halves the colour planes, which takes even sizes.
        encoder.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        stream.time_base = encoder.time_base = _TICK
        # The matrix is the one that a player takes when it ignores the tag. The RGB is BT.709's at any size.
        encoder.colorspace = usual_matrix(width, height)
        encoder.color_primaries = encoder.color_trc = BT709
        encoder.color_range = _LIMITED_RANGE
        if piece.aspect != 1:
            encoder.sample_aspect_ratio = piece.aspect
            if self._format.is_matroska:
                stream.metadata["title"] = video_matroska.ROOM_FOR_SHAPE
        self._stream = stream
        self._size = (width, height)
        self._aspect = piece.aspect
        if piece.moment and not piece.moment.is_live:
            self._sound = Sound(piece.moment, self._container, self._closing)

    def _mux(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._lengths.pop(packet.pts, 0)
            self._container.mux(packet)

    def finish(self) -> None:
        with self._encoding(), self._closing:
            if self._stream is not None:
                self._mux(None)
            if self._sound:
                self._sound.finish()
            self._container.close()
        if self._format.is_matroska and self._aspect != 1:
            video_matroska.state_shape(self._draft, *self._size, self._aspect)

    def discard(self) -> None:
        # The file is closed first, since PyAV then writes no trailer.
        with suppress(OSError, self._av.FFmpegError):
            self._closing.close()
        with suppress(OSError, self._av.FFmpegError):
            self._container.close()

    @contextmanager
    def _encoding(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as error:
            raise OpError(f"cannot encode the video: {error.strerror}") from None


def _check_path(path: str) -> None:
    if not path.endswith("{name}"):  # else the ending is each item's own
        _require_format(Path(path).suffix.lower())


@op("io.WriteVideo", collector=_Video, check_path=_check_path)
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
    pyav()
    _check_path(path)
    if frame.dtype == BOOL:
        frame = frame.cast(np.uint8) * 255
    if frame.dtype != np.uint8:
        raise OpError(f"a video holds uint8, not {frame.dtype}; convert it with image.FromTensor or Cast", "frame")
    colour = frame.slice(2, 0, 3 if frame.shape[2] >= 3 else 1).expand(frame.resized(2, 3))
    return Sink(colour, path, partial(_piece, fps, crf), when)


def _require_format(suffix: str) -> None:
    if suffix not in _FORMATS:
        raise OpError(f'"{suffix}" is not a video format that can be written{suggest(suffix, _FORMATS)}', "path")


def _piece(fps: float | None, crf: int, pixels: NDArray[np.uint8], occasion: Occasion) -> _Frame:
    _require_format(occasion.suffix)
    height, width = pixels.shape[:2]
    if max(width, height) > _LONGEST_SIDE:
        raise OpError(f"this frame is {width:,} × {height:,}, over a video's limit of {_LONGEST_SIDE:,} a side")
    moment = occasion.metadata.moment
    aspect = moment.aspect if moment else Fraction(1)
    if fps or moment is None:
        return _Frame(pixels, None, Fraction(fps or USUAL_RATE).limit_denominator(1001), aspect, crf)
    return _Frame(pixels, moment, (moment.rate or 1 / moment.duration).limit_denominator(100_000), aspect, crf)
