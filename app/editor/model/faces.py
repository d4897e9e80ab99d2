"""What each card shows."""

import textwrap
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from clflow.app.editor.core import Port, Reference, entry, is_operator, shown
from clflow.app.editor.engine.forms import Form, number_text
from clflow.app.editor.model.categories import category_of
from clflow.app.editor.model.findings import Findings
from clflow.app.editor.model.numbers import Setting, holds_number, is_number, scale_of
from clflow.app.editor.model.outline import Member, Outline, Socket
from clflow.app.editor.model.port_hints import TABLE_OUTPUTS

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


class Size(NamedTuple):
    first_output_row: int
    height: int


class Dial(NamedTuple):
    """A number that is dragged on the card. Its `row` is a socket's, or one below those."""

    port: str
    text: str
    share: float
    row: int


class Face(NamedTuple):
    """All that decides a card's look. A note has only `lines`."""

    name: str
    size: Size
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


@lru_cache(1024)
def row_of(ports: tuple[str, ...], port: str | None) -> int:
    """A column, or a part of a bundle, comes from the first output."""
    wanted = (port or "0").lower()
    names = [each.lower() for each in ports]
    found = next((names.index(each) for each in (wanted, wanted.partition(".")[0]) if each in names), None)
    return found if found is not None else int(wanted) if wanted.isdecimal() and int(wanted) < len(names) else 0


def kind_of(findings: Findings, ports: Mapping[str, tuple[str, ...]], source: Reference) -> str:
    """`ports` are each card's outputs."""
    own = ports[source.name]
    port = own[row_of(own, source.port)] if own else ""
    kind = expected_form(findings, source.name, port).kind
    return "tensor" if kind == "table" and source.port not in (None, port) else kind


def expected_form(findings: Findings, name: str, port: str) -> Form:
    return findings.forms(name).get(port, _TABLE if port in TABLE_OUTPUTS else UNKNOWN)


def note_face(name: str, text: str) -> Face:
    return Face(name, note_size(text), lines=_note_lines(text))


def note_size(text: str) -> Size:
    return Size(0, LINE * len(_note_lines(text)) + 18)


def _note_lines(text: str) -> tuple[str, ...]:
    return tuple(line for part in text.split("\n") for line in textwrap.wrap(part, _LETTERS) or [""])


def size_of(outline: Outline, findings: Findings, member: Member, ports: tuple[str, ...]) -> Size:
    rows = len(member.sockets) + len(_own_dials(outline, member))
    lines = _message(findings, member.name)
    picture = THUMBNAIL + 6 if _pictured_port(findings, member.name, ports) else 0
    return Size(rows, HEAD + ROW * (rows + len(ports)) + picture + (LINE * len(lines) + 8 if lines else 0) + FOOT)


def _message(findings: Findings, name: str) -> tuple[str, ...]:
    problem = findings.problem(name) or findings.note(name)
    return tuple(textwrap.wrap(problem, _LETTERS, max_lines=_MOST_LINES, placeholder=" …")) if problem else ()


def _pictured_port(findings: Findings, name: str, ports: tuple[str, ...]) -> str | None:
    forms = findings.forms(name)
    for port in ports:
        if port in forms and forms[port].pictured:
            return port
    return None


def face_of(
    outline: Outline,
    findings: Findings,
    member: Member,
    size: Size,
    all_ports: Mapping[str, tuple[str, ...]],
    heat: tuple[float | None, str],
) -> Face:
    name = member.name
    ports = all_ports[name]
    outputs = []
    for row, port in enumerate(ports):
        exported = (name, port) in outline.results or (row == 0 and (name, None) in outline.results)
        outputs.append((f"{port} →" if exported else port, expected_form(findings, name, port)))
    picture = _pictured_port(findings, name, ports)
    results = tuple(findings.digest(name, port).text for port in ports)
    status = findings.status(name)
    if member.op_name == "flow.Check" and status == "done":
        status = "passed"
    wants = findings.wants(name)
    return Face(
        name=name,
        size=size,
        op=member.op_name,
        category="Read and write" if member.is_input else category_of(member.op),
        device="" if member.is_input else findings.device(name) or _wish(member),
        inputs=tuple(
            (_label(x, wants.get(x.label)), kind_of(findings, all_ports, x.source) if x.source else None)
            for x in member.sockets
        ),
        outputs=tuple(outputs),
        results=results,
        dials=_dials(outline, findings, member),
        picture=picture,
        version=findings.thumbnail(name, picture)[0] if picture else 0,
        lines=_message(findings, name),
        headline=_headline(outline, member, ports, results, [form for _, form in outputs]),
        status=status,
        precision=_PRECISIONS.get(findings.precision(name), findings.precision(name)),
        figure=heat[1],
        heat=heat[0],
        bypassed=entry(member.content, "bypass") is True,
        warns=not findings.problem(name),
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


def _number(outline: Outline, member: Member, port: Port) -> float | None:
    value = Setting.of(outline, member, port.name).value
    return value if holds_number(member, port, value) else None


def _own_dials(outline: Outline, member: Member) -> list[tuple[Port, float]]:
    """Beside those of its sockets: the numbers that the file sets, or else the op's first."""
    if member.op is None or is_operator(member.op_name) or member.op.role != "device":
        return []
    ports = [port for port in member.ports if port.annotation in (int, float)]
    given = [(port, value) for port in ports if (value := _number(outline, member, port)) is not None]
    usual = [(port, port.default) for port in ports if member.given(port.name) is None and is_number(port.default)]
    return given[:_MOST_DIALS] or usual[:1]


def _dials(outline: Outline, findings: Findings, member: Member) -> tuple[Dial, ...]:
    rows = [(x.port, _number(outline, member, x.port) if x.port else None) for x in member.sockets]
    return tuple(
        Dial(port.name, number_text(value), round(scale_of(outline, findings, member, port).share_of(value), 3), row)
        for row, (port, value) in enumerate([*rows, *_own_dials(outline, member)])
        if port and value is not None
    )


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
