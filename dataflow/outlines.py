"""Remember a model's inputs and outputs. With its plans on disk too, a start reads neither the model nor onnx."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from clflow.dataflow import cache_files
from clflow.dataflow.cache_files import code_identity, identity_of, name_for
from clflow.dataflow.workflow.graph import Graph, Input, Reference


def _name(file: Path) -> str:
    return f"{name_for(code_identity(), identity_of(file))}.outline"


def remember(graph: Graph) -> None:
    if graph.identity and all(each.default is None for each in graph.inputs.values()):
        inputs = [
            (x.name, x.type, x.help, x.dtype and x.dtype.name, x.shape, x.optional) for x in graph.inputs.values()
        ]
        outline = [graph.identity, list(map(str, graph.files)), inputs, list(graph.outputs)]
        cache_files.save(_name(graph.file), json.dumps(outline).encode())


def recalled(file: Path) -> Graph | None:
    """A graph with no nodes, if the model and its weights are as they were."""
    data = cache_files.load(_name(file))
    if data is None:
        return None
    identity, names, inputs, outputs = json.loads(data.tobytes())
    files = tuple(map(Path, names))
    if identity != name_for(identity_of(file), *map(identity_of, files)):
        return None
    declared = {}
    for name, kind, text, dtype, shape, optional in inputs:
        given = Input(name, kind, help=text, dtype=dtype and np.dtype(dtype), optional=optional)
        declared[name] = given if shape is None else replace(given, shape=tuple(shape))
    results = {name: Reference(name) for name in outputs}
    return Graph(file, declared, (), results, files=files, identity=identity, is_outline=True)
