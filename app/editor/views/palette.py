"""Lists of ops: the palette to drag from, and the search that opens on the canvas."""

from collections.abc import Callable, Sequence
from functools import cache

from PySide6.QtCore import QEvent, QMimeData, QObject, QPoint, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QKeyEvent, QPainter, QPixmap
from PySide6.QtWidgets import QApplication, QFrame, QLineEdit, QListWidget, QTreeWidget, QTreeWidgetItem, QWidget

from clflow.app.editor.core import Op, Table, find_op, op_names
from clflow.app.editor.model.cards import misfit
from clflow.app.editor.model.categories import CATEGORIES, category_of
from clflow.app.editor.model.outline import Socket
from clflow.app.editor.views.commands import NEW_INPUT
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewport import Hit
from clflow.app.editor.views.widgets import column, label

OP_TYPE = "application/x-clflow-op"

_NAME = Qt.ItemDataRole.UserRole
_INPUT = Op(NEW_INPUT, "A tensor that is given when the workflow is run.", (), ("value",), print, "source")


@cache
def _own_ops() -> list[Op]:
    return [_INPUT, *map(find_op, op_names())]


def _all_ops(session: Session) -> list[Op]:
    return [*_own_ops(), *session.findings.checked.plugins.values()]


def summary(op: Op) -> str:
    return " ".join(op.help.partition("\n\n")[0].split())


def matching(ops: Sequence[Op], text: str) -> list[Op]:
    """Best first: by the start of the name, by any part of it, and then by the help."""
    wanted = text.strip().lower()

    def rank(op: Op) -> int:
        short = op.name.rpartition(".")[2].lower()
        tests = (
            short == wanted,
            short.startswith(wanted),
            wanted in op.name.lower(),
            all(x in op.help.lower() for x in wanted.split()),
        )
        return tests.index(True) if any(tests) else len(tests)

    return sorted((op for op in ops if rank(op) < 4), key=rank)


class _Tree(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setHeaderHidden(True)
        self.setDragEnabled(True)
        self.setIndentation(14)

    def mimeData(self, items: Sequence[QTreeWidgetItem]) -> QMimeData:
        data = QMimeData()
        data.setData(OP_TYPE, items[0].data(0, _NAME).encode())
        return data


class _Typing(QLineEdit):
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
        self.search = _Typing(self.tree)
        self.help = label(style="muted", wrap=True)
        self.help.setFixedHeight(64)
        self.help.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setLayout(column(self.search, self.tree, self.help, margin=8))
        self.setFocusProxy(self.search)
        self.setMinimumWidth(170)
        self.search.textChanged.connect(self._fill)
        self.search.returnPressed.connect(lambda: self._choose(self.tree.currentItem()))
        self.tree.itemActivated.connect(self._choose)
        self.tree.currentItemChanged.connect(
            lambda item: self.help.setText(item.data(0, Qt.ItemDataRole.StatusTipRole) or "" if item else "")
        )
        session.themed.connect(self._fill)
        session.changed.connect(self._note_plugins)
        self._fill()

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
        for op in matching(_all_ops(self._session), text):
            group = CATEGORIES[0] if op is _INPUT else category_of(op)
            item = QTreeWidgetItem(groups.setdefault(group, QTreeWidgetItem([group])), [op.name.rpartition(".")[2]])
            item.setData(0, _NAME, op.name)
            item.setData(0, Qt.ItemDataRole.StatusTipRole, summary(op))
            first = first or item
        for name in (each for each in CATEGORIES if each in groups):
            heading = groups[name]
            style = self.font()
            style.setBold(True)
            heading.setFont(0, style)
            heading.setIcon(0, _dot(self._session.theme.category(name)))
            heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
            self.tree.addTopLevelItem(heading)
            heading.setExpanded(bool(text) or name == CATEGORIES[0])
        if text and first:
            self.tree.setCurrentItem(first)


def _dot(colour: str) -> QIcon:
    picture = QPixmap(32, 32)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour))
        painter.drawRoundedRect(6, 6, 20, 20, 6, 6)
    return QIcon(picture)


class Search(QFrame):
    """Lies on the canvas until an op is chosen, or it loses the focus."""

    def __init__(self, session: Session, canvas: QWidget):
        super().__init__(canvas)
        self._session = session
        self._canvas = canvas
        self._ops: list[Op] = []
        self._chosen: Callable[[str], object] = print
        self.list = QListWidget()
        self.text = _Typing(self.list)
        self.help = label(style="muted", wrap=True)
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.help.setFixedHeight(32)
        self.setObjectName("search")
        self.setLayout(column(self.text, self.list, self.help, margin=6))
        self.hide()
        self.text.installEventFilter(self)
        self.text.textChanged.connect(self._fill)
        self.text.returnPressed.connect(self._choose)
        self.list.itemClicked.connect(self._choose)
        self.list.currentRowChanged.connect(
            lambda row: self.help.setText(summary(self._shown[row]) if row >= 0 else "No op fits.")
        )

    def offer(self, corner: QPoint, wire: Hit | None, chosen: Callable[[str], object]) -> None:
        self._ops = [op for op in _all_ops(self._session) if wire is None or _fits(op, wire)]
        self._chosen = chosen
        self.text.clear()
        self._fill()
        self.resize(280, min(280, self._canvas.height()))
        room = self._canvas.size() - self.size()
        self.move(max(0, min(corner.x(), room.width())), max(0, min(corner.y(), room.height())))
        self.show()
        self.text.setFocus()

    def _fill(self) -> None:
        self.list.clear()
        self._shown = matching(self._ops, self.text.text())
        self.list.addItems([op.name for op in self._shown])
        self.list.setCurrentRow(0)

    def _choose(self) -> None:
        if item := self.list.currentItem():
            self._canvas.setFocus()
            self.hide()
            self._chosen(item.text())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() == Qt.Key.Key_Escape:
            self._canvas.setFocus()
            self.hide()
            return True
        if event.type() == QEvent.Type.FocusOut:
            self.hide()
        return False


def _fits(op: Op, wire: Hit) -> bool:
    if wire.part != "output":
        port = wire.card.member.sockets[wire.row].port if wire.card.member else None
        return op.role != "sink" and (op.has_parts or op.takes_args or port is None or port.annotation is not Table)
    form = wire.card.face.outputs[wire.row][1]
    ports = [x for x in op.ports if x.takes_tensor or x.takes_table]
    ports = [port for port in ports if port.required] or ports
    return (
        op.takes_args
        or op.name == "table.Make"
        or any(not misfit(form, Socket((), "", port, None, None)) for port in ports)
    )
