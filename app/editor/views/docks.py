"""The window's panels, which dock, float and hide, and the buttons for them in the status bar."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QPushButton, QTabWidget, QWidget

from clflow.app.editor.views.widgets import button

Area = Qt.DockWidgetArea

_AREAS = {
    "Ops": Area.LeftDockWidgetArea,
    "Viewer": Area.RightDockWidgetArea,
    "Properties": Area.RightDockWidgetArea,
    "Items": Area.BottomDockWidgetArea,
    "Details": Area.BottomDockWidgetArea,
}
_WIDTHS = {"Ops": 176, "Properties": 222}
_HEIGHTS = {"Items": 124, "Details": 190}


class Docks:
    """The `details` share one panel, in which the status bar's buttons choose."""

    def __init__(
        self, window: QMainWindow, middle: QWidget, panels: Mapping[str, QWidget], details: Mapping[str, QWidget]
    ):
        self._window = window
        self._middle = middle
        window.setCentralWidget(middle)
        self._before_maximised: QByteArray | None = None
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().hide()
        for title, panel in details.items():
            self.tabs.addTab(panel, title)
        self.docks: dict[str, QDockWidget] = {}
        for title, panel in {**panels, "Details": self.tabs}.items():
            dock = self.docks[title] = QDockWidget(title, window)
            dock.setObjectName(title)
            dock.setWidget(panel)
            dock.setFeatures(dock.features() & ~QDockWidget.DockWidgetFeature.DockWidgetClosable)
            if _AREAS[title] == Area.BottomDockWidgetArea:
                dock.setFeatures(dock.features() | QDockWidget.DockWidgetFeature.DockWidgetVerticalTitleBar)
            dock.visibilityChanged.connect(self._show_state)
        self.buttons: dict[str, QPushButton] = {}
        for title in ("Ops", "Properties", *details):
            made = self.buttons[title] = button(title, partial(self.toggle, title))
            made.setCheckable(True)
            made.setObjectName("flat")
            window.statusBar().addWidget(made)
        window.setDockNestingEnabled(True)

    def arrange(self) -> None:
        """As at first: the viewer beside the canvas, and as wide."""
        window, docks = self._window, self.docks
        self._before_maximised = None
        self._middle.show()
        for title, dock in docks.items():
            dock.setFloating(False)
            window.addDockWidget(_AREAS[title], dock)
            dock.show()
        window.splitDockWidget(docks["Viewer"], docks["Properties"], Qt.Orientation.Horizontal)
        window.splitDockWidget(docks["Details"], docks["Items"], Qt.Orientation.Vertical)
        widths = _WIDTHS | {"Viewer": (window.width() - sum(_WIDTHS.values())) // 2}
        window.resizeDocks([docks[x] for x in widths], list(widths.values()), Qt.Orientation.Horizontal)
        docks["Details"].hide()
        docks["Items"].hide()

    def state(self) -> QByteArray:
        return self._before_maximised or self._window.saveState()

    def _is_shown(self, title: str) -> bool:
        if title in self.docks:
            return not self.docks[title].isHidden()
        return self._is_shown("Details") and self.tabs.tabText(self.tabs.currentIndex()) == title

    def _show_state(self) -> None:
        for title, each in self.buttons.items():
            each.setChecked(self._is_shown(title))

    def show(self, title: str, shown: bool = True) -> None:
        """A panel, or one of the details."""
        name = title if title in self.docks else "Details"
        dock = self.docks[name]
        if name != title:
            self.tabs.setCurrentIndex(next(n for n in range(self.tabs.count()) if self.tabs.tabText(n) == title))
        if dock.isHidden() == shown:
            dock.setVisible(shown)
            bottom = [x for x in _HEIGHTS if self._is_shown(x) and not self.docks[x].isFloating()]
            if name in _HEIGHTS and bottom:
                self._window.resizeDocks(
                    [self.docks[x] for x in bottom], [_HEIGHTS[x] for x in bottom], Qt.Orientation.Vertical
                )
        self._show_state()

    def toggle(self, title: str) -> None:
        self.show(title, not self._is_shown(title))

    def maximise_viewer(self) -> None:
        """Or put all back. The items stay, for playing."""
        window, viewer = self._window, self.docks["Viewer"]
        if viewer.isFloating():
            viewer.setWindowState(viewer.windowState() ^ Qt.WindowState.WindowMaximized)
        elif before := self._before_maximised:
            self._before_maximised = None
            self._middle.show()
            window.restoreState(before)
        else:
            self._before_maximised = window.saveState()
            for widget in (self._middle, *(self.docks[x] for x in ("Ops", "Properties", "Details"))):
                widget.hide()

    def pop_out_viewer(self) -> None:
        """Or dock it again."""
        viewer = self.docks["Viewer"]
        if self._before_maximised:
            self.maximise_viewer()
        viewer.setFloating(not viewer.isFloating())
        if viewer.isFloating():
            viewer.resize(self._window.size() * 0.7)
