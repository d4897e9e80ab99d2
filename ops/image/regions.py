"""Find the connected regions of a mask."""

from pathlib import Path
from typing import Literal, NamedTuple

from clflow.ops.declare.ports import Image
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.pixels import one_channel
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import bordered, require
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import BOOL, INT32, INT64, Lazy, arange
from clflow.ops.primitives.raw import launch_all
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import cumulative
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT

_HERE = Path(__file__).parent
MOST_REGIONS = 1 << 24

_TILE = (16, 16)  # what a work-item labels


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


def label_plane(labels: Lazy, port: str) -> Lazy:
    """As int32, height × width."""
    plane = one_channel(labels, port)
    if plane.is_float or plane.dtype == TEXT:
        raise OpError(f"labels are whole numbers, not {labels}; image.Label makes them", port)
    return plane if plane.dtype == INT32 else plane.cast(INT64).clip(0, (1 << 31) - 1).cast(INT32)


def label_capacity(plane: Lazy) -> int:
    """At least the highest label. It is read back."""
    highest = reduce(plane, "maximum", keep=False)
    require(highest <= MOST_REGIONS, f"a label is over the limit of {MOST_REGIONS:,}")
    return tracer().capacity(highest.minimum(MOST_REGIONS))
