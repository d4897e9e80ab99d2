"""Pan and zoom over a picture. Its points are complex, with the pixels' centres at whole ones."""

from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QWidget

MOST_ZOOM = 200


class Lens(QWidget):
    """The picture `fits` its room until it is panned or zoomed."""

    steered = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.size_in_pixels = 1 + 1j
        self.zoom, self.centre, self.fits = 1.0, 0j, True

    @property
    def area(self) -> QRectF:
        """In view, counted from the pixels' edges."""
        corner = self.to_picture(QPointF()) + (0.5 + 0.5j)
        return QRectF(corner.real, corner.imag, self.width() / self.zoom, self.height() / self.zoom)

    def to_picture(self, point: QPointF) -> complex:
        return self.centre + complex(point.x() - self.width() / 2, point.y() - self.height() / 2) / self.zoom

    def to_screen(self, point: complex) -> QPointF:
        step = (point - self.centre) * self.zoom
        return QPointF(step.real + self.width() / 2, step.imag + self.height() / 2)

    @property
    def _fitting_zoom(self) -> float:
        return min(self.width() / self.size_in_pixels.real, self.height() / self.size_in_pixels.imag)

    def fit(self) -> None:
        self.look(self.size_in_pixels / 2 - (0.5 + 0.5j), self._fitting_zoom, fits=True)

    def look(self, centre: complex, zoom: float, *, fits: bool = False) -> None:
        if (centre, zoom, fits) != (self.centre, self.zoom, self.fits):
            self.centre, self.zoom, self.fits = centre, zoom, fits
            self.steered.emit()
            self.update()

    def zoom_by(self, factor: float, about: QPointF) -> None:
        zoom = min(max(MOST_ZOOM, self._fitting_zoom), max(min(1, self._fitting_zoom / 4), self.zoom * factor))
        fixed = self.to_picture(about)
        self.look(fixed + (self.centre - fixed) * self.zoom / zoom, zoom)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.0015 ** event.angleDelta().y(), event.position())
