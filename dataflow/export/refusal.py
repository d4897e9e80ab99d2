"""List the nodes that cannot be exported, and the flags that would leave them out."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from clflow.dataflow.errors import Problem, WorkflowError
from clflow.dataflow.export.nodes import UnwritableError
from clflow.dataflow.export.part import Part
from clflow.dataflow.export.support import obstacle
from clflow.dataflow.workflow.graph import Node


class RefusedError(WorkflowError):
    """Its text ends with `advice`."""

    advice = ""

    def __str__(self) -> str:
        return "\n".join(filter(None, [super().__str__(), self.advice]))


def refuse(part: Part, found: Sequence[Problem]) -> None:
    """With one problem for each node, also for those that the trace did not reach."""
    graph = replace(part.graph, nodes=tuple(node for node in part.graph.nodes if node.name in part.written))
    unreached = [
        Problem(str(UnwritableError(reason)), str(body.file), node.line, node.name)
        for body in graph.with_bodies()
        for node in body.nodes
        if not node.bypass and (reason := obstacle(node.op))
    ]
    problems: dict[object, Problem] = {}
    for problem in [*found, *unreached]:
        problems.setdefault((problem.file, problem.line or problem.node, (problem.node or "").split("/")[-1]), problem)
    if problems:
        error = RefusedError(problems.values())
        if all(each.message.startswith(UnwritableError.START) for each in error.problems):
            error.advice = _advice(graph.nodes, {(each.node or "").partition("/")[0] for each in error.problems})
        raise error


def _advice(nodes: Sequence[Node], refused: Collection[str]) -> str:
    after = set(refused)
    for node in nodes:
        after.update([node.name] if after.intersection(node.needs) else [])
    clean = [node for node in nodes if node.name not in after]
    read = {need for node in clean for need in node.needs}
    ends = [node.name for node in clean if node.name not in read and node.op.role != "source"]
    computed_from = {need for node in nodes if node.op.role == "device" for need in node.needs}
    last = [node.name for node in nodes if node.name in refused][-1:]
    ways = [
        f"what comes {side} with {' '.join(f'{flag} {name}' for name in names)}"
        for side, flag, names in (("before", "--to", ends), ("after", "--from", computed_from.intersection(last)))
        if names
    ]
    return f"You can export {', or '.join(ways)}" if ways else ""
