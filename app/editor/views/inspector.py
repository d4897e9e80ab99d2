"""The inspector: a value beside a pinned one or less it, with its statistics."""

from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFileDialog, QGridLayout, QWidget

from clflow.app.editor.engine import messages
from clflow.app.editor.engine.messages import Key
from clflow.app.editor.views.pane import Pane
from clflow.app.editor.views.pictures import Plot
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import button, clear, column, holding, label, row, slider


class Inspector(QWidget):
    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.pinned, self.main = Pane(session, "pinned"), Pane(session, "main")
        self.facts: dict[str, str] = {}
        self._grid = QGridLayout()
        self.histogram = Plot(bare=True)
        self.pointer = label(style="muted")
        self._grid.setVerticalSpacing(1)
        self.pin = button("Pin", self._toggle_pin, "Keep this value in view beside the next")
        self.difference = button("Difference", self._refresh, "Show this value less the pinned one")
        self.export = button("Export…", self._export, "Save this value as .npy or .png")
        self.black, self.white = slider("Black level", 100), slider("White level", 100, 100)
        for toggle in (self.pin, self.difference):
            toggle.setCheckable(True)
        figures = row(
            column(self._grid, None),
            column(self.histogram, row(label("Contrast", "muted"), self.black, self.white)),
            spacing=14,
        )
        figures.setStretch(1, 1)
        self._side = holding(column(figures, self.pointer, row(self.pin, self.difference, self.export, None)))
        self._side.setFixedWidth(400)
        self.pointer.setMinimumWidth(1)
        self.setLayout(row(self.pinned, self.main, self._side, margin=8, spacing=12))
        self.pinned.picture.box.setXLink(self.main.picture.box)
        self.pinned.picture.box.setYLink(self.main.picture.box)
        # Statistics wait for a pause, so that they do not hold a slider's pictures up.
        self._pause = QTimer(self, singleShot=True, interval=120)
        self._pause.timeout.connect(self._summarise)
        for pane in (self.pinned, self.main):
            pane.pointed.connect(self.pointer.setText)
            session.themed.connect(pane.redraw)
        for level in (self.black, self.white):
            level.valueChanged.connect(self._set_contrast)
        session.inspecting.connect(self.aim)
        session.found.connect(self._take)
        session.themed.connect(self._refresh)
        self._refresh()

    def reset(self) -> None:
        self.pin.setChecked(False)
        self.pinned.key = None
        self.aim(None)

    def aim(self, key: Key | None) -> None:
        self.main.key = key
        self._refresh()
        session = self._session
        if key and key[0] not in session.findings.previewed.forms and not session.live and not session.engines.busy:
            session.preview()

    def _toggle_pin(self) -> None:
        self.pinned.key = self.main.key if self.pin.isChecked() else None
        self._refresh()

    def _refresh(self) -> None:
        key, pinned = self.main.key, self.pinned.key
        self.difference.setEnabled(pinned is not None)
        subtracts = self.difference.isChecked() and pinned is not None
        self.pinned.setVisible(pinned is not None and not subtracts)
        self.pinned.aim(pinned)
        self.main.aim(key, pinned if subtracts else None)
        self._side.setVisible(key is not None)
        self._pause.start()

    def _summarise(self) -> None:
        if self.main.key:
            self._session.engines.send(messages.Summarise(self.main.key, self.main.less))

    def _take(self, answer: object) -> None:
        if isinstance(answer, messages.Previewed):
            self._refresh()
        elif isinstance(answer, messages.Summary) and answer.request.key == self.main.key:
            self.facts = dict(answer.facts)
            clear(self._grid)
            for place, (title, figure) in enumerate(answer.facts.items()):
                self._grid.addWidget(label(title, "muted"), place, 0)
                self._grid.addWidget(label(figure), place, 1, Qt.AlignmentFlag.AlignRight)
            self.histogram.histogram(answer.histogram, self._session.theme)

    def _set_contrast(self) -> None:
        black = min(self.black.value(), 99)
        for pane in (self.pinned, self.main):
            pane.contrast = (black / 100, max(self.white.value(), black + 1) / 100)
            pane.redraw()

    def _export(self) -> None:
        file, kind = QFileDialog.getSaveFileName(
            self, "Export", str(self._session.out.parent), "Tensor (*.npy);;Picture (*.png)"
        )
        if file and self.main.key:
            path = Path(file) if Path(file).suffix else Path(file + kind[-5:-1])
            self._session.engines.send(messages.Export(self.main.key, path))
