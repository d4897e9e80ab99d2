"""A tensor as a line, and the levels along a line of the picture."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg

from clflow.app.editor.engine.answers import Excerpt
from clflow.app.editor.views.theme import Theme, font
from clflow.app.editor.views.viewer.rasters import Array

_MOST_SAMPLES = 1000
_MOST_ACROSS = 15


def profile_of(picture: Array, start: complex, end: complex, band: float) -> tuple[Array, Array]:
    """Distances from `start`, and each channel's level there, averaged over `band` pixels to each side."""
    picture = np.atleast_3d(picture)
    along = np.linspace(0, 1, int(min(_MOST_SAMPLES, 2 * abs(end - start) + 2)))
    aside = np.linspace(-1, 1, int(min(_MOST_ACROSS, 2 * band + 1))) * max(0, band - 0.5)
    points = start + (along[:, None] + 1j * aside / max(1e-6, abs(end - start))) * (end - start)
    y, x = points.imag.clip(0, picture.shape[0] - 1), points.real.clip(0, picture.shape[1] - 1)
    total = sum(
        (np.maximum(0, 1 - abs(y - row)) * np.maximum(0, 1 - abs(x - column)))[..., None]
        * picture[np.minimum(row, picture.shape[0] - 1), np.minimum(column, picture.shape[1] - 1)]
        for row in (y.astype(int), y.astype(int) + 1)
        for column in (x.astype(int), x.astype(int) + 1)
    )
    return along * abs(end - start), np.mean(total, 1)


class Plot(pg.PlotWidget):  # type: ignore[misc]
    """Its curves are kept and given new data, which is several times quicker than making them again."""

    def __init__(self) -> None:
        super().__init__(background=None, enableMenu=False)
        self.hideButtons()
        self._theme: Theme | None = None
        self.curves = [pg.PlotCurveItem(connect="finite") for _ in range(3)]
        self._marks = pg.PlotCurveItem(connect="pairs")
        self._dots = pg.ScatterPlotItem(size=5, pen=None)
        for item in (*self.curves, self._marks, self._dots):
            self.addItem(item)
        self.setMinimumHeight(60)

    def line(self, excerpt: Excerpt, theme: Theme) -> None:
        self.draw(np.arange(excerpt.array.size) * excerpt.step, excerpt.array.reshape(-1, 1), (), theme)
        if excerpt.array.size < 50:
            self._dots.setData(np.arange(excerpt.array.size), excerpt.array.ravel(), brush=theme.hues[2])

    def draw(self, places: Array, levels: Array, marks: Sequence[float], theme: Theme) -> None:
        if theme is not self._theme:
            self._theme = theme
            self.setBackground(theme.canvas)
            for side in ("left", "bottom"):
                self.getAxis(side).setTextPen(theme.muted)
                self.getAxis(side).setTickFont(font(10))
        colours = (theme.error, theme.good, theme.hues[2]) if levels.shape[1] >= 3 else (theme.hues[2],)
        for channel, curve in enumerate(self.curves):
            curve.setVisible(channel < len(colours))
            if channel < len(colours):
                curve.setData(places, levels[:, channel], pen=colours[channel], connect="finite")
        finite = levels[np.isfinite(levels)]
        ends = np.tile([finite.min(), finite.max()] if finite.size else [0, 1], len(marks))
        self._marks.setData(np.repeat(marks, 2), ends, pen=theme.good, connect="pairs")
        self._dots.clear()
        self.enableAutoRange()
