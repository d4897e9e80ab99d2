"""Read and write pictures, keeping every bit."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Destination, Image, ItemSource, Loaded, Metadata, Range, Resolution, Sink
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.pixels import BT601, white
from clflow.ops.io import paths, picture_decoding, picture_frames, picture_kinds, tiff_planes
from clflow.ops.io.picture_encoding import check_format
from clflow.ops.io.picture_encoding import encode as encode
from clflow.ops.io.pictures import DAMAGED, Contents, Picture, check_count, vips
from clflow.ops.primitives.lazy import BOOL, Lazy

Mode = Literal["keep", "gray", "rgb", "rgba", "index"]
Frames = Literal["first", "all"]

# The endings that mean a picture rather than a video.
SUFFIXES = tuple(ending for ending in picture_kinds.ENDINGS if ending != ".gif")

_STILLS = {
    "JPEG": picture_decoding.jpeg,
    "BMP": picture_decoding.bmp,
    "Netpbm": picture_decoding.netpbm,
    "JPEG 2000": picture_decoding.jpeg_2000,
    "SVG": picture_decoding.svg,
}
_WITH_FRAMES = {
    "PNG": picture_frames.png,
    "GIF": picture_frames.gif,
    "WebP": picture_frames.webp,
    "AVIF": picture_frames.avif,
    "AVIF sequence": picture_frames.avif_sequence,
    "HEIC": picture_frames.heic,
}
_FILES_KEPT = 4  # whose contents are remembered, since the threads that read ahead are not all in the same file


@op("io.ReadImage", output="image")
def read_image(
    path: Path,
    mode: Mode = "keep",
    recursive: bool = False,
    frames: Frames = "first",
    background: Annotated[float, Range(0, 1)] | None = None,
) -> ItemSource:
    """Read a picture, or each picture of a folder or glob, upright and in its own dtype.

    Each plane of a TIFF is an item, and with `frames: all`, so is each frame of an animation. `mode: index` gives the
    values that a palette or gray picture stores, and not the colours that they stand for. With `background`, from 0 for
    black to 1 for white, a transparent picture is laid over that gray; without, gray and rgb just drop its alpha.
    """
    lock = threading.Lock()
    animations: list[str] = []

    @lru_cache(_FILES_KEPT)
    def remembered(file: Path) -> Contents:
        return contents_of(file, stored=mode == "index", named=file == path)

    def read(file: Path, number: int) -> Loaded:
        with explained(file):
            with lock:
                contents = remembered(file)
            return loaded(contents.read(number), mode, background)

    def readers(file: Path) -> list[paths.Reader]:
        try:
            with explained(file):
                contents = remembered(file)
        except OpError as error:
            return [(None, partial(paths.refuse, str(error)))]
        if contents.animated and frames == "first":
            if contents.count > 1:
                animations.append(file.name)
            return [(None, partial(read, file, contents.still))]
        reads = [partial(read, file, number) for number in range(contents.count)]
        if contents.missing:
            reads.append(partial(paths.refuse, f"cannot read all of {file.name}: {contents.missing}"))
        return list(enumerate(reads)) if len(reads) > 1 else [(None, reads[0])]

    source = ItemSource(*paths.source_items(path, recursive, picture_kinds.is_picture, "pictures", readers))
    if animations:
        others = f" and {len(animations) - 1:,} more" if len(animations) > 1 else ""
        warnings.warn(f"only one frame of {animations[0]}{others} is read; frames: all reads each", stacklevel=1)
    return source


def _check_path(path: str) -> None:
    if not path.endswith("{name}"):  # else the ending is each item's own
        check_format(Path(path).suffix.lower(), "uint8", 1)


@op("io.WriteImage", check_path=_check_path)
def write_image(image: Image, path: Destination, when: Lazy | None = None) -> Sink:
    """Write a picture as PNG, JPEG, TIFF, WebP or BMP, by the path's ending. A mask is written as 0 and 255."""
    if image.dtype == BOOL:
        image = image.cast(np.uint8) * 255
    if not path.endswith("{name}"):  # else the ending is each item's own
        check_format(Path(path).suffix.lower(), image.dtype.name, image.shape[2])
    return Sink(image, path, encode, when)


def contents_of(file: Path, stored: bool, named: bool) -> Contents:
    kind = picture_kinds.kind_of(file)
    if kind in _STILLS:
        return Contents(1, lambda _: _STILLS[kind](file.read_bytes(), stored))
    if kind == "libvips":
        return Contents(1, lambda _: picture_decoding.libvips(file))
    if kind == "TIFF":  # in a folder, the other files of its data set give their own planes
        return tiff_planes.tiff(file, stored, other_files=named)
    if kind not in _WITH_FRAMES:
        raise OpError(picture_kinds.refusal(kind))
    contents = _WITH_FRAMES[kind](file, stored)
    if not contents.count:
        raise OpError(DAMAGED)
    check_count(contents.count)
    return contents


@contextmanager
def explained(file: Path) -> Iterator[None]:
    """Decoders raise all manner of errors at a damaged file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if file.is_file() and not file.stat().st_size:
            raise OpError(f"{file.name} is empty") from error
        raise OpError(f"cannot read {file.name} as a picture: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    if isinstance(error, OpError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, ImportError | NotImplementedError) or "unsupported" in str(error).lower()[:12]:
        return f"it is of a kind that is not supported ({error})"
    if isinstance(error, vips().Error):  # it keeps one text of details for all threads, so they may be another file's
        return DAMAGED
    return f"{DAMAGED} ({str(error).strip()})"


def upright(picture: Picture) -> NDArray[Any]:
    pixels = picture.pixels.swapaxes(0, 1) if picture.orientation in (5, 6, 7, 8) else picture.pixels
    if picture.orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if picture.orientation in (3, 4, 7, 8) else pixels


def loaded(picture: Picture, mode: Mode, background: float | None) -> Loaded:
    """Upright, and with the channels that `mode` asks for."""
    pixels, dpi = upright(picture), picture.dpi
    if background is not None and pixels.shape[2] in (2, 4) and mode != "index":
        pixels = _laid_over(pixels, background)
    if picture.orientation in (5, 6, 7, 8):
        dpi = dpi and (dpi[1], dpi[0])
    resolution = Resolution(*dpi, width=pixels.shape[1], height=pixels.shape[0]) if dpi and min(dpi) > 0 else None
    profile = None if mode == "index" else picture.profile
    return Loaded(np.ascontiguousarray(_with_channels(pixels, mode)), Metadata(profile, resolution))


def _laid_over(pixels: NDArray[Any], background: float) -> NDArray[Any]:
    top = white(pixels.dtype)
    exact = np.result_type(pixels.dtype, np.float32)
    share = pixels[..., -1:].astype(exact) / top
    blended = pixels[..., :-1] * share + background * top * (1 - share)
    return np.asarray(blended if pixels.dtype.kind == "f" else np.rint(blended), pixels.dtype)


def _with_channels(pixels: NDArray[Any], mode: Mode) -> NDArray[Any]:
    channels = pixels.shape[2]
    if mode == "index" and channels >= 3:
        raise OpError("it stores colours, and mode: index is for palette and gray pictures")
    if mode in ("keep", "index") or channels == {"gray": 1, "rgb": 3, "rgba": 4}[mode]:
        return pixels
    colour = pixels[..., :3] if channels >= 3 else pixels[..., :1]
    if mode == "gray":
        return _brightness(colour) if channels >= 3 else colour
    result = np.empty((*pixels.shape[:2], len(mode)), pixels.dtype)
    result[..., :3] = colour
    if mode == "rgba":
        opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        result[..., 3] = pixels[..., 1] if channels == 2 else opaque
    return result


def _brightness(colour: NDArray[Any]) -> NDArray[Any]:
    weights = np.array(BT601)[:, None]
    if colour.dtype.kind == "f":
        with np.errstate(invalid="ignore"):  # infinities of both signs give NaN
            brightness = colour @ weights
    elif colour.itemsize < 8:
        brightness = np.rint(colour @ weights)
    else:  # no float holds these exactly
        thousandths = np.rint(weights * 1000).astype(colour.dtype)
        thousands, rest = np.divmod(colour, 1000)
        brightness = thousands @ thousandths + (rest @ thousandths + 500) // 1000
    return np.asarray(brightness, colour.dtype)
