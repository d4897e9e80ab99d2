"""Cut out the nodes that an export needs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from clflow.dataflow.compiler.tracing.environment import Environment
from clflow.dataflow.errors import Problems
from clflow.dataflow.workflow.graph import Graph, references
from clflow.ops.errors import OpError, suggest


@dataclass(frozen=True)
class Part:
    """`graph` has the nodes to trace. Of those, `written` are in the model, and the results of `starts` are inputs.

    `kept` are the values that were asked for by name.
    """

    graph: Graph
    written: frozenset[str]
    starts: frozenset[str]
    kept: tuple[str, ...]


def part_of(graph: Graph, starts: Sequence[str], ends: Sequence[str]) -> Part:
    """Without `ends`, up to the workflow's outputs, its write nodes and its checks."""
    names = [node.name for node in graph.nodes]
    writing = [node.name for node in graph.with_role("sink") if not node.bypass]
    problems = Problems()
    for name in starts:
        with problems.at(graph.file, node="--from"):
            if name not in names or name in writing:
                raise OpError(f'there is no node "{name}" with a result{suggest(name, names)}')
    kept = tuple(name for name in dict.fromkeys(ends) if name not in writing)
    roots = [name for name in ends if name in writing]
    for name in kept:
        with problems.at(graph.file, node="--to"):
            roots += _heads(graph, name, names)
    problems.refuse()
    if not ends:
        checks = [node.name for node in graph.nodes if node.op.name == "flow.Check" and not node.bypass]
        kept = tuple(name for name in checks if name not in graph.outputs)
        roots = [*writing, *checks, *(each.name for each in references(dict(graph.outputs)))]
    written = _needed(graph, roots, starts)
    for name in starts:
        with problems.at(graph.file, node="--from"):
            if name not in written:
                raise OpError(f'no output follows from "{name}"')
    problems.refuse()
    traced = _needed(graph, roots, ())
    nodes = tuple(replace(node, after=()) for node in graph.nodes if node.name in traced)
    cut = replace(graph, nodes=nodes, outputs={} if ends else graph.outputs)
    tensors = {**graph.tensors, **graph.outputs}
    return Part(replace(cut, tensors=tensors), written - set(starts), frozenset(starts), kept)


def _heads(graph: Graph, name: str, names: Sequence[str]) -> list[str]:
    """The nodes or inputs that a value's name refers to. That of a value inside a body starts with its node's."""
    found = Environment(graph, "", {}, [name]).kept
    if not found and name.partition("/")[0] not in names:
        raise OpError(f'there is no value "{name}"{suggest(name, [*names, *graph.outputs])}')
    return [each.name for each in references(found)] if found else [name.partition("/")[0]]


def _needed(graph: Graph, roots: Iterable[str], stops: Collection[str]) -> frozenset[str]:
    nodes = {node.name: node for node in graph.nodes}
    found: set[str] = set()
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name not in found and name in nodes and name not in stops:
            pending += [each.name for each in references([nodes[name].ports, nodes[name].args, nodes[name].carried])]
        found.add(name)
    return frozenset(found)
