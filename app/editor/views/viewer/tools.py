"""What the mouse does on the picture: drag a region's handles, draw one, pick a template, or measure."""

import cmath
import math
from collections.abc import Callable

from PySide6.QtCore import QObject, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from clflow.app.editor.model.numbers import Setting, is_number
from clflow.app.editor.model.outline import Member
from clflow.app.editor.model.regions import Region, region_of, write_region
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewer.picture import REACH, Picture
from clflow.app.editor.views.viewer.shapes import tag

RULER, TEMPLATE = "ruler", "template"

_BLUE, _YELLOW = "#57b0ff", "#ffd84d"
_FINE_ZOOM = 4  # from which a region is placed to a tenth of a pixel
_TURN_HANDLE = 22  # screen pixels from a rect


class Tools(QObject):
    """`drawing` is what the next drag makes: a kind of region, a ruler or a template. `node` has the region."""

    changed = Signal()
    template_picked = Signal(object)

    def __init__(self, session: Session, picture: Picture):
        super().__init__()
        self._session, self._picture = session, picture
        self.node: str | None = None
        self.drawing: str | None = None
        self.ruler: Region | None = None
        self._dragged: Region | None = None
        self._follow: Callable[[complex], Region] | None = None
        self._gesture: object = None

    @property
    def _member(self) -> Member | None:
        return self._session.outline.members.get(self.node or "")

    @property
    def region(self) -> Region | None:
        if self._dragged and self.drawing not in (RULER, TEMPLATE):
            return self._dragged
        shown = self._member and "Region" in self._picture.layers
        return region_of(self._session.outline, self._member) if shown and self._member else None

    @property
    def band(self) -> float:
        """How far to each side of its region the op looks."""
        member = self._member
        port = next((x for x in member.ports if x.name in ("thickness", "reach")), None) if member else None
        if member is None or port is None or member.op_name == "vision.Draw":
            return 0
        value = Setting.of(self._session.outline, member, port.name).value
        return float(value if is_number(value) else port.default) / (2 if port.name == "thickness" else 1)

    @property
    def tick(self) -> complex:
        region = self.region
        if region is None or region.kind != "line":
            return 0
        return cmath.rect(self.band + 7 / self._picture.zoom, cmath.phase(region.points[1] - region.points[0])) * 1j

    def draw(self, kind: str | None) -> None:
        self.drawing = kind
        self.ruler = self.ruler if kind == RULER else None
        self.changed.emit()
        self._picture.update()

    def _handle_at(self, region: Region, point: complex) -> int | None:
        distances = [abs(each - point) for each in region.handles(_TURN_HANDLE / self._picture.zoom)]
        return distances.index(min(distances)) if min(distances) * self._picture.zoom <= REACH else None

    def _holds(self, region: Region, point: complex) -> bool:
        if region.kind != "line":
            return self._polygon(region).containsPoint(self._picture.to_screen(point), Qt.FillRule.OddEvenFill)
        start, end = region.points
        along = (point - start) / (end - start) if end != start else 2 + 0j
        return 0 <= along.real <= 1 and abs(along.imag * abs(end - start)) <= max(self.band, REACH / self._picture.zoom)

    def cursor(self, point: complex) -> Qt.CursorShape:
        region = self.region
        if self.drawing or (region and self._handle_at(region, point) is not None):
            return Qt.CursorShape.CrossCursor
        return Qt.CursorShape.SizeAllCursor if region and self._holds(region, point) else Qt.CursorShape.ArrowCursor

    def press(self, point: complex, *, twice: bool = False) -> bool:
        """Whether it takes the mouse. A double click removes a polygon's corner."""
        region = self.region
        handle = self._handle_at(region, point) if region else None
        self._gesture = object()
        self._follow = None
        if twice:
            if region and handle is not None:
                self._write(region.without_corner(handle))
            return handle is not None
        if self.drawing:
            kind = {RULER: "line", TEMPLATE: "rect"}.get(self.drawing, self.drawing)
            self._follow = lambda to: Region.drawn(kind, point, to)
        elif region and handle is not None:
            self._follow = lambda to: region.pulled(handle, to)
        elif region and self._holds(region, point):
            self._follow = lambda to: region.shifted(to - point)
        return self._follow is not None

    def drag(self, point: complex) -> None:
        assert self._follow is not None
        self._dragged = self._follow(point)
        if self.drawing == RULER:
            self.ruler = self._dragged
        elif self.drawing != TEMPLATE:
            self._write(self._dragged)
        self.changed.emit()

    def release(self) -> None:
        dragged, self._dragged = self._dragged, None
        if dragged and self.drawing == TEMPLATE:
            self.template_picked.emit(dragged)
        if dragged and self.drawing != RULER:
            self.draw(None)

    def _write(self, region: Region) -> None:
        outline, member = self._session.outline, self._member
        digits = 1 if self._picture.zoom >= _FINE_ZOOM else 0
        if member:
            self._session.edit("Set region", lambda x: write_region(x, outline, member, region, digits), self._gesture)

    def _polygon(self, region: Region) -> QPolygonF:
        return QPolygonF(list(map(self._picture.to_screen, region.outline)))

    def paint(self, painter: QPainter) -> None:
        if region := self.region:
            self._paint_outline(painter, region, _BLUE, self.band)
            handles = region.handles(_TURN_HANDLE / self._picture.zoom)
            painter.setPen(QPen(QColor("#10406b"), 1))
            painter.setBrush(QColor("white"))
            for number, handle in enumerate(map(self._picture.to_screen, handles)):
                if number >= {"polygon": len(region.points), "rect": 4}.get(region.kind, 4):
                    painter.drawEllipse(handle, 3.5, 3.5)
                else:
                    painter.drawRect(round(handle.x()) - 4, round(handle.y()) - 4, 8, 8)
        if self.drawing == TEMPLATE and self._dragged:
            self._paint_outline(painter, self._dragged, _YELLOW, 0)
        if self.ruler:
            self._paint_outline(painter, self.ruler, _YELLOW, 0)
            step = self.ruler.points[1] - self.ruler.points[0]
            text = f"{abs(step):.2f} px, {math.degrees(cmath.phase(step)):.1f}°"
            tag(painter, self._picture.to_screen(self.ruler.points[1]) + QPointF(10, 6), text, _YELLOW, 12)

    def _paint_outline(self, painter: QPainter, region: Region, colour: str, band: float) -> None:
        polygon = self._polygon(region)
        wash = QColor(colour)
        wash.setAlpha(60)
        pens = [QPen(wash, 2 * band * self._picture.zoom, c=Qt.PenCapStyle.FlatCap)] if band else []
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for pen in (*pens, QPen(QColor(0, 0, 0, 130), 3), QPen(QColor(colour), 1.5)):
            painter.setPen(pen)
            if region.kind == "line":
                painter.drawPolyline(polygon)
            else:
                painter.drawPolygon(polygon)
