"""Find the planes of a TIFF that are pictures in their own right, and whether any are missing.

tifffile only logs most damage, and then gives fewer pages, so the file's structure is checked here.
"""

import logging
import math
import re
import struct
import threading
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.io import picture_kinds, tiff_pixels
from clflow.ops.io.pictures import DAMAGED, Contents, Picture, check_count

for _library in ("tifffile", "imagecodecs"):  # with no handler at all, Python would print what they log
    logging.getLogger(_library).addHandler(logging.NullHandler())

# Formats whose planes only their own metadata tells. Other files are taken page by page: tifffile's series would
# put their pages in another order, and take a time that is the square of their count.
_SLIDES = ("svs", "scn", "qpi", "ndpi", "bif", "philips")
_DESCRIBED = ("ome", "mmstack", "lsm", "stk", "mdgel", *_SLIDES)
_BESIDE_A_SLIDE = ("Thumbnail", "Label", "Macro", "Map", "Overview", "Probability")
_SENSOR_DATA = (32803, 34892)  # as photometric interpretations


@dataclass(frozen=True)
class _Plane:
    """The page at `offset`, or else number `index` of a `series`.

    With `skip`, the pixels have no page, and lie that many pages' worth further on. `layer` is within a volume.
    """

    index: int
    offset: int = 0
    series: Any = None
    skip: int = 0
    layer: int = 0


def tiff(file: Path, stored: bool, other_files: bool) -> Contents:
    """With `other_files`, an OME file also gives the planes of its data set that the files beside it hold."""
    import tifffile

    with tifffile.TiffFile(file, _multifile=other_files) as opened:
        offsets, whole = _page_offsets(opened)
        if not offsets:
            raise OpError(DAMAGED)
        _refuse_camera_raw(opened)
        planes = _planes_by_series(opened) if whole else []
        if not planes:
            planes, as_declared = _planes_by_page(opened, offsets, whole)
            whole = whole and as_declared
    return Contents(len(planes), _Reader(opened, planes, stored).read, None if whole else DAMAGED)


def _page_offsets(opened: Any) -> tuple[list[int], bool]:
    """Where each page is, and whether their chain ends as it should."""
    layout, stream = opened.tiff, opened.filehandle
    if not opened.pages:
        return [], False
    offsets: dict[int, None] = {}
    offset = opened.pages.first.offset
    while offset:
        if offset in offsets or not 8 <= offset <= stream.size - layout.tagnosize:
            return list(offsets), False
        stream.seek(offset)
        (tags,) = struct.unpack(layout.tagnoformat, stream.read(layout.tagnosize))
        link = offset + layout.tagnosize + tags * layout.tagsize
        if not 0 < tags <= 4096 or link + layout.offsetsize > stream.size:
            return list(offsets), False
        offsets[offset] = None
        check_count(len(offsets))
        stream.seek(link)
        (offset,) = struct.unpack(layout.offsetformat, stream.read(layout.offsetsize))
    return list(offsets), True


def _page(opened: Any, offset: int, index: int) -> Any:
    import tifffile

    opened.filehandle.seek(offset)
    return tifffile.TiffPage(opened, index)


def _sub_pages(opened: Any) -> list[Any]:
    """Those below the first page."""
    offsets = opened.pages.first.subifds or ()
    return [_page(opened, offset, 0) for offset in offsets if 8 <= offset < opened.filehandle.size]


def _refuse_camera_raw(opened: Any) -> None:
    first = opened.pages.first
    if first.is_dng or (first.is_reduced and any(page.photometric in _SENSOR_DATA for page in _sub_pages(opened))):
        raise OpError(picture_kinds.refusal(picture_kinds.RAW))


def _planes_by_series(opened: Any) -> list[_Plane]:
    if not any(getattr(opened, f"is_{kind}") for kind in _DESCRIBED):
        return []
    for pixels in re.findall(r"<(?:\w+:)?Pixels [^>]*", opened.ome_metadata or ""):  # before tifffile lists them all
        check_count(math.prod(int(size) for size in re.findall(r"""Size[ZCT]=["'](\d+)""", pixels)))
    try:
        every_series = opened.series
    except (KeyError, ValueError, RuntimeError):
        message = f"the metadata of {opened.filename} does not describe its pages, so they are read as they lie"
        warnings.warn(message, stacklevel=1)
        return []
    planes: list[_Plane] = []
    for series in every_series:
        first = series.keyframe
        if series.kind == "generic":  # the metadata was of no use
            return []
        if first.is_reduced or first.is_mask or (series.kind in _SLIDES and series.name in _BESIDE_A_SLIDE):
            continue
        count = max(len(series), series.size // first.size)
        check_count(len(planes) + count * first.imagedepth)
        for number in range(count):
            plane = _Plane(0, series=series, skip=number) if series.is_truncated else _Plane(number, series=series)
            planes += _layers(plane, first)
    return planes


def _planes_by_page(opened: Any, offsets: list[int], whole: bool) -> tuple[list[_Plane], bool]:
    """The planes in the order of their pages, and whether they are all that the file declares."""
    planes: list[_Plane] = []
    previous = None
    expected = 0
    for index, offset in enumerate(offsets):
        page = _page(opened, offset, index)
        count = 1
        if index >= expected:  # tools copy the first page's description to the others
            declared = _declared_pages(page)
            check_count(len(planes) + declared * page.imagedepth)
            following = offsets[index + 1] if index + 1 < len(offsets) else opened.filehandle.size
            alone = (whole and len(offsets) == 1) or '"truncated": true' in page.description
            if alone and page.is_final and offset < page.dataoffsets[0] <= following - declared * page.nbytes:
                count = declared  # one page describes the whole stack, as ImageJ's of over 4 GB do
            else:
                expected = index + declared
        if not (page.is_reduced or page.is_mask or _is_next_level(page, previous)):
            check_count(len(planes) + count * page.imagedepth)
            for skip in range(count):
                planes += _layers(_Plane(index, offset, skip=skip), page)
        previous = page
    if not planes and whole:  # the picture lies below its thumbnail, or the file is one level cut from a pyramid
        largest = max([opened.pages.first, *_sub_pages(opened)], key=lambda page: page.size)
        planes = [_Plane(0, largest.offset)]
    return planes, expected <= len(offsets)


def _layers(plane: _Plane, page: Any) -> list[_Plane]:
    return [replace(plane, layer=layer) for layer in range(max(page.imagedepth, 1))]


def _declared_pages(page: Any) -> int:
    """How many pages start with this one, by the description that tifffile or ImageJ wrote."""
    if shape := re.search(r"shape\W+([\d, ]+)", page.shaped_description or ""):
        return max(math.prod(map(int, re.findall(r"\d+", shape[1]))) // max(int(page.size), 1), 1)
    if page.index or not page.is_imagej:
        return 1
    found = dict(re.findall(r"^(\w+)=(\d+)\s*$", page.imagej_description, re.MULTILINE))
    images, frames, slices, channels = (int(found.get(name, 1)) for name in ("images", "frames", "slices", "channels"))
    if channels == page.samplesperpixel and (page.planarconfig == 2 or images == frames * slices):
        channels = 1  # some writers call a pixel's samples channels
    if frames * slices * channels == 1 and page.samplesperpixel == 1:
        return max(images, 1)
    return max(frames * slices * channels, 1)


def _is_next_level(page: Any, previous: Any) -> bool:
    """Some writers of pyramids do not mark their levels. A document's smaller page is told from one by its strips."""
    if previous is None or not (page.is_tiled and previous.is_tiled) or page.is_shaped or page.dtype != previous.dtype:
        return False
    return any(
        abs(previous.imagewidth / factor - page.imagewidth) < 1
        and abs(previous.imagelength / factor - page.imagelength) < 1
        for factor in (2, 3, 4)
    )


class _Reader:
    """Reads planes without going through the file's pages again. No file stays open between two of them."""

    def __init__(self, opened: Any, planes: list[_Plane], stored: bool):
        self._opened, self._planes, self._stored = opened, planes, stored
        self._lock = threading.Lock()
        self._volume: tuple[_Plane, NDArray[Any]] | None = None

    def read(self, number: int) -> Picture:
        plane = self._planes[number]
        with self._lock, ExitStack() as files:
            self._reopen(self._opened, files)
            if plane.series is None:
                page = _page(self._opened, plane.offset, plane.index)
            else:
                page = plane.series[plane.index] if plane.index < len(plane.series) else None
            if page is None:
                raise OpError("this plane is missing from it, or lies in another file that is missing")
            self._reopen(page.parent, files)
            self._reopen(page.keyframe.parent, files)
            values = self._values(plane, page)
            if plane.series is not None and plane.series.transform:
                values = plane.series.transform(values)
            return tiff_pixels.picture(values, page.keyframe, self._stored)

    def _reopen(self, opened: Any, files: ExitStack) -> None:
        if not Path(opened.filehandle.path).is_relative_to(self._opened.filehandle.dirname):
            raise OpError("this plane lies in a file outside its folder")
        opened.filehandle.open()
        files.callback(opened.filehandle.close)

    def _values(self, plane: _Plane, page: Any) -> NDArray[Any]:
        """A volume is decoded once for all its layers."""
        first = replace(plane, layer=0)
        if self._volume is not None and self._volume[0] == first:
            volume = self._volume[1]
        else:
            volume = tiff_pixels.values(page, plane.skip)
        if len(volume) > 1:
            self._volume = first, volume
            return np.array(volume[plane.layer])
        return volume.squeeze(0)
