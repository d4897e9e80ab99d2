"""The geometry of regions. A pixel's centre is at whole coordinates."""

import math
from dataclasses import dataclass
from typing import Any

from clflow.ops.declare.binding import as_tensor
from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Image, Region, Table
from clflow.ops.declare.regions import FORMS
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import compacted, numbers, only_row
from clflow.ops.errors import OpError
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import stack, take
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange, constant, full
from clflow.ops.primitives.reduction import reduce

_CIRCLE_CORNERS = 180
_ON_EDGE = 1e-4  # pixels, which absorb the rounding of a sine


@dataclass(frozen=True)
class Shapes:
    """Regions of one kind, with a row for each in `table`. A polygon's one column is `corners`.

    The methods that take points give a new last axis, for the rows.
    """

    kind: str
    table: Table

    @classmethod
    def of(cls, region: Region) -> "Shapes":
        """From a literal, or from all the rows of a table. Their count is read back."""
        return _of_table(compacted(region)) if isinstance(region, Table) else _of_literal(region)

    @classmethod
    def one(cls, region: Region, *kinds: str) -> tuple["Shapes", Lazy]:
        """From a literal, or a table of one row at most, and whether there is one. It must be of the `kinds`."""
        if isinstance(region, Table):
            row, exists = only_row(region, "region")
            shapes = _of_table(row)
        else:
            shapes, exists = _of_literal(region), constant(True)
        if kinds and shapes.kind not in kinds:
            raise OpError(f"region: expected a {' or a '.join(kinds)}, not a {shapes.kind}", "region")
        return shapes, exists

    def numbers(self) -> list[Lazy]:
        """In the order of its literal."""
        return [numbers(self.table, name, "region") for name in FORMS[self.kind]]

    def outline(self) -> tuple[Lazy, Lazy]:
        """The x and the y of each one's corners, as rows × corners. A rect's lie on its outer edges."""
        if self.kind == "polygon":
            corners: Lazy = self.table.columns["corners"]
            return corners.at(2, 0), corners.at(2, 1)
        if self.kind == "line":
            x0, y0, x1, y1 = self.numbers()
            return stack([x0, x1], 1), stack([y0, y1], 1)
        if self.kind == "circle":
            x, y, radius = (each.along(0, 2) for each in self.numbers())
            turn = arange(_CIRCLE_CORNERS).cast(FLOAT32) * (2 * math.pi / _CIRCLE_CORNERS)
            return x + radius * turn.apply("cos"), y + radius * turn.apply("sin")
        box = Boxes.of(self.table, "region")
        cosine, sine = (each.along(0, 2) for each in box.direction())
        across = box.width.along(0, 2) * constant([-0.5, 0.5, 0.5, -0.5], FLOAT32)
        down = box.height.along(0, 2) * constant([-0.5, -0.5, 0.5, 0.5], FLOAT32)
        x, y = box.x.along(0, 2) - 0.5, box.y.along(0, 2) - 0.5
        return x + across * cosine - down * sine, y + across * sine + down * cosine

    def contains(self, x: Lazy, y: Lazy) -> Lazy:
        """As scikit-image draws them: a polygon has its edges, and a circle does not. A line is one pixel thick."""
        x, y = x.along(0, x.rank + 1), y.along(0, y.rank + 1)
        if self.kind == "circle":
            centre_x, centre_y, radius = self.numbers()
            return (x - centre_x) * (x - centre_x) + (y - centre_y) * (y - centre_y) < radius * radius
        if self.kind == "line":
            x0, y0, x1, y1 = self.numbers()
            is_level = abs(x1 - x0) >= abs(y1 - y0)
            return is_level.where(_on_line(x, y, x0, y0, x1, y1), _on_line(y, x, y0, x0, y1, x1))
        if self.kind == "rect":
            box = Boxes.of(self.table, "region")
            cosine, sine = box.direction()
            x, y = x + 0.5 - box.x, y + 0.5 - box.y
            return _within(x * cosine + y * sine, box.width) & _within(y * cosine - x * sine, box.height)
        x0, y0, x1, y1 = self._edges(x, y)
        side = x0 * y1 - x1 * y0
        on_edge = side.equal(0) & (x0 * x1 + y0 * y1 <= 0)
        crosses = ((y0 > 0) ^ (y1 > 0)) & ((side > 0) ^ (y0 > 0))
        # The lowest bit counts the edges on the point's right, and the high ones those that it lies on.
        total = reduce(on_edge.where(1 << 16, crosses.cast(INT32)), "add", [-1], keep=False)
        return (total & ~0xFFFE) > 0

    def clearance(self, x: Lazy, y: Lazy) -> Lazy:
        """The distance to the outline."""
        x0, y0, x1, y1 = self._edges(x.along(0, x.rank + 1), y.along(0, y.rank + 1))
        across, down = x1 - x0, y1 - y0
        share = (-(x0 * across + y0 * down) / (across * across + down * down).maximum(1e-12)).clip(0, 1)
        return reduce((x0 + share * across).apply("hypot", y0 + share * down), "minimum", [-1], keep=False)

    def _edges(self, x: Lazy, y: Lazy) -> tuple[Lazy, Lazy, Lazy, Lazy]:
        """Both ends of each edge, as seen from the points."""
        xs, ys = self.outline()
        following = (arange(xs.shape[1]) + 1).apply("fmod", xs.shape[1])
        next_xs, next_ys = (take(each, 1, following).contiguous() for each in (xs, ys))
        x, y = x.along(0, x.rank + 1), y.along(0, y.rank + 1)
        return xs - x, ys - y, next_xs - x, next_ys - y


def _within(offset: Lazy, length: Lazy) -> Lazy:
    return (offset + _ON_EDGE >= -length / 2) & (offset + _ON_EDGE < length / 2)


def _on_line(x: Lazy, y: Lazy, x0: Lazy, y0: Lazy, x1: Lazy, y1: Lazy) -> Lazy:
    """For a line that is nearer to level than to upright."""
    height = y0 + x1.equal(x0).where(0, (x - x0) * (y1 - y0) / (x1 - x0))
    return _within(x - (x0 + x1) / 2, abs(x1 - x0) + 1) & _within(y - height, y.like(1))


def _tensor(given: Any) -> Lazy:
    if not isinstance(given, list):
        return given.cast(FLOAT32) if isinstance(given, Lazy) else constant(given, FLOAT32)
    if not _has_tensor(given):
        return as_tensor(given, FLOAT32)
    parts = list(map(_tensor, given))
    return stack([each.reshape(() if each.size == 1 else [each.size]) for each in parts], 0)


def _has_tensor(given: Any) -> bool:
    return any(map(_has_tensor, given)) if isinstance(given, list) else isinstance(given, Lazy)


def _of_literal(region: dict[str, Any]) -> Shapes:
    kind = next(iter(region))
    values = _tensor(region[kind])
    if kind == "polygon":
        return Shapes(kind, Table({"corners": values.along(1, 3)}))
    values = values.reshape([values.size])
    columns = {name: values.slice(0, place, place + 1) for place, name in enumerate(FORMS[kind])}
    if "angle" in region:
        columns["angle"] = _tensor(region["angle"]).reshape([1])
    return Shapes(kind, Table(columns))


def _of_table(table: Table) -> Shapes:
    names = {name.lower() for name in table.columns}
    for kind in ("circle", "line", "rect"):
        if names.issuperset(FORMS[kind]):
            return Shapes(kind, table)
    wanted = "; ".join(", ".join(columns) for columns in FORMS.values())
    raise OpError(f"region: a table is one only with the columns of a rect, a circle or a line: {wanted}", "region")


@op("image.Region", output="mask")
def region_mask(like: Image, region: Region) -> Lazy:
    """Make a mask of the size of `like`, marking the pixels whose centres lie in a region, or in any row of a table."""
    height, width, _ = like.shape
    with scope.full_precision():
        shapes = Shapes.of(region)
        if next(iter(shapes.table.columns.values())).shape[0] == 0:
            return full((height, width, 1), False, bool)
        x, y = arange(width).cast(FLOAT32).along(1, 2), arange(height).cast(FLOAT32).along(0, 2)
        return reduce(shapes.contains(x, y), "maximum", [2])
