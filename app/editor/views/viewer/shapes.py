"""A table's rows as vectors over the picture: boxes, lines, circles, points, tracks and a caliper's edges."""

import cmath
import math
from collections.abc import Callable, Collection, Mapping

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen, QPolygonF

from clflow.app.editor.engine.forms import number_text
from clflow.app.editor.engine.miniatures import Array, label_colours
from clflow.app.editor.model.regions import Region
from clflow.app.editor.views.theme import font

Place = Callable[[complex], QPointF]  # from the picture to the screen

FOUND = "#3ddc84"

_MOST_DRAWN = 1500
_MOST_NAMED = 80
_NAMING = ("id", "text", "name", "class", "score")


def tag(painter: QPainter, corner: QPointF, text: str, colour: QColor | str = "white", pixels: int = 11) -> QRectF:
    """On a dark ground, which reads on any picture. It is moved into view."""
    style = font(pixels, bold=pixels > 11)
    room = painter.window()
    text = QFontMetricsF(style).elidedText(text, Qt.TextElideMode.ElideRight, room.width() - 20)
    box = QRectF(corner.x(), corner.y(), QFontMetricsF(style).horizontalAdvance(text) + 10, pixels + 7)
    box.moveTo(max(0, min(box.x(), room.width() - box.width())), max(0, min(box.y(), room.height() - box.height())))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(0, 0, 0, 185))
    painter.drawRoundedRect(box, 3, 3)
    painter.setFont(style)
    painter.setPen(QColor(colour))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextSingleLine, text)
    return box


class Shapes:
    """`centres` and `sizes` are complex, and a size is half of a row's extent."""

    def __init__(self, columns: Mapping[str, Array]):
        self.columns = columns
        numeric = {name for name, column in columns.items() if column.dtype.kind in "iuf"}

        def pair(x: str, y: str) -> Array:
            return np.asarray(columns[x].astype(float) + 1j * columns[y].astype(float))

        self.kind = ""
        self.centres = self.sizes = np.empty(0, complex)
        if {"left", "top", "width", "height"} <= numeric:
            self.kind, self.sizes = "rect", pair("width", "height") / 2
            self.centres = pair("left", "top") + self.sizes - (0.5 + 0.5j)
        elif {"x0", "y0", "x1", "y1"} <= numeric:
            self.kind, self.sizes = "line", (pair("x1", "y1") - pair("x0", "y0")) / 2
            self.centres = pair("x0", "y0") + self.sizes
        elif {"x", "y"} <= numeric:
            self.kind = "circle" if "radius" in numeric else "edge" if "position" in numeric else "point"
            self.centres = pair("x", "y")
            self.sizes = pair("radius", "radius") if self.kind == "circle" else np.zeros_like(self.centres)
        self._angles = columns["angle"] if "angle" in numeric else np.zeros(len(self.centres))
        self._hues = next((columns[name] for name in ("id", "label", "class") if name in numeric), None)

    def row_at(self, point: complex, reach: float) -> int | None:
        """The smallest that holds the point."""
        step = (point - self.centres) * np.exp(-1j * np.radians(self._angles * (self.kind == "rect")))
        near = (abs(step.real) <= abs(self.sizes.real) + reach) & (abs(step.imag) <= abs(self.sizes.imag) + reach)
        rows = np.flatnonzero(near)
        return int(rows[(abs(self.sizes) + abs(step) / 1000)[rows].argmin()]) if rows.size else None

    def _colour(self, hue: object) -> QColor:
        return QColor(
            *label_colours(np.nan_to_num(np.array([hue])).astype(np.int64) + ("class" in self.columns))[0].tolist()
        )

    def paint(
        self, painter: QPainter, place: Place, area: QRectF, layers: Collection[str], chosen: int | None, tick: complex
    ) -> None:
        """`tick` is half of the stroke that marks a caliper's edge."""
        if "Tracks" in layers and "trails" in self.columns:
            self._paint_trails(painter, place)
        reach = abs(self.sizes) + abs(tick)
        step = self.centres - complex(area.center().x(), area.center().y())
        rows = np.flatnonzero(
            (abs(step.real) <= area.width() / 2 + reach) & (abs(step.imag) <= area.height() / 2 + reach)
        )
        drawn = rows[:_MOST_DRAWN].tolist() if "Shapes" in layers else []
        for row in drawn:
            colour = QColor(FOUND) if self._hues is None else self._colour(self._hues[row])
            painter.setPen(QPen(colour, 2 if len(drawn) < _MOST_NAMED else 1))
            corner = self._paint_row(painter, place, row, tick)
            if "Names" in layers and len(drawn) < _MOST_NAMED and (name := self._name(row)):
                tag(painter, corner - QPointF(1, 19), name, colour.lighter(130))
        if chosen is not None and chosen in rows:
            for pen in (QPen(QColor("black"), 4), QPen(QColor("white"), 2)):
                painter.setPen(pen)
                self._paint_row(painter, place, chosen, tick)
        if len(rows) > len(drawn) > 0:
            tag(painter, QPointF(1e6, 4), f"{len(drawn):,} of {len(rows):,} drawn: zoom in")

    def _name(self, row: int) -> str:
        return " ".join(number_text(self.columns[name][row])[:40] for name in _NAMING if name in self.columns)

    def _paint_row(self, painter: QPainter, place: Place, row: int, tick: complex) -> QPointF:
        """Returns its top left."""
        centre, size = complex(self.centres[row]), complex(self.sizes[row])
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if self.kind in ("line", "edge"):
            half = size if self.kind == "line" else tick
            painter.drawLine(place(centre - half), place(centre + half))
        elif self.kind == "point":
            painter.drawEllipse(place(centre), 3.5, 3.5)
        else:
            angle = float(self._angles[row])
            outline = QPolygonF(
                list(map(place, Region(self.kind, (centre,), size, angle if math.isfinite(angle) else 0).outline))
            )
            painter.drawPolygon(outline)
            for x, y, *rest in self.columns["points"][row].tolist() if _has_points(self.columns) else ():
                if cmath.isfinite(x + y) and (not rest or rest[0] >= 0.5):
                    painter.drawEllipse(place(complex(x - 0.5, y - 0.5)), 2, 2)
            return outline.boundingRect().topLeft()
        return place(centre)

    def _paint_trails(self, painter: QPainter, place: Place) -> None:
        trails = self.columns["trails"]
        for number in np.unique(self.columns["id"])[:_MOST_NAMED]:
            painter.setPen(QPen(self._colour(number), 1.5))
            painter.drawPolyline(
                [place(complex(x - 0.5, y - 0.5)) for _, x, y in trails[trails[:, 0] == number].tolist()]
            )


def _has_points(columns: Mapping[str, Array]) -> bool:
    points = columns.get("points")
    return points is not None and points.ndim == 3 and points.shape[2] in (2, 3) and points.dtype.kind == "f"
