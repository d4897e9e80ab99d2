"""The values of one graph while it is traced, and what its references mean."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clflow.dataflow.compiler.tracing.traced import Outputs
from clflow.dataflow.workflow.graph import Graph, Reference, references
from clflow.dataflow.workflow.wiring import check_body_reference, output_position
from clflow.ops.declare.ports import Op, Table
from clflow.ops.declare.rows import column_named, compacted
from clflow.ops.errors import OpError, suggest
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.tracer import TracersError


class UnknownError(TracersError):
    """A value is needed that follows from a failed node or, when only checking, from data."""


class Environment:
    """Holds a value only until its last use, so that what is held is what a later segment needs."""

    def __init__(self, graph: Graph, prefix: str, inputs: Mapping[str, Any], keep: Sequence[str]):
        self.graph, self.prefix = graph, prefix
        self.values: dict[str, Any] = {name: each.default for name, each in graph.initialized.items()} | dict(inputs)
        self.bodies: dict[str, tuple[Op, Sequence[Graph]]] = {}  # of the nodes whose results are not known
        self.read: set[tuple[str, str]] = set()  # by node and port
        self.wholly_read: set[str] = set()  # the nodes whose outputs an op has asked for itself
        wanted = {name: self._named(name.removeprefix(prefix)) for name in keep if name.startswith(prefix)}
        self.kept = {name: value for name, value in wanted.items() if value is not None}
        self._last_use = {need: node.name for node in graph.nodes for need in (node.name, *node.needs)}
        for reference in references([dict(graph.outputs), self.kept, [node.carried for node in graph.nodes]]):
            self._last_use.pop(reference.name, None)

    def _named(self, name: str) -> Any:
        """What a name given to `keep` means in this graph, if anything."""
        graph = self.graph
        for spelling in (name, f"/{name}"):  # torch starts its names with a slash
            for known in (graph.outputs, graph.tensors):
                if spelling in known:
                    return known[spelling]
        names = {*graph.inputs, *(node.name for node in graph.nodes)}
        candidates = (Reference(name), Reference(f"/{name}"), Reference.parse(name))
        return next((each for each in candidates if each.name in names and "/" not in (each.port or "")), None)

    def names(self) -> list[str]:
        """All that `keep` could ask of it."""
        own = [*self.graph.outputs, *self.graph.tensors, *(node.name for node in self.graph.nodes)]
        return [self.prefix + name for name in own]

    def live(self) -> Iterator[Any]:
        """What a later segment may need. A model's further outputs, such as its attention maps, are often not."""
        for name, value in self.values.items():
            if isinstance(value, Outputs) and len(value) > 1 and name not in self.wholly_read and not self.kept:
                asked = self.graph.ports_read[name]
                for place, (port, result) in enumerate(value.items()):
                    if not place or str(place) in asked or port.lower().partition(".")[0] in asked:
                        yield result
            else:
                yield value

    def finish(self, node: str, needs: Sequence[str]) -> None:
        for name in (node, *needs):
            if self._last_use.get(name) == node:
                self.values.pop(name, None)

    def resolve(self, value: Any) -> Any:
        """A port's value with its references replaced."""
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolve(item) for key, item in value.items()}
        if not isinstance(value, Reference):
            return value
        if value.name not in self.values:
            if value.name in self.bodies:
                check_body_reference(value, *self.bodies[value.name])
            raise UnknownError
        found = self.values[value.name]
        if not isinstance(found, Outputs):
            return self._inside(self.values, value.name, value.name, value.port)
        # $node.area and $node.table.area both mean a part of its first output, unless it has an output "area".
        ports = list(found)
        port, _, part = (value.port or "").partition(".")
        first = found[ports[0]] if ports else None
        parts = first.columns if isinstance(first, Table) else first if isinstance(first, Mapping) else None
        if part and isinstance(found.get(port), Table):
            return self._inside(found, port, value.name, part)
        named = value.port in ports[1:] or (value.port not in (parts or ()) and port.lower() in ("0", *ports))
        if (
            parts is None
            or value.port is None
            or (named and not part)
            or (port.isdecimal() and isinstance(first, Table))
        ):
            port = ports[output_position(value, tuple(ports))]
            self.read.add((self.prefix + value.name, port))
            return found[port]
        return self._inside(found, ports[0], value.name, value.port)

    def _inside(self, holder: dict[str, Any], key: str, name: str, part: str | None) -> Any:
        whole = holder[key]
        if part is None or not isinstance(whole, Table):
            return whole if part is None else _part(whole, Reference(name, part))
        column = column_named(whole, part)
        holder[key] = compacted(whole)  # once, for all its columns
        return holder[key].columns[column]


def _part(bundle: Mapping[str, Lazy], reference: Reference) -> Lazy | dict[str, Lazy]:
    """One tensor of a bundle, or all those under a prefix."""
    if reference.port in bundle:
        return bundle[str(reference.port)]
    prefix = f"{reference.port}."
    if part := {name.removeprefix(prefix): each for name, each in bundle.items() if name.startswith(prefix)}:
        return part
    raise OpError(f'"{reference.name}" holds no tensor "{reference.port}"{suggest(reference.port, bundle)}')
