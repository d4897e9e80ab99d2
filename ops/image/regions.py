"""Find the connected regions of a mask, and measure them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from clflow.ops.declare.ports import Image, Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.pixels import one_channel
from clflow.ops.primitives import scope
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import bordered, require, stack
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64, Lazy, arange
from clflow.ops.primitives.raw import launch, launch_all
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import cumulative
from clflow.ops.primitives.tracer import tracer

_HERE = Path(__file__).parent
MOST_REGIONS = 1 << 24

_TILE = (16, 16)  # what a work-item labels
_SHARES = 4096  # of the regions' rows, for as many work-items


class Labelled(NamedTuple):
    labels: Lazy
    count: Lazy  # type: ignore[assignment]


@op("image.Label")
def label(mask: Image, connectivity: Literal[4, 8] = 8) -> Labelled:
    """Number the connected regions of a mask from 1, in the order of their first pixels, as int32. The rest is 0."""
    plane = one_channel(mask, "mask").cast(BOOL)
    height, width = plane.shape
    parents = parents_by_tiles(plane, connectivity, _TILE)
    parents = composite("region_parents", parents, [plane], connectivity=connectivity)
    roots = parents.equal(arange(plane.size).reshape(plane.shape)).cast(INT32)
    ends = cumulative(reduce(roots, "add", [1], keep=False), 0)
    launches = [
        TemplateLaunch(_HERE / "label_roots.cl", height, (width,), grain="coarse"),
        TemplateLaunch(_HERE / "label_pixels.cl", plane.size, grain="elements"),
    ]
    (labels,) = launch_all(launches, [parents, ends], [(INT32, plane.shape)])
    return Labelled(labels.along(0, 3), ends.at(0, -1).cast(INT64))


def parents_by_tiles(plane: Lazy, connectivity: int, tile: tuple[int, int]) -> Lazy:
    """For each pixel of a mask, an earlier one of its region; for the region's first, itself; else -1."""
    height, width = plane.shape
    tiles = -(-height // tile[0]) * -(-width // tile[1])
    scalars = (height, width, *tile, connectivity == 8)
    launches = [
        TemplateLaunch(_HERE / "label_tiles.cl", tiles, scalars, grain="coarse"),
        TemplateLaunch(_HERE / "label_seams.cl", tiles, scalars, grain="coarse"),
    ]
    return launch_all(launches, [plane], [(INT32, plane.shape)])[0]


@op("image.FillHoles", output="mask")
def fill_holes(mask: Image) -> Lazy:
    """Fill the background that the picture's edge cannot reach by steps up, down, left and right."""
    background = bordered(~mask.cast(BOOL), {0: (1, 1), 1: (1, 1)}, fill=1)
    return ~label(background, 4).labels.slice(0, 1, -1).slice(1, 1, -1).equal(1)


@dataclass(frozen=True)
class Regions:
    """Sums over each region, with a row for each label from 1, up to a capacity. See region_sums.cl."""

    labels: Lazy
    bounds: Lazy
    sums: Lazy
    totals: Lazy
    counts: Lazy

    @classmethod
    def of(cls, labels: Lazy, image: Lazy) -> Self:
        highest = reduce(labels, "maximum", keep=False)
        require(highest <= MOST_REGIONS, f"a label is over the limit of {MOST_REGIONS:,}")
        count = tracer().capacity(highest.minimum(MOST_REGIONS))
        height, width, channels = image.shape
        launches = [
            TemplateLaunch(_HERE / "region_start.cl", count * 4, (width, count)),
            TemplateLaunch(_HERE / "region_bounds.cl", height, (width, count)),
        ]
        (bounds,) = launch_all(launches, [labels], [(INT32, (count, 4))])
        parts = max(1, _SHARES // count)
        forms = [(INT64, (count, parts, 9)), (FLOAT32, (count, parts, channels)), (INT32, (count, parts, channels))]
        sources = [image.widened(), labels, bounds]
        sums = TemplateLaunch(_HERE / "region_sums.cl", count * parts, (parts, height, width, channels))
        shares = launch_all([sums], sources, forms)
        return cls(labels, bounds, *(reduce(each, "add", [1], keep=False) for each in shares))

    @property
    def exist(self) -> Lazy:
        return self.sums.at(1, 0) > 0

    def mean(self, place: int) -> Lazy:
        return self.sums.at(1, place).cast(FLOAT32) / self.sums.at(1, 0).maximum(1).cast(FLOAT32)

    def extents(self, cosine: Lazy, sine: Lazy) -> Lazy:
        """See region_extents.cl."""
        count = cosine.size
        parts = max(1, _SHARES // cosine.size)
        sources = [stack([cosine, sine], 1), self.labels, self.bounds]
        width = self.labels.shape[1]
        kernel = TemplateLaunch(_HERE / "region_extents.cl", count * parts, (parts, width))
        shares = launch(kernel, sources, FLOAT32, (count, parts, 4))
        return reduce(shares, "maximum", [1], keep=False)


@op("image.Measure")
def measure(labels: Image, image: Image | None = None, pixel_size: Annotated[float, Range(0)] = 1.0) -> Table:
    """Measure each labelled region: label, area, x, y, left, top, width, height, perimeter, circularity and mean.

    x and y are its centroid, and the perimeter is scikit-image's. `pixel_size` scales those and the area; the box
    stays in pixels. `mean` is of each channel of `image`, if there is one, and leaves out NaN and infinity.
    """
    plane = one_channel(labels, "labels")
    if plane.is_float:
        raise OpError(f"labels are whole numbers, not {labels}; image.Label makes them", "labels")
    if image is not None and image.shape[:2] != plane.shape:
        raise OpError(f"the image is {image}, and the labels {labels}", "image")
    with scope.full_precision():
        plane = (plane.cast(INT64).clip(0, MOST_REGIONS + 1) if plane.dtype != INT32 else plane).cast(INT32)
        regions = Regions.of(plane, plane.along(0, 3) if image is None else image)
        area, straight, diagonal, mixed = (regions.sums.at(1, place).cast(FLOAT32) for place in (0, 6, 7, 8))
        left, top, right, bottom = (regions.bounds.at(1, place) for place in range(4))
        outline = straight + math.sqrt(2) * diagonal + (1 + math.sqrt(2)) / 2 * mixed
        columns = {
            "label": arange(area.size) + 1,
            "area": area * pixel_size**2,
            "x": (left.cast(FLOAT32) + regions.mean(1)) * pixel_size,
            "y": (top.cast(FLOAT32) + regions.mean(2)) * pixel_size,
            "left": left,
            "top": top,
            "width": right - left,
            "height": bottom - top,
            "perimeter": outline * pixel_size,
            "circularity": (outline > 0).where(4 * math.pi * area / (outline * outline), 0),
        }
        if image is not None:
            means = regions.totals / regions.counts.cast(FLOAT32)
            columns["mean"] = means.at(1, 0) if image.shape[2] == 1 else means
        return Table(columns, regions.exist)
