"""What each card shows, and where its parts and the wires between them are."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clflow.app.editor.core import PREVIOUS, Image, Reference, dtype_name
from clflow.app.editor.model.arranging import COLUMN, arranged
from clflow.app.editor.model.categories import category_of
from clflow.app.editor.model.edits import Position
from clflow.app.editor.model.findings import Findings, Form
from clflow.app.editor.model.outline import Member, Outline, Socket, entry
from clflow.app.editor.model.spelling import inline

WIDTH = 200
HEAD = 48
ROW = 19
THUMBNAIL = 96
LINE = 15
FOOT = 24

_LETTERS, _MOST_LINES = 28, 5  # of a message or a note
_UNKNOWN = Form()


class Face(NamedTuple):
    """All that decides a card's look. A note has only `lines`."""

    name: str
    op: str = ""
    category: str = ""
    device: str = ""
    inputs: tuple[tuple[str, str | None], ...] = ()  # label, and the kind of value that is wired to it
    outputs: tuple[tuple[str, Form], ...] = ()
    picture: str | None = None  # the port with a thumbnail
    version: int = 0  # of the thumbnail
    lines: tuple[str, ...] = ()
    status: str = ""
    figure: str = ""
    heat: float | None = None
    bypassed: bool = False
    warns: bool = False  # its `lines` are no error

    @property
    def height(self) -> int:
        text = LINE * len(self.lines) + 8 if self.lines else 0
        rows = ROW * (len(self.inputs) + len(self.outputs))
        picture = THUMBNAIL + 6 if self.picture else 0
        return HEAD + rows + picture + text + FOOT if self.op else text + 14


@dataclass
class Card:
    face: Face
    member: Member | None
    ports: tuple[str, ...] = ()
    x: float = 0
    y: float = 0

    def input_point(self, row: int) -> Position:
        return self.x, self.y + HEAD + ROW * (row + 0.5)

    def output_point(self, row: int) -> Position:
        return self.x + WIDTH, self.y + HEAD + ROW * (len(self.face.inputs) + row + 0.5)

    def reference(self, row: int) -> Reference:
        return Reference(self.face.name, self.ports[row] if row else None)

    def row_of(self, port: str | None) -> int:
        return _row_of(self.ports, port)


@lru_cache(1024)
def _row_of(ports: tuple[str, ...], port: str | None) -> int:
    """A column, or a part of a bundle, comes from the first output."""
    wanted = (port or "0").lower()
    names = [each.lower() for each in ports]
    found = next((names.index(each) for each in (wanted, wanted.partition(".")[0]) if each in names), None)
    return found if found is not None else int(wanted) if wanted.isdecimal() and int(wanted) < len(names) else 0


class Wire(NamedTuple):
    source: Card
    output: int
    target: Card
    input: int
    kind: str
    dashed: bool

    @property
    def ends(self) -> tuple[Position, Position]:
        return self.source.output_point(self.output), self.target.input_point(self.input)


@dataclass
class Board:
    """The cards of one graph. Those with no place in the file are laid out, or stay where they were `earlier`."""

    outline: Outline
    findings: Findings
    earlier: Mapping[str, Position] = field(default_factory=dict)

    def __post_init__(self) -> None:
        outline = self.outline
        asked = defaultdict[str, list[str | None]](list)
        for source in (x.source for member in outline.members.values() for x in member.sockets if x.source):
            asked[source.name].append(source.port)
        self._ports = {name: self._ports_of(member, asked[name]) for name, member in outline.members.items()}
        self._heat = self.findings.heat(outline.members)
        self.cards = {name: Card(self._face(x), x, self._ports[name]) for name, x in outline.members.items()}
        for name, text in outline.notes.items():
            lines = (line for part in text.split("\n") for line in textwrap.wrap(part, _LETTERS) or [""])
            self.cards[name] = Card(Face(name, lines=tuple(lines)), None)
        self._place()
        self.wires = [
            self._wire(socket.source, card, row)
            for card in self.cards.values()
            for row, socket in enumerate(card.member.sockets if card.member else ())
            if socket.source
        ]
        self.measure()

    def _ports_of(self, member: Member, asked: list[str | None]) -> tuple[str, ...]:
        if member.op and member.op.role == "sink":
            return ()
        found = tuple(self.findings.forms(member.name))
        if member.outputs:
            return member.outputs
        return found or tuple(dict.fromkeys(each or "0" for each in asked)) or ("0",)

    def _face(self, member: Member) -> Face:
        findings = self.findings
        name = member.name
        ports = self._ports[member.name]
        forms = findings.forms(name)
        problem = findings.problem(name) or findings.note(name)
        outputs = []
        for row, port in enumerate(ports):
            exported = (name, port) in self.outline.results or (row == 0 and (name, None) in self.outline.results)
            outputs.append((f"{port} →" if exported else port, forms.get(port, _UNKNOWN)))
        picture = next((port for port in ports if forms.get(port, _UNKNOWN).pictured), None)
        heat, figure = self._heat.get(name, (None, ""))
        return Face(
            name=name,
            op=member.op_name,
            category="Read and write" if member.is_input else category_of(member.op),
            device="" if member.is_input else findings.device(name) or _wish(member),
            inputs=tuple((_label(socket), self._kind(socket.source)) for socket in member.sockets),
            outputs=tuple(outputs),
            picture=picture,
            version=findings.thumbnail(name, picture)[0] if picture else 0,
            lines=tuple(textwrap.wrap(problem, _LETTERS, max_lines=_MOST_LINES, placeholder=" …")) if problem else (),
            status=findings.status(name),
            figure=figure,
            heat=heat,
            bypassed=entry(member.content, "bypass") is True,
            warns=not findings.problem(name),
        )

    def _kind(self, source: Reference | None) -> str | None:
        if source is None:
            return None
        ports = self._ports[source.name]
        port = ports[_row_of(ports, source.port)] if ports else ""
        kind = self.findings.forms(source.name).get(port, _UNKNOWN).kind
        return "tensor" if kind == "table" and source.port not in (None, port) else kind

    def _wire(self, source: Reference, target: Card, row: int) -> Wire:
        card = self.cards[source.name]
        start, end = self.findings.device(source.name), self.findings.device(target.face.name)
        crosses = start != end and ":" in start and ":" in end
        return Wire(card, card.row_of(source.port), target, row, target.face.inputs[row][1] or "", crosses)

    def automatic(self) -> dict[str, Position]:
        outline = self.outline
        return _arranged(tuple((x, tuple(outline.needs(x)), self.cards[x].face.height) for x in outline.members))

    def _place(self) -> None:
        stated = {name: at for name, at in self.outline.positions.items() if name in self.cards}
        known = {name: at for name, at in self.earlier.items() if name in self.cards} | stated if stated else {}
        missing = [name for name in self.cards if name not in known]
        automatic = self.automatic() if missing else {}
        left = min((x for x, _ in known.values()), default=0) - min(
            (automatic.get(x, (0, 0))[0] for x in missing), default=0
        )
        below = max((y + self.cards[name].face.height + 60 for name, (_, y) in known.items()), default=0)
        below -= min((automatic.get(name, (0, 0))[1] for name in missing), default=0)
        for name, card in self.cards.items():
            x, y = automatic.get(name, (-COLUMN, 0))
            card.x, card.y = known.get(name, (x + left, y + below))

    def measure(self) -> None:
        """After cards have moved: each card's and each wire's left, top, right and bottom."""
        self.bounds = np.array([(x.x, x.y, x.x + WIDTH, x.y + x.face.height) for x in self.cards.values()]).reshape(
            -1, 4
        )
        self.wire_ends = np.array([wire.ends for wire in self.wires]).reshape(-1, 4)
        self.listed = list(self.cards.values())

    @property
    def positions(self) -> dict[str, Position]:
        return {name: (card.x, card.y) for name, card in self.cards.items()}

    def within(self, left: float, top: float, right: float, bottom: float) -> list[Card]:
        x0, y0, x1, y1 = self.bounds.T
        return [
            self.listed[each] for each in np.flatnonzero((x1 >= left) & (x0 <= right) & (y1 >= top) & (y0 <= bottom))
        ]

    def refusal(self, source: Card, output: int, target: Card, socket: Socket) -> str | None:
        """Why a wire cannot go there."""
        assert target.member is not None
        if target.member.op_name != PREVIOUS and target.face.name in self.outline.upstream(source.face.name):
            return f"That would be a cycle, which only {PREVIOUS} can close"
        return misfit(source.face.outputs[output][1], socket)


@lru_cache(1)
def _arranged(cards: tuple[tuple[str, tuple[str, ...], int], ...]) -> dict[str, Position]:
    """Most edits and findings change no wire and no height."""
    return arranged({name: needs for name, needs, _ in cards}, {name: height for name, _, height in cards})


def misfit(form: Form, socket: Socket) -> str | None:
    port = socket.port
    if port is None or form.kind in ("", "sequence"):
        return None
    if form.kind == "table":
        return None if port.takes_table else f"{port.name} takes a tensor, such as a column"
    if port.takes_table and not port.takes_tensor:
        return f"{port.name} takes a table"
    if form.dtype is not None and port.dtypes is not None and form.dtype not in port.dtypes:
        return f"{port.name} does not take {dtype_name(form.dtype)}; put a Cast between"
    if port.annotation == Image and not (len(form.shape) == 2 or (len(form.shape) == 3 and form.shape[2] <= 4)):
        return f"{port.name} takes an image: height × width × channels"
    return None


def _wish(member: Member) -> str:
    if member.op and (member.op.role != "device" or member.op.host):
        return "host"
    wish = entry(member.content, "device")
    return str(wish[0] if isinstance(wish, list) and wish else wish or "auto")


def _label(socket: Socket) -> str:
    if socket.source and socket.source.port and not socket.source.port.isdecimal():
        return f"{socket.label} ← {socket.source.port}"
    return socket.label if socket.source or socket.value is None else f"{socket.label} = {shown(socket.value)[:60]}"


def shown(value: Any) -> str:
    return str(value) if isinstance(value, str | Reference) else inline(value)
