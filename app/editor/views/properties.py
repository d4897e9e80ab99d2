"""The form for the selected card, made from its op's ports; with nothing selected, for the workflow."""

import typing
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QLineEdit, QScrollArea, QToolButton, QWidget

from clflow.app.editor.core import INPUT_TYPES, MODES, PRECISIONS, Body, Port, Range, Reference, describe_size
from clflow.app.editor.model import edits
from clflow.app.editor.model.findings import milliseconds
from clflow.app.editor.model.outline import Member, Place, entries, entry, reference_in
from clflow.app.editor.views import fields
from clflow.app.editor.views.palette import summary
from clflow.app.editor.views.session import Session
from clflow.app.editor.views.widgets import clear, column, holding, label, row

_MOST_OFFERS = 30


class Properties(QScrollArea):
    """The form is made anew only when its fields change, so that a slider survives the edits that it makes."""

    def __init__(self, session: Session):
        super().__init__(widgetResizable=True)
        self._session = session
        self._form = column(margin=12, spacing=4)
        self._facts = QGridLayout()
        self._made_for: object = None
        self._updates: list[Callable[[], None]] = []
        self.fields: dict[str, fields.Field] = {}
        self.setWidget(holding(self._form))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(230)
        for signal in (session.changed, session.selected):
            signal.connect(self._refresh)
        self._refresh()

    def focus_first(self) -> None:
        next(iter(self.fields.values()), self).setFocus()

    def _member(self, name: str) -> Member:
        return self._session.outline.members[name]

    def _refresh(self) -> None:
        session, outline = self._session, self._session.outline
        name = session.selection[-1] if session.selection else None
        member = outline.members.get(name or "")
        wired = [(x.place, reference_in(x.value)) for x in member.sockets] if member else None
        used = [str(x) for x in entries(member.content, "with").values() if reference_in(x)] if member else None
        declared = [
            {k: x for k, x in each.items() if k != "default"}
            for each in outline.inputs.values()
            if isinstance(each, dict)
        ]
        key = (
            name,
            member and member.op_name,
            wired,
            used,
            list(outline.inputs),
            declared,
            session.prefix,
            session.devices.usable,
            id(session.document),
            len(outline.members),
        )
        if key != self._made_for:
            focused = next((label for label, field in self.fields.items() if field.hasFocus()), None)
            self._made_for = key
            self._updates = []
            self.fields = {}
            clear(self._form)
            if member:
                self._name(member.name)
                if member.is_input:
                    self._input_form(member.name)
                else:
                    self._node_form(member)
            else:
                if name in outline.notes and name:
                    self._note_form(name)
                else:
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
            lambda value, drag: self._session.edit(f"Set {title}", lambda section: write(section, value), drag)
        )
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

    def _offers(self, member: Member, port: Port | None) -> Sequence[str]:
        session = self._session
        if port and port.annotation is Body:
            return list(entries(session.document.tree.data, "subflows") | entries(session.outline.section, "subflows"))
        if port and not (port.takes_tensor or port.takes_table):
            return ()
        here = session.board.cards[member.name]
        nearest = sorted(session.board.listed, key=lambda card: (card.x >= here.x, abs(card.x - here.x)))
        return [
            str(card.reference(n))
            for card in nearest[:_MOST_OFFERS]
            if card is not here
            for n in range(len(card.ports))
        ]

    def _default_field(self, name: str, within: Port | None = None) -> fields.Field:
        """For an input's default. Its own limits and choices come before those of the port that uses it."""
        declared = self._session.outline.inputs[name]
        folder = self._session.document.place.parent
        kind = str(entry(declared, "type")).lower()
        choices = entry(declared, "choices")
        if isinstance(choices, list):
            return fields.Choice(choices, "none")
        if INPUT_TYPES.get(kind) is None:
            return fields.File(folder, verbatim=False)
        ends = [entry(declared, key) for key in ("min", "max")]
        limits = (
            Range(*ends) if all(isinstance(each, int | float) for each in ends) else within.limits if within else None
        )
        annotation = (
            within.annotation
            if within and typing.get_origin(within.annotation) is typing.Literal
            else INPUT_TYPES[kind]
        )
        return fields.field_for(Port(name, Path if kind == "path" else annotation, limits=limits), folder, ())

    # Forms

    def _node_form(self, member: Member) -> None:
        session, name, op = self._session, member.name, member.op
        self._form.addWidget(label(member.op_name, "muted"))
        self._form.addWidget(label(summary(op) if op else "This op is not known here.", "muted", wrap=True))
        problem = label(style="error", wrap=True)
        self._form.addWidget(problem)
        self._updates.append(partial(self._show_problem, name, problem))
        if op:
            for port in op.ports:
                value = entry(entries(member.content, "with"), port.name)
                source = reference_in(value)
                if (
                    source
                    and source.name in session.outline.inputs
                    and source.name not in session.outline.members
                    and not source.port
                ):
                    self._add_value(
                        port.name,
                        self._default_field(source.name, port),
                        source.name,
                        ("default",),
                        self._input_switch(name, port, source),
                    )
                else:
                    field = (
                        fields.Line()
                        if source and not port.takes_tensor
                        else fields.field_for(port, session.document.place.parent, self._offers(member, port))
                    )
                    self._add_value(
                        port.name,
                        field,
                        name,
                        ("with", port.name),
                        None if source else self._input_switch(name, port, None),
                    )
        if op is None:
            self._add_value("with", fields.Line(), name, ("with",))
        for socket in (each for each in member.sockets if each.place[0] == "args"):
            self._add_value(socket.label, fields.Line(offers=self._offers(member, None)), name, socket.place)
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

    def _input_switch(self, name: str, port: Port, source: Reference | None) -> QWidget:
        switch = QToolButton()
        switch.setText("workflow input" if source else "input")
        switch.setCheckable(True)
        switch.setChecked(bool(source))
        switch.setObjectName("small")
        switch.setStyleSheet("font-size: 11px")
        switch.setToolTip("Let whoever runs the workflow give this value")
        switch.setAccessibleName(f"{port.name} is a workflow input")
        switch.setEnabled(self._session.path is not None and bool(source or not port.takes_mapping))

        def change(section: edits.Section) -> None:
            if source:
                edits.unmake_input(section, name, port, source.name)
            else:
                edits.make_input(section, name, port, entry(entries(self._member(name).content, "with"), port.name))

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
        if report and report.device != "host":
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
        self._add_value("Value", self._default_field(name), name, ("default",))
        for key in ("dtype", "shape", "help"):
            self._add_value(key, fields.Line(verbatim=key == "help"), name, (key,))

    def _note_form(self, name: str) -> None:
        def write(section: edits.Section, text: str | None) -> None:
            edits.set_note(section, name, text or "", self._session.board.positions[name])

        self._add("Note", fields.Block(code=False), lambda: self._session.outline.notes.get(name), write)

    def _workflow_form(self) -> None:
        inside = bool(self._session.trail)
        self._form.addWidget(label("Body" if inside else "Workflow", "name"))
        self._add_setting("Name", fields.Line(verbatim=True))
        self._add_setting("Description", fields.Block(code=False))
        if not inside:
            self._add_setting("Mode", fields.Choice(MODES, "pipeline (default)"))
        for name in self._session.outline.inputs:
            self._add_value(f"${name}", self._default_field(name), name, ("default",))
