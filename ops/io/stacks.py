"""Read a microscope's stacks, with their calibration."""

import math
import re
import threading
import warnings
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import ItemSource, Loaded, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.io import images, paths, picture_kinds
from clflow.ops.io.pictures import Contents
from clflow.ops.primitives.shapes import MOST_ELEMENTS

Length = Annotated[float, Range(1e-9, 1e9)]

_MICRONS = {"pm": 1e-6, "å": 1e-4, "nm": 1e-3, "um": 1, "micron": 1, "mm": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6}
_MICRONS |= {"in": 25_400, "inch": 25_400, "micrometer": 1, "nanometer": 1e-3, "millimeter": 1e3}
_LEAST_DPI = 1000  # a lower resolution is a screen's or a printer's, and says nothing of the specimen


@dataclass(frozen=True)
class _Stack:
    """`planes` are the numbers of its pictures in the file, as depth × channels. Sizes are in µm."""

    planes: NDArray[np.intp]
    across: float | None = None
    down: float | None = None
    z_step: float | None = None


@op("io.ReadStack", output=("stack", "pixel_size", "z_step"))
def read_stack(
    path: Path, recursive: bool = False, pixel_size: Length | None = None, z_step: Length | None = None
) -> ItemSource:
    """Read each file, or each time point or position in it, as depth × height × width × channels.

    ImageJ and OME files give their order and their sizes, in µm, unless `pixel_size` or `z_step` is given. In another
    TIFF each page is a slice, and any other picture is a stack of one. A size that is not known is 1, with a note.
    """
    lock = threading.Lock()

    @lru_cache(4)
    def opened(file: Path) -> tuple[Contents, list[_Stack]]:
        contents = images.contents_of(file, stored=False, named=file == path)
        if contents.missing:
            raise OpError(contents.missing)
        return contents, _stacks(file, contents)

    def read(file: Path, number: int) -> Loaded:
        with images.explained(file):
            with lock:
                contents, stacks = opened(file)
            stack = stacks[number]
            pixels, dpi = _pixels(contents, stack.planes)
        across, down = stack.across, stack.down
        if across is None and dpi and min(dpi) >= _LEAST_DPI:
            across, down = (25_400 / each for each in dpi)
        if not pixel_size and across and not math.isclose(across, down or across, rel_tol=0.01):
            raise OpError(f"the pixels of {file.name} are {across:g} × {down:g} µm, not square; give pixel_size")
        return calibrated(pixels, pixel_size or across, z_step or stack.z_step, "a file")

    def readers(file: Path) -> list[paths.Reader]:
        try:
            with images.explained(file):
                count = len(opened(file)[1])
        except OpError as error:
            return [(None, partial(paths.refuse, str(error)))]
        return [(number if count > 1 else None, partial(read, file, number)) for number in range(count)]

    return ItemSource(*paths.source_items(path, recursive, picture_kinds.is_picture, "pictures", readers))


def calibrated(pixels: NDArray[Any], pixel_size: float | None, z_step: float | None, origin: str) -> Loaded:
    if not pixel_size:
        warnings.warn(f"{origin} states no pixel size, so its results are in pixels; give pixel_size", stacklevel=1)
    return Loaded((pixels, np.array(pixel_size or 1, np.float32), np.array(z_step or 1, np.float32)))


def _pixels(contents: Contents, planes: NDArray[np.intp]) -> tuple[NDArray[Any], tuple[float, float] | None]:
    stack = None
    for (depth, channel), number in np.ndenumerate(planes):
        picture = contents.read(int(number))
        plane = images.upright(picture)
        if stack is None:
            if plane.size * planes.size > MOST_ELEMENTS:
                raise OpError(f"its stack is over the limit of {MOST_ELEMENTS:,} values; io.ReadImage reads each plane")
            stack = np.empty((len(planes), *plane.shape[:2], planes.shape[1], plane.shape[2]), plane.dtype)
        if (plane.shape, plane.dtype) != (stack[depth, :, :, channel].shape, stack.dtype):
            raise OpError("its pages differ in size or type, so they are no stack; io.ReadImage reads each")
        stack[depth, :, :, channel] = plane
    assert stack is not None
    return stack.reshape(*stack.shape[:3], -1), picture.dpi


def _stacks(file: Path, contents: Contents) -> list[_Stack]:
    if picture_kinds.kind_of(file) != "TIFF":
        return [_Stack(np.array([[contents.still]]))]
    import tifffile

    stacks = []
    done = 0
    with tifffile.TiffFile(file) as tiff:
        described = tiff.is_ome or tiff.is_imagej or tiff.is_shaped or tiff.is_lsm or tiff.is_mmstack
        for number, series in enumerate(tiff.series if described else ()):
            count = series.size // series.keyframe.size * series.keyframe.imagedepth
            planes = _arranged(series.axes, series.shape, count) + done
            stacks += [_Stack(each, *_sizes(tiff, number)) for each in planes]
            done += count
        if done != contents.count and tiff.is_ome and done:
            raise OpError("its planes lie in several files; name just one of those, and all are read")
    return stacks if done == contents.count else [_Stack(np.arange(contents.count)[:, None])]


def _arranged(axes: str, shape: tuple[int, ...], count: int) -> NDArray[np.intp]:
    """The numbers of a series' planes, as items × depth × channels. An axis with no meaning is depth, if none is."""
    leading = next(n for n in range(len(shape) + 1) if math.prod(shape[:n]) >= count)
    axes = axes[:leading]
    depth = axes.find("Z") if "Z" in axes else max(axes.rfind("Q"), axes.rfind("I"))
    planes = np.arange(count).reshape(*shape[:leading], 1, 1)
    moved = np.moveaxis(planes, [depth if depth >= 0 else -2, axes.find("C")], [-2, -1])
    return moved.reshape(-1, *moved.shape[-2:])


def _sizes(tiff: Any, series: int) -> list[float | None]:
    """Across, down, and between slices."""
    if tiff.is_ome:
        every = re.findall(r"<(?:\w+:)?Pixels [^>]*", tiff.ome_metadata)
        stated = dict(re.findall(r"""PhysicalSize(\w+)=["']([^"']*)""", every[min(series, len(every) - 1)]))
        return [_microns(stated.get(axis), stated.get(f"{axis}Unit", "um")) for axis in "XYZ"]
    if tiff.is_lsm:
        return [_microns(tiff.lsm_metadata.get(f"VoxelSize{axis}"), "m") for axis in "XYZ"]
    if not tiff.is_imagej:
        return []
    stated = tiff.imagej_metadata
    unit = stated.get("unit", "")
    across, down = (1 / each if each else None for each in tiff.pages.first.resolution)
    spacing = _microns(stated.get("spacing", 1), stated.get("zunit", unit))
    return [_microns(across, unit), _microns(down, stated.get("yunit", unit)), spacing]


def _microns(size: Any, unit: Any) -> float | None:
    """Files spell the micro sign in every way."""
    name = re.sub(r"µ|μ|\\u00b5|&#181;|&#xb5;", "u", str(unit).lower()).removesuffix("s").replace("metre", "meter")
    return abs(float(size)) * _MICRONS[name] if size and name in _MICRONS else None
