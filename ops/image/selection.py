"""Choose among labelled objects."""

from typing import Annotated

import numpy as np

from clflow.ops.declare.ports import Image, Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import kept, scalars
from clflow.ops.image.pixels import one_channel
from clflow.ops.image.regions import label_capacity, label_plane
from clflow.ops.image.relaxation import spread
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.lazy import INT32, INT64, Lazy, arange
from clflow.ops.primitives.scan_sort import placed


@op("image.ClearBorder", output="labels")
def clear_border(labels: Image, margin: Annotated[int, Range(0, 1 << 20)] = 0) -> Lazy:
    """Remove from labels, or from a mask, each object that is on the picture's edge, or within `margin` of it."""
    plane = one_channel(labels, "labels")
    height, width = plane.shape
    y, x = arange(height).along(0, 2), arange(width)
    at_edge = y.minimum(height - 1 - y).minimum(x.minimum(width - 1 - x)) <= margin
    state = plane.equal(0).where(0, at_edge.cast(np.uint8) + 1)
    with scope.full_precision():
        return spread(state, plane.widened()).where(0, plane).along(0, 3)


@op("image.KeepLabels", output="labels")
def keep_labels(labels: Image, table: Table, column: str = "label") -> Lazy:
    """Keep the labels that a table's `column` lists, such as the rows of image.Measure that passed a filter."""
    plane = label_plane(labels, "labels")
    room = label_capacity(plane) + 1
    listed = scalars(table, column, "column").cast(INT64).clip(-1, room).cast(INT32)
    wanted = placed(kept(table), kept(table).where(listed, -1), room)
    return take(wanted, 0, plane).along(0, 3).where(labels, 0)
