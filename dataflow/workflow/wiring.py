"""Check what nodes refer to, and put them in an order that can run."""

import graphlib
import heapq
from collections.abc import Mapping
from pathlib import Path

from clflow.dataflow.errors import Problem, Problems
from clflow.dataflow.workflow.graph import Input, Node, Reference, references
from clflow.ops.errors import OpError, suggest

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
    place = {name: number for number, name in enumerate(readable)}
    sorter = graphlib.TopologicalSorter(
        {name: [need for need in node.needs if need in place] for name, node in readable.items()}
    )
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        problems.append(
            Problem(f"these nodes form a cycle: {' → '.join(cycle)}", str(file), readable[cycle[0]].line, cycle[0])
        )
        return ()
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (place[name], name))
        order.append(readable[heapq.heappop(ready)[1]])
        sorter.done(order[-1].name)
    return tuple(order)


def check_reference(reference: Reference, inputs: Mapping[str, Input], nodes: Nodes) -> None:
    if reference.name in inputs:
        if reference.port is not None and inputs[reference.name].type != "bundle":
            raise OpError(f'{reference}: the input "{reference.name}" has no parts')
    elif reference.name not in nodes:
        raise OpError(f'nothing is named "{reference.name}"{suggest(reference.name, [*inputs, *nodes])}')
    elif node := nodes[reference.name]:
        if node.op.role == "sink":
            raise OpError(f"{reference}: {node.op.name} has no output")
        if node.op.outputs and node.op.name != "io.ReadTensor":  # whose bundle is known only once read
            output_position(reference, node.op.outputs)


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
