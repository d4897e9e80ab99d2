"""A digest for each node of all that its results follow from, to tell which nodes an edit has changed."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from clflow.app.editor.core import Graph, Node, replaced
from clflow.app.editor.engine.workbench import LoadedDocument, inner_nodes

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")  # how the names of ops start that differ for each item


def digest(facts: object) -> str:
    return hashlib.blake2b(repr(facts).encode(errors="replace"), digest_size=16).hexdigest()


@lru_cache(1)
def meanings_of(graph: Graph, generation: int) -> dict[str, str]:
    """A digest of each node alone. `generation` changes with any file that the graph reads."""
    shared = (generation, graph.device, graph.precision, graph.opset, graph.file)
    return {node.name: digest((shared, _meaning(node))) for node in graph.nodes}


def may_keep_state(node: Node) -> bool:
    return any(each.may_keep_state for each in (node, *inner_nodes(node.ports)))


def marks_of(
    graph: Graph, loaded: LoadedDocument, meanings: Mapping[str, str], scopes: tuple[str, ...], past: str
) -> dict[str, str]:
    """`past` stands for all that the state of the items before follows from."""
    marks = dict(loaded.marks)
    for node in graph.nodes:
        if node.op.role == "device":
            opened = [each for each in scopes if each.startswith(f"{node.name}/")]
            state = past if may_keep_state(node) else None
            is_random = any(each.op.name.startswith(_RANDOM) for each in (node, *inner_nodes(node.ports)))
            number = loaded.label.index if loaded.label and (state or is_random) else None
            marks[node.name] = digest((meanings[node.name], [marks.get(x) for x in node.needs], opened, state, number))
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
