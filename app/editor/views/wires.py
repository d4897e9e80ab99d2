"""The paths of wires."""

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainterPath

from clflow.app.editor.model.cards import Board, Wire
from clflow.app.editor.model.edits import Position
from clflow.app.editor.model.faces import WIDTH

_SOUGHT = 1500  # how far up and down a way between the cards is looked for


def curve(start: Position, end: Position, detour: float | None = None) -> QPainterPath:
    """With a `detour`, it runs level at that height."""
    x0, y0 = start
    x1, y1 = end
    path = QPainterPath(QPointF(*start))
    if detour is None:
        bend = max(30, abs(x1 - x0) / 2)
        path.cubicTo(x0 + bend, y0, x1 - bend, y1, x1, y1)
    elif x1 > x0:
        path.cubicTo(x0 + 40, y0, x0 + 10, detour, x0 + 56, detour)
        path.lineTo(x1 - 56, detour)
        path.cubicTo(x1 - 10, detour, x1 - 40, y1, x1, y1)
    else:
        path.cubicTo(x0 + 40, y0, x0 + 40, detour, x0, detour)
        path.lineTo(x1, detour)
        path.cubicTo(x1 - 40, detour, x1 - 40, y1, x1, y1)
    return path


def route(board: Board, wire: Wire) -> QPainterPath:
    """Round the cards that it would pass behind."""
    (x0, y0), (x1, y1) = wire.ends
    left, top, right, bottom = board.bounds.T
    if x1 < x0 - 20:
        return curve((x0, y0), (x1, y1), _clear_height(board, x1, x0, (y0 + y1) / 2))
    if x1 - x0 > WIDTH:
        between = np.flatnonzero((left > x0) & (right < x1))
        heights = [
            y0 + (y1 - y0) * t * t * (3 - 2 * t) for t in ((each[between] - x0) / (x1 - x0) for each in (left, right))
        ]
        if ((np.maximum(*heights) > top[between]) & (np.minimum(*heights) < bottom[between])).any():
            return curve(
                (x0, y0), (x1, y1), _clear_height(board, x0 + 1, x1 - 1, (y0 + y1) / 2) + (x1 - x0) // 260 % 4 * 5
            )
    return curve((x0, y0), (x1, y1))


def _clear_height(board: Board, start: float, end: float, wanted: float) -> float:
    """The nearest at which no card lies between."""
    left, top, right, bottom = board.bounds.T
    between = (right > start) & (left < end) & (bottom > wanted - _SOUGHT) & (top < wanted + _SOUGHT)
    tops, bottoms = np.unique(np.stack([top[between], bottom[between]]), axis=1)
    heights = np.concatenate([tops - 28, bottoms + 10, [wanted]])
    free = heights[~((heights[:, None] > tops - 18) & (heights[:, None] < bottoms + 6)).any(1)]
    return float(free[np.abs(free - wanted).argmin()])
