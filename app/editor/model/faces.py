"""What each card shows."""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

from clflow.app.editor.core import Port, Reference
from clflow.app.editor.engine.forms import Form, number_text
from clflow.app.editor.model.categories import category_of
from clflow.app.editor.model.findings import Findings
from clflow.app.editor.model.numbers import Setting, holds_number, is_number, scale_of
from clflow.app.editor.model.outline import Member, Outline, Socket, entry
from clflow.app.editor.model.port_hints import TABLE_OUTPUTS
from clflow.app.editor.model.spelling import shown

WIDTH = 200
HEAD = 48
ROW = 19
THUMBNAIL = 96
LINE = 15
FOOT = 26

UNKNOWN = Form()
_TABLE = Form("table")

_LETTERS, _MOST_LINES = 28, 5  # of a message or a note
_MOST_DIALS = 2  # beside those of its sockets
_PRECISIONS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "float64": "f64"}


class Dial(NamedTuple):
    """A number that is dragged on the card. Its `row` is a socket's, or one below those."""

    port: str
    text: str
    share: float
    row: int


class Face(NamedTuple):
    """All that decides a card's look. A note has only `lines`."""

    name: str
    op: str = ""
    category: str = ""
    device: str = ""
    inputs: tuple[tuple[str, str | None], ...] = ()  # label, and the kind of value that is wired to it
    outputs: tuple[tuple[str, Form], ...] = ()
    results: tuple[str, ...] = ()  # of each output, in words
    dials: tuple[Dial, ...] = ()
    picture: str | None = None  # the port with a thumbnail
    version: int = 0  # of the thumbnail
    lines: tuple[str, ...] = ()
    headline: str = ""
    status: str = ""  # done, assumed, passed or rejected
    precision: str = ""
    figure: str = ""
    heat: float | None = None
    bypassed: bool = False
    warns: bool = False  # its `lines` are no error

    @property
    def first_output_row(self) -> int:
        return max(len(self.inputs), self.dials[-1].row + 1) if self.dials else len(self.inputs)

    @property
    def height(self) -> int:
        text = LINE * len(self.lines) + 8 if self.lines else 0
        rows = ROW * (self.first_output_row + len(self.outputs))
        picture = THUMBNAIL + 6 if self.picture else 0
        return HEAD + rows + picture + text + FOOT if self.op else text + 14


def expected_form(findings: Findings, name: str, port: str) -> Form:
    return findings.forms(name).get(port, _TABLE if port in TABLE_OUTPUTS else UNKNOWN)


def note_face(name: str, text: str) -> Face:
    return Face(name, lines=tuple(line for part in text.split("\n") for line in textwrap.wrap(part, _LETTERS) or [""]))


def face_of(
    outline: Outline,
    findings: Findings,
    member: Member,
    ports: tuple[str, ...],
    kind_of: Callable[[Reference], str],
    heat: tuple[float | None, str],
) -> Face:
    name = member.name
    forms = findings.forms(name)
    error = findings.problem(name)
    problem = error or findings.note(name)
    outputs = []
    for row, port in enumerate(ports):
        exported = (name, port) in outline.results or (row == 0 and (name, None) in outline.results)
        outputs.append((f"{port} →" if exported else port, expected_form(findings, name, port)))
    picture = next((port for port in ports if forms.get(port, UNKNOWN).pictured), None)
    results = tuple(findings.digest(name, port).text for port in ports)
    status = findings.status(name)
    if member.op_name == "flow.Check" and status == "done":
        status = "passed"
    wants = findings.wants(name)
    return Face(
        name=name,
        op=member.op_name,
        category="Read and write" if member.is_input else category_of(member.op),
        device="" if member.is_input else findings.device(name) or _wish(member),
        inputs=tuple((_label(x, wants.get(x.label)), kind_of(x.source) if x.source else None) for x in member.sockets),
        outputs=tuple(outputs),
        results=results,
        dials=_dials(outline, findings, member),
        picture=picture,
        version=findings.thumbnail(name, picture)[0] if picture else 0,
        lines=tuple(textwrap.wrap(problem, _LETTERS, max_lines=_MOST_LINES, placeholder=" …")) if problem else (),
        headline=_headline(outline, member, ports, results, [form for _, form in outputs]),
        status=status,
        precision=_PRECISIONS.get(findings.precision(name), findings.precision(name)),
        figure=heat[1],
        heat=heat[0],
        bypassed=entry(member.content, "bypass") is True,
        warns=not error,
    )


def _headline(
    outline: Outline, member: Member, ports: tuple[str, ...], results: tuple[str, ...], forms: list[Form]
) -> str:
    """The first result, or for a node that reads or writes, its file."""
    if member.op and member.op.role != "device":
        return str(Setting.of(outline, member, "path").value or "").rstrip("/").rpartition("/")[2].rpartition("@")[2]
    for port, result, form in zip(ports, results, forms, strict=True):
        if result:
            return f"{port} {result}" if len(ports) > 1 and form.is_scalar else result
    return ""


def _dials(outline: Outline, findings: Findings, member: Member) -> tuple[Dial, ...]:
    """The numbers that sockets hold; then those that the file sets, or else the op's first."""
    rows = {socket.port.name: row for row, socket in enumerate(member.sockets) if socket.port}
    is_tunable = member.op is not None and "." in member.op_name and member.op.role == "device"
    numbers: list[tuple[Port, float]] = []
    usual: list[tuple[Port, float]] = []
    for port in member.ports:
        if port.name in rows or is_tunable:
            value = Setting.of(outline, member, port.name).value
            if value is not None and holds_number(member, port, value):
                numbers.append((port, value))
            elif value is None and port.annotation in (int, float) and is_number(port.default):
                usual.append((port, port.default))
    own = [each for each in numbers if each[0].name not in rows][:_MOST_DIALS] or usual[:1]
    rows |= {port.name: len(member.sockets) + place for place, (port, _) in enumerate(own)}
    dials = (
        Dial(
            port.name,
            number_text(value),
            round(scale_of(outline, findings, member, port).share_of(value), 3),
            rows[port.name],
        )
        for port, value in [*numbers, *usual]
        if port.name in rows
    )
    return tuple(sorted(dials, key=lambda dial: dial.row))


def _wish(member: Member) -> str:
    if member.op and (member.op.role != "device" or member.op.host):
        return "host"
    wish = entry(member.content, "device")
    return str(wish[0] if isinstance(wish, list) and wish else wish or "auto")


def _label(socket: Socket, wanted: Form | None) -> str:
    if wanted:
        return f"{socket.label}  {wanted}"
    if socket.source and socket.source.port and not socket.source.port.isdecimal():
        return f"{socket.label} ← {socket.source.port}"
    if socket.label == "region" and isinstance(socket.value, dict) and socket.value:
        return f"region: {next(iter(socket.value))}"
    return socket.label if socket.source or socket.value is None else f"{socket.label} = {shown(socket.value)[:60]}"
