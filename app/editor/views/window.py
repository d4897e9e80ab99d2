"""The main window: its panels, and what passes between them."""

import signal
from typing import Any

import platformdirs
from PySide6.QtCore import QSettings, QSize, Qt
from PySide6.QtGui import QCloseEvent, QGuiApplication
from PySide6.QtWidgets import QApplication, QMainWindow, QProgressBar, QSizePolicy, QSplitter, QTabWidget, QWidget

from clflow.app.editor.core import Code, Problem
from clflow.app.editor.engine import messages
from clflow.app.editor.views import menus, panels, theme
from clflow.app.editor.views.canvas import Canvas
from clflow.app.editor.views.files import Files
from clflow.app.editor.views.inspector import Inspector
from clflow.app.editor.views.notices import Banners, Breadcrumb, Start
from clflow.app.editor.views.palette import Palette
from clflow.app.editor.views.properties import Properties
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.timeline import Timeline
from clflow.app.editor.views.toolbar import Toolbar
from clflow.app.editor.views.widgets import column, holding, label, tip
from clflow.app.garbage_collector import collect_seldom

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
        self.inspector = Inspector(session)
        self.problems = panels.ProblemList(session)
        self.timeline = Timeline(session)
        self.yaml = panels.YamlText(session)
        self.kernel = panels.KernelText(session)
        self.files = Files(self, session, self.banners, self.settings)
        self.start = Start(self.canvas, self.files.open)
        self.tabs = QTabWidget(documentMode=True)
        self.status = label()
        self.progress = QProgressBar(format="%v of %m")
        self.progress.setMaximumWidth(220)
        self._arrange()
        own = menus.WindowCommands(
            step_history=self.step_history,
            focus_next_panel=self.focus_next_panel,
            show_tab=self.show_tab,
            choose_theme=self.choose_theme,
            run=self.run,
            toggle_live=self.toggle_live,
            copy_command=lambda: self.toolbar.copy_command(),  # which is made from these actions
        )
        self.named = menus.build(self, self.canvas, self.files, self.tabs, own)
        for name, text in {"Run": "▶  Run", "Stop": "■  Stop", "Live": "●  Live"}.items():
            self.named[name].setIconText(text)
        self.named["Live"].setCheckable(True)
        self.named["Live"].setChecked(session.live)
        self.named["Live"].setToolTip("Recompute what each edit affects. No file is written.")
        self.named["Run"].setToolTip("Run every item and write the results (F5)")
        self.toolbar = Toolbar(session, *(self.named[name] for name in ("Run", "Stop", "Live")))
        self.addToolBar(self.toolbar)
        self._connect()
        self._recall()
        self._opened()

    def _arrange(self) -> None:
        docked = {"Inspector": self.inspector, "Problems": self.problems, "Timeline": self.timeline, "YAML": self.yaml}
        for title, panel in (docked | {"Kernel": self.kernel, "Devices": panels.DeviceList(self.session)}).items():
            self.tabs.addTab(panel, title)
        self.tabs.tabBar().setDrawBase(False)
        middle = column(self.banners, Breadcrumb(self.session), self.canvas, spacing=0)
        middle.setStretch(2, 1)
        upper = _split(Qt.Orientation.Horizontal, holding(middle), self.properties, (800, 250), 0)
        right = _split(Qt.Orientation.Vertical, upper, self.tabs, (460, 250), 0)
        self._splitters = (upper, right, _split(Qt.Orientation.Horizontal, self.ops, right, (215, 1085), 1))
        self.setCentralWidget(self._splitters[-1])
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.status.setIndent(8)
        self.statusBar().addWidget(self.status, 1)
        self.statusBar().addPermanentWidget(self.progress)
        self.statusBar().setSizeGripEnabled(False)

    def _connect(self) -> None:
        session, canvas = self.session, self.canvas
        session.said.connect(self._say)
        session.changed.connect(self._refresh)
        session.edited.connect(self._refresh)
        session.found.connect(self._take)
        session.inspecting.connect(self._inspecting)
        session.engines.busy_changed.connect(self._refresh_running)
        self.files.opened.connect(self._opened)
        self.ops.chosen.connect(lambda op: canvas.add(op, canvas.spot()))
        self.problems.chosen.connect(self._show_problem)
        self.timeline.chosen.connect(self.reveal)
        canvas.properties_wanted.connect(self.properties.focus_first)
        canvas.file_dropped.connect(self.files.open)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def _recall(self) -> None:
        self.resize(QSize(1400, 860).boundedTo(self.screen().availableSize()))
        state: Any = self.settings.value("state")
        if state and len(state) == 1 + len(self._splitters):
            self.restoreGeometry(state[0])
            for splitter, sizes in zip(self._splitters, state[1:], strict=True):
                splitter.restoreState(sizes)
        self._apply_theme()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.files.may_leave():
            event.ignore()
            return
        self.settings.setValue("state", [self.saveGeometry(), *(each.saveState() for each in self._splitters)])
        self.settings.sync()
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

    def show_tab(self, place: int) -> None:
        self.tabs.setCurrentIndex(place)
        self.tabs.currentWidget().setFocus()

    def focus_next_panel(self) -> None:
        ring: list[QWidget] = [self.toolbar, self.ops, self.canvas, self.properties, self.tabs]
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
        (target if target in (self.canvas, self.ops, self.tabs) else next(inner, target)).setFocus(
            Qt.FocusReason.TabFocusReason
        )

    def reveal(self, node: str) -> str | None:
        if name := self.session.reveal(node):
            self.canvas.bring_into_view(name)
        return name

    # What the session reports

    def _opened(self) -> None:
        self.inspector.reset()
        self.start.fill(self.files.recent)
        self.banners.dismiss("code")
        self.status.clear()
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
        self.tabs.setTabText(self.tabs.indexOf(self.problems), f"Problems ({count:,})" if count else "Problems")
        self.start.setVisible(not session.board.cards and not session.trail and not count)
        if not session.findings.checked.needs_consent or session.trusted:
            self.banners.dismiss("code")
        elif "code" not in self.banners.shown:
            text = "This workflow has code of its own, a kernel or a plugin, which would run with your rights."
            self.banners.ask("code", text, {"Allow its code": session.trust})
        if all(each.code != Code.STREAM_NOT_ALLOWED for each in session.findings.checked.problems):
            self.banners.dismiss("stream")
        elif "stream" not in self.banners.shown and not session.streams_allowed:
            text = "This workflow reads a camera or a network stream."
            self.banners.ask("stream", text, {"Open it": session.allow_streams})

    def _refresh_running(self) -> None:
        engines = self.session.engines
        self.named["Stop"].setEnabled(engines.busy)
        if not engines.in_job:
            self.progress.hide()

    def _take(self, answer: object) -> None:
        if isinstance(answer, messages.Progress):
            self.progress.setRange(0, answer.total)
            self.progress.setValue(answer.done)
            self.progress.show()
        elif isinstance(answer, messages.Found):
            self.reveal(answer.key[0])
            self.session.inspecting.emit(answer.key)
            self._say(f"The first NaN is in {answer.key[0]}.", False)

    def _inspecting(self) -> None:
        if self.tabs.currentWidget() not in (self.kernel, self.timeline, self.yaml):
            self.tabs.setCurrentWidget(self.inspector)

    def _say(self, text: str, failed: bool) -> None:
        self.status.setText(text.partition("\n")[0])
        self.status.setToolTip(tip(text))
        self.status.setObjectName("error" if failed else "")
        self.status.style().polish(self.status)

    def _show_problem(self, problem: Problem) -> None:
        if not (problem.node and self.reveal(problem._owner)) and problem.line:
            self.tabs.setCurrentWidget(self.yaml)
            self.yaml.go_to(problem.line)


def _split(way: Qt.Orientation, first: QWidget, second: QWidget, sizes: tuple[int, int], growing: int) -> QSplitter:
    splitter = QSplitter(way, handleWidth=1, childrenCollapsible=False)
    splitter.addWidget(first)
    splitter.addWidget(second)
    splitter.setSizes(sizes)
    splitter.setStretchFactor(growing, 1)
    return splitter


def edit(file: str | None) -> int:
    application = QApplication(["clflow"])
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # unsaved work is offered back at the next start
    window = Window()
    window.show()
    if file:
        window.files.open(file)
    collect_seldom()
    return application.exec()
