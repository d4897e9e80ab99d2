"""The search that opens on the canvas: for an op to add, or a node to go to."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QListWidget, QWidget

from clflow.app.editor.core import Op, Table
from clflow.app.editor.model.cards import misfit
from clflow.app.editor.model.outline import Socket
from clflow.app.editor.model.searching import matching, summary
from clflow.app.editor.views.palette import Typing, all_ops
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewport import Hit
from clflow.app.editor.views.widgets import column, help_label, rendered

_MOST_LISTED = 300


class Search(QFrame):
    """Lies on the canvas until something is chosen, or it loses the focus."""

    def __init__(self, session: Session, canvas: QWidget):
        super().__init__(canvas)
        self._session = session
        self._canvas = canvas
        self._find: Callable[[str], dict[str, str]] = lambda _: {}  # names, each with its help
        self._found: dict[str, str] = {}
        self._chosen: Callable[[str], object] = print
        self.list = QListWidget()
        self.text = Typing(self.list)
        self.help = help_label()
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setObjectName("search")
        layout = column(self.text, self.list, self.help, margin=6)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.hide()
        self.text.installEventFilter(self)
        self.text.textChanged.connect(self._fill)
        self.text.returnPressed.connect(self._choose)
        self.list.itemClicked.connect(self._choose)
        self.list.currentTextChanged.connect(
            lambda name: self.help.setText(rendered(self._found.get(name, "Nothing fits.")))
        )

    def offer_ops(self, corner: QPoint, wire: Hit | None, chosen: Callable[[str], object]) -> None:
        ops = [op for op in all_ops(self._session) if wire is None or _fits(op, wire)]
        self._open(corner, "Search ops", lambda text: {op.name: summary(op) for op in matching(ops, text)}, chosen)

    def offer_nodes(self, chosen: Callable[[str], object]) -> None:
        def find(text: str) -> dict[str, str]:
            words = text.lower().split()
            members = self._session.outline.members.values()
            found = [x for x in members if all(word in f"{x.name} {x.op_name}".lower() for word in words)]
            found.sort(
                key=lambda x: (x.name.lower() != text.strip().lower(), not all(w in x.name.lower() for w in words))
            )
            return {each.name: each.op_name for each in found}

        self._open(QPoint(8, 8), "Find a node", find, chosen)

    def _open(
        self, corner: QPoint, title: str, find: Callable[[str], dict[str, str]], chosen: Callable[[str], object]
    ) -> None:
        self._find, self._chosen = find, chosen
        self.text.setPlaceholderText(title)
        self.text.setAccessibleName(title)
        self.text.clear()
        self._fill()
        self.resize(min(290, self._canvas.width()), min(320, self._canvas.height()))
        room = self._canvas.size() - self.size()
        self.move(max(0, min(corner.x(), room.width())), max(0, min(corner.y(), room.height())))
        self.show()
        self.raise_()
        self.text.setFocus()

    def _fill(self) -> None:
        self._found = self._find(self.text.text())
        self.list.clear()
        self.list.addItems(list(self._found)[:_MOST_LISTED])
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
    if wire.part == "input":
        port = wire.card.member.sockets[wire.row].port if wire.card.member else None
        return op.role != "sink" and (op.has_parts or op.takes_args or port is None or port.annotation is not Table)
    if wire.wire and op.role != "device":
        return False
    form = wire.card.face.outputs[wire.row][1]
    ports = [x for x in op.ports if x.takes_tensor or x.takes_table]
    ports = [port for port in ports if port.required] or ports
    return (
        op.takes_args
        or op.name == "table.Make"
        or any(not misfit(form, Socket((), "", port, None, None)) for port in ports)
    )
