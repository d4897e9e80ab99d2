"""A workflow in memory, whether it came from YAML or from an ONNX model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clflow.ops.declare.ports import Arguments, Body, Op, Range
from clflow.ops.declare.registry import DEFAULT_OPSET
from clflow.ops.primitives.lazy import DType

if TYPE_CHECKING:
    from clflow.dataflow.bundles.unpacking import Bundle

MODES = ("sequential", "task", "pipeline")
PRECISIONS = ("float32", "float16")
PREVIOUS = "flow.Previous"
MOST_NODES = 100_000
MOST_EXPANDED = 1_000_000
MOST_NESTING = 32  # of bodies within bodies


@dataclass(frozen=True)
class Reference:
    """An input, or a node's output: its first, or `port`, which is a name or a position."""

    name: str
    port: str | None = None

    @classmethod
    def parse(cls, text: str) -> Reference:
        name, dot, port = text.partition(".")
        return cls(name, port if dot else None)

    def __str__(self) -> str:
        return f"${self.name}" if self.port is None else f"${self.name}.{self.port}"


@dataclass(frozen=True)
class Input:
    """A size in `shape` that is a name, or None, is free."""

    name: str
    type: str = "tensor"
    default: Any = None
    help: str = ""
    limits: Range | None = None
    choices: tuple[Any, ...] = ()
    dtype: DType | None = None
    shape: tuple[int | str | None, ...] | None = None
    line: int | None = None
    optional: bool = False


@dataclass(frozen=True)
class Node:
    """A port's value is a literal, an array, a Reference, a list of those, or a Graph (a body)."""

    name: str
    op: Op
    ports: Mapping[str, Any]
    args: Arguments = ()
    device: tuple[str, ...] | None = None
    precision: str | None = None
    after: tuple[str, ...] = ()
    bypass: bool = False
    outputs: int | None = None  # how many, where a model or the file says
    line: int | None = None
    port_lines: Mapping[str, int] = field(default_factory=dict)
    carried: Reference | None = None  # the value of a flow.Previous that closes a cycle, and so comes after it

    @property
    def may_keep_state(self) -> bool:
        """Apart from the nodes of its bodies. A body in a workflow file of its own may hide some."""
        bodies = (self.ports.get(port.name) for port in self.op.ports if port.annotation is Body)
        return self.op.has_state or not all(isinstance(body, Graph | None) for body in bodies)

    def line_of(self, port: str | None) -> int | None:
        return self.port_lines.get(port or "", self.line)

    def needs_of(self, port: str) -> list[str]:
        return [reference.name for reference in references(self.ports.get(port))]

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """The inputs and nodes that it reads or waits for."""
        return (*(reference.name for reference in references([self.ports, self.args])), *self.after)


@dataclass(frozen=True, eq=False)
class Graph:
    """`nodes` are in an order that can run. `tensors` names values the way a model does.

    `digest` stands for all in a workflow file that can affect a result, and `files` are the others that were read.
    A graph with `unloaded` plugins lacks the nodes that they would explain. `initialized` are a model's inputs that
    have an array for their default. They go by name only, and are constants unless they are given.
    """

    file: Path
    inputs: Mapping[str, Input]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Any]
    description: str = ""
    device: tuple[str, ...] | None = None
    precision: str | None = None
    mode: str = "pipeline"
    tensors: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    opset: int = DEFAULT_OPSET
    digest: str = ""
    files: tuple[Path, ...] = ()
    unloaded: int | None = None  # the line that names them
    initialized: Mapping[str, Input] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)  # a model's
    identity: str = ""  # of its files as they were read, if nothing else can affect its plans
    is_outline: bool = False  # a model's inputs and outputs, without its nodes
    bundle: Bundle | None = None  # that it is the workflow of

    @property
    def is_model(self) -> bool:
        return self.file.suffix.lower() == ".onnx"

    def with_defaults(self) -> Graph:
        """The same with its `initialized` inputs as plain weights."""

        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(filled, value))
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            if isinstance(value, Reference) and value.name in self.initialized:
                return self.initialized[value.name].default
            return value

        if not self.initialized:
            return self
        nodes = tuple(replace(node, ports=filled(node.ports), args=filled(node.args)) for node in self.nodes)
        return replace(self, nodes=nodes, outputs=filled(self.outputs), tensors=filled(self.tensors), initialized={})

    @cached_property
    def expanded_size(self) -> int:
        """Its nodes, and those of each use of a body in the same file."""
        bodies = (x for node in self.nodes for x in node.ports.values() if isinstance(x, Graph))
        return len(self.nodes) + sum(body.expanded_size for body in bodies)

    @cached_property
    def ports_read(self) -> Mapping[str, set[str]]:
        """By a node's name, what follows it in any reference, up to a further dot and in lower case."""
        found = defaultdict(set)
        for each in references([dict(self.outputs), [[node.ports, node.args, node.carried] for node in self.nodes]]):
            found[each.name].add((each.port or "0").lower().partition(".")[0])
        return found

    def with_role(self, role: str) -> list[Node]:
        return [node for node in self.nodes if node.op.role == role]

    def with_bodies(self) -> list[Graph]:
        """Itself, and every body in the same file that it uses."""
        found = [self]
        for graph in found:
            bodies = (x for node in graph.nodes for x in node.ports.values() if isinstance(x, Graph))
            found += [body for body in dict.fromkeys(bodies) if body not in found]
        return found


def references(value: Any) -> Iterator[Reference]:
    if isinstance(value, Reference):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)
