"""The viewer's panel: it follows the selection, and has the tools, a pinned value, and the statistics."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from clflow.app.editor.engine import answers, requests
from clflow.app.editor.model import edits
from clflow.app.editor.model.arranging import COLUMN
from clflow.app.editor.model.numbers import Setting
from clflow.app.editor.model.port_hints import region_kinds
from clflow.app.editor.model.regions import Region
from clflow.app.editor.model.scenes import Scene, scene_of
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewer.levels import Levels
from clflow.app.editor.views.viewer.pane import Pane
from clflow.app.editor.views.viewer.picture import LAYERS, Picture
from clflow.app.editor.views.viewer.plots import profile_of
from clflow.app.editor.views.viewer.tools import RULER, TEMPLATE, Tools
from clflow.app.editor.views.widgets import button, column, elided, fill_menu, label, menu_button, row

_LEAST_TEMPLATE = 4  # pixels a side
_PROFILED = ("vision.Caliper",)


class Viewer(QWidget):
    maximising = Signal()
    popping_out = Signal()

    def __init__(self, session: Session):
        super().__init__()
        self._session = session
        self._aimed: tuple[str, str | None] | None = None
        self._offered: object = None
        self._profiled: object = None
        self._picks: dict[Path, str] = {}  # templates being written, and their nodes
        self._catching_up: answers.CatchingUp | None = None
        self.pinned, self.main = Pane(session, "pinned"), Pane(session, "main")
        self.levels = Levels(session, self.main)
        self.tools = self.main.picture.tool = Tools(session, self.main.picture)
        self.title, self.notice = elided(style="heading"), label(style="notice")
        self.ruler = button("Ruler", self._toggle_ruler, "Drag a line to measure it, and see the levels along it")
        self.pin = button("Pin", self._toggle_pin, "Keep this value in view beside the next")
        self.difference = button("Difference", self.refresh, "Show this value less the pinned one")
        self.overlays, self.more = menu_button("Overlays ▾"), menu_button("⋯")
        self._arrange()
        for one, other in itertools.permutations((self.main.picture, self.pinned.picture)):
            one.steered.connect(partial(self._link, one, other))
        self.main.redrawn.connect(self._show_extras)
        self.tools.changed.connect(self._show_extras)
        self.tools.template_picked.connect(self._save_template)
        session.inspecting.connect(self.aim)
        session.selected.connect(self._follow_selection)
        session.changed.connect(self.refresh)
        session.entered.connect(self._leave_graph)
        session.found.connect(self._take)
        session.engines.busy_changed.connect(self._show_notice)
        self.refresh()

    def _arrange(self) -> None:
        self.more.setAccessibleName("More")
        buttons = (self.ruler, self.overlays, self.pin, self.difference, self.more)
        for each in buttons:
            each.setObjectName("flat")
        for each in (self.ruler, self.pin, self.difference):
            each.setCheckable(True)
        for layer in LAYERS:
            action = self.overlays.menu().addAction(layer)
            action.setCheckable(True)
            action.setChecked(True)
            action.triggered.connect(partial(self._toggle_layer, layer))
        entries = {"Export…": self._export, "Maximise\tF11": self.maximising.emit, "Pop out\tF9": self.popping_out.emit}
        fill_menu(self.more.menu(), entries)
        top = row(self.title, *buttons, spacing=0)
        top.setStretch(0, 1)
        panes = row(self.pinned, self.main)
        layout = column(top, panes, self.levels, margin=4, spacing=3)
        layout.setStretch(1, 1)
        self.notice.setParent(self.main)  # over the picture, which must not move under a drag
        self.notice.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setLayout(layout)
        self.setMinimumWidth(280)
        self.setFocusProxy(self.main.picture)

    def reset(self) -> None:
        self.pin.setChecked(False)
        self.pinned.aim(None)
        self._leave_graph()

    def _leave_graph(self) -> None:
        self._aimed = None
        self.tools.draw(None)
        self.refresh()

    def _follow_selection(self) -> None:
        selection = self._session.selection
        is_new = selection and not (self._aimed and self._aimed[0] == selection[-1])
        if is_new and selection[-1] in self._session.outline.members:
            self._aimed = (selection[-1], None)
            self.refresh()

    def aim(self, name: str, port: str | None) -> None:
        session = self._session
        if name in session.outline.members:
            self._aimed = (name, port)
            self.refresh()
            if session.prefix + name not in session.findings.previewed.forms and not (
                session.live or session.engines.busy
            ):
                session.preview()

    def refresh(self) -> None:
        session = self._session
        if self._aimed is None and session.findings.previewed.forms:
            whole_names = {name for name, _ in session.findings.previewed.thumbnails}
            pictured = [name for name in session.board.cards if session.prefix + name in whole_names]
            self._aimed = (pictured[-1], None) if pictured else None
        scene = scene_of(session.board, *self._aimed) if self._aimed else None
        pinned = self.pinned.scene
        subtracts = self.difference.isChecked() and pinned is not None
        self.difference.setVisible(pinned is not None)
        self.pinned.setVisible(pinned is not None and not subtracts)
        for pane in (self.pinned, self.main):
            pane.title.setVisible(pinned is not None and not subtracts)
        self.pinned.aim(pinned)
        self.main.aim(scene, pinned.value if pinned and subtracts else None)
        self.tools.node = scene.node if scene and scene.has_region and session.path is not None else None
        self._offer(scene)
        self.main.picture.update()
        self._show_extras()

    def _offer(self, scene: Scene | None) -> None:
        """A node that lacks its region or its template starts with the tool that makes one."""
        member = self._session.outline.members.get(scene.node) if scene else None
        wanted = None
        if member and member.op_name == "vision.Match" and member.given("template") is None:
            wanted = TEMPLATE
        elif member and self.tools.node and member.given("region") is None:
            is_needed = (
                any(x.name == "region" and x.required for x in member.ports)
                or len(member.content.get("with") or ()) < 2
            )
            wanted = region_kinds(member.op_name)[0] if is_needed else None
        if (offer := (member and member.name, wanted)) != self._offered:
            self._offered = offer
            if wanted or self.tools.drawing != RULER:
                self.tools.draw(wanted)

    def draw(self, name: str, kind: str) -> None:
        """The next drag makes that node's region, or picks its template."""
        self.aim(name, None)
        self.tools.draw(kind)

    # Around the picture

    def _show_extras(self) -> None:
        main, scene, tools = self.main, self.main.scene, self.tools
        names = [
            key and f"{key[0].rpartition('/')[2] or key[0]}.{key[1]}"
            for key in (scene.value if scene else None, main.less, main.pictured)
        ]
        title = " − ".join(filter(None, names[:2]))
        self.title.setText(
            f"{scene.node} on {names[2].rpartition('.')[0]}" if scene and names[2] and names[2] != names[0] else title
        )
        self.ruler.setChecked(tools.drawing == RULER)
        for each in (self.ruler, self.overlays):
            each.setVisible(main.pictured is not None)
        self.pin.setVisible(scene is not None or self.pin.isChecked())
        member = self._session.outline.members.get(tools.node or "")
        excerpt = main.picture.excerpt if main.pictured else None
        is_profiled = excerpt is not None and (tools.drawing == RULER or bool(member and member.op_name in _PROFILED))
        main.profile.setVisible(is_profiled)
        if is_profiled and excerpt:
            self._show_profile(excerpt)
        is_figure = main.stack.currentWidget() in (main.hint, main.figure, main.text) and main.table.isHidden()
        self.levels.setVisible(bool(scene and scene.levels) and not is_profiled and not is_figure)
        self._show_notice()

    def _show_profile(self, excerpt: answers.Excerpt) -> None:
        is_ruler = self.tools.drawing == RULER
        line = self.tools.ruler if is_ruler else self.tools.region
        if (facts := (line, self.tools.band, self.main.picture.overlay)) == self._profiled:
            return
        self._profiled = facts
        places, levels, marks = np.empty(0), np.empty((0, 1)), []
        if line and line.kind == "line":
            start, end = (point / excerpt.step for point in line.points)
            places, levels = profile_of(excerpt.array, start, end, 0 if is_ruler else self.tools.band)
            if not is_ruler and (shapes := self.main.picture.overlay.shapes) and shapes.kind == "edge":
                marks = shapes.columns["position"].tolist()
        self.main.profile.draw(places * excerpt.step, levels, marks)

    def _show_notice(self) -> None:
        """What the user has to do, or why this is not what Run would give for the item that is chosen."""
        session, drawing, shown = self._session, self.tools.drawing, self._session.player.shown
        engines = session.engines
        text = ""
        if session.findings.behind and not engines.busy:
            text = "This item has not been computed"
        elif session.findings.behind:
            ahead = self._catching_up
            text = f"Computing the items before: {ahead.done:,} of {ahead.total:,}" if ahead else "Computing this item"
        elif drawing and drawing != RULER and self.main.pictured:
            text = "Drag a rectangle around the template" if drawing == TEMPLATE else f"Drag to draw the {drawing}"
        elif shown and shown.subject.revision != session.subject.revision and (engines.in_job or not engines.busy):
            text = "From before the latest edit"
        elif shown and shown.since:
            text = f"Its state starts at item {shown.since + 1:,}: the frames before that are gone"
        self.notice.setText(text)
        self.notice.adjustSize()
        self.notice.move(max(0, (self.main.width() - self.notice.width()) // 2), 30)
        self.notice.raise_()
        self.notice.setVisible(bool(text))
        for part in (self.main.table, self.main.figure, self.main.text):
            part.setEnabled(not session.findings.behind)
        self.main.picture.is_dimmed = session.findings.behind

    def _take(self, answer: object) -> None:
        if isinstance(answer, answers.CatchingUp):
            self._catching_up = answer
            self._show_notice()
        elif isinstance(answer, answers.Shown):
            self._catching_up = None
        elif isinstance(answer, answers.Exported):
            file = answer.request.file
            if name := self._picks.pop(file, None):
                self._session.edit("Pick a template", partial(self._wire_template, name, file), places=True)
            self._session.said.emit(f"Wrote {file}", False)

    def _link(self, leader: Picture, follower: Picture) -> None:
        if leader.size_in_pixels == follower.size_in_pixels and not (leader.fits and follower.fits):
            if leader.fits:
                follower.fit()
            else:
                follower.look(leader.centre, leader.zoom)

    def _toggle_ruler(self) -> None:
        self.tools.draw(RULER if self.ruler.isChecked() else None)

    def _toggle_layer(self, layer: str) -> None:
        for pane in (self.main, self.pinned):
            pane.picture.layers ^= {layer}
            pane.picture.update()

    def _toggle_pin(self) -> None:
        self.pinned.aim(self.main.scene if self.pin.isChecked() else None)
        self.refresh()

    # Files

    def _export(self) -> None:
        kinds = "Tensor (*.npy);;Picture (*.png)"
        file, kind = QFileDialog.getSaveFileName(self, "Export", str(self._session.out.parent), kinds)
        if file and self.main.scene:
            path = Path(file) if Path(file).suffix else Path(file + kind[-5:-1])
            self._session.engines.send(requests.Export(self.main.scene.value, path))

    def _save_template(self, region: Region) -> None:
        """As a new picture, so that undoing the pick finds the one before unchanged."""
        scene, size = self.main.scene, self.main.picture.size_in_pixels
        left, top, width, height = region.numbers()
        right, bottom = min(left + width, int(size.real)), min(top + height, int(size.imag))
        left, top = max(0, left), max(0, top)
        if scene is None or scene.backdrop is None or min(right - left, bottom - top) < _LEAST_TEMPLATE:
            self._session.said.emit(f"A template is at least {_LEAST_TEMPLATE} pixels each way.", True)
            return
        stem = edits.fresh_name(scene.node, ())
        files = (self._session.out.parent / "templates" / f"{stem}-{n}.png" for n in itertools.count(1))
        file = next(each for each in files if not each.exists())
        self._picks[file] = scene.node
        self._session.engines.send(requests.Export(scene.backdrop, file, (left, top, right - left, bottom - top)))

    def _wire_template(self, name: str, file: Path, section: edits.Section) -> None:
        board = self._session.board
        if (card := board.cards.get(name)) is None or card.member is None:
            return
        path = edits.path_text(file, self._session.document.place.parent)
        source = card.member.source("template")
        reader = board.outline.members[source.name] if source else None
        if reader and reader.op_name == "io.ReadImage" and sum(x.source.member is reader for x in board.wires) == 1:
            Setting.of(board.outline, reader, "path").write(section, path)
        else:
            made = edits.add_node(
                section, "io.ReadImage", board.free_place(card.x - COLUMN, card.y), {"path": path}, "template"
            )
            edits.set_value(section, name, ("with", "template"), f"${made}")
