"""Decode one picture from a file's bytes, in any format but TIFF.

With `stored`, a palette's indices and gray levels of under 8 bits are left as they are. Pillow's classes are called
directly, since its open() has a smaller limit of pixels.
"""

import io
import os
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.io import png_chunks
from clflow.ops.io.pictures import DAMAGED, Dpi, Picture, check_size, to_srgb, vips

INCHES_PER_METRE = 1000 / 25.4

_PNG_GRAY = 0
_PNG_PALETTE = 3
# libjpeg pads a file that ends early, but fails at a second start marker. These outlast the longest segment.
_START_MARKERS = b"\xff\xd8" * 2**15


def opened(loader: str, data: bytes, **options: Any) -> Any:
    """A libvips image of which only the header is read so far. Without fail_on, a file that is cut short is padded."""
    return vips().Operation.call(f"{loader}_buffer", data, fail_on="truncated", access="sequential", **options)


def _field(image: Any, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None


def _described(image: Any, pixels: NDArray[Any]) -> Picture:
    """`pixels`, with what the header of a libvips image says of them."""
    return Picture(pixels, _field(image, "icc-profile-data"), _dpi(image), _field(image, "orientation") or 1)


def _dpi(image: Any) -> Dpi | None:
    """libvips makes up a resolution where the file has none, but not a unit. Its own figures ignore a WebP's EXIF."""
    if not _field(image, "resolution-unit"):
        return None
    stated = [re.match(r"(\d+)/([1-9]\d*)", _field(image, f"exif-ifd0-{axis}Resolution") or "") for axis in "XY"]
    if stated[0] and stated[1]:
        scale = 2.54 if str(_field(image, "exif-ifd0-ResolutionUnit")).startswith("3") else 1
        return scale * int(stated[0][1]) / int(stated[0][2]), scale * int(stated[1][1]) / int(stated[1][2])
    return (image.xres * 25.4, image.yres * 25.4) if image.get("vips-loader").startswith("jpeg") else None


def decoded(image: Any) -> Picture:
    check_size(image.width, image.height)
    if image.interpretation in ("cmyk", "lab", "labq", "labs"):
        image = image.colourspace("srgb")
    return _described(image, image.numpy().reshape(image.height, image.width, image.bands))


def jpeg(data: bytes, stored: bool) -> Picture:
    import imagecodecs  # which gives the same pixels as libvips in half the time

    image = opened("jpegload", data)
    if image.interpretation == "cmyk":
        return decoded(image)
    check_size(image.width, image.height)
    try:
        pixels = imagecodecs.jpeg8_decode(data + _START_MARKERS)
    except imagecodecs.Jpeg8Error as error:
        if "two SOI markers" in str(error):  # which are not the file's own
            raise OpError(DAMAGED) from None
        raise
    return _described(image, np.atleast_3d(pixels))


def png(data: bytes, stored: bool) -> Picture:
    header = png_chunks.header(io.BytesIO(data))
    depth, colour_type = header[b"IHDR"][8:10]
    if stored and colour_type == _PNG_PALETTE:  # under a palette of all the grays, each index is its own colour
        grays = bytes(level for level in range(2**depth) for _ in "RGB")
        data = png_chunks.with_header_chunk(data, b"PLTE", grays)
    picture = decoded(opened("pngload", data))
    pixels = picture.pixels
    if stored and colour_type in (_PNG_GRAY, _PNG_PALETTE):
        pixels = pixels[..., :1]
    if stored and colour_type == _PNG_GRAY and depth < 8:
        pixels = pixels >> (8 - depth)
    return replace(picture, pixels=pixels, dpi=_png_dpi(header.get(b"pHYs", b"")) or picture.dpi)


def _png_dpi(chunk: bytes) -> Dpi | None:
    if chunk[8:] != b"\x01":  # without the metre as its unit, it is only the shape of a pixel
        return None
    across, down = struct.unpack_from(">II", chunk)
    return across / INCHES_PER_METRE, down / INCHES_PER_METRE


def gif_indices(data: bytes) -> Picture:
    """Of the first frame."""
    from PIL.GifImagePlugin import GifImageFile

    with GifImageFile(io.BytesIO(data)) as image:
        check_size(*image.size)
        return Picture(np.atleast_3d(np.asarray(image)))


def bmp(data: bytes, stored: bool) -> Picture:
    from PIL.BmpImagePlugin import BmpImageFile

    image = BmpImageFile(io.BytesIO(data))
    check_size(*image.size)
    if image.mode in ("1", "L"):
        # Pillow takes a palette of grays for a sign of the pixels' depth, which it is not. So it is shown a tinted one.
        palette = 14 + int.from_bytes(data[14:18], "little")
        pixels = np.asarray(BmpImageFile(io.BytesIO(data[:palette] + b"\x01" + data[palette + 1 :])))
        if image.mode == "1" and not stored:
            pixels = pixels * np.uint8(255)
    elif image.mode == "P" and stored:
        pixels = np.asarray(image)
    else:
        pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    return Picture(np.atleast_3d(pixels), dpi=image.info.get("dpi"))


def netpbm(data: bytes, stored: bool) -> Picture:
    from PIL.PpmImagePlugin import PpmImageFile

    with PpmImageFile(io.BytesIO(data)) as image:
        check_size(*image.size)
        if image.mode == "1":
            black = np.atleast_3d(np.asarray(image.convert("L")) == 0)
            return Picture(black.astype(np.uint8) if stored else ~black * np.uint8(255))
        # Pillow would stretch the values to its own range, and keep only 8 bits of colour.
        start = image.tile[0].offset
        shape = (image.height, image.width, len(image.mode))
    if data[1:2] not in b"56":
        raise OpError("Netpbm files of plain text are not supported; convert it to TIFF or PNG")
    dtype = np.dtype(">u2" if int(data[:start].split()[-1]) > 255 else "u1")
    values = np.frombuffer(data, dtype, int(np.prod(shape)), start)
    return Picture(values.reshape(shape).astype(dtype.newbyteorder("=")))


def jpeg_2000(data: bytes, stored: bool) -> Picture:
    import imagecodecs  # Pillow would keep only 8 bits of colour
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    with Jpeg2KImageFile(io.BytesIO(data)) as header:
        check_size(*header.size)
        pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False))
        return Picture(to_srgb(pixels, "cmyk", None) if header.mode == "CMYK" else pixels, dpi=header.info.get("dpi"))


def svg(data: bytes, stored: bool) -> Picture:
    """Given bytes and not a name, librsvg follows no links to other files."""
    return decoded(opened("svgload", data))


def libvips(file: Path) -> Picture:
    """Its own format is read only from a file. Given a name as text, it would take brackets in it for options."""
    return decoded(vips().Image.vipsload_source(vips().Source.new_from_file(os.fsencode(file)), fail_on="truncated"))
