"""Work the editor as a person does: events go to its window, and Qt decides which widget gets them."""

import time
from contextlib import contextmanager

from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QObject, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit, QMenu, QWidget

from clflow.app.editor.views.card_painting import chip_of, dial_box
from clflow.app.editor.views.painting import rect_of

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def pause(seconds=0.0):
    loop = QEventLoop()
    QTimer.singleShot(round(seconds * 1000), loop, loop.quit)
    loop.exec()


def until(condition, seconds=180, step=0.01):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "waited in vain"
        pause(step)
    return found


class _Answerer(QObject):
    def __init__(self, kind, answer):
        super().__init__()
        self._kind = kind
        self._answer = answer

    def eventFilter(self, target, event):
        if event.type() == QEvent.Type.Show and isinstance(target, self._kind):
            QTimer.singleShot(0, target, lambda: self._answer_and_close(target))
        return False

    def _answer_and_close(self, widget):
        try:
            self._answer(widget)
        finally:
            if widget.isVisible():  # so that the test fails, and does not hang
                widget.close()


@contextmanager
def once_open(kind, answer):
    """Answer the dialog or menu of this class when it is shown."""
    answerer = _Answerer(kind, answer)
    QApplication.instance().installEventFilter(answerer)
    try:
        yield
    finally:
        QApplication.instance().removeEventFilter(answerer)


class Hands:
    """A place is a point of the window."""

    def __init__(self, window, size=(1280, 720)):
        self.window, self.session, self.canvas = window, window.session, window.canvas
        if size:
            window.resize(*size)
        window.show()
        self.activate()

    def activate(self):
        self.window.activateWindow()
        until(self.window.isActiveWindow)

    @property
    def data(self):
        return self.session.document.tree.data

    @property
    def status(self):
        return self.window.status.text()

    def face(self, name):
        return self.session.board.cards[name].face

    def checked(self):
        until(lambda: self.session.is_checked)
        pause()

    def settle(self):
        self.checked()
        until(lambda: not self.session.engines.busy)
        pause(0.01)

    def open(self, file):
        before = self.session.document
        self.window.files.open(file)
        until(lambda: self.session.document is not before)
        self.settle()

    def excerpt(self, pane=None):
        """What the viewer shows, once that is the value that it is aimed at."""
        pane = pane or self.window.viewer.main
        return until(lambda: pane.excerpt).array

    def named(self, name, kind=QWidget):
        """The widget in view that has this accessible name."""
        return until(
            lambda: next(
                (x for x in self.window.findChildren(kind) if x.accessibleName() == name and x.isVisible()), None
            )
        )

    # Places

    def of(self, widget, point=None):
        assert widget.isVisible()
        return widget.mapTo(self.window, widget.rect().center() if point is None else point)

    def on_board(self, x, y):
        point = self.canvas.to_screen(QPointF(x, y)).toPoint()
        assert self.canvas.rect().contains(point), "that is out of view"
        return self.of(self.canvas, point)

    def card(self, name):
        card = self.session.board.cards[name]
        return self.on_board(card.x + 60, card.y + 32)

    def chip(self, name):
        card = self.session.board.cards[name]
        return self.on_board(*(rect_of(card).topLeft() + chip_of(card.face).center()).toTuple())

    def input(self, name, row=0):
        return self.on_board(*self.session.board.cards[name].input_point(row))

    def output(self, name, row=0):
        return self.on_board(*self.session.board.cards[name].output_point(row))

    def dial(self, name, port):
        card = self.session.board.cards[name]
        box = dial_box(next(each for each in card.face.dials if each.port == port))
        return self.on_board(*(rect_of(card).topLeft() + box.center()).toTuple())

    def pixel(self, x, y):
        picture = self.named("Picture")
        point = picture.to_screen(complex(x, y)).toPoint()
        assert picture.rect().contains(point), "that is out of view"
        return self.of(picture, point)

    def item(self, place):
        strip = self.named("Items")
        return self.of(strip.viewport(), strip.cell(place).center().toPoint())

    def grip(self, slider):
        share = (slider.value() - slider.minimum()) / (slider.maximum() - slider.minimum())
        return self.of(slider, QPoint(round(7 + share * (slider.width() - 14)), slider.height() // 2))

    # The mouse

    def click(self, place, modifier=PLAIN):
        place = place if isinstance(place, QPoint) else self.of(place)
        QTest.mouseClick(self.window.windowHandle(), LEFT, modifier, place)
        pause()

    def double_click(self, place):
        QTest.mouseDClick(self.window.windowHandle(), LEFT, PLAIN, place)
        pause()

    def hold(self, start, *stops, button=LEFT):
        QTest.mousePress(self.window.windowHandle(), button, PLAIN, start)
        for place in stops:
            self.move(place)

    def move(self, place):
        QTest.mouseMove(self.window.windowHandle(), place)
        pause()

    def release(self, place, button=LEFT):
        QTest.mouseRelease(self.window.windowHandle(), button, PLAIN, place)
        pause()

    def drag(self, start, end, button=LEFT):
        self.hold(start, (start + end) / 2, end, button=button)
        self.release(end, button)

    def wire(self, source, target, row=0):
        self.drag(self.output(source), self.input(target, row))

    def press_button(self, text):
        self.click(until(lambda: next((x for x in self._buttons() if x.text() == text), None)))

    def _buttons(self):
        return (each for each in self.window.findChildren(QAbstractButton) if each.isVisible())

    def show_tab(self, title):
        self.press_button(title)

    def choose(self, place, text):
        """From the menu that a click there opens. A button's menu runs an event loop of its own."""
        picked = []

        def pick(menu):
            picked.append(next((each for each in menu.actions() if each.text().startswith(text)), None))
            QTest.mouseClick(menu, LEFT, PLAIN, menu.actionGeometry(picked[0]).center()) if picked[0] else menu.close()

        with once_open(QMenu, pick):
            self.click(place)
            assert until(lambda: picked)[0], f"the menu has no {text}"
        self.activate()

    def pick(self, box, text):
        """In a combo box, by its arrow keys."""
        box.setFocus()
        steps = box.findText(text) - box.currentIndex()
        self.keys(*["Down" if steps > 0 else "Up"] * abs(steps))
        assert QApplication.focusWidget().currentText() == text

    # Without a display, Qt starts no drag, so these are the events that end one.

    def _drop(self, data, place):
        for kind in (QDragEnterEvent, QDropEvent):
            event = kind(QPointF(place), Qt.DropAction.CopyAction, data, LEFT, PLAIN)
            QApplication.sendEvent(self.window.windowHandle(), event)
        pause()

    def drop_file(self, file, place):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(file))])
        self._drop(data, place)

    def drop_text(self, text, place):
        data = QMimeData()
        data.setText(text)
        self._drop(data, place)

    def add(self, search):
        """An op that follows the selected card."""
        self.canvas.setFocus()
        self.keys("Tab")
        self.type(search)
        self.keys("Return")
        self.settle()

    def find(self, name):
        self.keys("Ctrl+F")
        self.type(name)
        self.keys("Return")

    def drag_in(self, search, place):
        self.fill(self.window.ops.search, search)
        tree = self.window.ops.tree
        self._drop(tree.mimeData([tree.currentItem()]), place)

    # The keyboard

    def keys(self, *chords):
        for chord in chords:
            QTest.keySequence(QApplication.focusWindow(), QKeySequence(chord))
            pause()

    def type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)
        pause()

    def fill(self, widget, text):
        self.click(widget)
        self.keys("Ctrl+A")
        self.type(text) if text else self.keys("Del")

    def set_field(self, title, text):
        pause()
        field = self.window.properties.fields[title]
        self.window.properties.ensureWidgetVisible(field)
        self.fill(field.text, text)
        self.keys("Return")

    def answer_dialog(self, act, file):
        """Enter a file's name in the dialog that `act` opens."""

        def answer(dialog):
            # Not by keys: the list of completions opens when it will, and can take the Return.
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(file))
            dialog.accept()

        with once_open(QFileDialog, answer):
            act()
        self.activate()
