"""A region as it is dragged on the picture. A pixel's centre is at whole coordinates, and points are complex."""

import cmath
import math
from dataclasses import dataclass, replace
from typing import Any

from clflow.app.editor.core import REGION_FORMS, entry, reference_in
from clflow.app.editor.model import edits
from clflow.app.editor.model.numbers import is_number
from clflow.app.editor.model.outline import Member, Outline

_CORNERS = (-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j)
_EDGE = 0.5 + 0.5j  # a rect's numbers count from the pixels' edges
_CIRCLE_CORNERS = 120


@dataclass(frozen=True)
class Region:
    """`points` are a line's ends, a polygon's corners, or a rect's or a circle's centre. `size` is half of theirs."""

    kind: str
    points: tuple[complex, ...]
    size: complex = 0
    angle: float = 0

    @classmethod
    def drawn(cls, kind: str, start: complex, end: complex) -> "Region":
        """By one drag. A polygon starts as the rectangle."""
        if kind == "line":
            return cls(kind, (start, end))
        if kind == "circle":
            return cls(kind, (start,), abs(end - start))
        half = (end - start) / 2
        rect = cls("rect", (start + half,), complex(abs(half.real), abs(half.imag)))
        return rect if kind == "rect" else cls(kind, tuple(rect.outline))

    @property
    def _turn(self) -> complex:
        return cmath.rect(1, math.radians(self.angle))

    @property
    def outline(self) -> list[complex]:
        centre = self.points[0]
        if self.kind == "rect":
            return [centre + complex(x.real * self.size.real, x.imag * self.size.imag) * self._turn for x in _CORNERS]
        if self.kind == "circle":
            return [centre + cmath.rect(self.size.real, math.tau * n / _CIRCLE_CORNERS) for n in range(_CIRCLE_CORNERS)]
        return list(self.points)

    def handles(self, reach: float) -> list[complex]:
        """A rect's last, `reach` above it, turns it. A polygon's second half add a corner."""
        if self.kind == "rect":
            return [*self.outline, self.points[0] - 1j * (self.size.imag + reach) * self._turn]
        if self.kind == "circle":
            return [self.points[0] + self.size.real * way for way in (1, 1j, -1, -1j)]
        sides = zip(self.points, (*self.points[1:], self.points[0]), strict=True) if self.kind == "polygon" else ()
        return [*self.points, *((start + end) / 2 for start, end in sides)]

    def pulled(self, handle: int, to: complex) -> "Region":
        centre, count = self.points[0], len(self.points)
        if self.kind == "circle":
            return replace(self, size=abs(to - centre))
        if self.kind != "rect":
            first, rest = (handle, handle + 1) if handle < count else (handle - count + 1,) * 2
            return replace(self, points=(*self.points[:first], to, *self.points[rest:]))
        if handle == len(_CORNERS):
            return replace(self, angle=round(math.degrees(cmath.phase((to - centre) * 1j))))
        fixed = self.outline[(handle + 2) % 4]
        half = (to - fixed) / 2 / self._turn
        return replace(self, points=((fixed + to) / 2,), size=complex(abs(half.real), abs(half.imag)))

    def without_corner(self, handle: int) -> "Region":
        can = self.kind == "polygon" and len(self.points) > 3
        return replace(self, points=self.points[:handle] + self.points[handle + 1 :]) if can else self

    def shifted(self, step: complex) -> "Region":
        return replace(self, points=tuple(point + step for point in self.points))

    def numbers(self, digits: int = 0) -> list[Any]:
        """As the file has them."""

        def pair(point: complex) -> list[float]:
            return [int(x) if x == int(x) else x for x in (round(point.real, digits), round(point.imag, digits))]

        if self.kind == "rect":
            return pair(self.points[0] + _EDGE - self.size) + [max(1, each) for each in pair(2 * self.size)]
        if self.kind == "circle":
            return [*pair(self.points[0]), max(1, pair(self.size)[0])]
        pairs = list(map(pair, self.points))
        return pairs if self.kind == "polygon" else pairs[0] + pairs[1]


def _stored(outline: Outline, member: Member) -> tuple[str, Any, str | None]:
    """Its kind, its numbers, and the input whose default those are."""
    given = member.given("region")
    kinds = [key for key in given if key.lower() != "angle"] if isinstance(given, dict) else []
    if len(kinds) != 1:
        return "", None, None
    source = reference_in(given[kinds[0]])
    if source and not source.port and source.name in outline.inputs:
        return kinds[0].lower(), entry(outline.inputs[source.name], "default"), source.name
    return kinds[0].lower(), given[kinds[0]], None


def region_of(outline: Outline, member: Member) -> Region | None:
    """None unless it is plain numbers."""
    kind, numbers, _ = _stored(outline, member)
    angle = entry(member.given("region"), "angle") or 0
    if not isinstance(numbers, list) or not is_number(angle):
        return None
    if kind == "polygon":
        fits = all(isinstance(x, list) and len(x) == 2 and all(map(is_number, x)) for x in numbers)
        return Region(kind, tuple(complex(*x) for x in numbers)) if fits and len(numbers) >= 3 else None
    if kind not in REGION_FORMS or len(numbers) != len(REGION_FORMS[kind]) or not all(map(is_number, numbers)):
        return None
    first, rest = complex(*numbers[:2]), complex(*numbers[2:])
    if kind == "rect":
        return Region(kind, (first - _EDGE + rest / 2,), rest / 2, angle)
    return Region(kind, (first, rest)) if kind == "line" else Region(kind, (first,), rest)


def write_region(section: edits.Section, outline: Outline, member: Member, region: Region, digits: int) -> None:
    kind, before, owner = _stored(outline, member)
    numbers = region.numbers(digits)
    if owner and kind == region.kind and isinstance(before, list) and len(before) == len(numbers):
        edits.set_value(section, owner, ("default",), numbers)
    else:
        owner = None
    value = {region.kind: f"${owner}" if owner else numbers} | ({"angle": region.angle} if region.angle else {})
    edits.set_value(section, member.name, ("with", "region"), value)
