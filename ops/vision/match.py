"""Find a template in a picture, at any angle, from coarse to fine.

A small copy of the template is correlated at every place and angle. The best poses are then fitted on finer and finer
copies, and lastly on the pictures themselves. A pose is x, y, the angle in radians, and the score.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Image, Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.filters import gaussian_blur
from clflow.ops.image.morphology import morphology
from clflow.ops.image.pixels import gray
from clflow.ops.image.resize import resize
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import Places, bordered, gather, listed, stack, take
from clflow.ops.primitives.interpolation import linear_taps, total, weighted
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import FLOAT32, Lazy, arange, full
from clflow.ops.primitives.raw import launch
from clflow.ops.primitives.reduction import contract, mean, reduce
from clflow.ops.primitives.scan_sort import argsort, room_for
from clflow.ops.primitives.sizes.size import greater, lesser
from clflow.ops.vision.suppression import apart

_HERE = Path(__file__).parent
_COARSE_SIDE = 16  # pixels of a square template's first copy
_COARSE_DIAGONAL = 40  # and at most of a long one's
_FINER = 3  # how much finer a level may be than the one before
_ANGLES_KEPT = 8  # at each place, since a nearly symmetric part shows its true angle only when it is seen finely
_SPARE_PLACES = 14
_STEPS = 4  # at each level
_MOST_LIKENESS = 0.5  # of two matches; see `apart`


@dataclass(frozen=True)
class _Level:
    """Copies of both. `scales` are as in match_sums.cl."""

    image: Lazy
    template: Lazy
    scales: tuple[float, float, float, float]

    @classmethod
    def of(cls, image: Lazy, template: Lazy, factor: float | None) -> "_Level":
        """Smaller by a `factor`, or else as they are."""
        copies = [each if factor is None else _shrunk(each, factor) for each in (template, image)]
        a, b, c, d = (
            old.shape[axis] / new.shape[axis]
            for old, new in zip((template, image), copies, strict=True)
            for axis in (1, 0)
        )
        return cls(copies[1].at(2, 0), copies[0].at(2, 0).cast(FLOAT32), (a, b, c, d))


def _shrunk(image: Lazy, factor: float) -> Lazy:
    height, width = (greater(2, round(size / factor)) for size in image.shape[:2])
    return resize(image, width, height, antialias=True)


def _brightness(image: Lazy) -> Lazy:
    """In a type that the kernels read, with nothing that is not finite."""
    levels = gray(image)
    if levels.dtype in (np.uint8, np.uint16):
        return levels
    levels = levels.cast(FLOAT32)
    return (abs(levels) < math.inf).where(levels, 0)


@op("vision.Match", output="boxes")
def match(
    image: Image,
    template: Image,
    angle: Annotated[float, Range(0, 180)] = 0.0,
    score: Annotated[float, Range(0, 1)] = 0.7,
    count: Annotated[int, Range(1, 1000)] = 1,
) -> Table:
    """Find up to `count` copies of a template, turned by up to `angle` degrees either way, best first.

    Each is a box with the `x` and `y` of the template's centre, to a fraction of a pixel, its `angle`, and its `score`:
    the normalised correlation of their brightness, which no even change of light alters.
    """
    tall, wide, _ = template.shape
    if tall < 4 or wide < 4:
        raise OpError(f"the template is {wide} × {tall}, and needs at least 4 pixels a side", "template")
    image, template = _brightness(image), _brightness(template)
    diagonal = (tall * tall + wide * wide) ** 0.5
    factor = greater((tall * wide) ** 0.5 / _COARSE_SIDE, diagonal / _COARSE_DIAGONAL)
    between = 0
    while factor > _FINER ** (between + 1):
        between += 1
    coarse = _Level.of(image, template, factor if factor > 1 else None)
    levels = [_Level.of(image, template, factor ** (n / (between + 1))) for n in range(between, 0, -1)]
    with scope.full_precision():
        poses = _coarse_poses(coarse, diagonal / 2, math.radians(angle), 2 * count + _SPARE_PLACES)
        if factor > 1:
            poses = _fitted(poses, coarse, diagonal / 2, angle)
        for done, level in enumerate(levels):
            poses = _fitted(poses, level, diagonal / 2, angle)
            poses = _best(poses, 2 * count + (2 if done else 6), 2 if done else 4)
        poses = _fitted(poses, _Level.of(image, template, None), diagonal / 2, angle)
        x, y, turn, scores = (_best(poses, poses.shape[0], 1).at(1, 0).at(1, n) for n in range(4))
        degrees = turn * (180 / math.pi)
        degrees = degrees - 360 * ((degrees - 180) / 360).apply("ceil")
        columns = Boxes(x, y, full(x.shape, wide, FLOAT32), full(x.shape, tall, FLOAT32), degrees).columns()
        columns |= {"x": x - 0.5, "y": y - 0.5, "angle": degrees, "score": scores}
        inside = (x >= 0) & (y >= 0) & (x <= image.shape[1]) & (y <= image.shape[0])
        return apart(Table(columns, inside & (scores >= score) & (scores > 0)), _MOST_LIKENESS, count)


def _correlations(level: _Level, radius: float, angles: Lazy, widest: float) -> Lazy:
    """Height × width × angles, with the template's centre on each pixel."""
    tall, wide = level.template.shape
    scale_u, scale_v, scale_x, scale_y = level.scales
    half_width, half_height = wide * scale_u / 2, tall * scale_v / 2
    sine = math.sin(min(widest, math.pi / 2))
    across = greater(1, math.floor(lesser(radius, half_width + half_height * sine) / scale_x))
    down = greater(1, math.floor(lesser(radius, half_height + half_width * sine) / scale_y))
    x = (arange(2 * across + 1) - across).cast(FLOAT32).along(1, 3) * scale_x
    y = (arange(2 * down + 1) - down).cast(FLOAT32).along(0, 3) * scale_y
    cosines, sines = angles.apply("cos"), angles.apply("sin")
    u, v = (x * cosines + y * sines) / scale_u, (y * cosines - x * sines) / scale_v
    # Each pixel counts by how much of it the template covers.
    weights = ((wide / 2 - abs(u) + 0.25).clip(0, 1) * (tall / 2 - abs(v) + 0.25).clip(0, 1)).contiguous()
    taps = [linear_taps(v + (tall - 1) / 2), linear_taps(u + (wide - 1) / 2)]
    turned = total(weighted(level.template, [], taps, weights.shape))
    area = reduce(weights, "add", [0, 1])
    turned = (turned - reduce(turned * weights, "add", [0, 1]) / area).contiguous()
    pattern = turned * weights / reduce(turned * turned * weights, "add", [0, 1]).maximum(1e-30).apply("sqrt")

    levels = level.image.cast(FLOAT32)
    if scale_x > 1.5:  # so that a pose between the places that are tried is missed less
        levels = gaussian_blur(levels.along(0, 3), 0.6).at(2, 0)
    levels = bordered(levels - mean(levels, [0, 1]), {0: (down, down), 1: (across, across)}, "edge")

    def summed(values: Lazy, filters: Lazy) -> Lazy:
        return contract(values.windows(0, 2 * down + 1).windows(1, 2 * across + 1), filters, batch=0, depth=2)

    # Turned by half a turn, a template covers the same pixels.
    covers = angles.size // 2 if widest >= math.pi else angles.size
    sums, squares = (summed(each, weights.slice(2, 0, covers)) for each in (levels, (levels * levels).contiguous()))
    spread = squares * 1.0001 - sums * sums / area.slice(2, 0, covers)
    inverse = (spread > 0).where(1 / spread.apply("sqrt"), 0).contiguous()
    return summed(levels, pattern) * take(inverse, 2, arange(angles.size).apply("fmod", covers))


def _coarse_poses(level: _Level, radius: float, widest: float, count: int) -> Lazy:
    """Places × angles × 4: the `count` best places, each with its best angles. Those to spare repeat another's."""
    reach = radius / level.scales[2]  # a step between two angles moves the corners by a pixel or so
    if widest >= math.pi:
        turns = 2 * greater(2, math.ceil(reach * 2.6))
        angles = arange(turns).cast(FLOAT32) * (2 * math.pi / turns)
    else:
        half = greater(2, math.ceil(reach * widest / 1.2)) if widest else 0
        angles = (arange(2 * half + 1) - half).cast(FLOAT32) * (widest / greater(1, half))
    scores = _correlations(level, radius, angles, widest).contiguous()
    _, width, turns = scores.shape
    best = reduce(scores, "maximum", [2])
    places, real = room_for(best.equal(morphology(best, "dilate", size=5)) & (best > 0))
    order = argsort(real.where(take(best.reshape([best.size]), 0, places), -1), 0, descending=True)
    places = take(places, 0, take(order, 0, arange(count))).along(0, 3)
    column, row = places.apply("fmod", width), places / width

    # A part's other angles may peak a pixel away.
    near = arange(9)
    around: Places = [row + near / 3 - 1, column + near.apply("fmod", 3) - 1, 1]
    by_angle = reduce(gather(scores, around, (count, turns, 9)), "maximum", [2], keep=False)
    before, after = (take(by_angle, 1, (arange(turns) + step).apply("fmod", turns)) for step in (turns - 1, 1))
    rank = ((by_angle >= before) & (by_angle >= after)).where(by_angle, by_angle - 2)
    chosen = take(argsort(rank, 1, descending=True), 1, arange(_ANGLES_KEPT if widest else 1))
    x, y = (
        (each.at(2, 0).cast(FLOAT32) + 0.5) * scale for each, scale in zip((column, row), level.scales[2:], strict=True)
    )
    return stack([each.expand(chosen.shape) for each in (x, y, take(angles, 0, chosen), x * 0)], 2)


def _terms(level: _Level, turns: bool) -> Lazy:
    """Height × width × 8: the six of match_step.cl, each with a mean of 0, and then ones."""
    tall, wide = level.template.shape
    scale_u, scale_v = level.scales[:2]
    around = bordered(level.template, {0: (1, 1), 1: (1, 1)}, "edge")
    across = (around.slice(1, 2) - around.slice(1, 0, -2)).slice(0, 1, -1) / (2 * scale_u)
    down = (around.slice(0, 2) - around.slice(0, 0, -2)).slice(1, 1, -1) / (2 * scale_v)
    u = (arange(wide).cast(FLOAT32) - (wide - 1) / 2) * scale_u
    v = (arange(tall).cast(FLOAT32).along(0, 2) - (tall - 1) / 2) * scale_v
    term = arange(8)
    terms = full((tall, wide, 8), 1, FLOAT32)
    for place, each in enumerate((level.template, across, down, (down * u - across * v) * float(turns), u, v)):
        terms = term.equal(place).where(each.expand((tall, wide)).along(0, 3), terms)
    terms = terms.contiguous()
    means = reduce(reduce(terms, "add", [1]), "add", [0]) / (tall * wide)
    return (term < 6).where(terms - means, terms).contiguous()


def _fitted(poses: Lazy, level: _Level, radius: float, angle: float) -> Lazy:
    tall, wide = level.template.shape
    terms = _terms(level, angle > 0)
    products = reduce(reduce(terms.along(0, 4) * terms.reshape((tall, wide, 1, 8)), "add", [1]), "add", [0])
    scales = listed(level.scales, FLOAT32)
    pixel = level.scales[2]
    limits = listed([pixel, 1.5 * pixel / radius, math.inf if angle == 180 else math.radians(angle)], FLOAT32)
    count = poses.size // 4
    sampling = TemplateLaunch(_HERE / "match_sums.cl", count * tall, (*level.image.shape, tall, wide))
    for step in range(_STEPS, -1, -1):
        sums = launch(sampling, [level.image, terms, poses, scales], FLOAT32, (count, tall, 8))
        stepping = TemplateLaunch(_HERE / "match_step.cl", count, (tall, step > 0))
        poses = launch(stepping, [sums, products, poses, limits], FLOAT32, poses.shape)
    return poses


def _best(poses: Lazy, places: int, angles: int) -> Lazy:
    """The best places, each with its best angles."""
    by_angle = argsort(poses.at(2, 3), 1, descending=True).slice(1, 0, angles)
    by_place = argsort(reduce(poses.at(2, 3), "maximum", [1], keep=False), 0, descending=True).slice(0, 0, places)
    chosen = take(by_angle, 0, by_place)
    return gather(poses, [by_place.along(0, 3), chosen.along(0, 3), 2], (*chosen.shape, 4))
