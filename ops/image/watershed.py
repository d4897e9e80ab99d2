"""Find peaks, flood a picture from markers, and split touching objects with both."""

import math
from typing import Annotated, Literal

import numpy as np

from clflow.ops.declare.ports import Image, Range, Rows, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import kept, numbers
from clflow.ops.errors import OpError
from clflow.ops.image.distance import distance
from clflow.ops.image.morphology import morphology, ordered_keys
from clflow.ops.image.pixels import floats, one_channel, require_same_size
from clflow.ops.image.regions import Labelled, label, label_plane
from clflow.ops.image.relaxation import framed, relaxed, unframed
from clflow.ops.image.spacing import spaced
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.interpolation import whole
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64, Lazy, arange, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import argsort, cumulative, placed, room_for

Spacing = Annotated[int, Range(1, 500)]

_TILE = 32
_NEVER = (1 << 64) - 1
_NO_DIAGONALS, _ONLY_LINKS, _ALL_DIAGONALS = range(3)  # as in relax_watershed.cl


def _peak_mask(plane: Lazy, min_distance: int, threshold: Lazy | None, border: int) -> Lazy:
    if plane.is_float:
        plane = plane.equal(plane).where(plane, -math.inf)
    highest = morphology(plane.along(0, 3), "dilate", size=2 * min_distance + 1).at(2, 0)
    found = plane.equal(highest)
    lowest = reduce(plane, "minimum")
    if threshold is None:
        found = found & (plane > lowest)
    else:
        values = floats(plane)
        found = found & (values > threshold.reshape(()).cast(values.dtype)) & (reduce(plane, "maximum") > lowest)
    for axis, size in enumerate(plane.shape if border else ()):
        place = arange(size).along(axis, 2)
        found = found & (place >= border) & (place < size - border)
    if min_distance == 1:
        return found
    # Peaks within reach of each other are equally high, so taking the highest first comes to reading order.
    return spaced(found, min_distance - 1)


@op("image.Peaks")
def peaks(image: Image, min_distance: Spacing = 1, threshold: Lazy | None = None, exclude_border: bool = True) -> Table:
    """List the x, y and value of the local maxima, highest first, as scikit-image's peak_local_max does.

    A peak is above `threshold`, by default the lowest level, and no pixel within `min_distance` across and down is
    higher. Of equal ones nearer than that, the first stays. `exclude_border` leaves out those that near the edge.
    """
    plane = one_channel(image, "image")
    with scope.full_precision():
        places, real = room_for(_peak_mask(plane, min_distance, threshold, min_distance if exclude_border else 0))
        values = take(plane.reshape([plane.size]), 0, places)
        order = argsort(values, 0, descending=True)
        places = take(places, 0, order)
        columns = {"x": places.apply("fmod", plane.shape[1]), "y": places / plane.shape[1]}
        return Table(columns | {"value": take(values, 0, order)}, take(real, 0, order))


def _flooded(plane: Lazy, markers: Lazy, mask: Lazy, diagonals: int) -> Lazy:
    values = plane.cast(FLOAT32)
    levels = ordered_keys(values.equal(values).where(values.equal(0).where(0, values), math.inf))  # no NaN, and no -0
    is_marker = mask & ~markers.equal(0)
    keys = is_marker.where(levels.cast(np.uint64) << 32, _NEVER)
    states = [framed(keys, _NEVER), framed(is_marker.where(markers, 0))]
    changing = framed((mask & ~is_marker).where(levels, 0))
    return unframed(relaxed("relax_watershed.cl", states, [changing], _TILE, [diagonals])[1])


def _painted(points: Table, height: int, width: int) -> Lazy:
    x, y = (whole(numbers(points, name, "markers").apply("rint")) for name in "xy")
    inside = kept(points) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    row = cumulative(kept(points).cast(INT32), 0)
    return placed(row, inside.where(y * width + x, -1), height * width).reshape((height, width))


@op("image.Watershed", output="labels")
def watershed(image: Image, markers: Rows, mask: Image | None = None, connectivity: Literal[4, 8] = 4) -> Lazy:
    """Flood a picture from its `markers`, lowest levels first, within `mask`. A pixel gets the first label to come.

    The markers are labels, or a table of x and y, whose rows are labelled from 1. To flood down from peaks, negate the
    picture.
    """
    plane = one_channel(image, "image")
    with scope.full_precision():
        if isinstance(markers, Table):
            seeds = _painted(markers, *plane.shape)
        elif markers.rank not in (2, 3):
            raise OpError(f"the markers are labels, or a table of x and y, not {markers}", "markers")
        else:
            seeds = label_plane(markers.along(0, 3), "markers")
            require_same_size(image, seeds, "markers")
        if mask is not None:
            require_same_size(image, mask, "mask")
        inside = full(plane.shape, True, BOOL) if mask is None else one_channel(mask, "mask").cast(BOOL)
        return _flooded(plane, seeds, inside, _ALL_DIAGONALS if connectivity == 8 else _NO_DIAGONALS).along(0, 3)


@op("image.SplitTouching")
def split_touching(mask: Image, min_distance: Spacing = 7) -> Labelled:
    """Label a mask's objects, parting those that touch, by a watershed from the peaks of its distance transform.

    `min_distance` is about the radius of the smallest object. Every pixel of the mask gets a label: the regions that
    have no peak of their own come last.
    """
    inside = one_channel(mask, "mask").cast(BOOL)
    with scope.full_precision():
        depth = distance(mask).at(2, 0)
        found = _peak_mask(depth, min_distance, None, 0)
        ranks = cumulative(found.reshape([found.size]).cast(INT32), 0)
        count = ranks.at(0, -1)
        labels = _flooded(-depth, found.where(ranks.reshape(found.shape), 0), inside, _ONLY_LINKS).along(0, 3)
        rest = label(inside.along(0, 3) & labels.equal(0))
        return Labelled((rest.labels > 0).where(rest.labels + count, labels), rest.count + count.cast(INT64))
