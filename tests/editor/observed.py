"""The editor as `clflow edit FILE` starts it, saying on standard output where its parts are and what reaches them."""

import sys

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication, QTreeWidgetItemIterator

from clflow.app.cli import start
from clflow.app.editor.views import window


def say(*words):
    sys.stdout.write(" ".join(map(str, words)) + "\n")
    sys.stdout.flush()


class Observer(QObject):
    def __init__(self, editor):
        super().__init__(editor)
        self._editor = editor
        self._placed = False
        QApplication.instance().installEventFilter(self)

    def eventFilter(self, target, event):
        tree, canvas = self._editor.ops.tree, self._editor.canvas
        if target is canvas and event.type() == QEvent.Type.Paint and not self._placed:
            self._placed = True
            item = next(x.value() for x in QTreeWidgetItemIterator(tree) if x.value().text(0) == "ReadImage")
            op = tree.viewport().mapToGlobal(tree.visualItemRect(item).center())
            say("placed", *op.toTuple(), *canvas.mapToGlobal(canvas.rect().topLeft()).toTuple())
        elif target is tree.viewport() and event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseMove):
            say("pressed" if event.type() == QEvent.Type.MouseButtonPress else "moved")
        elif event.type() == QEvent.Type.Show and target.metaObject().className() == "QShapedPixmapWindow":
            say("dragging")
        elif target is canvas and event.type() == QEvent.Type.DragEnter:
            say("entered")
        return False


class Observed(window.Window):
    def __init__(self):
        super().__init__()
        Observer(self)


if __name__ == "__main__":
    window.Window = Observed
    sys.argv[1:1] = ["edit"]
    start.clflow()
