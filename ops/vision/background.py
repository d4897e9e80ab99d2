"""Tell what moves from the scene behind it."""

import math
from typing import Annotated, NamedTuple

from clflow.ops.declare.ports import Image, Range, Share
from clflow.ops.declare.registry import op
from clflow.ops.image.alpha import colours_of
from clflow.ops.image.pixels import saturate, white
from clflow.ops.primitives import scope
from clflow.ops.primitives.exporting import replaceable
from clflow.ops.primitives.lazy import FLOAT32, Lazy
from clflow.ops.primitives.tracer import tracer


class Separated(NamedTuple):
    mask: Lazy
    background: Lazy


@op("vision.Background", has_state=True)
def background(image: Image, rate: Share = 0.02, threshold: Annotated[float, Range(0)] | None = None) -> Separated:
    """Mark what differs in any colour from a running mean of the scene by more than `threshold`, by default 25 of 255.

    The mean starts as the first frame, or the first of a new size, and moves towards each by `rate`. A difference
    counts for about `threshold` at most, so what passes leaves no trail, and what stays is slowly taken in.
    """
    threshold = 25 / 255 * white(image.dtype) if threshold is None else threshold
    with scope.full_precision():
        levels = colours_of(image).cast(FLOAT32)
        scene = scene_before(levels)
        if image.is_float:  # or one bad pixel would stay for good
            scene = (abs(scene) < math.inf).where(scene, levels)
            levels = (abs(levels) < math.inf).where(levels, scene)
        change = levels - scene
        most = threshold / (1 - rate) if rate < 1 else math.inf
        scene = scene + change.clip(-most, most) * rate
        tracer().carry({"scene": scene})
        largest = abs(change.slice(2, 0, 1))
        for channel in range(1, change.shape[2]):
            largest = largest.maximum(abs(change.slice(2, channel, channel + 1)))
        return Separated(largest > threshold, saturate(scene, image.dtype))


@replaceable
def scene_before(levels: Lazy) -> Lazy:
    earlier = tracer().earlier()
    return earlier["scene"] if earlier and earlier["scene"].shape == levels.shape else levels
