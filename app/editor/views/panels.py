"""The details: lists and texts: Problems, YAML, Kernel and Devices."""

import itertools
import re

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QSyntaxHighlighter, QTextCursor
from PySide6.QtWidgets import QListWidget, QPlainTextEdit, QTreeWidget, QTreeWidgetItem

from clflow.app.editor.core import Problem
from clflow.app.editor.engine.answers import Devices
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.theme import font

_MOST_PROBLEMS = 500
_YAML = {r"[\w.]+(?=:(\s|$))": 2, r"\$[\w.]+": 8, r"(^|\s)#.*": None}
_C = {r"\b(kernel|void|global|local|const|for|if|else|return|float|int|long|uchar|bool|half)\b": 2, r"//.*": None}


class _Highlighter(QSyntaxHighlighter):
    def __init__(self, editor: QPlainTextEdit, session: Session, rules: dict[str, int | None]):
        super().__init__(editor.document())
        self._session, self._rules = session, rules
        editor.setFont(font(12, fixed=True))
        editor.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        session.themed.connect(self.rehighlight)

    def highlightBlock(self, text: str) -> None:
        theme = self._session.theme
        for pattern, hue in self._rules.items():
            for match in re.finditer(pattern, text[:400]):
                self.setFormat(
                    match.start(), len(match[0]), QColor({2: theme.focus, 8: theme.good, None: theme.muted}[hue])
                )


class ProblemList(QListWidget):
    chosen = Signal(object)

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self.problems: list[Problem] = []
        self.setWordWrap(True)
        session.changed.connect(self._refresh)
        for signal in (self.itemClicked, self.itemActivated):
            signal.connect(self._choose)

    def _choose(self) -> None:
        if self.problems:
            self.chosen.emit(self.problems[self.currentRow()])

    def _refresh(self) -> None:
        problems = self._session.findings.problems[:_MOST_PROBLEMS]
        if problems != self.problems or not self.count():
            self.problems = problems
            self.clear()
            self.addItems([self._text(each) for each in problems] or ["No problems."])

    def _text(self, problem: Problem) -> str:
        if problem.file not in ("", str(self._session.document.place)):
            return str(problem)
        line = f"Line {problem.line}" if problem.line else None
        return ": ".join(filter(None, (line, problem.node, problem.message)))


class YamlText(QPlainTextEdit):
    """A burst of typing is one edit of the document, whose undo stack is the only one."""

    def __init__(self, session: Session):
        super().__init__(undoRedoEnabled=False)
        self._session = session
        self._shown = ""
        self._bursts = itertools.count()
        self._burst = next(self._bursts)
        self._highlighter = _Highlighter(self, session, _YAML)
        self._pause = QTimer(self, singleShot=True, interval=250)
        self._pause.timeout.connect(self.commit)
        self._untouched = ""  # what it holds until the user types; highlighting counts as a change for Qt
        self.textChanged.connect(self._pause.start)
        session.edited.connect(self._refresh)

    def commit(self) -> None:
        if (typed := self.document().toRawText()) != self._untouched:
            self._untouched = typed
            self._shown = typed.replace("\u2029", "\r\n" if "\r\n" in self._shown else "\n")
            self._session.replace_text("Typing", self._shown, ("typing", self._burst))

    def _refresh(self) -> None:
        text = self._session.document.text
        if self.isVisible() and text != self._shown:
            place = self.textCursor().position()
            scrolled = self.verticalScrollBar().value()
            self._shown = text
            self._burst = next(self._bursts)
            self.setPlainText(text)
            self._untouched = self.document().toRawText()
            cursor = self.textCursor()
            cursor.setPosition(min(place, self.document().characterCount() - 1))
            self.setTextCursor(cursor)
            self.verticalScrollBar().setValue(scrolled)

    def go_to(self, line: int) -> None:
        self.setTextCursor(QTextCursor(self.document().findBlockByNumber(line - 1)))
        self.centerCursor()
        self.setFocus()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:
            QTimer.singleShot(0, self, self._refresh)
            self._refresh()
        if isinstance(event, QKeyEvent) and any(
            map(event.matches, (QKeySequence.StandardKey.Undo, QKeySequence.StandardKey.Redo))
        ):
            event.ignore()  # so that the window's own take them
            return False
        if event.type() == QEvent.Type.FocusOut:
            self.commit()
            self._burst = next(self._bursts)
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Tab:
            self.insertPlainText("  ")
        else:
            super().keyPressEvent(event)


class KernelText(QPlainTextEdit):
    def __init__(self, session: Session):
        super().__init__(readOnly=True, placeholderText="Run, and select a node, to see the OpenCL C that it became.")
        self._session = session
        self._highlighter = _Highlighter(self, session, _C)
        for signal in (session.changed, session.selected):
            signal.connect(self._refresh)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        kernels = (session.findings.measured.kernels.get(session.prefix + name, ()) for name in session.selection[-1:])
        if self.isVisible() and (text := "\n".join(next(kernels, ()))) != self.toPlainText():
            self.setPlainText(text)


class DeviceList(QTreeWidget):
    def __init__(self, session: Session):
        super().__init__()
        self.setRootIsDecorated(False)
        self.setHeaderLabels(["Device", "Name", "Engine", "Memory", "Precisions", "Works"])
        session.found.connect(self._take)

    def _take(self, answer: object) -> None:
        if isinstance(answer, Devices):
            self.clear()
            self.addTopLevelItems([QTreeWidgetItem(list(row)) for row in answer.rows])
            for place in range(self.columnCount()):
                self.resizeColumnToContents(place)
                self.setColumnWidth(place, self.columnWidth(place) + 16)
