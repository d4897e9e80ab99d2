"""Run, Stop, Live, the defaults and the colouring."""

import shlex
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import QFileDialog, QSizePolicy, QToolBar, QToolButton, QWidget

from clflow.app.editor.core import PRECISIONS, EditError, entry, shown
from clflow.app.editor.model import edits
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import Choices, button, fill_menu, literal, menu_button


class Toolbar(QToolBar):
    def __init__(self, session: Session, run: QAction, stop: QAction, live: QAction, add: QAction):
        super().__init__("Run", movable=False)
        self._session = session
        self.setObjectName("toolbar")
        self.toggleViewAction().setVisible(False)
        self.run, self.stop, self.live, self.add = (self._button(each) for each in (run, stop, live, add))
        self.run.setObjectName("run")
        self.device = self._menu(lambda: {x: self._setter("device", x) for x in ("auto", *session.devices.usable)})
        self.precision = self._menu(lambda: {x: self._setter("precision", x) for x in PRECISIONS})
        self.colouring = self._menu(self._colourings)
        space = QWidget()
        space.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.addWidget(space)
        self.command = button(
            "Copy as command", self.copy_command, "The command that runs this workflow with no window"
        )
        self.addWidget(self.command)
        session.changed.connect(self._refresh)
        self._refresh()

    def _button(self, action: QAction) -> QToolButton:
        made = QToolButton()
        made.setDefaultAction(action)
        self.addWidget(made)
        return made

    def _menu(self, choices: Callable[[], Choices]) -> QToolButton:
        opener = menu_button()
        opener.menu().aboutToShow.connect(lambda: fill_menu(opener.menu(), choices()))
        self.addWidget(opener)
        return opener

    def _setter(self, key: str, value: str) -> Callable[[], object]:
        usual = value in ("auto", "float32")
        return lambda: self._session.edit_root(
            f"Set {key}", lambda root: edits.set_key(root, key, None if usual else value)
        )

    def _colourings(self) -> Choices:
        session = self._session
        own = self.precision.text().split()[0]
        choices = {each: partial(session.colour_by, each) for each in ("category", "time", "memory")}
        others = [*(each for each in PRECISIONS if each != own), *session.devices.usable, "unoptimized"]
        choices |= {f"error against {each}": partial(session.colour_by, "error", each) for each in others}
        return {**choices, "error against the original model…": self._compare_with_original}

    def _compare_with_original(self) -> None:
        if file := QFileDialog.getOpenFileName(self, "The model before it was quantised", "", "Models (*.onnx)")[0]:
            self._session.colour_by("error", file)

    def _refresh(self) -> None:
        session = self._session
        try:
            root = session.document.tree.data
        except EditError:
            root = {}
        self.device.setText(f"Device: {shown(entry(root, 'device') or 'auto')[:16]} ▾")
        self.precision.setText(f"{entry(root, 'precision') or PRECISIONS[0]} ▾")
        against = f" against {literal(Path(session.against).name)}" if session.against else ""
        self.colouring.setText(f"Colour by: {session.findings.colouring}{against} ▾")

    def copy_command(self) -> None:
        session, file = self._session, self._session.document.file
        if file is None:
            session.said.emit("Save the workflow first: the command runs its file.", True)
            return
        paths = [
            str(each.relative_to(Path.cwd()) if each.is_relative_to(Path.cwd()) else each)
            for each in (file, session.out)
        ]
        words = ["run-workflow", f"./{paths[0]}" if paths[0].startswith("-") else paths[0]]
        if paths[1] != "out":
            words += ["--out", paths[1]]
        if session.trusted:
            words.append("--allow-code")
        command = subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
        QGuiApplication.clipboard().setText(command)
        remark = "  (save first)" if session.document.modified else ""
        session.said.emit(f"Copied: {command}{remark}", False)
