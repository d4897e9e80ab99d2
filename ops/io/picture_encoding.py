"""Encode a picture, keeping every bit, and the colour profile and resolution of its source where they still apply."""

import io
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from clflow.ops.declare.ports import Occasion, Resolution
from clflow.ops.errors import OpError, suggest
from clflow.ops.io import png_chunks
from clflow.ops.io.picture_decoding import INCHES_PER_METRE
from clflow.ops.io.pictures import Dpi, Picture, vips

_PNG_UP = 2  # the filter that subtracts the row above
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the count of channels
_PNG_CHUNK = 1 << 22  # bytes before they are packed; readers limit a chunk's size


@dataclass(frozen=True)
class _Format:
    """`dpi` is the range of resolutions that it can state to within a per cent."""

    encode: Callable[[Picture], bytes]
    dtypes: tuple[str, ...]
    alpha: bool
    dpi: tuple[float, float]


def check_format(suffix: str, dtype: str, channels: int) -> None:
    if suffix not in _FORMATS:
        raise OpError(f'"{suffix}" is not a picture format{suggest(suffix, _FORMATS)}', "path")
    dtypes = _FORMATS[suffix].dtypes
    if dtype not in dtypes:
        advice = "convert it with image.FromTensor or Cast" + (", or write .tif" if dtype in _TIFF.dtypes else "")
        raise OpError(f"{suffix} holds {' or '.join(dtypes)}, not {dtype}; {advice}", "image")
    if channels in (2, 4) and not _FORMATS[suffix].alpha:
        raise OpError(f"{suffix} cannot hold the image's alpha channel; write .png", "image")


def encode(pixels: NDArray[Any], occasion: Occasion) -> bytes:
    suffix, profile = occasion.suffix, occasion.metadata.profile
    check_format(suffix, pixels.dtype.name, pixels.shape[2])
    if profile and profile[16:20] != (b"RGB " if pixels.shape[2] >= 3 else b"GRAY"):
        profile = None
    dpi = _dpi(occasion.metadata.resolution, pixels, _FORMATS[suffix])
    try:
        return _FORMATS[suffix].encode(Picture(pixels, profile, dpi))
    except vips().Error as error:
        raise OpError(f"cannot encode the picture as {suffix}: {error.detail.strip() or error.message}") from None


def _dpi(resolution: Resolution | None, pixels: NDArray[Any], target: _Format) -> Dpi | None:
    """A result of another size may be a crop or a scaled copy, so its resolution is not known."""
    if resolution is None or pixels.shape[:2] != (resolution.height, resolution.width):
        return None
    lowest, highest = target.dpi
    dpi = resolution.across, resolution.down
    return dpi if lowest <= min(dpi) and max(dpi) <= highest else None


def _image(picture: Picture) -> Any:
    colour = picture.pixels.shape[2] >= 3
    deep = picture.pixels.dtype == np.uint16
    space = ("rgb16" if deep else "srgb") if colour else ("grey16" if deep else "b-w")
    image = vips().Image.new_from_array(picture.pixels, interpretation=space).copy()
    if picture.profile:
        image.set_type(vips().GValue.blob_type, "icc-profile-data", picture.profile)
    return image


def _png(picture: Picture) -> bytes:
    """With ISA-L's deflate, a photo takes a quarter of the time that libpng needs, and comes out as small."""
    height, width, channels = picture.pixels.shape
    depth = picture.pixels.itemsize
    rows = np.ascontiguousarray(picture.pixels, f">u{depth}").reshape(height, -1).view(np.uint8)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _PNG_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    chunks = [(b"IHDR", struct.pack(">IIBB3x", width, height, 8 * depth, _PNG_COLOUR_TYPES[channels]))]
    if picture.profile:
        chunks.append((b"iCCP", b"icc\0\0" + zlib.compress(picture.profile)))
    if picture.dpi:
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(each * INCHES_PER_METRE) for each in picture.dpi), 1)))
    packer = isal_zlib.compressobj(2)
    # At the start of a long stream, ISA-L's choices depend on the address of its own state, and one file in 50,000
    # would get other bytes. It does not do that once a byte has gone through alone.
    start = packer.compress(bytes([_PNG_UP])) + packer.flush(isal_zlib.Z_SYNC_FLUSH)
    bands = np.array_split(filtered.ravel()[1:], 1 + filtered.size // _PNG_CHUNK)
    parts = [start, *(packer.compress(band.data) for band in bands), packer.flush()]
    return png_chunks.join([*chunks, *((b"IDAT", part) for part in parts if part)])


def _jpeg(picture: Picture) -> bytes:
    data = bytes(_image(picture).jpegsave_buffer(keep="icc", Q=95))
    if not picture.dpi:
        return data
    # libvips writes no JFIF segment, which is where most programs look.
    segment = b"\xff\xe0\0\x10JFIF\0\x01\x01\x01" + struct.pack(">HH2x", *map(round, picture.dpi))
    return data[:2] + segment + data[2:]


def _webp(picture: Picture) -> bytes:
    image = _image(picture)
    keep = vips().enums.ForeignKeep.ICC
    if picture.dpi:  # which only EXIF can state
        image = image.copy(xres=picture.dpi[0] / 25.4, yres=picture.dpi[1] / 25.4)
        keep |= vips().enums.ForeignKeep.EXIF
    return bytes(image.webpsave_buffer(keep=keep, lossless=True))


def _bmp(picture: Picture) -> bytes:
    import PIL.Image

    pixels = picture.pixels
    if picture.profile:  # which it cannot carry
        pixels = np.atleast_3d(_image(picture).icc_transform("srgb").numpy())
    stream = io.BytesIO()
    PIL.Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(
        stream, "BMP", dpi=picture.dpi or (0, 0)
    )
    return stream.getvalue()


def _tiff(picture: Picture) -> bytes:
    import tifffile

    pixels = picture.pixels
    channels = picture.pixels.shape[2]
    stream = io.BytesIO()
    tifffile.imwrite(
        stream,
        pixels if channels > 1 else pixels[..., 0],
        photometric="rgb" if channels >= 3 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=["unassalpha"] if channels in (2, 4) else None,
        iccprofile=picture.profile,
        resolution=picture.dpi,
        resolutionunit="inch" if picture.dpi else "none",
        metadata=None,
        software=False,
    )
    return stream.getvalue()


_INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
_TIFF = _Format(_tiff, (*_INTEGERS, "float16", "float32", "float64"), alpha=True, dpi=(1e-6, 4e9))
_JPEG = _Format(_jpeg, ("uint8",), alpha=False, dpi=(50, 65535))
_FORMATS = {
    ".png": _Format(_png, ("uint8", "uint16"), alpha=True, dpi=(2, 5e7)),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".jpe": _JPEG,
    ".jfif": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".webp": _Format(_webp, ("uint8",), alpha=True, dpi=(1, 1e6)),
    ".bmp": _Format(_bmp, ("uint8",), alpha=False, dpi=(2, 5e7)),
}
