"""Tell from a packet's first bytes, with no decoding, that it holds exactly one frame to show."""

import re
from typing import Any

_HEAD = 4096  # bytes at a packet's start, among which its parameter sets are
_H264_SEQUENCE = re.compile(b"\0\0\1[\x27\x47\x67]")
_H264_PLAIN_PROFILES = (66, 77, 88)  # the others state a chroma format and a bit depth


def is_one_frame(decoder: Any, packet: Any) -> bool:
    """False where only decoding can tell."""
    codec = decoder.codec.canonical_name
    data = memoryview(packet)
    if codec == "h264":
        return not (packet.is_keyframe and _h264_has_fields(decoder.extradata or b"", bytes(data[:_HEAD])))
    if codec == "vp8":
        return bool(data[0] & 0x10)  # show_frame, RFC 6386 section 9.1
    if codec == "vp9":
        return sum(_vp9_is_shown(frame) for frame in _vp9_frames(data)) == 1
    # An AV1 packet is a temporal unit, which shows one frame. FFmpeg gives each field of HEVC as a frame.
    return codec in ("av1", "hevc") or bool(decoder.codec.intra_only)


def lacks_picture(decoder: Any, packet: Any) -> bool:
    """Whether it is damaged in a way that the MPEG-1 and MPEG-2 decoders pass over without an error."""
    return decoder.name in ("mpeg1video", "mpeg2video") and b"\0\0\1" not in bytes(memoryview(packet)[:_HEAD])


def _vp9_frames(data: memoryview) -> list[memoryview]:
    """The frames of a superframe, whose index is at its end (the VP9 specification, annex B)."""
    marker = data[-1]
    count = (marker & 7) + 1
    width = (marker >> 3 & 3) + 1
    index = data[-2 - count * width :]
    if marker >> 5 != 0b110 or index[0] != marker:
        return [data]
    frames = []
    for place in range(1, 1 + count * width, width):
        size = int.from_bytes(index[place : place + width], "little")
        frames.append(data[:size])
        data = data[size:]
    return frames


def _vp9_is_shown(frame: memoryview) -> bool:
    bits = _Bits(bytes(frame[:1]))
    bits.take(2)  # frame_marker
    if bits.take(2) == 3:  # this profile has a reserved bit
        bits.take(1)
    if bits.take(1):  # show_existing_frame
        return True
    bits.take(1)  # frame_type
    return bool(bits.take(1))


def _h264_has_fields(extradata: bytes, head: bytes) -> bool:
    """Whether a sequence parameter set, in the stream's header or in the packet, allows a field to be a picture."""
    if extradata.startswith(b"\1"):  # MP4's avcC, whose first set follows 8 bytes and a NAL header
        sets = [extradata[9:]]
    else:
        both = extradata + head
        sets = [both[found.end() :] for found in _H264_SEQUENCE.finditer(both)]
    return not all(_h264_is_frames_only(each) for each in sets)


def _h264_is_frames_only(parameters: bytes) -> bool:
    """frame_mbs_only_flag, of H.264 section 7.3.2.1.1."""
    bits = _Bits(parameters[:1024].replace(b"\0\0\3", b"\0\0"))
    profile = bits.take(8)
    bits.take(16)  # constraints and level
    bits.skip_numbers(1)  # the set's id
    if profile not in _H264_PLAIN_PROFILES:
        full_chroma = bits.number() == 3
        if full_chroma:
            bits.take(1)  # separate_colour_plane_flag
        bits.skip_numbers(2)  # bit depths
        bits.take(1)  # qpprime_y_zero_transform_bypass_flag
        if bits.take(1):
            _h264_skip_scaling_lists(bits, 12 if full_chroma else 8)
    bits.skip_numbers(1)  # log2_max_frame_num_minus4
    order_type = bits.number()
    if order_type == 0:
        bits.skip_numbers(1)
    elif order_type == 1:
        bits.take(1)
        bits.skip_numbers(2)
        bits.skip_numbers(min(bits.number(), 255))
    bits.skip_numbers(1)  # max_num_ref_frames
    bits.take(1)  # gaps_in_frame_num_value_allowed_flag
    bits.skip_numbers(2)  # width and height
    return bool(bits.take(1))


def _h264_skip_scaling_lists(bits: "_Bits", count: int) -> None:
    for index in range(count):
        if not bits.take(1):
            continue
        scale = 8
        for _ in range(16 if index < 6 else 64):
            code = bits.number()
            scale += (code + 1) // 2 if code % 2 else -(code // 2)
            if scale % 256 == 0:
                break


class _Bits:
    """Reads from the highest bit on, and gives zeros past the end."""

    def __init__(self, data: bytes):
        self._value = int.from_bytes(data, "big")
        self._left = 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        if self._left < 0:
            return 0
        return self._value >> self._left & ((1 << count) - 1)

    def number(self) -> int:
        """An Exp-Golomb code."""
        zeros = 0
        while zeros < 32 and not self.take(1):
            zeros += 1
        return (1 << zeros) - 1 + self.take(zeros)

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()
