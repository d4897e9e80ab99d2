"""Find which frames a video shows, and when.

Packets are not frames: one may hold a field, or a frame that is never shown. Where the packets can tell all the same,
only the first frame is decoded. Otherwise the whole video is.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.io.video_colour import to_rgb
from clflow.ops.io.video_files import decode, pyav
from clflow.ops.io.video_packets import Listing, Packet, list_packets

_SEEKABLE = ("h264", "hevc", "vp8", "vp9", "av1", "libdav1d", "mjpeg", "prores")


@dataclass(frozen=True, slots=True)
class FramePlace:
    """A frame's place: the index of its packet, or None if it is known to be damaged, and its time in seconds."""

    packet: int | None
    time: Fraction


@dataclass(frozen=True)
class Timeline:
    """`problem` says why no more than these `slots` can be read. `joins` are as in a Moment."""

    slots: Sequence[FramePlace] = ()
    problem: str | None = None
    end: Fraction = Fraction(0)
    rate: Fraction | None = None
    aspect: Fraction = Fraction(1)
    joins: tuple[Fraction, ...] = ()
    size: tuple[int, int] = (0, 0)  # of the first frame
    transfer: int | None = None  # likewise, as FFmpeg numbers them
    entries: Sequence[int] = ()  # the frames at which decoding can start

    def duration(self, number: int, step: int) -> Fraction:
        """How long a frame is shown, if only every `step`th is."""
        time = self.slots[number].time
        if number + step < len(self.slots):
            return self.slots[number + step].time - time
        return (self.end - time) * step / (len(self.slots) - number)


@dataclass(frozen=True)
class _Frames:
    """The packets that give frames, in the order of showing; the indices of damaged packets; and the first frame."""

    shown: list[Packet]
    damaged: set[int]
    first: Any


def survey(file: Path) -> Timeline:
    try:
        return _survey(file, list_packets(file))
    except (pyav().FFmpegError, OSError) as error:
        return Timeline(problem=f"cannot read {file.name} as a video: {error.strerror}")
    except OpError as error:
        return Timeline(problem=str(error))


def _survey(file: Path, listing: Listing) -> Timeline:
    if listing.is_stamped and listing.is_one_frame_each:
        frames = _frames_by_packets(file, listing)
    else:
        frames = _frames_by_decoding(file, listing)
    ends_damaged = bool(frames.shown) and _ends_damaged(file, listing, frames)
    is_cut = ends_damaged if listing.is_cut is None else listing.is_cut
    shown = frames.shown
    if shown and (is_cut or listing.error):
        shown = _before_cut(shown, listing, ends_damaged)

    problem = None
    if is_cut or not listing.packets:
        problem = f"{file.name} is cut short after {len(shown):,} frames"
    elif listing.error:
        problem = f"cannot read {file.name} past {len(shown):,} frames: {listing.error}"
    elif not shown:
        problem = f"no frame of {file.name} can be decoded"
    if not shown:
        return Timeline(problem=problem)

    times, end, joins = _times(shown, listing)
    indices = [None if packet.index in frames.damaged else packet.index for packet in shown]
    return Timeline(
        slots=[FramePlace(index, time) for index, time in zip(indices, times, strict=True)],
        problem=problem,
        end=end,
        rate=listing.rate,
        aspect=listing.aspect,
        joins=joins,
        size=(frames.first.width, frames.first.height),
        transfer=frames.first.color_trc,
        entries=_entries(shown, listing) if not frames.damaged else (),
    )


def _entries(shown: list[Packet], listing: Listing) -> list[int]:
    """The key frames that no frame is decoded across, in the codecs where nothing else outlasts one."""
    if listing.codec not in _SEEKABLE or not listing.is_one_frame_each:
        return []
    indices = np.array([packet.index for packet in shown])
    is_clean = (np.maximum.accumulate(indices) == indices) & (np.minimum.accumulate(indices[::-1])[::-1] == indices)
    return [number for number in np.flatnonzero(is_clean).tolist() if shown[number].is_key]


def _place(packet: Packet) -> tuple[int, int]:
    return packet.part, packet.stamp or 0


def _opening(listing: Listing) -> Packet:
    """The packet from which on every one ought to decode."""
    if listing.starts_anywhere:
        return next((packet for packet in listing.packets if packet.is_key), listing.packets[0])
    return listing.packets[0]


def _frames_by_packets(file: Path, listing: Listing) -> _Frames:
    """Those before the first frame that decodes depend on one that the file lacks, unless they are damaged."""
    refused = set()
    with closing(decode(file)) as decoded:
        for index, frame in decoded:
            if frame is not None:
                break
            refused.add(index)
        else:
            return _Frames([], refused, None)
    start = _place(listing.packets[index])
    if _opening(listing).index in refused:
        start = min(start, _place(_opening(listing)))
    shown = [packet for packet in listing.packets if _place(packet) >= start and not packet.is_discarded]
    return _Frames(sorted(shown, key=_place), set(), frame)


def _ends_damaged(file: Path, listing: Listing, frames: _Frames) -> bool:
    """Whether the last packet is damaged or incomplete, which is the only sign of a cut in some containers."""
    last = listing.packets[-1]
    if last.index in frames.damaged:
        return True
    if listing.is_cut is not None or listing.codec not in ("h264", "hevc"):
        return False
    # These decoders may read on past a packet's end with no error. Only then do the bytes behind it change the frame.
    keys = [packet.index for packet in listing.packets if packet.is_key and _place(packet) <= _place(last)]
    if not listing.is_stamped:
        keys = keys[:-1]  # it may be shown before the last key frame, and so depend on the one before
    first = max(keys, default=0)
    plain = _frame_of(last, decode(file, first))
    if plain is None or plain.is_corrupt:
        return last in frames.shown
    padded = _frame_of(last, decode(file, first, padded=last.index))
    size = (plain.width, plain.height)
    return padded is not None and not np.array_equal(to_rgb(plain, *size), to_rgb(padded, *size))


def _frame_of(packet: Packet, decoded: Iterable[tuple[int, Any]]) -> Any:
    return next((frame for index, frame in decoded if index == packet.index), None)


def _frames_by_decoding(file: Path, listing: Listing) -> _Frames:
    shown = []
    damaged = {packet.index for packet in listing.packets if packet.is_damaged}
    given_out = {}
    first = None
    for index, frame in decode(file):
        if frame is None or frame.is_corrupt:
            damaged.add(index)
        if frame is not None:
            shown.append(listing.packets[index])
            given_out[index] = frame.dts
            first = first or frame
    if shown and damaged:
        shown = _with_lost(shown, damaged, listing)
    if listing.is_timed_by_decoding and listing.delay:
        shown = [replace(packet, stamp=given_out.get(packet.index, packet.stamp)) for packet in shown]
    return _Frames(shown, damaged, first)


def _lost_packets(shown: list[Packet], damaged: set[int], listing: Listing) -> list[Packet]:
    """The packets that gave no frame, from each damaged one until frames that depend on others decode again."""
    given = {packet.index for packet in shown}
    opening = _opening(listing)
    lost = []
    is_broken = False
    for packet in listing.packets[opening.index :]:
        if listing.is_stamped and _place(packet) < _place(opening):
            continue
        if packet.index in damaged:
            is_broken = True
        elif packet.index in given and not packet.is_key:
            is_broken = False
        if is_broken and packet.index not in given and not packet.is_discarded:
            lost.append(packet)
    return lost


def _with_lost(shown: list[Packet], damaged: set[int], listing: Listing) -> list[Packet]:
    """Give each lost frame its place, so that it fails under its own number and the later ones keep theirs."""
    # In place of a lost first frame, the MPEG-4 decoder makes up a gray one, and credits it to the next packet.
    shown = shown[1:] if shown[0] in shown[1:] else list(shown)
    places = sorted(_place(packet) for packet in shown)
    indices = sorted(packet.index for packet in shown)
    # A second field or a hidden frame is nearer to a frame than frames are to each other.
    near = 0.75 * _shortest_gap(shown, listing)
    for packet in _lost_packets(shown, damaged, listing):
        part, stamp = _place(packet)
        position = bisect_left(places, (part, stamp - near))
        if packet.stamp is not None and position < len(places) and places[position] < (part, stamp + near):
            continue
        places.insert(position, (part, stamp))
        if not listing.is_stamped:
            position = bisect_left(indices, packet.index)
            indices.insert(position, packet.index)
            if listing.delay and position:
                position -= 1  # as most are: a B-frame, shown before the frame that was decoded ahead of it
        shown.insert(position, packet)
    return shown


def _shortest_gap(shown: Iterable[Packet], listing: Listing) -> int:
    """In ticks, between two frames."""
    places = sorted({_place(packet) for packet in shown if packet.stamp is not None})
    gaps = [later[1] - earlier[1] for earlier, later in pairwise(places) if earlier[0] == later[0]]
    return min(gaps, default=round(1 / (listing.rate * listing.tick)))


def _before_cut(shown: list[Packet], listing: Listing, ends_damaged: bool) -> list[Packet]:
    """The frames whose numbers are certain. The last may come after frames that were stored behind them, and lost."""
    if ends_damaged or not listing.ends_whole:
        last = max(packet.index for packet in shown)
        shown = [packet for packet in shown if packet.index != last]
    count = max(len(shown) - listing.delay, 0)
    if listing.is_stamped:
        gap = min(_shortest_gap(shown, listing) * listing.tick, 1 / listing.rate)
        count = max(count, 1)
        while count < len(shown) and (_place(shown[count])[1] - _place(shown[count - 1])[1]) * listing.tick < 1.5 * gap:
            count += 1
    return shown[:count]


def _times(shown: list[Packet], listing: Listing) -> tuple[list[Fraction], Fraction, tuple[Fraction, ...]]:
    """Each frame's time, the last one's end, and how far each joined recording is moved to follow the one before."""
    times: list[Fraction] = []
    joins: list[Fraction] = []
    shift = end = Fraction(0)
    shortest = _shortest_gap(shown, listing)
    for _, group in groupby(shown, key=lambda packet: packet.part):
        packets = list(group)
        stamps = _rising([packet.stamp for packet in packets])
        if times and stamps[0] is not None:
            shift = end - stamps[0] * listing.tick
            joins.append(shift)
        for packet, stamp in zip(packets, stamps, strict=True):
            time = end if stamp is None else stamp * listing.tick + shift
            if times and time <= times[-1]:
                time = end
            times.append(time)
            end = time + _duration(max(packet.duration, shortest), listing)  # a field's packet lasts half a frame
    return times, end, tuple(joins)


def _rising(stamps: list[int | None]) -> list[int | None]:
    """Stamps that tell when packets are decoded are, once sorted, those of the frames in the order of showing."""
    known = iter(sorted(stamp for stamp in stamps if stamp is not None))
    return [None if stamp is None else next(known) for stamp in stamps]


def _duration(ticks: int, listing: Listing) -> Fraction:
    """Matroska rounds a frame's duration to milliseconds."""
    duration = ticks * listing.tick
    usual = 1 / listing.rate
    return usual if not ticks or abs(duration - usual) < listing.tick else duration
