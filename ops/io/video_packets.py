"""List a video's packets with their time stamps, and what its container says of them. Nothing is decoded."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from clflow.ops.errors import OpError
from clflow.ops.io import video_bitstream, video_cuts
from clflow.ops.io.video_files import MOST_PIXELS, USUAL_RATE, main_stream, open_video, packets_of, pyav

_ORDER_OF_DECODING = ("avi", "asf")  # formats that stamp a packet with when it is decoded, not when it is shown
_WHOLE_PACKETS = ("mov", "matroska", "avi", "flv", "ivf", "ogg", "yuv4mpegpipe")  # a partial one is marked or left out
_LONGEST_PAUSE = 10  # seconds; the ffmpeg command too takes a longer one in a broadcast for a join


@dataclass(frozen=True, slots=True)
class Packet:
    """`stamp` and `duration` are in ticks. Where recordings were joined, each is a `part` with stamps of its own."""

    index: int
    part: int
    stamp: int | None
    duration: int
    is_key: bool
    is_discarded: bool  # by an edit list
    is_damaged: bool


@dataclass(frozen=True)
class Listing:
    packets: list[Packet]
    codec: str
    tick: Fraction
    rate: Fraction
    aspect: Fraction
    delay: int  # how many frames may be decoded before one that is shown earlier
    is_stamped: bool  # with the times that frames are shown at
    is_timed_by_decoding: bool  # a frame is shown when the decoder gives it out
    is_one_frame_each: bool
    starts_anywhere: bool  # as a broadcast's recording does, among frames that depend on one from before it
    is_cut: bool | None  # None if the container cannot tell
    ends_whole: bool  # the last packet is known to be complete
    error: str | None  # that ended the reading


def is_join(packet: Any, last_dts: int, last_duration: int) -> bool:
    """Whether its time does not follow on from that of the stream's packet before."""
    pause = (packet.dts - last_dts - last_duration) * packet.time_base
    return bool(packet.dts < last_dts or pause > _LONGEST_PAUSE)


def list_packets(file: Path) -> Listing:
    with open_video(file) as container:
        stream = main_stream(container)
        _require_decodable(file, stream)
        return _listing(file, container, stream)


def _require_decodable(file: Path, stream: Any) -> None:
    if stream is None:
        raise OpError(f"{file.name} holds no video")
    if stream.codec_context is None:
        raise OpError(f"the video of {file.name} is in a codec that FFmpeg cannot decode")
    if stream.codec_context.width * stream.codec_context.height > MOST_PIXELS:
        size = f"{stream.codec_context.width:,} × {stream.codec_context.height:,}"
        raise OpError(f"the frames of {file.name} are {size}, over the limit of {MOST_PIXELS:,} pixels")


def _listing(file: Path, container: Any, stream: Any) -> Listing:
    av = pyav()
    decoder = stream.codec_context
    kind = container.format.name.partition(",")[0]
    flags = av.format.Flags(container.format.flags)
    is_raw = av.format.Flags.no_timestamps in flags
    may_be_joined = av.format.Flags.ts_discont in flags
    rate = stream.guessed_rate or stream.average_rate or USUAL_RATE

    packets: list[Packet] = []
    is_one_frame_each = True
    part = elapsed = 0
    last = last_timed = error = None
    try:
        for last in packets_of(container, stream):
            duration = max(last.duration or 0, 0)
            if is_raw:
                stamp = elapsed
                elapsed += duration or round(1 / (rate * stream.time_base))
            else:
                stamp = last.dts if kind in _ORDER_OF_DECODING else last.pts
            if may_be_joined and last.dts is not None:
                if last_timed and is_join(last, *last_timed):
                    part += 1
                last_timed = (last.dts, duration)
            is_one_frame_each = is_one_frame_each and video_bitstream.is_one_frame(decoder, last)
            is_damaged = video_bitstream.lacks_picture(decoder, last)
            packets.append(
                Packet(
                    index=len(packets),
                    part=part,
                    stamp=stamp,
                    duration=duration,
                    is_key=last.is_keyframe,
                    is_discarded=last.is_discard,
                    is_damaged=is_damaged,
                )
            )
    except av.FFmpegError as failure:
        error = failure.strerror

    is_partial = last is not None and last.is_corrupt
    is_cut = video_cuts.is_cut(file, container, stream, last)
    return Listing(
        packets=packets,
        codec=decoder.codec.canonical_name,
        tick=stream.time_base,
        rate=rate,
        aspect=stream.sample_aspect_ratio or Fraction(1),
        delay=decoder.reorder_depth,
        is_stamped=_is_stamped(packets, decoder.reorder_depth),
        is_timed_by_decoding=kind in _ORDER_OF_DECODING,
        is_one_frame_each=is_one_frame_each,
        starts_anywhere=is_raw or may_be_joined,
        is_cut=is_cut,
        ends_whole=kind in _WHOLE_PACKETS and not is_partial,
        error=error,
    )


def _is_stamped(packets: list[Packet], delay: int) -> bool:
    """Stamps that only rise, in a stream whose frames change places, tell when a packet is decoded."""
    stamps = [(packet.part, packet.stamp) for packet in packets if packet.stamp is not None]
    if len(set(stamps)) < len(packets):
        return False
    return delay == 0 or stamps != sorted(stamps)
