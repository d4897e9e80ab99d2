"""The palette, from which ops are dragged."""

from collections.abc import Sequence
from functools import cache

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QKeyEvent, QPainter, QPixmap
from PySide6.QtWidgets import QApplication, QLineEdit, QScrollArea, QTreeWidget, QTreeWidgetItem, QWidget

from clflow.app.editor.core import Op, find_op, op_names
from clflow.app.editor.model.categories import CATEGORIES, category_of
from clflow.app.editor.model.searching import matching
from clflow.app.editor.views.commands import NEW_INPUT
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import column, help_label, rendered

OP_TYPE = "application/x-clflow-op"

_NAME, _HELP = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1
_INPUT = Op(NEW_INPUT, "A tensor that is given when the workflow is run.", (), ("value",), print, "source")


@cache
def _own_ops() -> list[Op]:
    return [_INPUT, *map(find_op, op_names())]


def all_ops(session: Session) -> list[Op]:
    return [*_own_ops(), *session.findings.checked.plugins.values()]


class _Tree(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setHeaderHidden(True)
        self.setDragEnabled(True)
        self.setIndentation(10)

    def mimeData(self, items: Sequence[QTreeWidgetItem]) -> QMimeData:
        data = QMimeData()
        data.setData(OP_TYPE, items[0].data(0, _NAME).encode())
        return data


class Typing(QLineEdit):
    """Its arrow keys steer a list."""

    def __init__(self, steered: QWidget):
        super().__init__(placeholderText="Search ops")
        self._steered = steered
        self.setAccessibleName("Search ops")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            QApplication.sendEvent(self._steered, event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.returnPressed.emit()  # a line edit would also pass the key on to the canvas
        else:
            super().keyPressEvent(event)


class Palette(QWidget):
    chosen = Signal(str)

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self._plugins: list[str] = []
        self.tree = _Tree()
        self.search = Typing(self.tree)
        self.help = help_label()
        self._help = QScrollArea(widgetResizable=True)
        self._help.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._help.setWidget(self.help)
        self._help.setMaximumHeight(170)
        self._help.hide()
        layout = column(self.search, self.tree, self._help, margin=6)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.search)
        self.setMinimumWidth(140)
        self.search.textChanged.connect(self._fill)
        self.search.returnPressed.connect(lambda: self._choose(self.tree.currentItem()))
        self.tree.itemActivated.connect(self._choose)
        self.tree.currentItemChanged.connect(self._show_help)
        session.themed.connect(self._fill)
        session.changed.connect(self._note_plugins)
        self._fill()

    def _show_help(self, item: QTreeWidgetItem | None) -> None:
        text = item.data(0, _HELP) if item else None
        self.help.setText(rendered(text or ""))
        self._help.setVisible(bool(text))

    def _note_plugins(self) -> None:
        if list(self._session.findings.checked.plugins) != self._plugins:
            self._fill()

    def _choose(self, item: QTreeWidgetItem | None) -> None:
        if item and item.data(0, _NAME):
            self.chosen.emit(item.data(0, _NAME))

    def _fill(self) -> None:
        text = self.search.text()
        groups: dict[str, QTreeWidgetItem] = {}
        first = None
        self._plugins = list(self._session.findings.checked.plugins)
        self.tree.clear()
        for op in matching(all_ops(self._session), text):
            group = CATEGORIES[0] if op is _INPUT else category_of(op)
            item = QTreeWidgetItem([op.name.rpartition(".")[2]])
            if text:  # best first, across the groups
                item.setIcon(0, _dot(self._session.theme.category(group)))
                self.tree.addTopLevelItem(item)
            else:
                groups.setdefault(group, QTreeWidgetItem([group])).addChild(item)
            item.setData(0, _NAME, op.name)
            item.setData(0, _HELP, f"`{op.name}`\n\n{op.help}")
            first = first or item
        for name in (each for each in CATEGORIES if each in groups):
            heading = groups[name]
            style = self.font()
            style.setBold(True)
            heading.setFont(0, style)
            heading.setIcon(0, _dot(self._session.theme.category(name)))
            heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
            self.tree.addTopLevelItem(heading)
            heading.setExpanded(name == CATEGORIES[0])
        if text and first:
            self.tree.setCurrentItem(first)


@cache
def _dot(colour: str) -> QIcon:
    picture = QPixmap(32, 32)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour))
        painter.drawRoundedRect(6, 6, 20, 20, 6, 6)
    return QIcon(picture)
