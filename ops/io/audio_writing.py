"""Write sound. The pieces of a recording are joined in one file."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Destination, Floats, Occasion, Range, Sink
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.io.video_files import pyav
from clflow.ops.primitives.lazy import FLOAT32, Lazy

# By a file's ending, its format and its encoder.
_KINDS = {
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "libmp3lame"),
    ".m4a": ("ipod", "aac"),
    ".ogg": ("ogg", "libopus"),
    ".opus": ("opus", "libopus"),
}
_MOST_CHANNELS = 8


@dataclass(frozen=True)
class _Piece:
    samples: NDArray[np.int16]  # samples × channels
    rate: int


class _Recorder:
    resumable = False
    can_grow = False

    def __init__(self, draft: Path, suffix: str, *, live: bool):
        kind, self._encoder = _KINDS[suffix]
        self._file = draft.open("w+b")
        options = {"fflags": "+bitexact", "rf64": "auto"} if kind == "wav" else {"fflags": "+bitexact"}
        self._container = pyav().open(self._file, "w", kind, container_options=options)
        self._stream: Any = None
        self._form: tuple[int, int] | None = None
        self._count = 0

    def check(self, piece: _Piece) -> None:
        if self._form not in (None, (piece.rate, piece.samples.shape[1])):
            raise OpError("its rate or its count of channels differs from that of the items before")

    def add(self, piece: _Piece) -> None:
        av = pyav()
        layout = f"{piece.samples.shape[1]}c"
        if self._stream is None:
            self._form = (piece.rate, piece.samples.shape[1])
            rates = av.Codec(self._encoder, "w").audio_rates or [piece.rate]
            rate = min((each for each in rates if each >= piece.rate), default=max(rates))
            self._stream = self._container.add_stream(self._encoder, rate, layout=layout)
            self._container.start_encoding()
        if piece.samples.size:
            frame = av.AudioFrame.from_ndarray(piece.samples.reshape(1, -1), "s16", layout)
            frame.rate, frame.pts = piece.rate, self._count
            self._count += len(piece.samples)
            self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        with self._file, self._container:
            self._container.mux(self._stream.encode(None))

    def discard(self) -> None:
        with suppress(OSError, ValueError, pyav().FFmpegError), self._file:
            self._container.close()


def _check_path(path: str) -> None:
    if Path(path).suffix.lower() not in _KINDS:
        raise OpError(f"{Path(path).name} is not a sound file, which ends in {', '.join(_KINDS)}", "path")


@op("io.WriteAudio", collector=_Recorder, check_path=_check_path)
def write_audio(
    audio: Floats, rate: Annotated[int, Range(1000, 384_000)], path: Destination, when: Lazy | None = None
) -> Sink:
    """Write samples from -1 to 1, or samples × channels, as WAV or FLAC of 16 bits, or as MP3, M4A, Ogg or Opus.

    Items that share a path follow each other. A rate that the format lacks becomes the next that it has.
    """
    _check_path(path)
    samples = audio.cast(FLOAT32)
    while samples.rank > 1 and samples.shape[0] == 1 and (samples.rank > 2 or samples.shape[1] > _MOST_CHANNELS):
        samples = samples.at(0, 0)  # a model's batch
    samples = samples.along(0, 2) if samples.rank == 1 else samples
    if samples.rank != 2 or not 1 <= samples.shape[1] <= _MOST_CHANNELS:
        raise OpError(f"expected samples, or samples × 1 to {_MOST_CHANNELS} channels, not {audio}", "audio")
    return Sink(samples, path, partial(_encode, rate), when)


def _encode(rate: int, samples: NDArray[Any], _occasion: Occasion) -> _Piece:
    if np.isnan(samples).any():
        raise OpError("the sound has NaN in it")
    if abs(samples).max(initial=0) > 1:
        warnings.warn("samples outside -1 to 1 are clipped", stacklevel=1)
    return _Piece(np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16), rate)
