"""Open and save, and see that nothing is lost: not to a crash, a change on disk or a closed window."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QSettings, QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from clflow.app.editor.core import BUNDLE_SUFFIX, EditError, OpError, describe, examples, write_whole
from clflow.app.editor.engine import answers, requests
from clflow.app.editor.model import rebasing, unpacked
from clflow.app.editor.model.document import EMPTY, Document
from clflow.app.editor.views.notices import Banners
from clflow.app.editor.views.recovery import Rescue, state_folder
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import Choices, tip

_MOST_RECENT = 8
_OPENED = f"Workflows, models and bundles (*.yaml *.yml *.onnx *{BUNDLE_SUFFIX})"


class Files(QObject):
    opened = Signal()

    def __init__(self, window: QWidget, session: Session, banners: Banners, settings: QSettings):
        super().__init__(window)
        self._window = window
        self._session = session
        self._banners = banners
        self._settings = settings
        self._rescue = Rescue()
        self._imports = state_folder() / "imported"
        self._dropped_text = ""  # which the user has agreed to leave for a file that is being read
        self._keeping, self._watching = QTimer(self, singleShot=True, interval=200), QTimer(self, interval=700)
        self._keeping.timeout.connect(lambda: self._trying(lambda: self._rescue.keep(session.document)))
        self._watching.timeout.connect(lambda: self._trying(self._look_at_disk))
        self._watching.start()
        session.edited.connect(lambda: self._keeping.isActive() or self._keeping.start())
        session.found.connect(self._take)
        for number, (rescue, document) in enumerate(Rescue.orphans()):
            answers: Choices = {"Restore": partial(self._restore, rescue, document), "Discard": rescue.discard}
            banners.ask(
                f"rescue {number}", f"{document.place.name} had unsaved changes when the editor last ended.", answers
            )

    def _trying(self, act: Callable[[], object]) -> bool:
        try:
            act()
        except (OpError, OSError, EditError) as error:
            self._session.said.emit(describe(error), True)
            return False
        return True

    @property
    def recent(self) -> list[str]:
        files: Any = self._settings.value("recent", [], list)
        return [each for each in files if Path(each).is_file()]

    def _remember(self, file: Path) -> None:
        self._settings.setValue("recent", list(dict.fromkeys([str(file.absolute()), *self.recent]))[:_MOST_RECENT])

    def _show(self, document: Document, *, trusted: bool = False) -> None:
        self._banners.dismiss("disk")
        left = self._imported()
        self._session.show(document, trusted=trusted)
        if left and left != self._imported():
            shutil.rmtree(left, ignore_errors=True)
        self.opened.emit()

    # Opening

    def new(self) -> None:
        if self.may_leave():
            self._show(Document())

    def open(self, name: str | Path | None = None) -> None:
        """A workflow, or as a workflow that is not yet saved, a model, a bundle or an example."""
        if not self.may_leave():
            return
        name = name or QFileDialog.getOpenFileName(self._window, "Open", "", _OPENED)[0]
        file = Path(name).absolute()
        if not file.is_file() and (example := examples().get(str(name).lower())):
            self._show(Document(example.read_text("utf-8"), example), trusted=True)
        elif file.suffix.lower() in (".onnx", BUNDLE_SUFFIX):
            self._session.said.emit(f"Reading {file.name}…", False)
            self._dropped_text = self._session.document.text
            self._session.engines.send(requests.Import(file, self._imports))
            self._remember(file)
        elif name and self._trying(lambda: self._show(Document.open(file))):
            self._remember(file)

    def _take(self, answer: object) -> None:
        if not isinstance(answer, answers.Imported):
            return
        if self._session.document.text != self._dropped_text and not self.may_leave():  # it was edited meanwhile
            shutil.rmtree(answer.place.parent, ignore_errors=True)
            return
        self._show(Document(answer.text, answer.place))
        self._session.imported = answer.model
        if self._is_unpacked():
            self._session.said.emit("This is the bundle's workflow. Saving puts its files beside it.", False)
        else:
            self._session.said.emit("The model is now a workflow. Saving puts its weights beside it.", False)

    def _restore(self, rescue: Rescue, document: Document) -> None:
        if self.may_leave():
            self._show(document)
            if self._trying(lambda: self._rescue.keep(document)):
                rescue.discard()

    # Saving

    def save(self) -> bool:
        document = self._session.document
        if document.file is None:
            return self.save_as()
        self.finish_typing()
        self._trying(self._look_at_disk)
        if "disk" in self._banners.shown:
            self._session.said.emit("Not saved: the file has changed on disk. Choose which to keep.", True)
            return False
        return self._write(document.file)

    def save_as(self) -> bool:
        document = self._session.document
        self.finish_typing()
        dialog = QFileDialog(
            self._window, "Save", str(document.file or Path.cwd() / document.place.name), "Workflows (*.yaml *.yml)"
        )
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("yaml")
        return bool(dialog.exec()) and self._write(Path(dialog.selectedFiles()[0]))

    def on_disk(self) -> Path | None:
        """A file that holds the document as it is, for a command to read. If none does, the user may save."""
        self.finish_typing()
        document, choice = self._session.document, QMessageBox.StandardButton
        if not document.modified and document.place.is_file() and (document.file or document.text != EMPTY):
            return document.place
        question = tip(f"{document.place.name} has to be saved first.")
        answer = QMessageBox.question(self._window, "clflow", question, choice.Save | choice.Cancel)
        return document.file if answer == choice.Save and self.save() else None

    def finish_typing(self) -> None:
        if widget := self._window.focusWidget():
            widget.clearFocus()
            widget.setFocus()

    def _write(self, file: Path) -> bool:
        session, document = self._session, self._session.document
        imported = self._imported()

        def write() -> None:
            text, place = document.text, document.place
            if file.suffix.lower() == BUNDLE_SUFFIX:
                raise OpError("Not saved: a workflow's name ends in .yaml. File › Build bundle… makes a bundle.")
            if file.resolve().is_relative_to(self._imports.resolve()):
                raise OpError("Not saved: that folder is the editor's own, and is deleted. Choose another.")
            if self._is_unpacked():
                unpacked.copy_beside(place, file)
            try:
                if file.parent != place.parent or document.file is None:
                    document.edit("Save elsewhere", lambda root: rebasing.rebase(root, partial(self._moved, file)))
            except EditError:
                session.said.emit("The YAML has an error, so its paths were not adjusted to the new folder.", True)
            try:
                document.save(file)
            except OSError:
                if document.text != text:
                    document.undo()
                raise

        if not self._trying(write):
            return False
        if imported:
            shutil.rmtree(imported, ignore_errors=True)
        self._rescue.discard()
        self._remember(file)
        session.replace_text("", document.text)
        session.said.emit(f"Saved {file}", False)
        return True

    def _imported(self) -> Path | None:
        folder = self._session.document.place.parent
        return folder if folder.parent == self._imports else None

    def _is_unpacked(self) -> bool:
        folder = self._imported()
        return folder is not None and folder.name.startswith(requests.UNPACKED)

    def _moved(self, file: Path, path: str) -> str:
        """A path as `file` must write it. An imported model's weights go along, under a name that is free."""
        old = self._session.document.place.parent
        if self._is_unpacked():
            is_copied = Path(os.path.normpath(old / path)).is_relative_to(old)
            return rebasing.moved_path(old, old if is_copied else file.parent, path)
        if self._imported() and (old / path).parent == old:
            names = (file.with_suffix(f".{n}.weights.npz" if n > 1 else ".weights.npz") for n in range(1, 1000))
            target = next(each for each in names if not each.exists())
            write_whole(target, partial(shutil.copyfile, old / path))
            return target.name
        return rebasing.moved_path(old, file.parent, path)

    def may_leave(self) -> bool:
        """Whether the document may be dropped: it is saved, or the user says so."""
        self.finish_typing()
        document, choice = self._session.document, QMessageBox.StandardButton
        if document.modified:
            question = tip(f"Save the changes to {document.place.name}?")
            answer = QMessageBox.question(
                self._window, "clflow", question, choice.Save | choice.Discard | choice.Cancel
            )
            if answer != choice.Discard and not (answer == choice.Save and self.save()):
                return False
        return True

    def close(self) -> None:
        self._keeping.stop()
        self._watching.stop()
        self._rescue.discard()
        if imported := self._imported():
            shutil.rmtree(imported, ignore_errors=True)

    def _look_at_disk(self) -> None:
        session, document = self._session, self._session.document
        unsaved = document.modified
        if (text := document.changed_on_disk()) is None or text == document.text:
            return
        reload = partial(session.replace_text, "Reload", text)
        if unsaved:
            question = f"{document.place.name} has changed on disk, and you have changes of your own."
            self._banners.ask("disk", question, {"Take the file's": reload, "Keep mine": session.edited.emit})
        else:
            reload()
            session.said.emit(f"Reloaded {document.place.name}, which had changed on disk.", False)
