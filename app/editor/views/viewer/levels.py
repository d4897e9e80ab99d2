"""Below the picture: its statistics and histogram, and each channel's colour and contrast."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QCheckBox, QColorDialog, QWidget

from clflow.app.editor.engine import answers, requests
from clflow.app.editor.engine.forms import Span
from clflow.app.editor.model import edits
from clflow.app.editor.model.numbers import Setting, is_number
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewer.histogram import Histogram
from clflow.app.editor.views.viewer.pane import Pane
from clflow.app.editor.views.viewer.rasters import Stain
from clflow.app.editor.views.widgets import button, clear, column, elided, row, tip

_PAUSE_MS = 120  # statistics wait for one, so that they do not hold a drag's pictures up
_MOST_CHANNELS = 8


class Levels(QWidget):
    """`channel` is the one whose histogram is shown, or None for all."""

    def __init__(self, session: Session, pane: Pane):
        super().__init__()
        self._session, self._pane = session, pane
        self.facts: dict[str, str] = {}
        self.channel: int | None = None
        self.histogram = Histogram(session)
        self._words = elided(style="muted")
        self._channels = row(spacing=2)
        self._listed: object = None
        self._request: requests.Summarise | None = None
        self.setLayout(column(self._channels, self.histogram, self._words, spacing=2))
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(lambda: self._request and session.engines.send(self._request))
        self.histogram.cut.connect(self._cut)
        self.histogram.levelled.connect(self._set_levels)
        session.found.connect(self._take)
        session.edited.connect(self.refresh)
        pane.redrawn.connect(self.refresh)

    def refresh(self) -> None:
        pane, scene = self._pane, self._pane.scene
        stains = pane.stains if scene and scene.levels == pane.pictured else ()
        if (listed := ([(x.colour, x.visible) for x in stains], self.channel)) != self._listed:
            self.channel = self.channel if self.channel is not None and self.channel < len(stains) else None
            self._listed = listed
            self._list_channels(stains)
        key = scene.levels if scene else None
        axes = pane.picture.excerpt.request.axes if pane.picture.excerpt else ()
        channel = None if self.channel is None else (axes[2] if len(axes) > 2 else 2, self.channel)
        less = pane.less if scene and key == scene.value else None
        if (request := key and requests.Summarise(key, less, channel)) != self._request:
            self._request = request
            self._show({}, None)
            self._pause.start()
        stain = stains[self.channel] if self.channel is not None else None
        usual = pane.picture.excerpt.levels if pane.picture.excerpt and key and key == pane.pictured else None
        self.histogram.levels = usual and ((stain and stain.levels) or pane.tone.levels or usual)
        self.histogram.cuts = {port: self._cut_at(port) for port in scene.cuts} if scene else {}
        self.histogram.update()

    def _cut_at(self, port: str) -> float | None:
        """The file's value, or else the level that the op has chosen."""
        assert self._pane.scene is not None
        outline = self._session.outline
        member = outline.members.get(self._pane.scene.node)
        if member is None:
            return None
        value = Setting.of(outline, member, port).value
        if is_number(value) and any(each.name == port for each in member.ports):
            return float(value)
        return next(iter(self._session.findings.digest(member.name, "level").span or ()), None)

    def _cut(self, port: str, value: float, drag: object) -> None:
        outline, scene = self._session.outline, self._pane.scene
        if scene is None or (member := outline.members.get(scene.node)) is None:
            return

        def change(section: edits.Section) -> None:
            if member.given("method") not in (None, "fixed"):
                edits.set_value(section, member.name, ("with", "method"), None)
            Setting.of(outline, member, port).write(section, value)

        self._session.edit(f"Set {port}", change, drag)

    def _take(self, answer: object) -> None:
        if isinstance(answer, answers.Previewed) and not self._pause.isActive():
            self._pause.start()
        elif isinstance(answer, answers.Summary) and answer.request == self._request:
            self._show(dict(answer.facts), answer)

    def _show(self, facts: dict[str, str], summary: answers.Summary | None) -> None:
        self.facts = facts
        left_out = ("shape", "device")
        words = [
            x if name == "dtype" else f"{name} {x}"
            for name, x in facts.items()
            if x != "0 / 0" and name not in left_out
        ]
        self._words.setText("   ".join(words))
        self._words.setToolTip(tip("\n".join(f"{name}: {x}" for name, x in facts.items())))
        self.histogram.bins = summary.histogram if summary else None
        self.histogram.is_whole = "int" in facts.get("dtype", "")
        self.histogram.update()

    # Channels

    def _list_channels(self, stains: tuple[Stain, ...]) -> None:
        clear(self._channels)
        for channel in (None, *range(min(len(stains), _MOST_CHANNELS))) if stains else ():
            chooser = button("All" if channel is None else str(channel), partial(self._choose, channel))
            chooser.setAccessibleName("All channels" if channel is None else f"Channel {channel}")
            chooser.setObjectName("flat")
            chooser.setCheckable(True)
            chooser.setChecked(channel == self.channel)
            if channel is not None:
                chooser.setStyleSheet(f"border-bottom: 3px solid {stains[channel].colour}; border-radius: 0")
            self._channels.addWidget(chooser)
        if self.channel is not None:
            shown = QCheckBox("shown")
            shown.setAccessibleName("Channel shown")
            shown.setChecked(stains[self.channel].visible)
            shown.toggled.connect(lambda visible: self._restain(visible=visible))
            colour = button("Colour…", self._pick_colour)
            colour.setObjectName("flat")
            self._channels.addWidget(colour)
            self._channels.addWidget(shown)
        if stains:
            self._channels.addStretch(1)

    def _choose(self, channel: int | None) -> None:
        self.channel, self._listed = channel, None
        self.refresh()

    def _pick_colour(self) -> None:
        assert self.channel is not None
        colour = QColorDialog.getColor(QColor(self._pane.stains[self.channel].colour), self)
        if colour.isValid():
            self._restain(colour=colour.name())

    def _restain(self, **changes: object) -> None:
        stains = [replace(x, **changes) if n == self.channel else x for n, x in enumerate(self._pane.stains)]  # type: ignore[arg-type]
        self._pane.set_tone(replace(self._pane.tone, stains=tuple(stains)))

    def _set_levels(self, levels: Span | None) -> None:
        if self.channel is None:
            self._pane.set_tone(replace(self._pane.tone, levels=levels))
        else:
            self._restain(levels=levels)
