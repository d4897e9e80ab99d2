"""Every action, with its menu and its keys."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMessageBox, QTabWidget

from clflow.app.editor.engine.messages import FindNan
from clflow.app.editor.views import theme
from clflow.app.editor.views.canvas import Canvas
from clflow.app.editor.views.files import Files

Keys = QKeySequence.StandardKey
Entry = tuple[str, str | Keys, Callable[[], object]] | None

_KEYS = """On the canvas

Tab, or a double click: add an op, wired to the selected card
Arrows: go from card to card; with Shift, add to the selection; with Ctrl, move it
Enter: open a body, or the card's properties; Esc: go back
1 to 9: inspect that output; D: choose a device
Wheel: zoom; middle button, or Space and drag: pan

Anywhere

F6: the next panel; Alt+1 to Alt+6: the dock's tabs
Type $name into a port's field to wire it."""


@dataclass(frozen=True)
class WindowCommands:
    """What the window does itself."""

    step_history: Callable[..., None]
    focus_next_panel: Callable[[], None]
    show_tab: Callable[[int], None]
    choose_theme: Callable[[theme.Theme | None], None]
    run: Callable[[], None]
    toggle_live: Callable[[], None]
    copy_command: Callable[[], None]


def build(
    window: QMainWindow, canvas: Canvas, files: Files, tabs: QTabWidget, own: WindowCommands
) -> dict[str, QAction]:
    """Those of the Graph menu have plain keys, so they work only on the canvas, whose own menu they are too."""
    session, commands = canvas.session, canvas.commands

    def spot() -> tuple[float, float]:
        return canvas.spot().x(), canvas.spot().y()

    menus: dict[str, list[Entry]] = {
        "&File": [
            ("&New", Keys.New, files.new),
            ("&Open…", Keys.Open, files.open),
            ("&Save", Keys.Save, files.save),
            ("Save &as…", "Ctrl+Shift+S", files.save_as),
            None,
            ("&Quit", "Ctrl+Q", window.close),
        ],
        "&Edit": [
            ("&Undo", Keys.Undo, partial(own.step_history, forwards=False)),
            ("&Redo", "Ctrl+Shift+Z; Ctrl+Y", partial(own.step_history, forwards=True)),
        ],
        "&Graph": [
            ("&Add an op…", "Ctrl+K", canvas.search_here),
            ("Add a &note", "N", lambda: commands.add_note(spot())),
            None,
            ("Cu&t", Keys.Cut, commands.cut),
            ("&Copy", Keys.Copy, commands.copy),
            ("&Paste", Keys.Paste, lambda: commands.paste(spot())),
            ("D&uplicate", "Ctrl+D", commands.duplicate),
            ("&Delete", "Del; Backspace", commands.delete),
            ("&Select all", Keys.SelectAll, lambda: session.select(session.board.cards)),
            None,
            ("Collapse into a sub&flow", "Ctrl+G", commands.collapse),
            ("&Bypass", "B", commands.bypass),
            ("Mark as an &output", "O", commands.export),
            ("&Lay out", "L", canvas.lay_out),
        ],
        "&View": [
            ("&Fit", "Ctrl+0", canvas.fit),
            ("Zoom &in", "Ctrl++; Ctrl+=", partial(canvas.zoom_by, 1.25)),
            ("Zoom &out", Keys.ZoomOut, partial(canvas.zoom_by, 0.8)),
            ("&Next panel", "F6", own.focus_next_panel),
            None,
            *((tabs.tabText(n), f"Alt+{n + 1}", partial(own.show_tab, n)) for n in range(tabs.count())),
            None,
            ("Follow the &system", "", partial(own.choose_theme, None)),
            ("&Light", "", partial(own.choose_theme, theme.LIGHT)),
            ("&Dark", "", partial(own.choose_theme, theme.DARK)),
        ],
        "&Run": [
            ("&Run", "F5; Ctrl+R", own.run),
            ("&Stop", "Shift+F5; Ctrl+.", session.stop),
            ("&Live", "Ctrl+L", own.toggle_live),
            None,
            ("&Previous item", "Alt+Left", lambda: session.go_to(session.item - 1)),
            ("&Next item", "Alt+Right", lambda: session.go_to(session.item + 1)),
            ("&Jump to the first NaN", "Ctrl+J", lambda: session.engines.send(FindNan())),
            ("&Copy as command", "Ctrl+Shift+C", own.copy_command),
        ],
        "&Help": [("&Keys", "F1", lambda: QMessageBox.information(window, "Keys", _KEYS))],
    }
    actions = {}
    for title, listed in menus.items():
        menu = window.menuBar().addMenu(title)
        for entry in listed:
            if entry is None:
                menu.addSeparator()
                continue
            text, keys, act = entry
            action = actions[text.replace("&", "")] = menu.addAction(text)
            action.setShortcuts(
                QKeySequence.listFromString(keys) if isinstance(keys, str) else QKeySequence.keyBindings(keys)
            )
            action.triggered.connect(lambda *_, act=act: act())
            if title == "&Graph":
                action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
                canvas.addAction(action)
    return actions
