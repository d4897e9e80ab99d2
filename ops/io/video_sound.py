"""Carry a source's sound into a video being written: copied, encoded anew, or left out with a note."""

import io
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import islice
from typing import Any

from clflow.ops.declare.ports import Moment
from clflow.ops.io.video_files import open_video, packets_of, pyav
from clflow.ops.io.video_packets import is_join

# What players expect in each format. FFmpeg would put more in them, such as PCM and Vorbis in MP4.
_COMMON = ("aac", "mp3", "mp2", "ac3", "eac3", "alac", "dts")
_PCM = ("pcm_u8", "pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_s32be", "pcm_f32le")
_COPIED = {
    "mp4": (*_COMMON, "opus", "flac"),
    "mov": (*_COMMON, *_PCM, "pcm_f32be", "pcm_alaw", "pcm_mulaw", "amr_nb", "amr_wb"),
    "matroska": (*_COMMON, *_PCM, "opus", "flac", "vorbis", "truehd"),
    "webm": ("opus", "vorbis"),
}
_LAYOUTS = {1: "mono", 3: "5.1", 4: "5.1", 5: "5.1", 6: "5.1", 7: "7.1", 8: "7.1"}  # that AAC and Opus both have
_RATE = 48_000
_BITS_A_CHANNEL = 80_000  # a second
_PRIMING = Fraction(1, 10)  # seconds of sound before the start, which a decoder needs to settle
_TRIAL_PACKETS = 32


class Sound:
    """The sound of the video that `start` is of, from then on, added to `target` as far as the frames have got."""

    def __init__(self, start: Moment, target: Any, closing: ExitStack):
        self.file = start.file
        self.tracks: list[_Track] = []
        self._is_damaged = False
        with open_video(start.file) as source:
            indices = [stream.index for stream in source.streams.audio]
        for number, index in enumerate(indices, 1):
            name = (
                f"the sound of {self.file.name}" if len(indices) == 1 else f"sound track {number} of {self.file.name}"
            )
            kind = next((each for each in (_Copied, _Encoded) if _works(each, start, index, target.format.name)), None)
            if kind is None:
                warnings.warn(f"{name} can be neither copied nor converted, and is left out", stacklevel=1)
                continue
            if kind is _Encoded:
                warnings.warn(f"{name} does not fit this format, and is encoded anew", stacklevel=1)
            # Each track is read by itself, since a file may store one well ahead of another.
            source = closing.enter_context(open_video(start.file))
            self.tracks.append(kind(source.streams[index], start, target))

    def copy_until(self, time: Fraction) -> None:
        for track in self.tracks:
            track.add_until(time)
        self._note_damage()

    def finish(self) -> None:
        for track in self.tracks:
            track.finish()
        self._note_damage()

    def _note_damage(self) -> None:
        if not self._is_damaged and any(track.is_damaged for track in self.tracks):
            self._is_damaged = True
            warnings.warn(f"some of the sound of {self.file.name} is damaged, and is left out", stacklevel=1)


def _works(kind: type["_Track"], start: Moment, index: int, format_name: str) -> bool:
    """Try a track's first packets in memory, since a stream that fails cannot be taken out of the real file."""
    av = pyav()
    with open_video(start.file) as source:
        stream = source.streams[index]
        if stream.codec_context is None or not stream.codec_context.sample_rate:
            return False
        if kind is _Copied and stream.codec_context.codec.canonical_name not in _COPIED[format_name]:
            return False
        try:
            with av.open(io.BytesIO(), "w", format_name) as target:
                first = Moment(start.file, (stream.start_time or 0) * stream.time_base, start.duration)
                return kind(stream, first, target).takes_first_packets()
        except (av.FFmpegError, ValueError):
            return False


class _Track:
    """Damaged sound fails no frame. The disk's errors are not FFmpeg's, so they are not taken for that."""

    def __init__(self, source: Any, start: Moment, target: Any):
        self.is_damaged = False
        self._source = source
        self._start = start
        self._target = target
        self._stream = self._add_stream()
        if source.language:
            self._stream.metadata["language"] = source.language
        self._packets = self._timed_packets()
        self._waiting: Any = None

    def _add_stream(self) -> Any:
        raise NotImplementedError

    def _add(self, packet: Any) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Add what is held back."""

    def takes_first_packets(self) -> bool:
        self._target.start_encoding()
        taken = False
        for packet in islice(self._packets, _TRIAL_PACKETS):
            with suppress(pyav().FFmpegError):
                self._add(packet)
                taken = True
        self.finish()
        return taken

    def add_until(self, time: Fraction) -> None:
        while True:
            if self._waiting is None:
                self._waiting = next(self._packets, None)
            packet = self._waiting
            if packet is None or packet.pts * packet.time_base >= time:
                return
            self._waiting = None
            try:
                self._add(packet)
            except pyav().FFmpegError:
                self.is_damaged = True

    def _timed_packets(self) -> Iterator[Any]:
        """With the times of the video being written. A joined recording is moved as far as its frames are."""
        tick = self._source.time_base
        start = round(self._start.time / tick)
        shifts = [0, *(round(join / tick) for join in self._start.joins)]
        shift = end = 0
        last = None
        try:
            for packet in packets_of(self._source.container, self._source):
                if packet.dts is None:
                    packet.dts = end - shift if packet.pts is None else packet.pts
                if last and is_join(packet, *last):
                    shift = _nearest(shifts, end - packet.dts)
                duration = packet.duration or 0
                last = (packet.dts, duration)
                end = packet.dts + shift + duration
                packet.pts = packet.dts = packet.dts + shift - start
                if (packet.pts + duration) * tick > -_PRIMING:
                    yield packet
        except pyav().FFmpegError:
            self.is_damaged = True


def _nearest(values: list[int], wanted: int) -> int:
    return min(values, key=lambda value: abs(value - wanted))


class _Copied(_Track):
    _last: int | None = None

    def _add_stream(self) -> Any:
        return self._target.add_stream_from_template(self._source)

    def _add(self, packet: Any) -> None:
        # Only the source's own priming may come before the first frame, which it would delay in Matroska.
        if packet.pts < 0 and self._start.time:
            return
        if self._last is not None and packet.pts <= self._last:  # joined recordings overlap
            return
        packet.decode()  # raises if it is damaged; a muxer that reads it would fail later, and fail the whole video
        self._last = packet.pts
        packet.stream = self._stream
        self._target.mux(packet)


class _Encoded(_Track):
    _resampler: Any = None
    _form: tuple[str, str, int] | None = None
    _samples = 0

    def _add_stream(self) -> Any:
        codec = "libopus" if self._target.format.name == "webm" else "aac"
        stream = self._target.add_stream(
            codec, _RATE, layout=_LAYOUTS.get(self._source.codec_context.channels, "stereo")
        )
        stream.codec_context.bit_rate = _BITS_A_CHANNEL * stream.codec_context.channels
        return stream

    def _add(self, packet: Any) -> None:
        for samples in packet.decode():
            form = (samples.format.name, samples.layout.name, samples.sample_rate)
            if form != self._form:  # a broadcast changes between stereo and 5.1
                self._drain()
                self._form = form
                # It fills gaps with silence and trims overlaps, so counting its samples keeps the time.
                options = {"async": 1, "min_hard_comp": 0.02, "first_pts": self._samples}
                self._resampler = pyav().AudioResampler(
                    self._stream.codec_context.format,
                    self._stream.codec_context.layout,
                    _RATE,
                    frame_size=1024,
                    options=options,
                )
            self._encode(self._resampler.resample(samples))

    def _drain(self) -> None:
        if self._resampler is None:
            return
        try:
            blocks = self._resampler.resample(None)
        except pyav().FFmpegError:  # a damaged packet stated a form that cannot be converted
            self.is_damaged = True
        else:
            self._encode(blocks)

    def _encode(self, blocks: list[Any]) -> None:
        for block in blocks:
            block.time_base = Fraction(1, _RATE)
            block.pts = self._samples
            self._samples += block.samples
            self._target.mux(self._stream.encode(block))

    def finish(self) -> None:
        self._drain()
        self._target.mux(self._stream.encode(None))
