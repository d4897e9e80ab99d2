"""One scene: ask the engine for its parts, and show each in the display that suits it."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPlainTextEdit, QSplitter, QStackedWidget, QWidget

from clflow.app.editor.core import entry
from clflow.app.editor.engine.answers import Excerpt, Shown, Sight
from clflow.app.editor.engine.forms import Form, number_text
from clflow.app.editor.engine.requests import Inspect, Key, Look
from clflow.app.editor.model.outline import references_under
from clflow.app.editor.model.scenes import Scene
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewer.cells import Cells
from clflow.app.editor.views.viewer.picture import Overlay, Picture
from clflow.app.editor.views.viewer.plots import Plot
from clflow.app.editor.views.viewer.rasters import Stain, Tone
from clflow.app.editor.views.viewer.shapes import Shapes
from clflow.app.editor.views.viewer.slicing import Slicing
from clflow.app.editor.views.widgets import column, elided, label

_RGB = ("#ff0000", "#00ff00", "#0000ff")
_STAINS = ("#00ff00", "#ff00ff", "#00ffff", "#ffff00", "#ff0000", "#0060ff", "#ff8000", "#ffffff")


def _usual_stains(count: int, *, is_stack: bool) -> tuple[Stain, ...]:
    if is_stack and count > 1:
        return tuple(Stain(_STAINS[n % len(_STAINS)]) for n in range(count))
    return tuple(map(Stain, _RGB)) if count == len(_RGB) else ()


class Pane(QWidget):
    """`pictured` is the value whose pixels are drawn, in the `tone` that the user gave it."""

    redrawn = Signal()

    def __init__(self, session: Session, name: str):
        super().__init__()
        self._session, self._name = session, name
        self.scene: Scene | None = None
        self.less: Key | None = None
        self.pictured: Key | None = None
        self._form = Form()
        self._tones: dict[Key | None, Tone] = {}
        self._look = Look(name, ())
        self._excerpts: dict[Inspect, Excerpt | None] = {}
        self.hint, self.figure = label(style="muted", wrap=True), elided(style="figure")
        for each in (self.hint, self.figure):
            each.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.picture, self.plot, self.profile, self.table = Picture(session), Plot(session), Plot(session), Cells()
        self.picture.setAccessibleName("Picture" if name == "main" else "Pinned picture")
        self.text = QPlainTextEdit(readOnly=True)
        self.slicing = Slicing()
        self.stack = QStackedWidget()
        for display in (self.hint, self.figure, self.text, self.picture, self.plot):
            self.stack.addWidget(display)
        self.parts = QSplitter(Qt.Orientation.Vertical, handleWidth=3, childrenCollapsible=False)
        for part in (self.stack, self.profile, self.table):
            self.parts.addWidget(part)
        self.parts.setSizes([700, 190, 260])
        self.profile.hide()
        self._item = ""
        self.title = elided(style="muted")
        self.title.hide()
        self.setLayout(column(self.title, self.parts, self.slicing, spacing=3))
        self.slicing.changed.connect(self._ask)
        self.table.wanted.connect(self._ask)
        self.table.row_chosen.connect(self.picture.choose)
        self.picture.row_clicked.connect(self._choose)
        session.found.connect(self._take)
        session.themed.connect(self.redraw)
        session.engines.lost.connect(self._forget)
        self.aim(None)

    def _form_of(self, key: Key | None) -> Form:
        return self._session.findings.previewed.forms.get(key[0], {}).get(key[1], Form()) if key else Form()

    def aim(self, scene: Scene | None, less: Key | None = None) -> None:
        form = self._form_of(scene.value if scene else None)
        if (scene, less, form) == (self.scene, self.less, self._form) and scene:
            return
        if scene is None or self.scene is None or scene.value != self.scene.value:
            self.table.restart()
            self.picture.chosen = None
        if scene is None:
            self._tones = {}
        if form != self._form or not form.kind:
            self.slicing.start(form, is_stack=bool(scene and scene.is_stack))
        self.scene, self.less, self._form = scene, less, form
        self.title.setText(".".join(scene.value) if scene else "")
        self._ask()

    def _forget(self) -> None:
        self._look = Look(self._name, ())
        self._excerpts = {}
        self.redraw()

    # What is asked for

    @property
    def _own(self) -> Inspect | None:
        """The value itself."""
        if self.scene is None or not self._form.kind:
            return None
        if self._form.dtype is None:
            return Inspect(self.scene.value, mode="table", order=self.table.order)
        return self.slicing.request(self.scene.value, self.less)

    @property
    def excerpt(self) -> Excerpt | None:
        own = self._own
        if own and own.mode == "table" and not self._form.is_scalar:
            own = replace(own, window=self.table.windows[-1])
        return self._excerpts.get(own) if own else None

    @property
    def _is_layered(self) -> bool:
        """Else the value is shown alone."""
        scene, own = self.scene, self._own
        if scene is None or not (scene.backdrop or (scene.marked and scene.marked != scene.value)) or self.less:
            return False
        return own is None or own.mode == "picture" or not self._form.is_plane

    def _whole(self, key: Key | None) -> Inspect | None:
        own = self._own
        return own if own and own.key == key and own.mode == "picture" else key and Inspect(key)

    def _cells(self) -> list[Inspect]:
        scene, own = self.scene, self._own
        if (
            scene
            and scene.table
            and (self._is_layered or scene.table == scene.value)
            and self._form_of(scene.table).kind
        ):
            own = Inspect(scene.table, mode="table", order=self.table.order)
        elif own is None or own.mode != "table" or self._form.is_scalar:
            return []
        return [replace(own, window=window) for window in self.table.windows]

    def _ask(self) -> None:
        scene, own = self.scene, self._own
        wants: list[Inspect | None] = [
            *self._cells(),
            own if own and (own.mode != "table" or self._form.is_scalar) else None,
        ]
        if scene and self._is_layered:
            wants += [self._whole(scene.backdrop), self._whole(scene.marked)]
            wants += [scene.shapes and Inspect(scene.shapes, mode="shapes")]
            wants += [Inspect(key, mode="table") for key in scene.captions]
        look = Look(self._name, tuple(dict.fromkeys(filter(None, wants))))
        if look != self._look:
            self._look = look
            self._session.engines.send(look)
        if all(want in self._excerpts for want in look.wants):
            self.redraw()

    def _take(self, answer: object) -> None:
        if isinstance(answer, Shown) and answer.name != self._item:
            self._item = answer.name
            self._choose(None)
        elif isinstance(answer, Sight) and answer.look.view == self._name:
            known = self._excerpts | dict(answer.excerpts)
            self._excerpts = {want: known.get(want) for want in answer.look.wants}
            if answer.excerpts or answer.look == self._look:
                self.redraw()

    # Showing it

    @property
    def tone(self) -> Tone:
        return self._tones.get(self.pictured, Tone())

    @property
    def stains(self) -> tuple[Stain, ...]:
        """Those that the user set, or the usual ones. A picture of one channel has none."""
        array = self.picture.excerpt.array if self.picture.excerpt and self.pictured else np.empty(0)
        count = array.shape[2] if array.ndim == 3 else 1
        if len(self.tone.stains) == count:
            return tuple(self.tone.stains)
        return _usual_stains(count, is_stack=bool(self.scene and self.scene.is_stack))

    def set_tone(self, tone: Tone) -> None:
        self._tones[self.pictured] = tone
        self.redraw()

    def _choose(self, row: int | None) -> None:
        self.picture.choose(row)
        self.table.choose(row)

    def redraw(self) -> None:
        scene, own = self.scene, self.excerpt
        cells = [found for want in self._cells() if (found := self._excerpts.get(want))]
        if cells:
            self.table.display(cells)
        self.pictured = None
        display: QWidget | None = None
        if scene and self._is_layered:
            display = self._show_layers(scene)
        if display is None and own and not cells:
            display = self._show_alone(own)
        if display is None and not cells:
            if self._look.wants and not all(want in self._excerpts for want in self._look.wants):
                return  # it is on its way
            display = self.hint
            self.hint.setText(self._advice())
        if display:
            self.stack.setCurrentWidget(display)
        self.stack.setVisible(display is not None)
        self.table.setVisible(bool(cells))
        is_tensor = self._form.dtype is not None and not self._form.is_scalar
        self.slicing.setVisible(is_tensor and own is not None)
        self.slicing.colours.setEnabled(self.pictured == (scene and scene.value))
        self.redrawn.emit()

    def _advice(self) -> str:
        if self.scene is None:
            return "Click a card, a port or a wire to see its value."
        findings, outline = self._session.findings, self._session.outline
        if self.scene.node not in outline.members:
            return f"{self.scene.node} is no longer there."
        before = outline.upstream(self.scene.node)
        if name := next((each for each in outline.members if each in before and findings.problem(each)), None):
            return f"{name}: {findings.problem(name)}"
        used = {x.name for each in before for _, x in references_under(outline.members[each].content)}
        if empty := [x for x in outline.inputs if x in used - before and entry(outline.inputs[x], "default") is None]:
            return f"The input {empty[0]} has no value. Click empty canvas, and give it one in Properties."
        return "This is not computed yet." if self._session.live else "Run, or switch Live on, to see this value."

    def _show_alone(self, own: Excerpt) -> QWidget:
        if own.request.mode == "line":
            self.plot.line(own)
            return self.plot
        if own.request.mode != "table":
            self._show_picture(own, Overlay(), self.slicing.colours.currentText())
            return self.picture
        if self._form.kind == "text":
            self.text.setPlainText(str(own.array.flat[0]))
            return self.text
        self.figure.setText(number_text(own.array.flat[0]))
        return self.figure

    def _show_picture(self, excerpt: Excerpt, overlay: Overlay, colours: str) -> None:
        self.pictured = excerpt.request.key
        channels = excerpt.array.shape[2] if excerpt.array.ndim == 3 else 1
        stains = self.tone.stains if len(self.tone.stains) == channels else ()
        if not stains and self.scene and self.scene.is_stack:
            stains = _usual_stains(channels, is_stack=True)
        self.picture.display(excerpt, replace(self.tone, colours=colours, stains=stains), overlay)

    def _show_layers(self, scene: Scene) -> QWidget | None:
        def found(want: Inspect | None) -> Excerpt | None:
            return self._excerpts.get(want) if want else None

        backdrop, marked = found(self._whole(scene.backdrop)), found(self._whole(scene.marked))
        if (ground := backdrop or marked) is None or ground.request.mode != "picture" or not ground.array.size:
            return None
        overlay = Overlay()
        if marked and marked.array.shape[:2] == ground.array.shape[:2]:
            overlay.marks = np.atleast_3d(marked.array)[..., 0]
        if shapes := found(scene.shapes and Inspect(scene.shapes, mode="shapes")):
            overlay.shapes = Shapes(shapes.columns)
            if shapes.array.size and shapes.array.shape == ground.array.shape[:2]:
                overlay.marks, overlay.labels = shapes.array, np.arange(len(overlay.shapes.centres)) + 1
            elif overlay.marks is not None and overlay.marks.dtype != np.bool:
                overlay.labels = shapes.columns.get("label")
                overlay.marks = None if overlay.labels is None or "id" in shapes.columns else overlay.marks
        for key in scene.captions:
            if caption := found(Inspect(key, mode="table")):
                overlay.captions.append(f"{key[1]} {number_text(caption.array.flat[0])}")
        self._show_picture(ground, overlay, "gray")
        return self.picture
