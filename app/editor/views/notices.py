"""What lies above and on the canvas: questions that can wait, the breadcrumb, and the start page."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QGridLayout, QPushButton, QSizePolicy, QWidget

from clflow.app.editor.core import Code, examples
from clflow.app.editor.model import rewiring
from clflow.app.editor.model.cards import Wire
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import Choices, button, clear, column, elided, label, row

_ACROSS = 3  # buttons of the start page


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
        self._row.addWidget(elided(remark, "muted"), 1)
        self.setVisible(bool(session.trail))


class Start(QWidget):
    """Drops and double clicks pass through it to the canvas."""

    def __init__(self, canvas: QWidget, opened: Callable[[str], object]):
        super().__init__(canvas)
        self._opened = opened
        self.setObjectName("start")
        self._grid = QGridLayout()
        self.buttons: dict[str, QPushButton] = {}
        heading = label("Drop a photo, a folder, a video or a model here, or drag in an op", "name", wrap=True)
        self.setLayout(column(None, row(None, column(heading, self._grid, spacing=14), None), None))
        canvas.setLayout(column(self))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def fill(self, recent: Sequence[str]) -> None:
        clear(self._grid)
        groups = {
            "Examples": {name: name for name in examples()},
            "Recent files": {x: Path(x).name[-16:] for x in recent},
        }
        line = 0
        for title, files in groups.items():
            if files:
                self._grid.addWidget(label(title, "muted"), line, 0, Qt.AlignmentFlag.AlignBottom)
                for place, (file, text) in enumerate(files.items()):
                    self.buttons[file] = button(text, partial(self._opened, file), file if file != text else "")
                    self._grid.addWidget(self.buttons[file], line + 1 + place // _ACROSS, place % _ACROSS)
                line += 2 + (len(files) - 1) // _ACROSS


def watch_for_questions(session: Session, banners: Banners) -> None:
    """Ask for consent to code and to streams, and offer what a model's input needs."""
    declined: set[tuple[str, str]] = set()

    def keep(topic: str, text: str | None, answers: Choices) -> None:
        if text is None:
            banners.dismiss(topic)
        elif topic not in banners.shown:
            banners.ask(topic, text, answers)

    def misfed() -> list[Wire]:
        wires = rewiring.pictures_into_models(session.board) if session.path is not None else []
        return [wire for wire in wires if (wire.target.name, wire.socket.label) not in declined]

    def convert() -> None:
        for wire in misfed()[:1]:
            session.edit(
                "Add ToTensor", partial(rewiring.insert_to_tensor, board=session.board, wire=wire), places=True
            )

    def refresh() -> None:
        checked = session.findings.checked
        code = "This workflow has code of its own, a kernel or a plugin, which would run with your rights."
        keep("code", code if checked.needs_consent and not session.trusted else None, {"Allow its code": session.trust})
        has_stream = any(x.code == Code.STREAM_NOT_ALLOWED for x in checked.problems) and not session.streams_allowed
        stream = "This workflow reads a camera or a network stream."
        keep("stream", stream if has_stream else None, {"Open it": session.allow_streams})
        keys = [(wire.target.name, wire.socket.label) for wire in misfed()]
        wants = f"{keys[0][0]} wants {session.findings.wants(keys[0][0])[keys[0][1]]}, not a picture." if keys else None
        keep("tensor", wants, {"Add ToTensor": convert, "Leave it": lambda: declined.update(keys)})

    session.changed.connect(refresh)
