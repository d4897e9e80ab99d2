"""Read and write pictures, keeping every bit."""

import io
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError, suggest
from clflow.ops.image.pixels import BT601
from clflow.ops.io import paths
from clflow.ops.ports import Destination, Image, Loaded, Metadata, Occasion, Sink, Source
from clflow.ops.primitives.lazy import BOOL, Lazy
from clflow.ops.registry import op

Mode = Literal["keep", "gray", "rgb", "rgba"]

MOST_PIXELS = 500_000_000

_TIFF = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
# Each format's dtypes, and whether it holds alpha.
_FORMATS = {
    ".png": (("uint8", "uint16"), True),
    ".jpg": (("uint8",), False),
    ".jpeg": (("uint8",), False),
    ".tif": (_TIFF, True),
    ".tiff": (_TIFF, True),
    ".webp": (("uint8",), True),
    ".bmp": (("uint8",), False),
}
SUFFIXES = tuple(_FORMATS)
_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"compression": 2, "filter": "up"},  # for a photo, both faster and smaller than libvips' defaults
    ".jpg": {"Q": 95},
    ".jpeg": {"Q": 95},
    ".webp": {"lossless": True},
}


@op("io.ReadImage", output="image")
def read_image(path: Path, mode: Mode = "keep", recursive: bool = False) -> Source:
    """Read a picture, or each picture of a folder or glob, upright and in its own dtype."""

    def readers(file: Path) -> list[paths.Reader]:
        count = _pages(file)
        return [(page, partial(_read, file, page, mode)) for page in (range(count) if count > 1 else [None])]

    return Source(*paths.source_items(path, recursive, lambda x: x.suffix.lower() in SUFFIXES, "pictures", readers))


@op("io.WriteImage")
def write_image(image: Image, path: Destination, when: Lazy | None = None) -> Sink:
    """Write a picture as PNG, JPEG, TIFF, WebP or BMP, by the path's ending. A mask is written as 0 and 255."""
    if image.dtype == BOOL:
        image = image.cast(np.uint8) * 255
    if not path.endswith("{name}"):  # else the ending is each item's own
        _check_format(Path(path).suffix.lower(), image.dtype.name, image.shape[2])
    return Sink(image, path, encode, when)


def _check_format(suffix: str, dtype: str, channels: int) -> None:
    if suffix not in _FORMATS:
        raise OpError(f'"{suffix}" is not a picture format{suggest(suffix, _FORMATS)}', "path")
    dtypes, alpha = _FORMATS[suffix]
    if dtype not in dtypes:
        advice = "convert it with image.FromTensor or Cast" + (", or write .tif" if dtype in _TIFF else "")
        raise OpError(f"{suffix} holds {' or '.join(dtypes)}, not {dtype}; {advice}", "image")
    if channels in (2, 4) and not alpha:
        raise OpError(f"{suffix} cannot hold the image's alpha channel; write .png", "image")


def _vips() -> Any:
    import pyvips  # slow to load, and a model alone does not need it

    pyvips.cache_set_max(0)
    return pyvips


def _pages(file: Path) -> int:
    if file.suffix.lower() not in (".tif", ".tiff"):
        return 1
    try:
        return int(_vips().Image.new_from_source(_vips().Source.new_from_file(str(file)), "").get_n_pages())
    except _vips().Error:
        return 1  # reading it will say what is wrong


def _read(file: Path, page: int | None, mode: Mode) -> Loaded:
    vips = _vips()
    try:
        picture = _decode(file, page)
        _check_size(picture.width, picture.height)
        if picture.interpretation in ("cmyk", "lab", "labq", "labs"):
            picture = picture.colourspace("srgb")
        profile = picture.get("icc-profile-data") if picture.get_typeof("icc-profile-data") else None
        picture = picture.autorot()
        pixels = picture.numpy().reshape(picture.height, picture.width, picture.bands)
    except vips.Error as error:
        # libvips keeps one text of details for all threads, so they may be lost, or be another file's.
        unknown = error.message == "unable to load from source"
        reason = "it is in no known format" if unknown else "it is cut short, damaged, or of an unsupported kind"
        raise OpError(f"cannot read {file.name} as a picture: {reason}") from error
    return Loaded(_with_channels(pixels, mode), Metadata(profile))


def _decode(file: Path, page: int | None) -> Any:
    with file.open("rb") as stream:
        start = stream.read(2)
    if not start:
        raise OpError(f"{file.name} is empty")
    if start == b"BM":
        return _vips().Image.new_from_array(_bitmap(file))
    # Given a name, libvips would take brackets in it for options; without fail_on it pads a truncated file.
    source = _vips().Source.new_from_file(str(file))
    return _vips().Image.new_from_source(source, "", fail_on="truncated", **({"page": page} if page else {}))


def _bitmap(file: Path) -> NDArray[Any]:
    """libvips has no BMP. Pillow's open() is passed over, since it has a smaller limit of its own."""
    from PIL.BmpImagePlugin import BmpImageFile

    try:
        with BmpImageFile(file) as bitmap:
            _check_size(*bitmap.size)
            mode = "L" if bitmap.mode in ("1", "L") else "RGBA" if bitmap.has_transparency_data else "RGB"
            return np.asarray(bitmap.convert(mode))
    except (OSError, SyntaxError, ValueError) as error:
        raise OpError(f"cannot read {file.name} as a picture: {error}") from None


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise OpError(f"{width} × {height} is over the limit of {MOST_PIXELS:,} pixels")


def _with_channels(pixels: NDArray[Any], mode: Mode) -> NDArray[Any]:
    channels = pixels.shape[2]
    if mode == "keep" or channels == {"gray": 1, "rgb": 3, "rgba": 4}[mode]:
        return pixels
    colour = pixels[..., :3] if channels >= 3 else pixels[..., :1]
    if mode == "gray":
        brightness: NDArray[Any] = colour @ np.array(BT601 if channels >= 3 else [1.0])[:, None]
        return (brightness if pixels.dtype.kind == "f" else np.rint(brightness)).astype(pixels.dtype)
    result = np.empty((*pixels.shape[:2], len(mode)), pixels.dtype)
    result[..., :3] = colour
    if mode == "rgba":
        opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        result[..., 3] = pixels[..., 1] if channels == 2 else opaque
    return result


def encode(pixels: NDArray[Any], occasion: Occasion) -> bytes:
    suffix, profile = occasion.suffix, occasion.metadata.profile
    _check_format(suffix, pixels.dtype.name, pixels.shape[2])
    colour, deep = pixels.shape[2] >= 3, pixels.dtype == np.uint16
    space = ("rgb16" if deep else "srgb") if colour else ("grey16" if deep else "b-w")
    vips = _vips()
    try:
        picture = vips.Image.new_from_array(pixels, interpretation=space).copy()
        if profile and profile[16:20] == (b"RGB " if colour else b"GRAY"):
            picture.set_type(vips.GValue.blob_type, "icc-profile-data", profile)
            if suffix == ".bmp":  # which cannot carry it
                picture = picture.icc_transform("srgb")
        if suffix != ".bmp":
            return bytes(picture.write_to_buffer(suffix, keep="icc", **_OPTIONS.get(suffix, {})))
        import PIL.Image

        stream = io.BytesIO()
        PIL.Image.fromarray(picture.numpy().reshape(pixels.shape[: 3 if colour else 2])).save(stream, "BMP")
        return stream.getvalue()
    except vips.Error as error:
        raise OpError(f"cannot encode the picture as {suffix}: {error.detail.strip() or error.message}") from None
