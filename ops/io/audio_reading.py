"""Read recordings, and the sound of videos, whole or in pieces."""

import itertools
import struct
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import ItemSource, Loaded, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.io import paths, video_files
from clflow.ops.io.video_files import open_video, pyav
from clflow.ops.primitives.shapes import MOST_ELEMENTS

Samples = NDArray[np.float32]  # samples × channels

SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".m4a", ".m4b", ".aac", ".ogg", ".oga", ".opus", ".wma", ".mka", ".weba"),
    *(".aif", ".aiff", ".aifc", ".caf", ".au", ".amr", ".ac3", ".mp2", ".w64", ".wv", ".ape"),
)
_EXACT_LENGTHS = ("flac", "mov", "aiff")  # formats whose headers count the samples
_SLACK_SECONDS = 0.25  # an encoder's delay and padding are within it
_UNKNOWN_SIZE = 0x7FFF0000  # from here up, as programs that write a WAV into a pipe put it
_CHUNK = 1 << 15  # samples; a codec's own frames are so short that Python would take most of the time
_PAUSE_SECONDS = 0.2  # over which the loudness is measured


@op("io.ReadAudio", output=("audio", "rate"))
def read_audio(
    path: Path,
    rate: Annotated[int, Range(1000, 1_000_000)] | None = None,
    seconds: Annotated[float, Range(0.01, 1e6)] | None = None,
    leeway: Annotated[float, Range(0)] = 0.0,
    mono: bool = True,
    recursive: bool = False,
) -> ItemSource:
    """Read sound as float32 samples, at `rate` or the file's own: the channels' mean, or samples × channels.

    With `seconds`, a longer file is several items. With `leeway`, each ends at the quietest moment of its last that
    many seconds, so that no word is cut.
    """
    _check_leeway(seconds, leeway)

    def readers(file: Path) -> list[paths.Reader]:
        return _Recording(file, rate, mono).pieces(seconds, leeway)

    return ItemSource(*paths.source_items(path, recursive, _has_sound, "recordings", readers), ordered=bool(seconds))


def pieces_of(samples: Samples, rate: int, seconds: float | None, leeway: float, mono: bool) -> list[paths.Reader]:
    """As of a file with these samples."""
    _check_leeway(seconds, leeway)
    return _Recording(samples, rate, mono).pieces(seconds, leeway)


def _check_leeway(seconds: float | None, leeway: float) -> None:
    if leeway and leeway > (seconds or 0) / 2:
        raise OpError("leeway needs seconds, and may be half of them at most", "leeway")


def _has_sound(file: Path) -> bool:
    """One that only its ending calls a recording has, so that it fails by name."""
    if file.suffix.lower() not in video_files.SUFFIXES:
        return file.suffix.lower() in SUFFIXES
    try:
        with open_video(file) as container:
            return bool(container.streams.audio)
    except (pyav().FFmpegError, OSError):
        return True


class _Recording:
    """Its pieces are decoded one after another, since a seek is not exact in every format."""

    def __init__(self, source: Path | Samples, rate: int | None, mono: bool):
        self._source, self._mono = source, mono
        self._rate = rate or 0  # until the first frame tells
        self._lock = threading.Lock()
        self._chunks: Generator[Samples, None, None] | None = None
        self._place = 0  # of the first of the samples that are left over
        self._left: list[Samples] = []

    def pieces(self, seconds: float | None, leeway: float) -> list[paths.Reader]:
        cuts = self.cuts(seconds, leeway) if seconds else []
        spans = zip([0, *cuts], [*cuts, None], strict=True)
        return [(page if cuts else None, partial(self.read, *span)) for page, span in enumerate(spans)]

    def cuts(self, seconds: float, leeway: float) -> list[int]:
        """Where each piece but the first starts. Only decoding it all tells a file's length."""
        cuts = [0]
        with closing(self._decoded()) as chunks:
            held: list[Samples] = []
            count = 0
            for chunk in chunks:
                held.append(chunk)
                count += len(chunk)
                while count > (most := round(seconds * self._rate)):
                    samples = np.concatenate(held)
                    length = _quietest(samples[:most], round(leeway * self._rate), round(_PAUSE_SECONDS * self._rate))
                    cuts.append(cuts[-1] + length)
                    held, count = [samples[length:]], count - length
        return cuts[1:]

    def read(self, start: int, end: int | None) -> Loaded:
        with self._lock:
            chunks, self._chunks = self._chunks, None  # so that an error leaves none half used
            if chunks is None or start < self._place:
                chunks, self._place, self._left = self._decoded(), 0, []
            parts = []
            left, self._left = self._left, []
            for chunk in itertools.chain(left, chunks):
                first, self._place = self._place, self._place + len(chunk)
                if self._place > start:
                    parts.append(chunk[max(0, start - first) : None if end is None else end - first])
                if end is not None and self._place >= end:
                    self._chunks, self._place, self._left = chunks, end, [chunk[end - first :]]
                    break
                if self._place - start > MOST_ELEMENTS // chunk.shape[1]:
                    raise OpError(f"it has over the limit of {MOST_ELEMENTS:,} samples; cut it with seconds")
            samples = np.concatenate(parts) if parts else np.zeros((0, 1), np.float32)
            return Loaded((samples[:, 0] if self._mono else samples, np.array(self._rate, np.int64)))

    def _decoded(self) -> Generator[Samples, None, None]:
        if isinstance(self._source, Path):
            chunks = self._from_file(paths.require_file(self._source))
        else:
            chunks = (self._source[start : start + _CHUNK] for start in range(0, len(self._source), _CHUNK))
        with closing(chunks):
            for samples in chunks:
                yield samples.mean(1, keepdims=True) if self._mono else samples

    def _from_file(self, file: Path) -> Generator[Samples, None, None]:
        _require_whole_wav(file)
        try:
            with open_video(file) as container:
                stream = container.streams.best("audio")
                if stream is None or stream.codec_context is None:
                    raise OpError(f"{file.name} has no sound that can be decoded")
                self._rate = self._rate or stream.codec_context.rate
                count = 0
                for samples in _resampled(container.decode(stream), self._rate):
                    count += len(samples)
                    yield samples
                is_exact = container.format.name.split(",")[0] in _EXACT_LENGTHS and stream.duration
                stated = float(stream.duration * stream.time_base) if is_exact else 0
        except pyav().FFmpegError as error:
            raise OpError(f"{file.name} is not a recording, or is damaged: {error.strerror}") from None
        if count / self._rate < stated - _SLACK_SECONDS:
            raise OpError(f"{file.name} is cut short: it has {count / self._rate:.1f} of {stated:.1f} s")


def _resampled(frames: Iterator[Any], rate: int) -> Iterator[Samples]:
    """Recordings that were joined may differ in their rates."""
    for _, alike in itertools.groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
        resampler = pyav().AudioResampler("flt", rate=rate, frame_size=_CHUNK)
        for frame in itertools.chain(alike, [None]):
            for each in resampler.resample(frame):
                yield each.to_ndarray().reshape(each.samples, -1)


def _require_whole_wav(file: Path) -> None:
    """FFmpeg takes what there is, and says nothing."""
    with file.open("rb") as stream:
        start = stream.read(12)
        while start[:4] + start[8:] == b"RIFFWAVE" and len(header := stream.read(8)) == 8:
            name, size = struct.unpack("<4sI", header)
            if name == b"data":
                present = file.stat().st_size - stream.tell()
                if present < size < _UNKNOWN_SIZE:
                    raise OpError(f"{file.name} is cut short: it has {present:,} of its sound's {size:,} bytes")
                return
            stream.seek(size + size % 2, 1)


def _quietest(samples: Samples, leeway: int, pause: int) -> int:
    """The middle of the quietest `pause` among the last `leeway` samples; of several, the last."""
    pause = min(pause, leeway)
    if pause < 2:
        return len(samples)
    energy = np.cumsum(np.square(samples[: -leeway - 1 : -1], dtype=np.float64).sum(1))
    return len(samples) - int(np.argmin(energy[pause - 1 :] - np.append(0, energy[:-pause]))) - pause // 2
