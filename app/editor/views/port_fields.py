"""Choose the control for a node's port or a workflow's input, by what its value stands for."""

import typing
from collections.abc import Sequence
from pathlib import Path

from clflow.app.editor.core import INPUT_TYPES, Body, Entries, Port, entries, entry, reference_in
from clflow.app.editor.model.numbers import Scale, Setting, around, holds_number, limits_of, scale_of, within
from clflow.app.editor.model.outline import Member
from clflow.app.editor.model.port_hints import COLOURS, COLUMNS
from clflow.app.editor.views import fields
from clflow.app.editor.views.session import Session

_MOST_OFFERS = 30


def offers_for(session: Session, member: Member, port: Port | None) -> Sequence[str]:
    """The subflows, or the nearest values, that it could name."""
    if port and port.annotation is Body:
        return list(entries(session.document.tree.data, "subflows") | entries(session.outline.section, "subflows"))
    if port and not (port.takes_tensor or port.takes_table):
        return ()
    here = session.board.cards[member.name]
    nearest = sorted(session.board.listed, key=lambda x: (x.x >= here.x, abs(x.x - here.x) + abs(x.y - here.y)))
    cards = [card for card in nearest[:_MOST_OFFERS] if card is not here]
    return [str(card.reference(row)) for card in cards for row in range(len(card.ports))]


def port_field(session: Session, member: Member, port: Port) -> fields.Field:
    def now() -> Member:
        return session.outline.members.get(member.name, member)

    def columns() -> Sequence[str]:
        tables = (session.board.form(each.source).columns for each in now().sockets if each.source)
        return next(filter(None, tables), ())

    setting = Setting.of(session.outline, member, port.name)
    has_choices = isinstance(entry(setting.declared, "choices"), list)
    if holds_number(member, port, setting.value) and not has_choices:
        return fields.Slider(lambda: scale_of(session.outline, session.findings, now(), port), port.default)
    if setting.declared is not None:
        return input_field(session, setting.owner, port)
    if COLOURS.get(member.op_name) == port.name:
        return fields.Colour(offers_for(session, member, port))
    if port.name in COLUMNS and port.annotation != Entries and any(each.takes_table for each in member.ports):
        return fields.Names(columns, port.default, several=port.annotation is not str)
    if reference_in(setting.value) and not port.takes_tensor:
        return fields.Line(offers=offers_for(session, member, port))
    return fields.field_for(port, session.document.place.parent, offers_for(session, member, port))


def input_field(session: Session, name: str, within_port: Port | None = None) -> fields.Field:
    """For an input's default. Its own choices come before those of the port that uses it."""
    declared = session.outline.inputs[name]
    folder = session.document.place.parent
    kind = str(entry(declared, "type")).lower()
    if isinstance(choices := entry(declared, "choices"), list):
        return fields.Choice(choices, "none")
    if INPUT_TYPES.get(kind) is None:
        return fields.File(folder, verbatim=False)
    if within_port and typing.get_origin(within_port.annotation) is typing.Literal:
        return fields.field_for(Port(name, within_port.annotation), folder, ())
    if kind not in ("int", "float"):
        return fields.field_for(Port(name, Path if kind == "path" else INPUT_TYPES[kind]), folder, ())
    limits = limits_of(declared)

    def scale() -> Scale:
        if limits.low is not None and limits.high is not None and limits.low < limits.high:
            return within(limits, whole=kind == "int")
        return around(entry(session.outline.inputs.get(name), "default"), limits, whole=kind == "int")

    return fields.Slider(scale, None)
