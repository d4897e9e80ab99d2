"""Check what can be checked of a node whose inputs are not known, since they follow from data or from an error."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from clflow.dataflow.compiler.tracing.arguments import require_declared
from clflow.dataflow.compiler.tracing.environment import Environment, UnknownError
from clflow.dataflow.workflow.graph import Graph, Node, references
from clflow.dataflow.workflow.inputs import INPUT_TYPES, host_input, locate
from clflow.ops.declare.binding import host_value
from clflow.ops.declare.ports import Destination
from clflow.ops.io.paths import require_file


def check_without_data(node: Node, environment: Environment, bodies: Sequence[Graph]) -> None:
    """Its references, its settings, the files that it reads and the ending of the one that it writes."""
    for reference in references([dict(node.ports), node.args]):
        with suppress(UnknownError):
            environment.resolve(reference)
    if bodies:
        require_declared(node.args, bodies)
    for port in node.op.ports:
        given = _setting(node.ports.get(port.name), environment)
        if port.takes_tensor or given is None:
            continue
        value = host_value(port, given)
        if port.annotation is Path:
            require_file(locate(value, environment.graph.file))
        if port.annotation is Destination and node.op.check_path:
            node.op.check_path(value)


def known_settings(node: Node, environment: Environment, body: Graph) -> dict[str, Any]:
    """The body's inputs that are no tensors, where the node gives them by name."""
    settings = {}
    if isinstance(node.args, Mapping):
        for name, value in node.args.items():
            given = _setting(value, environment)
            if name in body.inputs and INPUT_TYPES[body.inputs[name].type] and given is not None:
                settings[name] = host_input(body.inputs[name], given)
    return settings


def _setting(value: Any, environment: Environment) -> Any:
    """A number or text that is known now, or None."""
    with suppress(UnknownError):
        given = environment.resolve(value)
        if isinstance(given, str | int | float):
            return given
    return None
