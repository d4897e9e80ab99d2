"""A table, or a tensor's values, of which only the windows in view are fetched."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtWidgets import QTableView

from clflow.app.editor.engine.answers import Excerpt
from clflow.app.editor.engine.requests import TABLE_WINDOW

Index = QModelIndex | QPersistentModelIndex

_MOST_WINDOWS = 4


class _Model(QAbstractTableModel):
    missed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[int, int], Any] = {}
        self.excerpt: Excerpt | None = None

    def take(self, excerpts: Sequence[Excerpt]) -> bool:
        """Returns whether its columns are others now."""
        before, excerpt = self.excerpt, excerpts[-1]
        resized = before is None or (before.size, before.headings) != (excerpt.size, excerpt.headings)
        if resized:
            self.beginResetModel()
        self.excerpt = excerpt
        self._windows = {each.request.window: each.array for each in excerpts}
        if resized:
            self.endResetModel()
        else:
            self.dataChanged.emit(self.index(0, 0), self.index(excerpt.size[0] - 1, excerpt.size[1] - 1))
        return before is None or before.headings != excerpt.headings

    def rowCount(self, parent: Index | None = None) -> int:
        return self.excerpt.size[0] if self.excerpt else 0

    def columnCount(self, parent: Index | None = None) -> int:
        return self.excerpt.size[1] if self.excerpt else 0

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        row, column = index.row() % TABLE_WINDOW[0], index.column() % TABLE_WINDOW[1]
        window = (index.row() - row, index.column() - column)
        if window in self._windows:
            cells = self._windows[window]
            return str(cells[row, column]) if row < cells.shape[0] and column < cells.shape[1] else ""
        self.missed.emit(window)
        return "…"

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole or self.excerpt is None:
            return None
        if orientation == Qt.Orientation.Vertical:
            return str(section * int(self.excerpt.step))
        if not self.excerpt.headings:
            return str(section)
        name = self.excerpt.headings[section]
        return {(name, True): f"{name} ▼", (name, False): f"{name} ▲"}.get(
            self.excerpt.request.order or ("", False), name
        )


class Cells(QTableView):
    """A click on a heading sorts by it, largest first. Rows are told by their places in the unsorted table."""

    wanted = Signal()  # other `windows`, or another `order`
    row_chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.cells = _Model()
        self.windows = [(0, 0)]
        self.order: tuple[str, bool] | None = None
        self._chosen: int | None = None
        self.setModel(self.cells)
        self.setAccessibleName("Table")
        self.setMinimumHeight(50)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.verticalHeader().setDefaultSectionSize(21)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().sectionClicked.connect(self._sort)
        self.cells.missed.connect(self._fetch)
        self.selectionModel().selectionChanged.connect(self._note_row)

    def restart(self) -> None:
        self.windows, self.order, self._chosen = [(0, 0)], None, None
        self.clearSelection()
        self.scrollToTop()

    def display(self, excerpts: Sequence[Excerpt]) -> None:
        headings = excerpts[-1].headings
        header = self.horizontalHeader()
        is_new, cells = self.cells.take(excerpts), excerpts[-1].array
        for column, heading in enumerate(headings[: cells.shape[1] if cells.size else 0]):
            width = 16 + 8 * min(40, max(len(heading) + 2, 5, *map(len, cells[:, column])))
            header.resizeSection(column, width if is_new else max(width, header.sectionSize(column)))
        rows = QTableView.SelectionBehavior
        self.setSelectionBehavior(rows.SelectRows if headings else rows.SelectItems)
        self.verticalHeader().setVisible(not headings)
        header.viewport().update()
        if self._chosen is not None:
            self.choose(self._chosen, scroll=False)

    def _fetch(self, window: tuple[int, int]) -> None:
        if window not in self.windows:
            self.windows = [*self.windows, window][-_MOST_WINDOWS:]
            self.wanted.emit()

    def _sort(self, column: int) -> None:
        if self.cells.excerpt and self.cells.excerpt.headings:
            name = self.cells.excerpt.headings[column]
            self.order = (name, self.order != (name, True))
            self.scrollToTop()
            self.wanted.emit()

    def _note_row(self) -> None:
        rows = self.cells.excerpt.rows if self.cells.excerpt else None
        selected = self.selectionModel().selectedRows()
        if rows is not None and selected and (row := int(rows[selected[0].row()])) != self._chosen:
            self._chosen = row
            self.row_chosen.emit(row)

    def choose(self, row: int | None, *, scroll: bool = True) -> None:
        rows = self.cells.excerpt.rows if self.cells.excerpt else None
        self._chosen = row
        if rows is None or row is None or row >= len(rows):
            self.clearSelection()
            return
        self.setAutoScroll(scroll)
        self.selectRow(int(np.flatnonzero(rows == row)[0]))
        self.setAutoScroll(True)
