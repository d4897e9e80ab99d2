"""Check what nodes refer to, and put them in an order that can run."""

import graphlib
import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from clflow.dataflow.errors import Problem, Problems
from clflow.dataflow.workflow.graph import PREVIOUS, Graph, Input, Node, Reference, references
from clflow.ops.declare.ports import Op, Table
from clflow.ops.declare.rows import column_named
from clflow.ops.errors import OpError, suggest
from clflow.ops.flow.loops import loop_outputs

Key = TypeVar("Key")
# A node that could not be read is None: it exists, but nothing more can be said about it.
Nodes = Mapping[str, Node | None]


def connect(inputs: Mapping[str, Input], nodes: Nodes, file: Path, problems: Problems) -> tuple[Node, ...]:
    """The nodes in the file's order, as far as their needs allow."""
    readable = {name: node for name, node in nodes.items() if node}
    for node in readable.values():
        for port, value in [*node.ports.items(), (None, node.args)]:
            for reference in references(value):
                with problems.at(file, node.line_of(port), node.name):
                    check_reference(reference, inputs, nodes)
                    if node.op.role == "source" and (
                        reference.name in nodes or inputs[reference.name].type == "tensor"
                    ):
                        raise OpError(f"files are read before anything is computed, so {reference} cannot be used here")
        for name in node.after:
            with problems.at(file, node.line, node.name):
                _check_after(node, name, nodes)
    readable |= {name: _closing(node, readable) for name, node in readable.items() if node.op.name == PREVIOUS}
    try:
        order = stable_order({name: [x for x in node.needs if x in readable] for name, node in readable.items()})
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = f"these nodes form a cycle: {' → '.join(cycle)}; only {PREVIOUS} can close one"
        problems.append(Problem(message, str(file), readable[cycle[0]].line, cycle[0]))
        return ()
    return tuple(readable[name] for name in order)


def stable_order(needs: Mapping[Key, Sequence[Key]]) -> list[Key]:
    """The keys in their own order, as far as their needs allow."""
    keys = list(needs)
    sorter = graphlib.TopologicalSorter(needs)
    place = {key: number for number, key in enumerate(keys)}
    ready: list[int] = []
    order = []
    sorter.prepare()
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, place[key])
        order.append(keys[heapq.heappop(ready)])
        sorter.done(order[-1])
    return order


def _closing(node: Node, nodes: Mapping[str, Node]) -> Node:
    """A flow.Previous whose value follows from itself does not wait for that value."""
    value = node.ports.get("value")
    pending = [value.name] if isinstance(value, Reference) else []
    seen = set()
    while pending:
        if (name := pending.pop()) in nodes and name not in seen:
            seen.add(name)
            pending += nodes[name].needs
    return replace(node, ports={**node.ports, "value": None}, carried=value) if node.name in seen else node


def check_reference(reference: Reference, inputs: Mapping[str, Input], nodes: Nodes) -> None:
    if reference.name in inputs:
        if reference.port is not None and inputs[reference.name].type not in ("bundle", "table"):
            raise OpError(f'{reference}: the input "{reference.name}" has no parts')
    elif reference.name not in nodes:
        raise OpError(f'nothing is named "{reference.name}"{suggest(reference.name, [*inputs, *nodes])}')
    elif node := nodes[reference.name]:
        if node.op.role == "sink":
            raise OpError(f"{reference}: {node.op.name} has no output")
        if node.op.outputs and not node.op.has_parts:
            output_position(reference, node.op.outputs)


def body_outputs(op: Op, body: Graph) -> tuple[str, ...]:
    """What a node calls the outputs that it has from its body."""
    if op.name == "Loop":
        return tuple(loop_outputs(body.outputs))
    if op.name in ("Scan", "SequenceMap"):
        return tuple(map(str, range(len(body.outputs))))
    return tuple(body.outputs)


def check_body_reference(reference: Reference, op: Op, bodies: Sequence[Graph]) -> None:
    """For a node with bodies whose results are not known. One of an If's branches is enough."""
    if op.outputs:  # a table, whose columns are the body's outputs
        column = (reference.port or "").removeprefix("0.").removeprefix(f"{op.outputs[0]}.")
        if column not in ("", "0", *op.outputs):
            column_named(Table(dict(bodies[0].outputs)), column)
        return
    errors = []
    for body in bodies:
        if op.name in ("flow.Subflow", "If") and _may_have_parts(body, reference):
            return
        try:
            output_position(reference, body_outputs(op, body))
            return
        except OpError as error:
            errors.append(error)
    raise errors[0]


def _may_have_parts(body: Graph, reference: Reference) -> bool:
    """Whether the reference may mean a column of a table that the body gives."""
    if body.is_model or not body.outputs:
        return False
    first = next(iter(body.outputs.values()))
    maker = next((node for node in body.nodes if node.name == first.name), None)
    return "." in (reference.port or "") or maker is None or maker.op.has_parts or maker.op.takes_args or maker.bypass


def output_position(reference: Reference, outputs: tuple[str, ...]) -> int:
    """Which of a node's outputs a reference means."""
    port = reference.port or "0"
    for names in (outputs, [name.lower() for name in outputs]):
        for spelling in (port, port.lower()):
            if spelling in names:
                return names.index(spelling)
    if reference.port != "" and port.isdecimal() and len(port) < 9 and int(port) < len(outputs):
        return int(port)
    raise OpError(f'"{reference.name}" has no output "{port}"{suggest(port, outputs)}')


def _check_after(node: Node, name: str, nodes: Nodes) -> None:
    if name not in nodes:
        raise OpError(f'after: there is no node "{name}"{suggest(name, nodes)}')
    stages = ("source", "device", "sink")
    if (other := nodes[name]) and stages.index(other.op.role) > stages.index(node.op.role):
        raise OpError(f'after: an item is read, then computed, then written, so this cannot wait for "{name}"')
