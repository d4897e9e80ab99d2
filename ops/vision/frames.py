"""Go between a picture and a part of it that was scaled or turned."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Image, Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import compacted, kept, numbers
from clflow.ops.errors import OpError
from clflow.ops.image.geometry import warp
from clflow.ops.onnx.reductions import arg_max
from clflow.ops.primitives import scope
from clflow.ops.primitives.evaluate import integers
from clflow.ops.primitives.indexing import listed, stack, take
from clflow.ops.primitives.interpolation import linear_taps, total, weighted, whole
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange, full
from clflow.ops.primitives.reduction import reduce

MASK_STRIDE = 4  # of a YOLO model's input, in pixels, for each value of a mask

_MOST_SIDE = 1 << 20


class Aligned(NamedTuple):
    image: Lazy
    transform: Lazy


@dataclass(frozen=True)
class Transform:
    """From a picture of `width` × `height` to another: turn back by `angle`, if it has one, then scale, then shift.

    Its coordinates are those of boxes, in which a pixel's edges are at whole numbers.
    """

    scale_x: Lazy
    scale_y: Lazy
    left: Lazy
    top: Lazy
    width: Lazy
    height: Lazy
    angle: Lazy | None = None

    @classmethod
    def of(cls, numbers: Lazy) -> "Transform":
        return cls(*(numbers.cast(FLOAT32).at(0, n) for n in range(numbers.size)))

    def forth(self, x: Lazy, y: Lazy) -> tuple[Lazy, Lazy]:
        x, y = (x, y) if self.angle is None else _turned(x, y, -self.angle)
        return x * self.scale_x + self.left, y * self.scale_y + self.top

    def back(self, x: Lazy, y: Lazy) -> tuple[Lazy, Lazy]:
        x, y = (x - self.left) / self.scale_x, (y - self.top) / self.scale_y
        return (x, y) if self.angle is None else _turned(x, y, self.angle)

    def direction_back(self, angle: Lazy) -> tuple[Lazy, Lazy]:
        """The angle on the source, and how much longer a line at that angle is there."""
        cosine, sine = _turned(angle.like(1), angle.like(0), angle)
        across, down = cosine / self.scale_x, sine / self.scale_y
        stretch = across.apply("hypot", down)
        across, down = (across, down) if self.angle is None else _turned(across, down, self.angle)
        return down.apply("arctan2", across) * (180 / math.pi), stretch


def _turned(x: Lazy, y: Lazy, angle: Lazy) -> tuple[Lazy, Lazy]:
    cosine, sine = ((angle * (math.pi / 180)).apply(each) for each in ("cos", "sin"))
    return x * cosine - y * sine, x * sine + y * cosine


@op("vision.Align")
def align(image: Image, boxes: Table, margin: Annotated[int, Range(0, 10_000)] = 0) -> Aligned:
    """Cut out the box with the best score, or else the first, upright, with `margin` more pixels on each side.

    vision.MapBack undoes `transform`. With no box, the picture is only a blank margin, in which nothing is found.
    """
    with scope.full_precision():
        marks = kept(boxes)
        exists = reduce(marks, "maximum", keep=False)
        scores = numbers(boxes, "score", "boxes") if "score" in boxes.columns else full(marks.shape, 0, FLOAT32)
        scores = (marks & (scores > -math.inf)).where(scores, marks.where(scores.like(-3e38), -math.inf))
        best = arg_max(scores, axis=0, keepdims=1) if marks.size else full([1], 0, INT32)
        found = Boxes.of(boxes)
        columns = (found.x, found.y, found.width, found.height, found.angle)
        x, y, wide, tall, angle = (exists.where(take(each, 0, best).reshape(()), 0) for each in columns)
        sides = (whole(stack([wide, tall], 0).apply("rint")).clip(0, _MOST_SIDE) + 2 * margin).maximum(2)
        width, height = integers(sides)
        turned_x, turned_y = _turned(x, y, -angle)
        shift = [width / 2 - turned_x, height / 2 - turned_y]
        transform = stack([x.like(1), x.like(1), *shift, x.like(image.shape[1]), x.like(image.shape[0]), angle], 0)
        origin = Transform.of(transform).back(x.like(0.5), x.like(0.5))
        cosine, sine = _turned(x.like(1), x.like(0), angle)
        matrix = stack([cosine, -sine, origin[0] - 0.5, sine, cosine, origin[1] - 0.5], 0).reshape((2, 3))
        upright = warp(image, matrix, width=width, height=height, inverse=True, border="edge")
        return Aligned(exists.where(upright, 0), transform)


@op("vision.MapBack", output="boxes")
def map_back(
    boxes: Table, transform: Lazy | None = None, resized: Image | None = None, image: Image | None = None
) -> Table:
    """Move boxes onto the source picture: undo a Letterbox's or an Align's `transform`, or the Resize of `image`.

    `resized` is that Resize's result. Upright boxes are cut to the picture. Points, lines and circles are moved too. A
    model's masks become bool pictures of the source's size, with an `area`, and a box whose mask is empty is dropped.
    """
    if transform is None and resized is not None and image is not None:
        (tall, wide, _), (height, width, _) = resized.shape, image.shape
        transform = listed([wide / width, tall / height, 0, 0, width, height], FLOAT32)
    elif transform is None or transform.shape not in ((6,), (7,)) or resized is not None:
        raise OpError(
            'give either the "transform" of an image.Letterbox or a vision.Align, or both "resized" and "image"'
        )
    with scope.full_precision():
        undo = Transform.of(transform)
        if has_logits(boxes):
            boxes = compacted(boxes)
        moved = _points_back(boxes, undo)
        if not moved or "left" in map(str.lower, boxes.columns):
            moved |= _boxes_back(boxes, undo)
        if not has_logits(boxes):
            return Table(boxes.columns | moved, boxes.kept)
        width, height = integers(whole(transform.cast(FLOAT32).slice(0, 4, 6)).clip(1, _MOST_SIDE))
        masks = masks_of(boxes, height, width, undo)
        area = reduce(masks.cast(INT32), "add", [1, 2], keep=False)
        return Table(boxes.columns | moved | {"mask": masks, "area": area}, area > 0)


def _boxes_back(boxes: Table, undo: Transform) -> dict[str, Lazy]:
    old = Boxes.of(boxes)
    x, y = undo.back(old.x, old.y)
    if "angle" in boxes.columns or undo.angle is not None:
        angle, stretch = undo.direction_back(old.angle)
        height = old.height / (undo.scale_x * undo.scale_y * stretch)
        return Boxes(x, y, old.width * stretch, height, angle).columns() | {"angle": angle}
    columns = {}
    for start, length, centre, side, size in (
        ("left", "width", x, old.width / undo.scale_x, undo.width),
        ("top", "height", y, old.height / undo.scale_y, undo.height),
    ):
        columns[start] = (centre - side / 2).clip(0, size)
        columns[length] = (centre + side / 2).clip(0, size) - columns[start]
    return columns


def _points_back(table: Table, undo: Transform) -> dict[str, Lazy]:
    """A pose's points are in the coordinates of boxes, and the others in those of regions."""
    numeric = {name for name, column in table.columns.items() if column.rank == 1 and not column.dtype.hasobject}
    columns: dict[str, Lazy] = {}
    for names in (("x", "y"), ("x0", "y0"), ("x1", "y1")):
        if numeric.issuperset(names):
            moved = undo.back(*(numbers(table, name, "boxes") + 0.5 for name in names))
            columns |= {name: each - 0.5 for name, each in zip(names, moved, strict=True)}
    if columns and "left" not in numeric:
        scale = (undo.scale_x * undo.scale_y).apply("sqrt")
        columns |= {name: numbers(table, name, "boxes") / scale for name in numeric & {"radius", "diameter"}}
        if "angle" in numeric:
            columns["angle"] = undo.direction_back(numbers(table, "angle", "boxes"))[0]
    if has_points(table):
        points = table.columns["points"].cast(FLOAT32)
        x, y = undo.back(points.slice(2, 0, 1), points.slice(2, 1, 2))
        part = arange(points.shape[2])
        columns["points"] = part.equal(0).where(
            x.clip(0, undo.width), part.equal(1).where(y.clip(0, undo.height), points)
        )
    return columns


def has_points(boxes: Table) -> bool:
    points = boxes.columns.get("points")
    return points is not None and points.rank == 3 and points.is_float and points.shape[2] in (2, 3)


def has_logits(boxes: Table) -> bool:
    """Whether it has masks as vision.DecodeBoxes gives them."""
    masks = boxes.columns.get("mask")
    return masks is not None and masks.rank == 3 and masks.is_float


def masks_of(boxes: Table, height: int, width: int, undo: Transform | None = None) -> Lazy:
    """Rows × height × width, on the source of the transform: where the logits are positive, within each box."""
    logits = boxes.columns["mask"].cast(FLOAT32)
    x, y = arange(width).cast(FLOAT32).along(2, 3), arange(height).cast(FLOAT32).along(1, 3)
    across, down = undo.forth(x + 0.5, y + 0.5) if undo else (x + 0.5, y + 0.5)
    taps = [linear_taps(place / MASK_STRIDE - 0.5) for place in (down, across)]
    inside = total(weighted(logits, [0], taps, (logits.shape[0], height, width))) > 0
    box = Boxes.of(boxes)
    across, down = undo.forth(x, y) if undo else (x, y)
    for place, centre, side in ((across, box.x, box.width), (down, box.y, box.height)):
        inside = inside & (place >= (centre - side / 2).along(0, 3)) & (place < (centre + side / 2).along(0, 3))
    return inside
