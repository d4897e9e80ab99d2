"""Remember a model's inputs and outputs. With its plans on disk too, a start reads neither the model nor onnx."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from clflow.dataflow import cache_files
from clflow.dataflow.cache_files import code_identity, identity_of, name_for, portable_code_identity
from clflow.dataflow.workflow.graph import Graph, Input, Reference


def _name(file: Path, kit: Path | None) -> str:
    return f"{name_for(portable_code_identity() if kit else code_identity(), identity_of(file))}.outline"


def remember(graph: Graph, kit: Path | None = None) -> None:
    """In the cache, or in a bundle's kit."""
    if graph.identity and all(each.default is None for each in graph.inputs.values()):
        inputs = [
            (x.name, x.type, x.help, x.dtype and x.dtype.name, x.shape, x.optional) for x in graph.inputs.values()
        ]
        names = [str(each.relative_to(graph.file.parent)) for each in graph.files]
        outline = [graph.identity, names, inputs, list(graph.outputs)]
        cache_files.save(_name(graph.file, kit), json.dumps(outline).encode(), kit)


def recalled(file: Path, kit: Path | None = None) -> Graph | None:
    """A graph with no nodes, if the model and its weights are as they were."""
    data = cache_files.load(_name(file, kit), kit)
    if data is None:
        return None
    identity, names, inputs, outputs = json.loads(data.tobytes())
    files = tuple(file.parent / name for name in names)
    if identity != name_for(identity_of(file), *map(identity_of, files)):
        return None
    declared = {}
    for name, kind, text, dtype, shape, optional in inputs:
        given = Input(name, kind, help=text, dtype=dtype and np.dtype(dtype), optional=optional)
        declared[name] = given if shape is None else replace(given, shape=tuple(shape))
    results = {name: Reference(name) for name in outputs}
    return Graph(file, declared, (), results, files=files, identity=identity, is_outline=True)
