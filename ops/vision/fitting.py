"""Fit a line or a circle to the edge near a rough one."""

import math
from pathlib import Path
from typing import Annotated

from clflow.ops.declare.ports import Image, Range, Region, Table
from clflow.ops.declare.registry import op
from clflow.ops.image.shapes import Shapes
from clflow.ops.onnx.reductions import arg_max
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import gather, stack
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange
from clflow.ops.primitives.raw import launch
from clflow.ops.primitives.reduction import reduce
from clflow.ops.vision.edges import Polarity, Rays, Smoothing, Strength, samples_along

Reach = Annotated[float, Range(1, 1000)]
Tolerance = Annotated[float, Range(0.01, 100)]

_HERE = Path(__file__).parent
_RAYS = 96
_LEAST_INLIERS = _RAYS // 4  # noise alone puts a tenth or so of the rays' edges near any fit
_THICKNESS = 3


def _strongest(found: Lazy, position: Lazy, step: Lazy) -> tuple[Lazy, Lazy]:
    """Whether each ray has an edge, and how far along it the strongest lies."""
    best = arg_max(found.where(abs(step), -1), axis=1, keepdims=0)
    exists = reduce(found, "maximum", [1], keep=False)
    return exists, exists.where(gather(position, [0, best], best.shape), 0)


def _fit(terms: list[Lazy], values: Lazy, exists: Lazy, tolerance: float) -> list[Lazy]:
    """See robust_fit.cl. Each of the five results has one row."""
    points = stack([each.expand([_RAYS]) for each in (*terms, values, exists.cast(FLOAT32))], 1)
    text = (("POINTS", str(_RAYS)),)
    kernel = TemplateLaunch(_HERE / "robust_fit.cl", 1, grain="coarse", text=text)
    result = launch(kernel, [points, values.like(tolerance).reshape([1])], FLOAT32, [5])
    return [result.slice(0, place, place + 1) for place in range(5)]


def _row(columns: dict[str, Lazy], residual: Lazy, inliers: Lazy, exists: Lazy) -> Table:
    return Table(columns | {"residual": residual, "inliers": inliers.cast(INT32)}, exists & (inliers >= _LEAST_INLIERS))


@op("vision.FitLine")
def fit_line(
    image: Image,
    region: Region,
    reach: Reach = 10.0,
    polarity: Polarity = "any",
    strength: Strength | None = None,
    sigma: Smoothing = 1.0,
    tolerance: Tolerance = 1.0,
) -> Table:
    """Fit a line to the edge within `reach` of a rough one: x0, y0, x1, y1, its middle x and y, and its angle.

    96 rays cross it, left to right if it is drawn downwards, and each finds its strongest edge as vision.Caliper does.
    Those within `tolerance` of the fit are its `inliers`, and `residual` is their root mean square distance. With under
    24, there is no row.
    """
    with scope.full_precision():
        line, exists = Shapes.one(region, "line")
        x0, y0, x1, y1 = line.numbers()
        length = (x1 - x0).apply("hypot", y1 - y0).maximum(1e-6)
        across, down = (y1 - y0) / length, (x0 - x1) / length
        share = (arange(_RAYS).cast(FLOAT32) + 0.5) / _RAYS
        starts = x0 + share * (x1 - x0) - reach * across, y0 + share * (y1 - y0) - reach * down
        rays = Rays(*starts, across.expand([_RAYS]), down.expand([_RAYS]))
        found, position = _strongest(
            *rays.edges(image, samples_along(2 * reach), _THICKNESS, polarity, strength, sigma)
        )
        terms = [share.like(1), share - 0.5, share.like(0)]
        middle, tilt, _, residual, inliers = _fit(terms, position - reach, found, tolerance)
        x0, y0 = x0 + (middle - tilt / 2) * across, y0 + (middle - tilt / 2) * down
        x1, y1 = x1 + (middle + tilt / 2) * across, y1 + (middle + tilt / 2) * down
        columns = {"x0": x0, "y0": y0, "x1": x1, "y1": y1, "x": (x0 + x1) / 2, "y": (y0 + y1) / 2}
        columns["angle"] = (y1 - y0).apply("arctan2", x1 - x0) * (180 / math.pi)
        return _row(columns, residual * length / length.apply("hypot", tilt), inliers, exists)


@op("vision.FitCircle")
def fit_circle(
    image: Image,
    region: Region,
    reach: Reach = 10.0,
    polarity: Polarity = "any",
    strength: Strength | None = None,
    sigma: Smoothing = 1.0,
    tolerance: Tolerance = 1.0,
) -> Table:
    """Fit a circle to the edge within `reach` of a rough one: x, y, radius and diameter.

    The rays go outwards. The rest is as in vision.FitLine, so a quarter of the circle has to show.
    """
    with scope.full_precision():
        circle, exists = Shapes.one(region, "circle")
        x, y, rough = circle.numbers()
        rough = rough.maximum(1)
        turn = arange(_RAYS).cast(FLOAT32) * (2 * math.pi / _RAYS)
        across, down = turn.apply("cos"), turn.apply("sin")
        inner = (rough - reach).maximum(0)
        rays = Rays(x + inner * across, y + inner * down, across, down)
        found, position, step = rays.edges(image, samples_along(2 * reach), _THICKNESS, polarity, strength, sigma)
        found, position = _strongest(found & (position <= rough + reach - inner), position, step)
        # With the centre at (a, b), (r² − rough²) / 2 is a x + b y + c. Over `rough`, an error in that is in pixels.
        far = inner + position
        terms = [far * across / rough, far * down / rough, far.like(1)]
        a, b, c, residual, inliers = _fit(terms, (far - rough) * (far + rough) / (2 * rough), found, tolerance)
        radius = (rough * rough + 2 * c * rough + a * a + b * b).apply("sqrt")
        columns = {"x": x + a, "y": y + b, "radius": radius, "diameter": 2 * radius}
        # A straight edge fits a vast circle.
        return _row(columns, residual * rough / radius, inliers, exists & (radius <= rough + 2 * reach))
