"""Take frames from a camera or a network stream as they come, dropping those that the work has no time for."""

import re
import sys
import threading
import time
import warnings
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

from clflow.ops.declare.ports import Item, ItemSource, Loaded, Metadata, Moment
from clflow.ops.errors import OpError, describe
from clflow.ops.io.video_colour import to_rgb
from clflow.ops.io.video_files import USUAL_RATE, limit_decoder, main_stream, open_container, pyav

_SILENCE = 5.0  # seconds without data, after which a stream counts as broken
_FIRST_RETRY, _SLOWEST_RETRY = 0.1, 2.0
_OPTIONS = {
    # With no `file` among them, a playlist cannot lead to one of this machine's.
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,udp,rtp,rtmp,rtmps,srt,crypto",
    "rtsp_flags": "prefer_tcp",
    "fpsprobesize": "0",
    "analyzeduration": "500000",
    "tls_verify": "1",
}
_CAMERA_FORMATS = {"win32": "dshow", "darwin": "avfoundation"}


@dataclass(frozen=True)
class Address:
    """It shows only its scheme, host and port, since any other part may hold a secret."""

    text: str = field(repr=False)

    @property
    def camera(self) -> int | None:
        return int(self.text[7:]) if self.text.lower().startswith("camera:") else None

    def __str__(self) -> str:
        scheme, _, rest = self.text.partition("://")
        return f"{scheme.lower()}://{re.split('[/?#]', rest.rpartition('@')[2])[0]}" if rest else self.text.lower()

    @property
    def stem(self) -> str:
        return re.sub(r"\W+", "-", str(self).rpartition("://")[2]).strip("-") or "stream"


def source_of(address: Address, start: int, stop: int | None, step: int) -> ItemSource:
    """Its one item is the frame that is there when it is read, for a check or a look."""
    arrivals = partial(_arrivals, address, range(start, sys.maxsize if stop is None else stop, step))

    def snapshot() -> Loaded:
        with closing(_arrivals(address, range(1))) as coming:
            return next(coming)[0].read()

    return ItemSource([Item(str(address), Path(address.stem), snapshot)], arrivals=arrivals, is_stream=True)


def _arrivals(address: Address, wanted: range) -> Generator[Sequence[Item], None, None]:
    receiver = _Receiver(address, wanted)
    try:
        while item := receiver.take():
            yield [item]
    finally:
        receiver.close()


def _opened(address: Address) -> Any:
    av = pyav()
    if address.camera is None:
        scheme, _, rest = address.text.partition(":")
        return open_container(f"{scheme.lower()}:{rest}", options=dict(_OPTIONS), timeout=_SILENCE)
    kind = _CAMERA_FORMATS.get(sys.platform, "v4l2")
    if kind == "v4l2":
        name = f"/dev/video{address.camera}"
        if not Path(name).exists():
            others = sorted(f"camera:{each.name[5:]}" for each in Path("/dev").glob("video[0-9]*"))
            raise OpError(
                f"there is no {name}; " + (f"try {', '.join(others)}" if others else "no camera is connected")
            )
        return av.open(name, format=kind, timeout=_SILENCE)
    cameras = [each for each in av.enumerate_input_devices(kind) if "video" in each.media_types]
    if address.camera >= len(cameras):
        raise OpError(f"the cameras are counted from 0, and {len(cameras)} are connected")
    name = f"video={cameras[address.camera].name}" if kind == "dshow" else str(address.camera)
    return av.open(name, format=kind, options={"framerate": "30"} if kind == "avfoundation" else {}, timeout=_SILENCE)


def _reason(error: Exception) -> str:
    """FFmpeg's own text ends with the whole address."""
    if isinstance(error, pyav().error.ExitError):
        return f"nothing came for {_SILENCE:g} s"
    if isinstance(error, pyav().error.ProtocolNotFoundError):
        return "this PyAV lacks the protocol; build it on an FFmpeg that has it, with pip install --no-binary av av"
    return getattr(error, "strerror", None) or describe(error)


class _Receiver:
    """A thread decodes all that comes, and keeps the latest frame. A recording has an end, and waits to be taken."""

    def __init__(self, address: Address, wanted: range):
        self._address, self._wanted = address, wanted
        self._changed = threading.Condition()
        self._latest: tuple[int, Any, Moment] | None = None
        self._dropped = 0
        self._ended = False
        self._failure: str | None = None
        self._is_recording = False
        self._is_broken = False
        self._count = 0
        self._size: tuple[int, int] | None = None
        self._began = 0.0
        self._time = Fraction(-1)
        self._shift: Fraction | None = None
        self._thread = threading.Thread(target=self._receive, name="clflow-stream", daemon=True)
        self._thread.start()

    def take(self) -> Item | None:
        """Waits for a frame. None is the end."""
        with self._changed:
            while not (self._latest or self._ended):
                self._changed.wait(0.2)  # on Windows, Ctrl-C is heard only between waits
            latest, self._latest = self._latest, None
            dropped, self._dropped = self._dropped, 0
            self._changed.notify_all()
        if latest is None and self._failure:
            raise OpError(self._failure, "path")
        if latest is None:
            return None
        number, frame, moment = latest
        read = partial(self._loaded, frame, moment)
        return Item(f"{self._address}#{number + 1}", moment.file, read, page=number, dropped=dropped)

    def close(self) -> None:
        self._end()
        self._thread.join(0.5)  # a silent server may keep it longer

    def _loaded(self, frame: Any, moment: Moment) -> Loaded:
        assert self._size is not None
        return Loaded(to_rgb(frame, *self._size), Metadata(moment=moment))

    def _end(self, failure: str | None = None) -> None:
        with self._changed:
            self._ended = True
            self._failure = self._failure or failure
            self._changed.notify_all()

    def _receive(self) -> None:
        pause = _FIRST_RETRY
        while not self._ended:
            reason = None
            try:
                with _opened(self._address) as container:
                    self._play(container)
            except Exception as error:  # on this thread, nobody else would hear of it
                reason = _reason(error)
            if not self._count and self._wanted:
                self._end(f"cannot open {self._address}: {reason or 'it gives no frame'}")
            elif self._is_recording or self._ended or not self._wanted:
                self._end(reason and f"{self._address} broke off after {self._count:,} frames: {reason}")
            else:
                pause = min(2 * pause, _SLOWEST_RETRY) if self._is_broken else _FIRST_RETRY
                self._tell(f"was lost ({reason or 'it ended'}); trying again until it is back", is_broken=True)
                with self._changed:
                    self._changed.wait_for(lambda: self._ended, pause)

    def _tell(self, news: str, *, is_broken: bool) -> None:
        if is_broken != self._is_broken:
            self._is_broken = is_broken
            warnings.warn(f"{time.strftime('%H:%M:%S')}: {self._address} {news}", stacklevel=1)

    def _play(self, container: Any) -> None:
        stream = main_stream(container)
        if stream is None or stream.codec_context is None:
            raise OpError("it has no video that can be decoded")
        has_length = (container.size or 0) > 0 and container.format.name != "hls"  # whose own is that of a playlist
        self._is_recording = self._address.camera is None and bool(container.duration or has_length)
        limit_decoder(stream.codec_context)
        rate = Fraction(stream.average_rate or stream.guessed_rate or USUAL_RATE)
        rate = (rate if rate <= 1000 else USUAL_RATE) / self._wanted.step
        self._shift = None
        for packet in container.demux(stream):
            if self._ended:
                return
            frames = []
            with suppress(pyav().error.InvalidDataError):  # as until the first key frame
                frames = packet.decode()
            for frame in frames:
                self._offer(frame, rate)

    def _offer(self, frame: Any, rate: Fraction) -> None:
        self._tell("is back", is_broken=False)
        if self._size is None:
            self._size = (frame.width, frame.height)
            self._began = time.monotonic()
        moment = Moment(Path(self._address.stem), self._time_of(frame), 1 / rate, rate=rate, is_live=True)
        with self._changed:
            if self._count in self._wanted:
                self._changed.wait_for(lambda: not (self._is_recording and self._latest) or self._ended)
                if self._latest or frame.is_corrupt:
                    self._dropped += 1
                if not frame.is_corrupt:
                    self._latest = (self._count, frame, moment)
            self._count += 1
            self._ended = self._ended or self._count >= self._wanted.stop
            self._changed.notify_all()

    def _time_of(self, frame: Any) -> Fraction:
        """By the stream's clock, which the wall's sets right at each break and each jump back."""
        elapsed = Fraction(round((time.monotonic() - self._began) * 1000), 1000)
        stated = elapsed if frame.pts is None or not frame.time_base else frame.pts * frame.time_base
        if self._shift is None or stated + self._shift <= self._time:
            self._shift = max(elapsed, self._time + Fraction(1, 1000)) - stated
        self._time = stated + self._shift
        return self._time
