"""Measure labelled regions."""

import math
from collections.abc import Collection
from typing import Annotated, Literal

from clflow.ops.declare.ports import Image, Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.hulls import hull_sizes, parents_of
from clflow.ops.image.pixels import require_same_size
from clflow.ops.image.region_sums import Regions
from clflow.ops.image.regions import label_plane
from clflow.ops.primitives import scope
from clflow.ops.primitives.lazy import FLOAT32, Lazy, arange

Extra = Literal[
    "orientation", "major_axis", "minor_axis", "eccentricity", "feret", "solidity", "min", "max", "sum", "std"
]

_OF_LEVELS = {"min", "max", "sum", "std"}


@op("image.Measure")
def measure(
    labels: Image,
    image: Image | None = None,
    pixel_size: Annotated[float, Range(0)] = 1.0,
    extra: list[Extra] | None = None,
    parents: Image | None = None,
) -> Table:
    """Measure each labelled region: label, area, x, y, left, top, width, height, perimeter, circularity and mean.

    x and y are its centroid, and the perimeter is scikit-image's. `pixel_size` scales those and the area; the box
    stays in pixels. `mean` is of each channel of `image`, if there is one, and leaves out NaN and infinity.

    `extra` adds columns, as scikit-image defines them: so `orientation` is in radians, anticlockwise from the vertical.
    `parents`, other labels, adds `parent`: the one that a region overlaps most, or 0.
    """
    plane = label_plane(labels, "labels")
    if image is not None and image.shape[:2] != plane.shape:
        raise OpError(f"the image is {image}, and the labels {labels}", "image")
    if image is None and (needing := [name for name in extra or () if name in _OF_LEVELS]):
        raise OpError(f'"{needing[0]}" is of the levels of an "image", and none is given', "extra")
    with scope.full_precision():
        regions = Regions.of(plane, plane.along(0, 3) if image is None else image)
        columns = _usual(regions, pixel_size)
        more = _of_shape(regions, extra or (), pixel_size)
        if image is not None:
            levels = {"mean": regions.mean_levels, "sum": regions.totals}
            if _OF_LEVELS.intersection(extra or ()):
                levels |= zip(("min", "max", "std"), regions.spread(image), strict=True)
            more |= {name: each.at(1, 0) if image.shape[2] == 1 else each for name, each in levels.items()}
            columns["mean"] = more["mean"]
        columns |= {name: more[name] for name in extra or ()}
        if parents is not None:
            require_same_size(labels, parents, "parents")
            columns["parent"] = parents_of(plane, label_plane(parents, "parents"), regions.exist.size)
        return Table(columns, regions.exist)


def _usual(regions: Regions, pixel_size: float) -> dict[str, Lazy]:
    area, straight, diagonal, mixed = (regions.sums.at(1, place).cast(FLOAT32) for place in (0, 6, 7, 8))
    left, top, right, bottom = (regions.shares.bounds.at(1, place) for place in range(4))
    outline = straight + math.sqrt(2) * diagonal + (1 + math.sqrt(2)) / 2 * mixed
    return {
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


def _of_shape(regions: Regions, wanted: Collection[str], pixel_size: float) -> dict[str, Lazy]:
    if not wanted:
        return {}
    xx, xy, yy = regions.covariances()
    gap = (xx - yy).apply("hypot", 2 * xy)
    major = (xx + yy + gap) / 2
    minor = ((xx + yy - gap) / 2).maximum(0)
    diagonal = (xy > 0).where(xy.like(math.pi / 4), -math.pi / 4)
    found = {
        "orientation": xx.equal(yy).where(diagonal, (2 * xy + 0).apply("arctan2", yy - xx) / 2),
        "major_axis": major.apply("sqrt") * (4 * pixel_size),
        "minor_axis": minor.apply("sqrt") * (4 * pixel_size),
        "eccentricity": (major > 0).where((gap / major).minimum(1).apply("sqrt"), 0),
    }
    if "feret" in wanted or "solidity" in wanted:
        area, width = hull_sizes(regions.shares)
        found |= {"feret": width * pixel_size, "solidity": regions.sums.at(1, 0).cast(FLOAT32) / area.cast(FLOAT32)}
    return found
