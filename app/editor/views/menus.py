"""Every action, with its menu and its keys."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMessageBox

from clflow.app.editor.engine.requests import FindNan
from clflow.app.editor.views import theme
from clflow.app.editor.views.canvas import Canvas
from clflow.app.editor.views.docks import Docks
from clflow.app.editor.views.files import Files
from clflow.app.editor.views.products import PRODUCTS, Product

Keys = QKeySequence.StandardKey
Entry = tuple[str, str | Keys, Callable[[], object]] | None

_KEYS = """On the canvas

Tab, or a double click: add an op, wired to the selected card or into the wire
Arrows: go from card to card; with Shift, add to the selection; with Ctrl, move it
Enter: open a body, or the card's properties; Esc: go back
1 to 9: view that output; D: choose a device
Wheel: zoom; middle button, or Space and drag: pan

On the picture

Drag: pan, or move the region; wheel, + and -: zoom; 0: fit; 1: actual size; Space: play

Anywhere

F6: the next panel; Alt+1 to Alt+5: Problems, Timeline, YAML, Kernel, Devices
Type $name into a port's field to wire it."""


@dataclass(frozen=True)
class WindowCommands:
    """What the window does itself."""

    step_history: Callable[..., None]
    focus_next_panel: Callable[[], None]
    reset_panels: Callable[[], None]
    go_to_item: Callable[[], None]
    choose_theme: Callable[[theme.Theme | None], None]
    run: Callable[[], None]
    toggle_live: Callable[[], None]
    copy_command: Callable[[], None]
    make: Callable[[Product], None]


def build(window: QMainWindow, canvas: Canvas, files: Files, docks: Docks, own: WindowCommands) -> dict[str, QAction]:
    """Those of the Graph menu have plain keys, so they work only on the canvas, whose own menu they are too."""
    session, commands, player = canvas.session, canvas.commands, canvas.session.player
    details = [docks.tabs.tabText(n) for n in range(docks.tabs.count())]

    def show_detail(title: str) -> None:
        docks.show(title)
        docks.tabs.currentWidget().setFocus()

    def spot() -> tuple[float, float]:
        return canvas.spot().x(), canvas.spot().y()

    menus: dict[str, list[Entry]] = {
        "&File": [
            ("&New", Keys.New, files.new),
            ("&Open…", Keys.Open, files.open),
            ("&Save", Keys.Save, files.save),
            ("Save &as…", "Ctrl+Shift+S", files.save_as),
            None,
            *((product.entry, "", partial(own.make, product)) for product in PRODUCTS),
            None,
            ("&Quit", "Ctrl+Q", window.close),
        ],
        "&Edit": [
            ("&Undo", Keys.Undo, partial(own.step_history, forwards=False)),
            ("&Redo", "Ctrl+Shift+Z; Ctrl+Y", partial(own.step_history, forwards=True)),
            None,
            ("&Find a node…", Keys.Find, canvas.find_node),
        ],
        "&Graph": [
            ("&Add an op…", "Ctrl+K", canvas.search_here),
            ("Add a &note", "N", canvas.annotate),
            None,
            ("Cu&t", Keys.Cut, commands.cut),
            ("&Copy", Keys.Copy, commands.copy),
            ("&Paste", Keys.Paste, lambda: commands.paste(spot())),
            ("D&uplicate", "Ctrl+D", commands.duplicate),
            ("&Delete", "Del; Backspace", commands.delete),
            ("&Select all", Keys.SelectAll, lambda: session.select(session.board.cards)),
            None,
            ("Collapse into a sub&flow", "Ctrl+G", commands.collapse),
            ("Unfold a subflo&w", "Ctrl+Shift+G", commands.unfold),
            ("F&rame", "F", canvas.frame),
            ("Take out of its fra&me", "Shift+F", commands.unframe),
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
            ("&Maximise the viewer", "F11", docks.maximise_viewer),
            ("&Pop the viewer out", "F9", docks.pop_out_viewer),
            *((title, f"Alt+{n}", partial(show_detail, title)) for n, title in enumerate(details, 1)),
            ("&Reset the panels", "", own.reset_panels),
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
            ("Pl&ay or pause", "Ctrl+P", player.toggle),
            ("&Previous item", "Alt+Left", partial(player.step, -1)),
            ("&Next item", "Alt+Right", partial(player.step, 1)),
            ("&Go to item…", "Ctrl+I", own.go_to_item),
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
