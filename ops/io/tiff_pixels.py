"""Decode a TIFF page, and turn its values into the colours that they stand for."""

import math
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.image.pixels import white
from clflow.ops.io import picture_decoding, pictures
from clflow.ops.io.pictures import DAMAGED, Dpi, Picture, check_size, to_srgb

_MIN_IS_WHITE, _PALETTE, _INKS, _YCBCR, _CIE_LAB, _ICC_LAB = 0, 3, 5, 6, 8, 9  # photometric interpretations
_GENERAL_CODECS = (1, 5, 8, 32773, 32946)  # none, LZW, deflate, PackBits, and deflate's older number
_PREMULTIPLIED = 1
_UNITS_PER_INCH = {2: 1.0, 3: 2.54, 4: 25.4, 5: 25400.0}
# The tags without which the pixels would be other ones. tifffile drops a tag that it cannot read.
_NEEDED_TAGS = {256, 257, 258, 259, 262, 266, 270, 273, 274, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325}
_NEEDED_TAGS |= {338, 339, 347, 530, 32997, 32998}


def values(page: Any, skip: int) -> NDArray[Any]:
    """Depth × height × width × samples: the page's own, or those that lie `skip` pages' worth after them."""
    layout = page.keyframe
    _check_tags(layout)
    _check_supported(layout)
    if skip:
        stream = page.parent.filehandle
        stream.seek(page.dataoffsets[0] + skip * layout.nbytes)
        found = stream.read_array(page.parent.byteorder + layout.dtype.char, layout.size)
    else:
        _check_segments(page)
        if layout.is_subsampled and layout.photometric == _YCBCR and layout.compression in _GENERAL_CODECS:
            return _subsampled(page)
        found = page.asarray(squeeze=False)
    separate, depth, height, width, together = layout.shaped
    samples_last: NDArray[Any] = np.moveaxis(found.reshape(layout.shaped), 0, -1)
    return samples_last.reshape((depth, height, width, separate * together))


def _subsampled(page: Any) -> NDArray[Any]:
    """tifffile reads subsampled colour only as JPEG."""
    image = picture_decoding.opened("tiffload", Path(page.parent.filehandle.path).read_bytes(), page=page.index)
    return picture_decoding.decoded(image).pixels[None]


def _check_tags(page: Any) -> None:
    layout, stream = page.parent.tiff, page.parent.filehandle
    stream.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, stream.read(layout.tagnosize))
    entries = struct.iter_unpack(f"{layout.byteorder}H{layout.tagsize - 2}x", stream.read(count * layout.tagsize))
    if any(code in _NEEDED_TAGS and code not in page.tags for (code,) in entries) or 0 in page.shaped:
        raise OpError(DAMAGED)


def _check_supported(page: Any) -> None:
    from tifffile import TIFF

    check_size(page.imagewidth, page.imagelength)
    most = 4 * pictures.MOST_PIXELS
    if max(page.size, math.prod(page.chunks)) > most:
        raise OpError(f"a page or tile of it is over the limit of {most:,} values")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise OpError(f"TIFF compression {getattr(page.compression, 'name', page.compression)} is not supported")
    if page.predictor not in TIFF.UNPREDICTORS:
        raise OpError(f"TIFF predictor {page.predictor} is not supported")
    if page.dtype is None:
        kind = getattr(page.sampleformat, "name", page.sampleformat)
        raise OpError(f"TIFF samples of {page.bitspersample} bits in the format {kind} are not supported")


def _check_segments(page: Any) -> None:
    """tifffile gives zeros for a strip or tile that is not there, and some codecs pad one that is cut short."""
    layout, size = page.keyframe, page.parent.filehandle.size
    wanted = math.prod(layout.chunked)
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=False))[:wanted]
    if layout.is_contiguous and segments and segments[0][0]:
        _, length = segments[0]
        if len(segments) == wanted or length >= layout.nbytes:
            return  # it is read as one block, and fails if that is short
    # Maps and slides leave out tiles where there is nothing to show.
    sparse = layout.is_tiled or layout.is_geotiff
    present = [segment for segment in segments if segment != (0, 0) or not sparse]
    if len(segments) < wanted or not all(offset and length and offset + length <= size for offset, length in present):
        raise OpError(DAMAGED)
    if len(present) < wanted:
        name = page.parent.filename
        warnings.warn(f"{name} leaves out some of its tiles, which are read as {layout.nodata}", stacklevel=1)


def picture(samples: NDArray[Any], page: Any, stored: bool) -> Picture:
    """With `stored`, gray levels and a palette's indices are left as they are."""
    if samples.dtype.kind == "c":  # the real and the imaginary part become two channels
        samples = np.ascontiguousarray(samples).view(samples.real.dtype)
    elif samples.dtype == bool:
        samples = samples.astype(np.uint8)
    profile = page.iccprofile if isinstance(page.iccprofile, bytes) else None
    pixels = samples if stored else _colours(samples, page, profile)
    return Picture(pixels, profile, _dpi(page), page.tags.valueof("Orientation", 1))


def _colours(samples: NDArray[Any], page: Any, profile: bytes | None) -> NDArray[Any]:
    if page.photometric == _PALETTE and page.colormap is not None:
        return _looked_up(samples, page.colormap)
    # tifffile takes a file that does not say for min-is-white, which only a fax is likely to be.
    inverted = page.photometric == _MIN_IS_WHITE and (
        "PhotometricInterpretation" in page.tags or page.bitspersample == 1
    )
    if inverted and samples.dtype.kind == "u":
        samples = np.dstack([2**page.bitspersample - 1 - samples[..., 0], samples[..., 1:]])
    if page.bitspersample == 1:
        samples = samples * np.uint8(255)
    if page.extrasamples[:1] == (_PREMULTIPLIED,) and samples.shape[2] in (2, 4):
        samples = _unpremultiplied(samples)
    if samples.dtype in (np.uint8, np.uint16):
        if page.photometric == _INKS and samples.shape[2] >= 4:
            return to_srgb(samples, "cmyk", profile)
        if page.photometric in (_CIE_LAB, _ICC_LAB) and samples.shape[2] >= 3:
            return _from_lab(samples, signed=page.photometric == _CIE_LAB)
    return samples


def _looked_up(samples: NDArray[Any], colormap: NDArray[np.uint16]) -> NDArray[Any]:
    table = colormap.T
    if samples.dtype == np.uint8:
        # Entries should have 16 bits, but some writers give 8.
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    if (table == table[:, :1]).all():
        table = table[:, :1]
    return np.dstack([table[samples[..., 0]], samples[..., 1:]])


def _unpremultiplied(samples: NDArray[Any]) -> NDArray[Any]:
    opaque = white(samples.dtype)
    alpha = samples[..., -1:]
    colour = samples[..., :-1] * np.divide(opaque, alpha, out=np.zeros(alpha.shape), where=alpha > 0, dtype=float)
    if samples.dtype.kind != "f":
        colour = np.minimum(colour, opaque)
    return np.dstack([colour.astype(samples.dtype), alpha])


def _from_lab(samples: NDArray[Any], signed: bool) -> NDArray[np.uint8]:
    wide = samples.astype(np.uint16) * np.uint16(65535 // white(samples.dtype))
    chroma = samples[..., 1:3].astype(np.uint16) << (16 - 8 * samples.itemsize)
    if not signed:
        chroma ^= 0x8000
    colour = to_srgb(np.dstack([wide[..., 0] >> 1, chroma]).view(np.int16), "labs", None)
    return np.dstack([colour, (wide[..., 3:] >> 8).astype(np.uint8)])


def _dpi(page: Any) -> Dpi | None:
    unit = _UNITS_PER_INCH.get(page.tags.valueof("ResolutionUnit", 2))
    match page.tags.valueof("XResolution"), page.tags.valueof("YResolution"):
        case (across, across_units), (down, down_units) if unit and across_units and down_units:
            return across / across_units * unit, down / down_units * unit
    return None
