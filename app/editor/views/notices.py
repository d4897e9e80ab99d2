"""What lies above and on the canvas: questions that can wait, the breadcrumb, and the start page."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QGridLayout, QPushButton, QWidget

from clflow.app.editor.core import examples
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import Choices, button, clear, column, label, row


class Banners(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows = column(spacing=1)
        self.shown: dict[str, QFrame] = {}
        self.setLayout(self._rows)

    def ask(self, topic: str, text: str, answers: Choices) -> None:
        self.dismiss(topic)
        banner = self.shown[topic] = QFrame()
        banner.setObjectName("banner")
        buttons = (button(word, partial(self._answer, topic, act)) for word, act in answers.items())
        parts = row(label(text, wrap=True), *buttons, margin=6)
        parts.setStretch(0, 1)
        banner.setLayout(parts)
        self._rows.addWidget(banner)

    def _answer(self, topic: str, act: Callable[[], object]) -> None:
        self.dismiss(topic)
        act()

    def dismiss(self, topic: str) -> None:
        if banner := self.shown.pop(topic, None):
            banner.hide()
            banner.deleteLater()


class Breadcrumb(QWidget):
    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self._row = row(margin=4)
        self.setLayout(self._row)
        self.hide()
        session.entered.connect(self._refresh)

    def _refresh(self) -> None:
        session = self._session
        clear(self._row)
        names = [session.document.place.name, *(level.node.rpartition("/")[2] for level in session.trail)]
        for depth, name in enumerate(names[:-1]):
            self._row.addWidget(button(name, partial(session.leave, depth)))
            self._row.addWidget(label("›", "muted"))
        self._row.addWidget(label(names[-1], "heading"))
        remark = "  another file, so it cannot be edited here" if session.path is None else ""
        self._row.addWidget(label(remark, "muted"), 1)
        self.setVisible(bool(session.trail))


class Start(QWidget):
    """Drops and double clicks pass through it to the canvas."""

    def __init__(self, canvas: QWidget, opened: Callable[[str], object]):
        super().__init__(canvas)
        self._opened = opened
        self._grid = QGridLayout()
        self.buttons: dict[str, QPushButton] = {}
        heading = label("Drop a photo, a video or a model here, or drag in an op", "name")
        self.setLayout(column(None, row(None, column(heading, self._grid, spacing=14), None), None))
        canvas.setLayout(column(self))

    def fill(self, recent: Sequence[str]) -> None:
        clear(self._grid)
        groups = {
            "Examples": {name: name for name in examples()},
            "Recent files": {x: Path(x).name[-24:] for x in recent},
        }
        line = 0
        for title, files in groups.items():
            if files:
                self._grid.addWidget(label(title, "muted"), line, 0, Qt.AlignmentFlag.AlignBottom)
                for place, (file, text) in enumerate(files.items()):
                    self.buttons[file] = button(text, partial(self._opened, file), file if file != text else "")
                    self._grid.addWidget(self.buttons[file], line + 1 + place // 4, place % 4)
                line += 2 + (len(files) - 1) // 4
