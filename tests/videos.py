"""Make small videos, and read them back."""

from fractions import Fraction

import av
import numpy as np


def frame_of(number, size=(48, 64)):
    """Its brightness tells its number, and its red corner which way is up."""
    pixels = np.full((*size, 3), 20 + 8 * (number % 26), np.uint8)
    pixels[:16, :16] = (220, 30, 30)
    return pixels


def make_video(path, times, size=(48, 64), sound=None, rotation=0, mirror=False, aspect=1, options=None):
    """`times` are each frame's, in seconds."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 1 / Fraction(times[1] - times[0]), {"crf": "10", "preset": "fast"})
        stream.height, stream.width, stream.pix_fmt = *size, "yuv444p"
        stream.time_base = stream.codec_context.time_base = Fraction(1, 30_000)
        stream.set_display_rotation(rotation, hflip=mirror)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        track = container.add_stream(sound, 48_000, layout="mono") if sound else None
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(frame_of(number, size), "rgb24")
            frame.pts, frame.time_base = round(time * 30_000), Fraction(1, 30_000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            tone = np.sin(np.arange(int(times[-1] * 48_000), dtype=np.float32) / 20)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
            samples.sample_rate, samples.pts = 48_000, 0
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
