"""A strip under the canvas with a language model's text, as it comes."""

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from clflow.app.editor.engine import answers
from clflow.app.editor.views.session import Session

_LINES = 4


class GeneratedText(QPlainTextEdit):
    """It stays until the next edit, or until another graph is shown."""

    def __init__(self, session: Session):
        super().__init__()
        self.setReadOnly(True)
        self.setAccessibleName("Generated text")
        self.setFixedHeight((_LINES + 1) * self.fontMetrics().lineSpacing())
        self.hide()
        session.found.connect(self._take)
        session.edited.connect(self.hide)
        session.entered.connect(self.hide)

    def _take(self, answer: object) -> None:
        if isinstance(answer, answers.Generated):
            self.setPlainText(f"{answer.node}: {answer.text.strip()}{'' if answer.is_whole else ' …'}")
            self.moveCursor(QTextCursor.MoveOperation.End)
            self.show()
