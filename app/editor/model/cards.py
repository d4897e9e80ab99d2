"""Where the cards, their frames and the wires between them are."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from clflow.app.editor.core import PREVIOUS, Image, Reference, dtype_name
from clflow.app.editor.engine.forms import Form
from clflow.app.editor.model.arranging import COLUMN, ROW_GAP, arranged
from clflow.app.editor.model.edits import Position
from clflow.app.editor.model.faces import (
    HEAD,
    ROW,
    THUMBNAIL,
    UNKNOWN,
    WIDTH,
    Face,
    Size,
    expected_form,
    face_of,
    kind_of,
    note_face,
    note_size,
    row_of,
    size_of,
)
from clflow.app.editor.model.findings import Findings
from clflow.app.editor.model.outline import Member, Outline, Socket
from clflow.app.editor.model.port_hints import PICTURE_OUTPUTS

FRAME_TITLE = 40
_FRAME_MARGIN = 16
_LONGEST_ROW = 4  # cards, of those that are added one after another


class Frame(NamedTuple):
    """`box` is its left, top, right and bottom."""

    name: str
    title: str
    cards: list[str]
    box: tuple[float, float, float, float]


@dataclass(eq=False)
class Card:
    """Its face is made only when it is looked at, which most of a large graph's never are."""

    name: str
    member: Member | None
    ports: tuple[str, ...]
    size: Size
    make_face: Callable[[], Face]
    x: float = 0
    y: float = 0

    @cached_property
    def face(self) -> Face:
        return self.make_face()

    @property
    def height(self) -> int:
        return self.size.height

    def input_point(self, row: int) -> Position:
        return self.x, self.y + HEAD + ROW * (row + 0.5)

    def output_point(self, row: int) -> Position:
        return self.x + WIDTH, self.y + HEAD + ROW * (self.size.first_output_row + row + 0.5)

    def reference(self, row: int) -> Reference:
        return Reference(self.name, self.ports[row] if row else None)

    def row_of(self, port: str | None) -> int:
        return row_of(self.ports, port)


class Wire(NamedTuple):
    source: Card
    output: int
    target: Card
    input: int
    kind: str
    dashed: bool

    @property
    def socket(self) -> Socket:
        assert self.target.member is not None
        return self.target.member.sockets[self.input]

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
        findings = self.findings
        self.heat = findings.heat(outline.members)
        self.cards: dict[str, Card] = {}
        for name, member in outline.members.items():
            ports = self._ports[name]
            size = size_of(outline, findings, member, ports)
            face = partial(face_of, outline, findings, member, size, self._ports, self.heat.get(name, (None, "")))
            self.cards[name] = Card(name, member, ports, size, face)
        for name, text in outline.notes.items():
            self.cards[name] = Card(name, None, (), note_size(text), partial(note_face, name, text))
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

    def _wire(self, source: Reference, target: Card, row: int) -> Wire:
        card = self.cards[source.name]
        start, end = self.findings.device(source.name), self.findings.device(target.name)
        crosses = start != end and ":" in start and ":" in end
        return Wire(card, card.row_of(source.port), target, row, kind_of(self.findings, self._ports, source), crosses)

    def automatic(self) -> dict[str, Position]:
        outline = self.outline
        cards = tuple((x, tuple(outline.needs(x)), self._room_for(self.cards[x])) for x in outline.members)
        return _arranged(cards, tuple(tuple(names) for _, names in outline.frames.values()))

    def _room_for(self, card: Card) -> int:
        """A picture that is not known yet will make it taller."""
        awaits = card.ports and card.ports[0] in PICTURE_OUTPUTS and not self.findings.forms(card.name)
        return card.height + THUMBNAIL if awaits else card.height

    def _place(self) -> None:
        stated = {name: at for name, at in self.outline.positions.items() if name in self.cards}
        known = {name: at for name, at in self.earlier.items() if name in self.cards} | stated if stated else {}
        missing = [name for name in self.cards if name not in known]
        automatic = self.automatic() if missing else {}
        left = min((x for x, _ in known.values()), default=0) - min(
            (automatic.get(x, (0, 0))[0] for x in missing), default=0
        )
        below = max((y + self.cards[name].height + 60 for name, (_, y) in known.items()), default=0)
        below -= min((automatic.get(name, (0, 0))[1] for name in missing), default=0)
        for name, card in self.cards.items():
            x, y = automatic.get(name, (-COLUMN, 0))
            card.x, card.y = known.get(name, (x + left, y + below))

    def measure(self) -> None:
        """After cards have moved: each card's and each wire's left, top, right and bottom."""
        self.bounds = np.array([(x.x, x.y, x.x + WIDTH, x.y + x.height) for x in self.cards.values()]).reshape(-1, 4)
        self.wire_ends = np.array([wire.ends for wire in self.wires]).reshape(-1, 4)
        self.listed = list(self.cards.values())
        self.frames = []
        for name, (title, names) in self.outline.frames.items():
            if cards := [self.cards[each] for each in names if each in self.cards]:
                box = (
                    min(card.x for card in cards) - _FRAME_MARGIN,
                    min(card.y for card in cards) - FRAME_TITLE,
                    max(card.x for card in cards) + WIDTH + _FRAME_MARGIN,
                    max(card.y + card.height for card in cards) + _FRAME_MARGIN,
                )
                self.frames.append(Frame(name, title, [card.name for card in cards], box))

    def frame_of(self, names: list[str]) -> Frame | None:
        """The one that holds just these."""
        return next((frame for frame in self.frames if set(frame.cards) == set(names)), None)

    def form(self, source: Reference) -> Form:
        card = self.cards[source.name]
        form = expected_form(self.findings, card.name, card.ports[card.row_of(source.port)]) if card.ports else UNKNOWN
        return form if kind_of(self.findings, self._ports, source) == form.kind else UNKNOWN

    @property
    def positions(self) -> dict[str, Position]:
        return {name: (card.x, card.y) for name, card in self.cards.items()}

    def within(self, left: float, top: float, right: float, bottom: float) -> list[Card]:
        x0, y0, x1, y1 = self.bounds.T
        return [
            self.listed[each] for each in np.flatnonzero((x1 >= left) & (x0 <= right) & (y1 >= top) & (y0 <= bottom))
        ]

    def free_place(self, x: float, y: float) -> Position:
        """There, or below the cards that are."""
        while near := self.within(x, y - 20, x + WIDTH, y + 120):
            y = max(card.y + card.height for card in near) + 30
        return x, y

    def place_after(self, card: Card) -> Position:
        """On its right, or once its row is long, at the start of a new one."""
        left, _, right, bottom = self.bounds.T
        if card.x + COLUMN > max(right.max(), left.min() + (_LONGEST_ROW - 0.5) * COLUMN):
            return float(left.min()), float(bottom.max()) + ROW_GAP
        return self.free_place(card.x + COLUMN, card.y)

    def refusal(self, source: Card, output: int, target: Card, socket: Socket) -> str | None:
        """Why a wire cannot go there."""
        assert target.member is not None
        if target.member.op_name != PREVIOUS and target.name in self.outline.upstream(source.name):
            return f"That would be a cycle, which only {PREVIOUS} can close"
        return misfit(source.face.outputs[output][1], socket)


@lru_cache(1)
def _arranged(
    cards: tuple[tuple[str, tuple[str, ...], int], ...], groups: tuple[tuple[str, ...], ...]
) -> dict[str, Position]:
    """Most edits and findings change no wire and no height."""
    return arranged({name: needs for name, needs, _ in cards}, {name: height for name, _, height in cards}, groups)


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
