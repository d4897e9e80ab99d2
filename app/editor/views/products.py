"""Make another kind of file of the workflow, by running a command of clflow's while the window goes on."""

import os
import signal
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QProcess, QProcessEnvironment
from PySide6.QtWidgets import QFileDialog, QWidget

from clflow.app.editor.core import BUNDLE_SUFFIX
from clflow.app.editor.views.files import Files
from clflow.app.editor.views.notices import Banners
from clflow.app.editor.views.session import Session

_CLFLOW = ("-P", "-c", "from clflow.app.cli.start import clflow; clflow()")
_MOST_LINES = 8
_GRACE_MS = 3000  # a command ends within 2 s of Ctrl-C


@dataclass(frozen=True)
class Product:
    """What `clflow COMMAND FILE OUT [--allow-code]` writes. `entry` is its line in the File menu."""

    entry: str
    command: str
    suffix: str
    kind: str
    ends_at_selection: bool = False


PRODUCTS = (
    Product("&Build bundle…", "build", BUNDLE_SUFFIX, "Bundles"),
    Product("&Export to ONNX…", "export", ".onnx", "Models"),
    Product("Export &up to the selection…", "export", ".onnx", "Models", ends_at_selection=True),
)


class Products(QObject):
    """Each command has a banner, which offers to cancel it and then shows what it said."""

    def __init__(self, window: QWidget, session: Session, files: Files, banners: Banners):
        super().__init__(window)
        self._window, self._session, self._files, self._banners = window, session, files, banners
        self.running: dict[Product, QProcess] = {}

    def make(self, product: Product) -> None:
        if any(each.command == product.command for each in self.running):
            self._session.said.emit("That is under way already.", True)
        elif product.ends_at_selection and not self._session.selection:
            self._session.said.emit("Select the cards whose results the model is to give.", True)
        elif (file := self._files.on_disk()) and (out := self._destination(product, file)):
            self._start(product, file, out)

    def close(self) -> None:
        for product, process in list(self.running.items()):
            self._cancel(product)
            process.waitForFinished(_GRACE_MS)

    def _destination(self, product: Product, file: Path) -> Path | None:
        offered = self._session.out.with_name(file.stem + product.suffix)
        title = product.entry.replace("&", "").removesuffix("…")
        dialog = QFileDialog(self._window, title, str(offered), f"{product.kind} (*{product.suffix})")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(product.suffix)
        return Path(dialog.selectedFiles()[0]).absolute() if dialog.exec() else None

    def _start(self, product: Product, file: Path, out: Path) -> None:
        process = self.running[product] = QProcess(self)
        environment = QProcessEnvironment.systemEnvironment()
        environment.insert("PYTHONIOENCODING", "utf-8")
        environment.remove("FORCE_COLOR")
        process.setProcessEnvironment(environment)
        process.setStandardOutputFile(QProcess.nullDevice())
        self._banners.ask(product.command, f"Making {out.name}…", {"Cancel": partial(self._cancel, product)})
        flags = ["--allow-code"] if self._session.trusted else []
        if product.ends_at_selection:
            flags += [f"--to={self._session.prefix}{name}" for name in self._session.selection]
        process.start(sys.executable, [*_CLFLOW, product.command, str(file), str(out), *flags])
        if process.waitForStarted():
            process.finished.connect(lambda *_: self._end(product, out))
        else:
            self._end(product, out)

    def _cancel(self, product: Product) -> None:
        """As by Ctrl-C where there is one, so that it clears its drafts away."""
        process = self.running[product]
        if sys.platform == "win32":
            process.kill()
        else:
            os.kill(process.processId(), signal.SIGINT)

    def _end(self, product: Product, out: Path) -> None:
        process = self.running.pop(product)
        process.deleteLater()
        has_ended_badly = process.error() != QProcess.ProcessError.UnknownError
        failed = has_ended_badly or process.exitCode() != 0
        said = bytes(process.readAllStandardError().data()).decode(errors="replace").splitlines()
        lines = [line for line in said if line and not line.endswith(" ...")]  # which are waits that are over
        lines += [process.errorString()] if has_ended_badly else []
        verdict = f"{out.name} was not written." if failed else f"Wrote {out}"
        self._session.said.emit("\n".join([verdict, *lines]), failed)
        if (more := len(lines) - _MOST_LINES) > 1:
            lines[_MOST_LINES:] = [f"… and {more} more lines, which the status bar's tip shows"]
        self._banners.ask(product.command, "\n".join([verdict, *lines] if failed else lines), {"Close": lambda: None})
