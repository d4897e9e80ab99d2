"""One graph of the document as nodes and sockets, however much is wrong with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import InitVar, dataclass, field
from typing import Any

from clflow.app.editor.core import (
    DEFAULT_OPSET,
    PREVIOUS,
    Body,
    Caption,
    Entries,
    Model,
    Op,
    OpError,
    Port,
    Reference,
    entries,
    entry,
    find_op,
    names_in_expression,
    reference_in,
)
from clflow.app.editor.model.port_hints import is_ignored

Place = tuple[str | int, ...]  # of a value in a node: ("with", "image"), ("args", 0)
Signature = tuple[Sequence[str], Sequence[str]]  # a body's inputs and outputs

WIRED_INPUTS = ("tensor", "table", "sequence")  # the other kinds are shown where they are used


def references_under(value: Any, place: Place = ()) -> Iterator[tuple[Place, Reference]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from references_under(item, (*place, key))
    elif reference := reference_in(value):
        yield place, reference


@dataclass(frozen=True)
class Socket:
    """Something that a wire can end at. `source` is the wire's start."""

    place: Place
    label: str
    port: Port | None
    value: Any
    source: Reference | None


@dataclass(frozen=True)
class Member:
    """A node, or with `is_input`, one of the graph's inputs. `content` is what the file says of it."""

    name: str
    op_name: str
    op: Op | None
    content: dict[str, Any]
    sockets: tuple[Socket, ...] = ()
    outputs: tuple[str, ...] = ()
    is_input: bool = False
    ports: tuple[Port, ...] = ()  # those of its op that count

    def given(self, port: str) -> Any:
        return entry(entries(self.content, "with"), port)

    def wired(self) -> list[str]:
        """The references that its ports hold, as they are written."""
        return [str(value) for value in entries(self.content, "with").values() if reference_in(value)]

    def source(self, port: str) -> Reference | None:
        return next((each.source for each in self.sockets if each.place == ("with", port)), None)

    @property
    def body_ports(self) -> list[str]:
        return [port.name for port in self.op.ports if port.annotation in (Body, Model)] if self.op else []


@dataclass
class Outline:
    """`section` is a workflow or a subflow. `bodies` are those of its nodes, and `plugins` the ops that it adds."""

    section: dict[str, Any]
    opset: int = DEFAULT_OPSET
    bodies: Mapping[str, Signature] = field(default_factory=dict)
    plugins: Mapping[str, Op] = field(default_factory=dict)
    earlier: InitVar["Outline | None"] = None  # whose unchanged members are taken over

    def __post_init__(self, earlier: "Outline | None") -> None:
        self.inputs, nodes = entries(self.section, "inputs"), entries(self.section, "nodes")
        self.members = {
            name: Member(name, f"{kind} input", None, content, outputs=("value",), is_input=True)
            for name, content in self.inputs.items()
            if (kind := str(entry(content, "type")).lower()) in WIRED_INPUTS and name not in nodes
        }
        self._ends = {*self.members, *nodes}
        self._files = {name for name, x in nodes.items() if str(entry(x, "op")).lower() == "io.readtensor"}
        self._setting: object = (self.opset, self.bodies, self.plugins, self._ends, self._files)
        self._nodes: dict[tuple[str, str], Member] = {}
        known = earlier._nodes if earlier and earlier._setting == self._setting else {}
        for name, content in nodes.items():
            key = (name, repr(content))
            self._nodes[key] = known.get(key) or self._node(name, content if isinstance(content, dict) else {})
            self.members[name] = self._nodes[key]
        layout = entries(self.section, "layout")
        self.positions = {name: at for name, given in layout.items() if (at := _position(given))}
        self.notes = {name: str(x["note"]) for name, x in layout.items() if isinstance(x, dict) and "note" in x}
        self.frames = {
            name: (str(x["frame"]), [each for each in x["nodes"] if isinstance(each, str)])
            for name, x in layout.items()
            if isinstance(x, dict) and "frame" in x and isinstance(x.get("nodes"), list)
        }
        self.results = {(x.name, x.port): str(at[0]) for at, x in references_under(entries(self.section, "outputs"))}

    def op_named(self, name: str) -> Op | None:
        with suppress(OpError):
            return self.plugins.get(name.lower()) or find_op(name, self.opset)
        return None

    def _node(self, name: str, content: dict[str, Any]) -> Member:
        op_name = str(entry(content, "op") or "no op")
        op = self.op_named(op_name)
        given = entries(content, "with")
        args = entry(content, "args")
        inputs, outputs = self.bodies.get(name, ((), ()))
        if op and op.name == "math.Expression":
            inputs = names_in_expression(str(entry(given, "expression")))
        sockets: dict[Place, Socket] = {}

        def add(place: Place, label: str, port: Port | None, value: Any) -> None:
            source = reference_in(value)
            # A wire for each weight would bury the graph.
            wired = source and source.name in self._ends and not (source.port and source.name in self._files)
            sockets.setdefault(place, Socket(place, label, port, value, source if wired else None))

        lowered = {key.lower(): value for key, value in given.items()}
        ports = tuple(port for port in op.ports if not is_ignored(op, port, lowered)) if op else ()
        if op:
            for port in ports:
                value = entry(given, port.name)
                if port.variadic:
                    listed = value if isinstance(value, list) else [] if value is None else [value]
                    for number, item in enumerate([*listed, None]):
                        add(("with", port.name, number), f"{port.name} {number}", port, item)
                elif port.takes_tensor or port.takes_table:
                    add(("with", port.name), port.name, port, value)
                elif port.annotation == Entries and port.name == "columns":
                    for key, item in (value if isinstance(value, dict) else {}).items():
                        add(("with", port.name, key), key, None, item)
                    add(("with", port.name, ""), "new column", None, None)
        for place, reference in references_under(given):
            own = op.port(str(place[0])) if op else None
            if reference.name in self._ends and not (own and own.variadic):
                add(
                    ("with", own.name if own else place[0], *place[1:]),
                    str(place[-1] if own and own.annotation in (Entries, Caption) else place[0]),
                    None,
                    reference,
                )
        if isinstance(args, list):
            for number, item in enumerate([*args, None][: max(len(args), len(inputs))]):
                add(("args", number), inputs[number] if number < len(inputs) else f"arg {number}", None, item)
        else:
            for key, item in (dict.fromkeys(inputs) | (args if isinstance(args, dict) else {})).items():
                add(("args", key), key, None, item)
        if op and op.name == "opencl.Kernel":
            outputs = list(entries(given, "outputs"))
        return Member(
            name,
            op.name if op else op_name,
            op,
            content,
            tuple(sockets.values()),
            (op.outputs if op else ()) or tuple(outputs),
            ports=ports,
        )

    def needs(self, name: str) -> list[str]:
        return [each.source.name for each in self.members[name].sockets if each.source]

    def upstream(self, name: str) -> set[str]:
        """The member, and all that it waits for."""
        found = set()
        pending = [name]
        while pending:
            if (each := pending.pop()) not in found:
                found.add(each)
                pending += self.needs(each) if self.members[each].op_name != PREVIOUS else []
        return found


def _position(given: Any) -> tuple[float, float] | None:
    at: Any = given.get("at") if isinstance(given, dict) else given
    fits = isinstance(at, list) and len(at) == 2 and all(isinstance(x, int | float) and abs(x) < 1e8 for x in at)
    return (at[0], at[1]) if fits else None
