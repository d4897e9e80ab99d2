"""The exact Euclidean distance transform, and growing labels by it."""

from pathlib import Path
from typing import Annotated

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.pixels import one_channel
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, INT64, DType, Lazy, arange
from clflow.ops.primitives.raw import launch, launch_all
from clflow.ops.primitives.types import c_type

_HERE = Path(__file__).parent
_LONGEST_SIDE = 1 << 20  # the kernel multiplies three lengths in 64 bits


def nearest_rows(mask: Lazy, span: int) -> Lazy:
    """See distance_columns.cl."""
    height, width = mask.shape
    kernel = TemplateLaunch(_HERE / "distance_columns.cl", -(-width // span), (span, width, height), grain="coarse")
    return launch(kernel, [mask], INT32, mask.shape)


def _transformed(mask: Lazy, dtype: DType, found: str) -> Lazy:
    """`found` is the result, in the terms of distance_rows.cl."""
    height, width = mask.shape
    if height > _LONGEST_SIDE or width > _LONGEST_SIDE:
        raise OpError(f"a picture of {width:,} × {height:,} is over the limit of {_LONGEST_SIDE:,} a side")
    rows = composite("nearest_rows", nearest_rows(mask, 1), [mask])
    text = (("R", c_type(dtype)), ("found", found))
    along = TemplateLaunch(_HERE / "distance_rows.cl", height, (width,), grain="coarse", text=text)
    return launch_all([along], [rows], [(dtype, mask.shape), (INT32, mask.shape)])[0]


@op("image.Distance")
def distance(mask: Image) -> Image:
    """Give each pixel of a mask its exact distance to the nearest one outside, as float32; with none, infinity."""
    plane = one_channel(mask, "mask").cast(BOOL)
    return _transformed(plane, FLOAT32, "count ? sqrt_float((float)squared) : INFINITY").along(0, 3)


@op("image.ExpandLabels", output="labels")
def expand_labels(labels: Image, distance: Annotated[float, Range(0, 1e6)] = 1.0) -> Lazy:
    """Grow each label by up to `distance` pixels. A pixel between two goes to the nearer, so none overlaps another."""
    plane = one_channel(labels, "labels")
    height, width = plane.shape
    nearest = _transformed(plane.equal(0), INT32, "count ? rows[column] * width + column : 0")
    down = (nearest / width - arange(height).along(0, 2)).cast(INT64)
    across = (nearest.apply("fmod", width) - arange(width)).cast(INT64)
    found = take(plane.reshape([plane.size]), 0, nearest)
    return (down * down + across * across <= int(distance**2 + 1e-9)).where(found, 0).along(0, 3)
