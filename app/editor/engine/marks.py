"""A digest for each node of all that its results follow from, to tell which nodes an edit has changed."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clflow.app.editor.core import (
    Feed,
    Graph,
    Node,
    replaced,
)
from clflow.app.editor.engine.workbench import LoadedDocument


def marks_of(
    graph: Graph, loaded: LoadedDocument, scopes: tuple[str, ...], earlier: Mapping[str, Feed], generation: int
) -> dict[str, str]:
    """`generation` changes with any file that the graph reads."""
    marks = dict(loaded.marks)
    shared = (generation, graph.device, graph.precision, graph.opset, graph.file)
    for node in graph.nodes:
        if node.op.role == "device":
            opened = [each for each in scopes if each.startswith(f"{node.name}/")]
            state = None
            if earlier and (node.op.takes_args or node.op.has_state):
                state = (loaded.label, list(map(id, earlier.values())))
            facts = (shared, _meaning(node), [marks.get(each) for each in node.needs], opened, state)
            marks[node.name] = hashlib.blake2b(repr(facts).encode(errors="replace")).hexdigest()
    return marks


def _meaning(value: Any) -> Any:
    """All of a node but its place in the file."""
    if isinstance(value, Node):
        ports = _meaning([dict(value.ports), value.args])
        return (
            value.name,
            value.op.name,
            id(value.op),
            ports,
            value.device,
            value.precision,
            value.bypass,
            value.outputs,
            value.carried,
        )
    if isinstance(value, Graph):
        inputs = [replace(each, line=None) for each in value.inputs.values()]
        return (inputs, list(map(_meaning, value.nodes)), value.outputs, value.device, value.precision)
    return replaced(value, Graph | np.ndarray, lambda x: _meaning(x) if isinstance(x, Graph) else (x.dtype, x.tolist()))
