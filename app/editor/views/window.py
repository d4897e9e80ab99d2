"""The main window: its panels, and what passes between them."""

import signal
from typing import Any

import platformdirs
from PySide6.QtCore import QMargins, QRect, QSettings, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QGuiApplication
from PySide6.QtWidgets import QApplication, QMainWindow, QProgressBar, QWidget

from clflow.app.editor.core import Problem
from clflow.app.editor.engine import answers
from clflow.app.editor.views import menus, panels, theme
from clflow.app.editor.views.canvas import Canvas
from clflow.app.editor.views.docks import Docks
from clflow.app.editor.views.files import Files
from clflow.app.editor.views.generated_text import GeneratedText
from clflow.app.editor.views.items import Items
from clflow.app.editor.views.notices import Banners, Breadcrumb, Start, watch_for_questions
from clflow.app.editor.views.palette import Palette
from clflow.app.editor.views.products import Products
from clflow.app.editor.views.properties import Properties
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.timeline import Timeline
from clflow.app.editor.views.toolbar import Toolbar
from clflow.app.editor.views.viewer.panel import Viewer
from clflow.app.editor.views.widgets import column, elided, holding, label, tip
from clflow.app.garbage_collector import collect_seldom

_FIRST_SIZE = QSize(1600, 940)
_BORDERS = QMargins(4, 36, 4, 4)  # left for the system's frame and title
_PATIENCE_MS = 300  # after which a wait is shown
_THEMES = {"light": theme.LIGHT, "dark": theme.DARK}


class Window(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.settings = QSettings(
            str(platformdirs.user_config_path("clflow") / "editor.ini"), QSettings.Format.IniFormat
        )
        session = self.session = Session()
        self.canvas = Canvas(session)
        self.ops = Palette(session)
        self.properties = Properties(session)
        self.banners = Banners()
        self.viewer = Viewer(session)
        self.items = Items(session)
        self.problems = panels.ProblemList(session)
        self.timeline = Timeline(session)
        self.yaml = panels.YamlText(session)
        self.kernel = panels.KernelText(session)
        self.files = Files(self, session, self.banners, self.settings)
        self.products = Products(self, session, self.files, self.banners)
        self.start = Start(self.canvas, self.files.open)
        self.status = elided()
        self.progress = QProgressBar(format="%v of %m")
        self.waiting = label(style="muted")
        self._awaited = ""
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._patience.timeout.connect(self._show_wait)
        self._arrange()
        own = menus.WindowCommands(
            step_history=self.step_history,
            focus_next_panel=self.focus_next_panel,
            reset_panels=self._reset_panels,
            go_to_item=self.go_to_item,
            choose_theme=self.choose_theme,
            run=self.run,
            toggle_live=self.toggle_live,
            copy_command=lambda: self.toolbar.copy_command(),  # which is made from these actions
            make=self.products.make,
        )
        self.named = menus.build(self, self.canvas, self.files, self.docks, own)
        for name, text in {"Run": "▶  Run", "Stop": "■  Stop", "Live": "●  Live", "Add an op…": "+  Add"}.items():
            self.named[name].setIconText(text)
        self.named["Live"].setCheckable(True)
        self.named["Live"].setChecked(session.live)
        self.named["Live"].setToolTip("Recompute what each edit affects. No file is written.")
        self.named["Run"].setToolTip("Run every item and write the results (F5)")
        self.toolbar = Toolbar(session, *(self.named[name] for name in ("Run", "Stop", "Live", "Add an op…")))
        self.addToolBar(self.toolbar)
        self._connect()
        self._recall()
        self._opened()

    def _arrange(self) -> None:
        middle = column(self.banners, Breadcrumb(self.session), self.canvas, GeneratedText(self.session), spacing=0)
        middle.setStretch(2, 1)
        docked = {"Ops": self.ops, "Viewer": self.viewer, "Properties": self.properties, "Items": self.items}
        details = {"Problems": self.problems, "Timeline": self.timeline, "YAML": self.yaml, "Kernel": self.kernel}
        self.docks = Docks(self, holding(middle), docked, details | {"Devices": panels.DeviceList(self.session)})
        self.status.setIndent(8)
        self.progress.setFixedWidth(160)
        self.statusBar().addWidget(self.status, 1)
        self.statusBar().addPermanentWidget(self.waiting)
        self.statusBar().addPermanentWidget(self.progress)
        self.statusBar().setSizeGripEnabled(False)

    def _connect(self) -> None:
        session, canvas = self.session, self.canvas
        session.said.connect(self._say)
        session.changed.connect(self._refresh)
        session.edited.connect(self._refresh)
        session.found.connect(self._take)
        session.edited.connect(self._forget_failure)
        session.player.listed.connect(self._show_items)
        watch_for_questions(session, self.banners)
        self.properties.drawing.connect(self.viewer.draw)
        self.properties.visited.connect(canvas.show_card)
        self.properties.left.connect(canvas.setFocus)
        self.viewer.maximising.connect(self.docks.maximise_viewer)
        self.viewer.popping_out.connect(self.docks.pop_out_viewer)
        session.engines.busy_changed.connect(self._refresh_running)
        self.files.opened.connect(self._opened)
        self.ops.chosen.connect(lambda op: canvas.add(op, canvas.spot()))
        self.problems.chosen.connect(self._show_problem)
        self.timeline.chosen.connect(self.reveal)
        canvas.properties_wanted.connect(self._edit_properties)
        canvas.file_dropped.connect(self.files.open)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def _recall(self) -> None:
        room = self.screen().availableGeometry().marginsRemoved(_BORDERS)
        first = QRect(room.topLeft(), _FIRST_SIZE.boundedTo(room.size()))
        first.moveCenter(room.center())
        self.setGeometry(first)
        self.docks.arrange()
        state: Any = self.settings.value("panels")
        self._is_arranged = bool(state)
        if state:
            self.restoreGeometry(state[0])
            self.restoreState(state[1])
        self._apply_theme()

    def showEvent(self, event: object) -> None:
        if not self._is_arranged:  # only now is its size known
            self._is_arranged = True
            self._reset_panels()

    def _reset_panels(self) -> None:
        self.docks.arrange()
        self._show_items()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.files.may_leave():
            event.ignore()
            return
        self.settings.setValue("panels", [self.saveGeometry(), self.docks.state()])
        self.settings.sync()
        self.products.close()
        self.files.close()
        self.session.engines.close()

    def contextMenuEvent(self, event: object) -> None:
        """There is no toolbar to hide."""

    # What the menus ask for

    def choose_theme(self, chosen: theme.Theme | None) -> None:
        self.settings.setValue("theme", next((name for name, each in _THEMES.items() if each is chosen), ""))
        self._apply_theme()

    def _apply_theme(self) -> None:
        chosen = _THEMES.get(str(self.settings.value("theme")), theme.system_theme())
        QApplication.setStyle("Fusion")
        QApplication.setPalette(theme.palette_of(chosen))
        self.setStyleSheet(theme.style_sheet(chosen))
        self.session.set_theme(chosen)

    def run(self) -> None:
        self.files.finish_typing()
        self._say("Running…", False)
        self.session.run()

    def toggle_live(self) -> None:
        self.session.live = self.named["Live"].isChecked()
        self.session.refresh()

    def step_history(self, *, forwards: bool) -> None:
        self.yaml.commit()
        self.session.step_history(forwards=forwards)

    def go_to_item(self) -> None:
        self.items.number.setFocus()
        self.items.number.selectAll()

    def _edit_properties(self) -> None:
        self.docks.show("Properties")
        self.properties.focus_first()

    def focus_next_panel(self) -> None:
        ring: list[QWidget] = [self.toolbar, self.ops, self.canvas, self.viewer, self.properties, self.items]
        ring = [each for each in (*ring, self.docks.tabs.currentWidget()) if each.isVisible()]
        ring += [self.banners] if self.banners.shown else []
        focused = self.focusWidget()
        here = next(
            (n for n, each in enumerate(ring) if focused and (each is focused or each.isAncestorOf(focused))), 1
        )
        target = ring[(here + 1) % len(ring)]
        inner = (
            x
            for x in target.findChildren(QWidget)
            if x.isVisible() and x.isEnabled() and x.focusPolicy() & Qt.FocusPolicy.TabFocus
        )
        (target if target in (self.canvas, self.ops) else next(inner, target)).setFocus(Qt.FocusReason.TabFocusReason)

    def reveal(self, node: str) -> str | None:
        if name := self.session.reveal(node):
            self.canvas.bring_into_view(name)
        return name

    # What the session reports

    def _opened(self) -> None:
        self.viewer.reset()
        self.timeline.reset()
        self.start.fill(self.files.recent)
        self.banners.dismiss("code")
        self._say("", False)
        self._show_items()
        self.canvas.setFocus()
        self._refresh()
        self._refresh_running()

    def _refresh(self) -> None:
        session, document = self.session, self.session.document
        mark = " •" if document.modified else ""
        self.setWindowTitle(f"{document.place.name}{mark} — clflow")
        for name, step in zip(("Undo", "Redo"), document.labels, strict=True):
            self.named[name].setText(f"&{name}{f': {step}'.replace('&', '&&') if step else ''}")
        count = len(session.findings.problems)
        self.docks.buttons["Problems"].setText(f"Problems ({count:,})" if count else "Problems")
        self.start.setVisible(not session.board.cards and not session.trail and not count)

    def _show_items(self) -> None:
        items = self.session.player.items
        self.docks.show("Items", items.count > 1 or items.is_stream)

    def _refresh_running(self) -> None:
        engines = self.session.engines
        self.named["Stop"].setEnabled(engines.busy or self.session.player.playing)
        if not engines.busy:
            self._wait_for("")

    def _wait_for(self, text: str) -> None:
        self._awaited = text
        if text and not self._patience.isActive():
            self._patience.start()
        elif not text:
            self._patience.stop()
            self.waiting.hide()
            self.progress.setVisible(self.session.engines.in_job and self.progress.maximum() > 0)

    def _show_wait(self) -> None:
        self.waiting.setText(self.fontMetrics().elidedText(f"{self._awaited}…", Qt.TextElideMode.ElideMiddle, 320))
        self.waiting.show()
        self.progress.setRange(0, 0)
        self.progress.show()

    def _take(self, answer: object) -> None:
        match answer:
            case answers.Progress():
                self._wait_for("")
                self.progress.setRange(0, answer.total)
                self.progress.setValue(answer.done)
                self.progress.show()
            case answers.Waiting():
                self._wait_for(answer.text)
            case answers.Shown():
                self._wait_for("")
            case answers.Found():
                if name := self.reveal(answer.key[0]):
                    self.session.inspect(name, answer.key[1] if answer.key[0].endswith(name) else None)
                self._say(f"The first NaN is in {answer.key[0]}.", False)

    def _forget_failure(self) -> None:
        if self.status.objectName() == "error":
            self._say("", False)

    def _say(self, text: str, failed: bool) -> None:
        self.status.setText(text.partition("\n")[0])
        self.status.setToolTip(tip(text))
        self.status.setObjectName("error" if failed else "")
        self.status.style().polish(self.status)

    def _show_problem(self, problem: Problem) -> None:
        if not (problem.node and self.reveal(problem._owner)) and problem.line:
            self.docks.show("YAML")
            self.yaml.go_to(problem.line)


def edit(file: str | None) -> int:
    application = QApplication(["clflow"])
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # unsaved work is offered back at the next start
    window = Window()
    window.show()
    if file:
        window.files.open(file)
    collect_seldom()
    return application.exec()
