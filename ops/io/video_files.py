"""Open a video file, choose its picture, and decode it packet by packet."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

from clflow.ops.io import paths

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".gif"),
    *(".mpg", ".mpeg", ".vob", ".m2v", ".ts", ".mts", ".m2ts", ".dv", ".y4m", ".ivf"),
    *(".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
)
USUAL_RATE = Fraction(25)
MOST_PIXELS = 250_000_000  # FFmpeg's own limit is a little under 2²⁸

_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg draws these as a terminal would
_STILL_FORMATS = ("image2", "image2pipe", "ico")
_STILL_BRANDS = ("avif", "heic", "heix", "mif1", "crx ")  # pictures in MP4's boxes
_ANIMATION_FORMATS = ("gif", "apng", "mjpeg")
_STRAY_BYTES = bytes(range(128, 256))


def pyav() -> Any:
    return paths.extra("av", "video")


def open_container(source: Any, **options: Any) -> Any:
    """A tag that is not UTF-8 is no error. PyAV before 19, which is all that Python 3.11 has, must be told so."""
    av = pyav()
    lenient = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
    return av.open(source, **options, **lenient)


@contextmanager
def open_video(file: Path) -> Iterator[Any]:
    """A playlist, whatever its file's ending, is not followed to other files or hosts."""
    with (
        file.open("rb") as content,
        open_container(content, options={"protocol_whitelist": "none"}) as container,
    ):
        yield container


def limit_decoder(decoder: Any) -> None:
    """Without a delay, dav1d reports an error for the packet that caused it."""
    own = {"max_frame_delay": "1"} if decoder.name == "libdav1d" else {}
    decoder.options = {"max_pixels": str(MOST_PIXELS), **own}


def main_stream(container: Any) -> Any:
    """The video stream that the ffmpeg command takes: the default one, or the largest. Cover art is none."""
    marks = pyav().stream.Disposition

    def rank(stream: Any) -> tuple[bool, bool, int]:
        if stream.codec_context is None:
            return False, False, 0
        return True, marks.default in stream.disposition, stream.codec_context.width * stream.codec_context.height

    moving = [stream for stream in container.streams.video if marks.attached_pic not in stream.disposition]
    return max(moving, key=rank, default=None)


def is_video(file: Path) -> bool:
    """Whether a folder's file is to be read. One that only its ending calls a video is, so that it fails by name."""
    named = file.suffix.lower() in SUFFIXES
    if not file.is_file():
        return named
    try:
        with open_video(file) as container:
            stream = main_stream(container)
            if stream is None:
                # A file that ends within its header may show no stream at all.
                return named and not container.streams.audio
            if _is_still(container, stream, named):
                return False
        if named:
            return True
        # FFmpeg guesses at the format of any bytes, so only a frame is proof.
        with closing(decode(file)) as decoded:
            return any(frame is not None for _, frame in decoded)
    except (pyav().FFmpegError, OSError):
        return named


def _is_still(container: Any, stream: Any, named: bool) -> bool:
    kind = container.format.name
    if kind in _TEXT_FORMATS or container.metadata.get("major_brand") in _STILL_BRANDS:
        return True
    if kind in _STILL_FORMATS or kind.endswith("_pipe"):
        # A photo may have its preview behind it, so several pictures make a video only under a video's ending.
        if not named:
            return True
    elif kind not in _ANIMATION_FORMATS:
        return False
    return len(list(islice(packets_of(container, stream), 2))) < 2


def packets_of(container: Any, stream: Any) -> Iterator[Any]:
    """The stream's packets, without the empty ones, which a decoder would take for the end."""
    for packet in container.demux(stream):
        if packet.size:
            yield packet
        elif packet.pts is None and packet.dts is None and packet.pos is None:
            return  # PyAV's own mark of the end


def decode(file: Path, first: int = 0, padded: int | None = None) -> Generator[tuple[int, Any], None, None]:
    """The frames in the order that they are shown, from packet `first` on, each with the index of its packet.

    A packet that the decoder refuses gives None for a frame. The packet `padded` has stray bytes put behind it.
    """
    av = pyav()
    with open_video(file) as container:
        stream = main_stream(container)
        if stream.codec_context is None:
            return
        limit_decoder(stream.codec_context)
        if stream.codec_context.name == "h264":
            stream.codec_context.thread_count = 1  # with a thread for each slice, it does not look for damage
        index = 0
        with suppress(av.FFmpegError):  # where the packets break off, the frames before are still good
            for index, packet in islice(enumerate(packets_of(container, stream)), first, None):
                if index == padded:
                    packet = av.Packet(bytes(packet) + _STRAY_BYTES)
                packet.pts = index  # a decoder hands this on to the packet's frame
                yield from _decode_packet(stream, packet, index)
        yield from _decode_packet(stream, None, index)


def _decode_packet(stream: Any, packet: Any, index: int) -> list[tuple[int, Any]]:
    try:
        frames = stream.decode(packet)
    except pyav().FFmpegError:
        return [(index, None)]
    return [(index if frame.pts is None else frame.pts, frame) for frame in frames]
