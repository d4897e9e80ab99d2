"""Find edges along rays, to a fraction of a pixel, and measure a width between them."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from clflow.ops.declare.ports import Image, Range, Region, Table
from clflow.ops.declare.registry import op
from clflow.ops.image.pixels import gray, white
from clflow.ops.image.shapes import Shapes
from clflow.ops.primitives import scope
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.interpolation import linear_taps, total, weighted, whole
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange, constant
from clflow.ops.primitives.reduction import mean, reduce

Polarity = Literal["any", "rising", "falling"]
Strength = Annotated[float, Range(0)]
Smoothing = Annotated[float, Range(0.5, 20)]

_STEP = 0.5  # pixels between two samples of a ray
_USUAL_STRENGTH = 20 / 255  # of white
_OF_STRONGEST = 0.2
_LONGEST = 1 << 20


@dataclass(frozen=True)
class Rays:
    """Each starts at (x, y), goes along a unit vector, and is a row of what `edges` gives."""

    x: Lazy
    y: Lazy
    across: Lazy
    down: Lazy

    def edges(
        self, image: Lazy, samples: int, thickness: int, polarity: Polarity, strength: float | None, sigma: float
    ) -> tuple[Lazy, Lazy, Lazy]:
        """At each sample: whether an edge is there, how far along the ray exactly, and the step in brightness.

        An edge is a crest of the smoothed slope, and its place is that of the Gaussian through three samples.
        """
        radius = math.ceil(4 * sigma / _STEP)
        along = (arange(samples + 2 * radius + 2) - (radius + 1)).cast(FLOAT32).along(1, 3) * _STEP
        aside = arange(thickness).cast(FLOAT32) - (thickness - 1) / 2
        x, y, across, down = (each.along(0, 3) for each in (self.x, self.y, self.across, self.down))
        taps = [linear_taps(y + along * down + aside * across), linear_taps(x + along * across - aside * down)]
        levels = gray(image).at(2, 0).cast(FLOAT32)
        profile = mean(total(weighted(levels, [], taps, (x.size, along.size, thickness))), [2], keep=False)
        offsets = np.arange(-radius, radius + 1) * _STEP
        slope = offsets * np.exp(-0.5 * (offsets / sigma) ** 2)
        slope /= slope[offsets > 0].sum()  # so that a sharp step gives its height
        steps = reduce(profile.contiguous().windows(1, slope.size) * constant(slope, FLOAT32), "add", [2], keep=False)
        size = {"any": abs(steps), "rising": steps, "falling": -steps}[polarity]
        before, here, after = ((size > 0).where(size, 0).slice(1, start, start + samples) for start in range(3))
        least = here.like(strength or 0)
        if strength is None:
            least = (reduce(here, "maximum") * _OF_STRONGEST).maximum(_USUAL_STRENGTH * white(image.dtype))
        # A flat stretch has a slope of rounding errors.
        found = (here > before) & (here >= after) & (here >= least) & (here > 1e-5 * reduce(abs(profile), "maximum"))
        fall, rise = ((each / here).maximum(1e-3).apply("log") for each in (after, before))
        shift = (rise - fall) / (2 * (rise + fall)).minimum(-1e-12)
        return found, (arange(samples).cast(FLOAT32) + shift) * _STEP, steps.slice(1, 1, -1)


def samples_along(length: float) -> int:
    return math.ceil(length / _STEP) + 1


class Gauged(NamedTuple):
    width: Lazy
    edges: Table


@op("vision.Caliper")
def caliper(
    image: Image,
    region: Region,
    thickness: Annotated[int, Range(1, 1000)] = 5,
    polarity: Polarity = "any",
    strength: Strength | None = None,
    sigma: Smoothing = 1.0,
) -> Gauged:
    """Find the edges along a line, and the `width` from the first to the last, which is NaN with fewer than two.

    Brightness is averaged over `thickness` pixels across the line, and smoothed by `sigma` along it. An edge is a step
    of `strength` levels or more: by default 20 of 255, and a fifth of the strongest. `edges` has x, y, `position` along
    the line, and `strength`, which is negative where the brightness falls.
    """
    with scope.full_precision():
        line, exists = Shapes.one(region, "line")
        x0, y0, x1, y1 = line.numbers()
        length = (x1 - x0).apply("hypot", y1 - y0)
        rays = Rays(x0, y0, *((each / length.maximum(1e-6)) for each in (x1 - x0, y1 - y0)))
        samples = number(whole(exists.where(length, 0) / _STEP).clip(0, _LONGEST) + 8)
        found, position, step = (
            each.at(0, 0) for each in rays.edges(image, samples, thickness, polarity, strength, sigma)
        )
        found = found & exists & (position >= 0) & (position <= length)
        first = reduce(found.where(position, math.inf), "minimum", keep=False)
        last = reduce(found.where(position, -math.inf), "maximum", keep=False)
        width = (reduce(found.cast(INT32), "add", keep=False) > 1).where(last - first, math.nan)
        columns = {"x": x0 + position * rays.across, "y": y0 + position * rays.down}
        return Gauged(width, Table(columns | {"position": position, "strength": step}, found))
