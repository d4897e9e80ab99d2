"""Make pictures, and read them as a job does, but without a device."""

import struct
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageSequence

from clflow.ops.errors import OpError
from clflow.ops.io.images import read_image


def noise(*shape, dtype="uint8", most=None):
    dice = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return dice.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    return dice.integers(0 if most else limits.min, most or limits.max, shape, dtype, endpoint=True)


def shown(name):
    with PIL.Image.open(name) as image:
        return np.stack([np.asarray(frame.convert("RGB")) for frame in PIL.ImageSequence.Iterator(image)])


def png(*chunks):
    framed = (struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in (*chunks, b"IEND"))
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def items(path, **ports):
    return read_image(Path(path).absolute(), **ports).items


def pictures(path, **ports):
    return [item.read().value for item in items(path, **ports)]


def picture(path, **ports):
    (only,) = pictures(path, **ports)
    return only


def outcomes(path, **ports):
    """Each item's pixels, or its error's text."""
    found = []
    for item in items(path, **ports):
        try:
            found.append(item.read().value)
        except OpError as error:
            found.append(str(error))
    return found


def failures(path, **ports):
    return [each for each in outcomes(path, **ports) if isinstance(each, str)]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def assert_cuts_give_pixels_or_failures(file, cuts=40):
    whole, data = pictures(file, frames="all", mode="rgba"), Path(file).read_bytes()
    dice, failed = np.random.default_rng(0), 0
    for size in [*dice.permutation(len(data))[:cuts], *range(len(data) - 12, len(data))]:
        Path(file).write_bytes(data[:size])
        found = outcomes(file, frames="all", mode="rgba")
        messages = [each for each in found if isinstance(each, str)]
        assert all(file in message for message in messages)
        assert messages or len(found) == len(whole), f"cut to {size} of {len(data)} bytes"
        for each, expected in zip(found, whole, strict=False):
            assert isinstance(each, str) or np.array_equal(each, expected), f"cut to {size} of {len(data)} bytes"
        failed += bool(messages)
    assert failed > min(cuts, len(data)) / 2
