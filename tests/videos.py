"""Make small videos, and read them back."""

import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from clflow.ops.declare.ports import Occasion
from clflow.ops.errors import OpError
from clflow.ops.io import video_writing
from clflow.ops.io.video_reading import read_video


def frame_of(number, size=(48, 64)):
    """Its brightness tells its number, and its red corner which way is up."""
    pixels = np.full((*size, 3), 20 + 8 * (number % 26), np.uint8)
    pixels[:16, :16] = (220, 30, 30)
    return pixels


def make_video(path, times, size=(48, 64), sound=None, rotation=0, mirror=False, aspect=1, options=None):
    """`times` are each frame's, in seconds."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 1 / Fraction(times[1] - times[0]), {"crf": "10", "preset": "fast"})
        stream.codec_context.height, stream.codec_context.width = size
        stream.codec_context.pix_fmt = "yuv444p"
        stream.time_base = stream.codec_context.time_base = Fraction(1, 30_000)
        stream.set_display_rotation(rotation, hflip=mirror)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        track = container.add_stream(sound, 48_000, layout="mono") if sound else None
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(frame_of(number, size), "rgb24")
            frame.time_base = Fraction(1, 30_000)
            frame.pts = round(time * 30_000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            tone = np.sin(np.arange(int(times[-1] * 48_000), dtype=np.float32) / 20)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
            samples.sample_rate = 48_000
            samples.pts = 0
            container.mux([*track.encode(samples), *track.encode()])
    return str(path)


def steady(count, rate=25):
    return [number / Fraction(rate) for number in range(count)]


def frames_of(path):
    """Each frame's time, and its pixels."""
    with av.open(str(path)) as container:
        return {frame.pts * frame.time_base: frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)}


def sound_of(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]


def ffmpeg(words):
    """What the command prints."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    done = subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *words.split()], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def pattern(words, size="64x48", seconds=1):
    """Make the file that `words` ends with, of frames that all differ."""
    ffmpeg(f"-f lavfi -i testsrc2=s={size}:r=25:d={seconds} {words}")
    return words.split()[-1]


def read_all(path, **ports):
    """What io.ReadVideo gives for each item, with no device: what was loaded, or the error."""
    results = []
    for item in read_video(Path(path).absolute(), **ports).items:
        try:
            results.append(item.read())
        except OpError as error:
            results.append(error)
    return results


def write_all(frames, path, fps=None):
    """Write what `read_all` gave as io.WriteVideo does, with no device."""
    suffix = Path(path).suffix
    video = video_writing._Video(Path(path), suffix, live=False)
    try:
        for frame in frames:
            video.add(video_writing._piece(fps, 18, frame.value, Occasion("", suffix, frame.metadata)))
        video.finish()
    except Exception:
        video.discard()
        raise
    return path


def field_coded(frames):
    """Raw H.264 of 16 × 32 whose every field is a picture of its own, which x264 cannot make.

    A field is one uncompressed macroblock, of a brightness that tells its frame.
    """

    def number(value):
        return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)

    def unit(header, *parts):
        bits = "".join(parts) + "1"
        bits = bits.ljust(-(-len(bits) // 8) * 8, "0")
        data = bytearray(b"\0\0\0\1" + bytes([header]))
        for start in range(0, len(bits), 8):
            byte = int(bits[start : start + 8], 2)
            if byte <= 3 and data.endswith(b"\0\0"):
                data.append(3)
            data.append(byte)
        return bytes(data)

    zero = number(0)
    profile = f"{77:08b}{0:08b}{30:08b}"
    counters = zero + number(4) + number(2)  # the set's id, 8 bits of frame_num, and frames in the order of decoding
    size = number(1) + "0" + zero + zero + "0010"  # one reference, and one macroblock a field
    fifty_fields = f"100001{1:032b}{50:032b}10000"
    stream = unit(0x67, profile, counters, size, fifty_fields) + unit(
        0x68, zero * 2, "00", zero * 3, "000", zero * 3, "000"
    )
    for count in range(2 * frames):
        frame, bottom = divmod(count, 2)
        header = f"{zero}{number(7)}{zero}{frame:08b}1{bottom}"
        header += "0" if count else zero + "00"
        header += zero + number(25)
        header = header.ljust(-(-len(header) // 8) * 8, "0")
        stream += unit(0x61 if count else 0x65, header, f"{30 + 10 * frame:08b}" * 256, f"{128:08b}" * 128)
    return stream
