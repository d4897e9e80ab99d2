"""The form for the selected card, made from its op's ports; with nothing selected, for the workflow."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QGridLayout, QLabel, QLineEdit, QScrollArea, QToolButton, QWidget

from clflow.app.editor.core import MODES, PRECISIONS, Port, Reference, Region, describe_size, entry, reference_in
from clflow.app.editor.model import edits
from clflow.app.editor.model.cards import Frame
from clflow.app.editor.model.findings import milliseconds
from clflow.app.editor.model.numbers import Setting, holds_number
from clflow.app.editor.model.outline import Member, Place
from clflow.app.editor.model.port_hints import region_kinds
from clflow.app.editor.views import fields
from clflow.app.editor.views.port_fields import input_field, offers_for, port_field
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.viewer.tools import TEMPLATE
from clflow.app.editor.views.widgets import (
    button,
    clear,
    column,
    elided,
    fill_menu,
    help_label,
    holding,
    label,
    menu_button,
    rendered,
    row,
    tip,
)

_MOST_NEIGHBOURS = 6  # each way


class Properties(QScrollArea):
    """The form is made anew only when its fields change, so that a slider survives the edits that it makes."""

    drawing = Signal(str, str)  # a node, and what the user wants to draw for it
    visited = Signal(str)
    left = Signal()

    def __init__(self, session: Session):
        super().__init__(widgetResizable=True)
        self._session = session
        self._form = column(margin=9, spacing=3)
        self._facts = QGridLayout()
        self._made_for: object = None
        self._updates: list[Callable[[], None]] = []
        self.fields: dict[str, fields.Field] = {}
        self.setWidget(holding(self._form))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(210)
        for signal in (session.changed, session.selected):
            signal.connect(self._refresh)
        self._refresh()

    def focus_first(self) -> None:
        first = next(iter(self.fields.values()), self)
        first.setFocus()
        if isinstance(first, fields.Line | fields.Block):
            first.text.selectAll()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.left.emit()
        else:
            super().keyPressEvent(event)

    def _member(self, name: str) -> Member:
        return self._session.outline.members[name]

    def _refresh(self) -> None:
        session, outline = self._session, self._session.outline
        name = session.selection[-1] if session.selection else None
        member = outline.members.get(name or "")
        wired = [(x.place, reference_in(x.value)) for x in member.sockets] if member else None
        used = member.wired() if member else None
        declared = [
            {k: x for k, x in each.items() if k != "default"}
            for each in outline.inputs.values()
            if isinstance(each, dict)
        ]
        frame = session.board.frame_of(session.selection) if session.selection else None
        numeric = [holds_number(member, x, member.given(x.name)) for x in member.ports] if member else None
        readers = [x.target.name for x in session.board.wires if x.source.name == name]
        key: tuple[object, ...] = (
            name,
            member and (member.op_name, member.ports),
            wired,
            used,
            numeric,
            readers,
            frame and frame.name,
        )
        key += (list(outline.inputs), declared, session.prefix, session.devices.usable, id(session.document))
        if key != self._made_for:
            focused = next((label for label, field in self.fields.items() if field.hasFocus()), None)
            self._made_for = key
            self._updates = []
            self.fields = {}
            clear(self._form)
            if frame:
                self._frame_form(frame)
            if member and not (frame and len(frame.cards) > 1):
                self._name(member.name)
                if member.is_input:
                    self._input_form(member.name)
                else:
                    self._node_form(member, readers)
            elif name in outline.notes and name:
                self._note_form(name)
            elif not frame:
                self._workflow_form()
            self._form.addStretch(1)
            if focused in self.fields:
                self.fields[focused].setFocus()
        for update in self._updates:
            update()

    # Parts of forms

    def _add(
        self,
        title: str,
        field: fields.Field,
        read: Callable[[], Any],
        write: Callable[[edits.Section, Any], Any],
        extra: QWidget | None = None,
    ) -> None:
        self.fields[title] = field
        field.setEnabled(self._session.path is not None)
        (field.focusProxy() or field).setAccessibleName(title)
        field.given.connect(
            lambda value, drag: self._session.edit(
                title if title in ("Note", "Frame") else f"Set {title}", lambda section: write(section, value), drag
            )
        )
        if isinstance(field, fields.Slider):
            field.slider.setAccessibleName(f"{title} slider")
        self._updates.append(lambda: field.display(read()))
        self._form.addSpacing(6)
        self._form.addLayout(row(label(title), None, *([extra] if extra else [])))
        self._form.addWidget(field)

    def _add_value(
        self, title: str, field: fields.Field, name: str, place: Place, extra: QWidget | None = None
    ) -> None:
        def read() -> Any:
            outline = self._session.outline
            value = outline.members[name].content if name in outline.members else outline.inputs.get(name)
            for key in place:
                value = (
                    entry(value, key)
                    if isinstance(key, str)
                    else value[key]
                    if isinstance(value, list) and key < len(value)
                    else None
                )
            return value

        self._add(title, field, read, lambda section, value: edits.set_value(section, name, place, value), extra)

    def _add_setting(self, title: str, field: fields.Field) -> None:
        key = title.lower()
        self._add(
            title,
            field,
            lambda: entry(self._session.outline.section, key),
            lambda x, value: edits.set_key(x, key, value),
        )

    def _name(self, name: str) -> None:
        self.name = QLineEdit(name, readOnly=self._session.path is None)
        self.name.setObjectName("name")
        self.name.setAccessibleName("Name")
        self.name.setToolTip(tip(name))
        self.name.setCursorPosition(0)
        self.name.editingFinished.connect(partial(self._rename, name, self.name))
        self._form.addWidget(self.name)

    def _rename(self, old: str, box: QLineEdit) -> None:
        if box.isModified() and (new := box.text().strip()) != old:
            box.setModified(False)
            self._session.edit("Rename", lambda section: edits.rename(section, old, new))
            self._session.select([new if old not in self._session.outline.members else old])

    def _devices(self) -> list[Any]:
        usable = self._session.devices.usable
        return ["auto", *dict.fromkeys(each.partition(":")[0] for each in usable), *usable, ["gpu", "cpu"]]

    # Forms

    def _node_form(self, member: Member, readers: list[str]) -> None:
        session, name, op = self._session, member.name, member.op
        self._form.addWidget(label(member.op_name, "muted"))
        self._add_neighbours({"from": session.outline.needs(name), "to": readers})
        self._add_help(op.help if op else "This op is not known here.")
        problem = label(style="error", wrap=True)
        self._form.addWidget(problem)
        self._updates.append(partial(self._show_problem, name, problem))
        for port in member.ports:
            setting, source = Setting.of(session.outline, member, port.name), reference_in(member.given(port.name))
            is_input = setting.declared is not None
            extra = self._input_switch(name, port, source) if is_input or not source else None
            kinds = region_kinds(member.op_name) if port.annotation == Region else ()
            if kinds or (member.op_name, port.name) == ("vision.Match", "template"):
                extra = self._drawer(name, kinds)
            self._add_value(port.name, port_field(session, member, port), setting.owner, setting.place, extra)
        if op is None:
            self._add_value("with", fields.Line(), name, ("with",))
        for socket in (each for each in member.sockets if each.place[0] == "args"):
            self._add_value(socket.label, fields.Line(offers=offers_for(session, member, None)), name, socket.place)
        if op is None or op.takes_args:
            self._add_value("args", fields.Line(), name, ("args",))
        if op is None or (op.role == "device" and not op.host):
            self._add_value("Device", fields.Choice(self._devices(), "as the workflow"), name, ("device",))
            self._add_value("Precision", fields.Choice(PRECISIONS, "as the workflow"), name, ("precision",))
        self._facts = QGridLayout()
        self._form.addSpacing(10)
        self._form.addLayout(self._facts)
        self._reported: object = None
        self._updates.append(partial(self._show_report, name))

    def _add_help(self, text: str) -> None:
        first, _, rest = text.partition("\n\n")
        words = help_label(first)
        self._form.addWidget(words)
        if rest:
            more = button("more", lambda: words.setText(rendered(text if more.isChecked() else first)))
            more.setCheckable(True)
            more.setObjectName("flat")
            self._form.addLayout(row(more, None))

    def _add_neighbours(self, neighbours: dict[str, list[str]]) -> None:
        for word, names in neighbours.items():
            for name in list(dict.fromkeys(names))[:_MOST_NEIGHBOURS]:
                member = self._member(name)
                text = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideLeft, 105)
                link = button(
                    f"{'←' if word == 'from' else '→'} {text}",
                    partial(self.visited.emit, name),
                    f"{name}\n{member.op_name}",
                )
                link.setAccessibleName(f"{word} {name}")
                link.setObjectName("link")
                parts = row(link, elided(member.op_name.rpartition(".")[2], "muted"))
                parts.setStretch(1, 1)
                self._form.addLayout(parts)

    def _drawer(self, name: str, kinds: Sequence[str]) -> QWidget:
        """With no `kinds` of region, it picks a template."""
        made: QWidget
        if len(kinds) > 1:
            made = menu_button("Draw ▾")
            fill_menu(made.menu(), {kind: partial(self.drawing.emit, name, kind) for kind in kinds})
        else:
            made = button(
                "Draw" if kinds else "Pick", partial(self.drawing.emit, name, kinds[0] if kinds else TEMPLATE)
            )
        made.setObjectName("small")
        made.setToolTip("By a drag on the picture")
        made.setEnabled(self._session.path is not None)
        return made

    def _input_switch(self, name: str, port: Port, source: Reference | None) -> QWidget:
        switch = QToolButton()
        switch.setText("workflow input" if source else "input")
        switch.setCheckable(True)
        switch.setChecked(bool(source))
        switch.setObjectName("small")
        switch.setToolTip("Let whoever runs the workflow give this value")
        switch.setAccessibleName(f"{port.name} is a workflow input")
        switch.setEnabled(self._session.path is not None and bool(source or not port.takes_mapping))

        def change(section: edits.Section) -> None:
            if source:
                edits.unmake_input(section, name, port, source.name)
            else:
                edits.make_input(section, name, port, self._member(name).given(port.name))

        switch.clicked.connect(lambda: self._session.edit("Workflow input", change))
        return switch

    def _show_problem(self, name: str, where: QLabel) -> None:
        where.setText(self._session.findings.problem(name) or self._session.findings.note(name))
        where.setVisible(bool(where.text()))

    def _show_report(self, name: str) -> None:
        report = self._session.findings.report(name)
        if report is self._reported:
            return
        self._reported = report
        clear(self._facts)
        if report and (report.device != "host" or report.seconds):
            figures = {
                "Time": "" if report.seconds is None else milliseconds(report.seconds),
                "Work": f"{report.flops / 1e6:,.1f} MFLOP",
                "Workspace": describe_size(report.workspace),
                "Fused into": (report.fused_into or "").rpartition("/")[2][-16:],
            }
            self._facts.addWidget(label("Last run", "heading"), 0, 0)
            for place, (title, figure) in enumerate((each for each in figures.items() if each[1]), 1):
                self._facts.addWidget(label(title, "muted"), place, 0)
                self._facts.addWidget(label(figure), place, 1, Qt.AlignmentFlag.AlignRight)

    def _input_form(self, name: str) -> None:
        advice = "Choose a tensor file, type a value, or drop a file or a picture on the card. Until then it is random."
        self._form.addWidget(label(advice, "muted", wrap=True))
        self._add_value("Value", input_field(self._session, name), name, ("default",))
        for key in ("dtype", "shape", "help"):
            self._add_value(key, fields.Line(verbatim=key == "help"), name, (key,))

    def _note_form(self, name: str) -> None:
        def write(section: edits.Section, text: str | None) -> None:
            edits.set_note(section, name, text or "", self._session.board.positions[name])

        self._add("Note", fields.Block(code=False, at_once=True), lambda: self._session.outline.notes.get(name), write)

    def _frame_form(self, frame: Frame) -> None:
        def write(section: edits.Section, title: str | None) -> None:
            edits.set_frame(section, frame.name, title or "", frame.cards)

        self._add("Frame", fields.Line(verbatim=True), lambda: self._session.outline.frames[frame.name][0], write)

    def _workflow_form(self) -> None:
        inside = bool(self._session.trail)
        self._form.addWidget(label("Body" if inside else "Workflow", "name"))
        self._add_setting("Name", fields.Line(verbatim=True))
        self._add_setting("Description", fields.Block(code=False))
        if not inside:
            self._add_setting("Mode", fields.Choice(MODES, "pipeline (default)"))
        for name in self._session.outline.inputs:
            self._add_value(f"${name}", input_field(self._session, name), name, ("default",))
