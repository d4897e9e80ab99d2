"""The error that each node of a quantised model adds, beside the model that it was made from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from clflow.app.editor.core import (
    Graph,
    OpError,
    OwnBackend,
    Reference,
    Settings,
    difference,
    fitted,
    load_graph,
    locate,
    own_differences,
    pairs,
    write_workflow,
)
from clflow.app.editor.engine.requests import Preview


def own_errors(request: Preview, graph: Graph, settings: Settings, values: Mapping[str, Any]) -> dict[str, float]:
    """The model is the onnx.Model that is shown or comes first, or else the one that the workflow was imported from."""
    original = load_graph(str(request.against))
    backend = OwnBackend(graph, settings)
    entered = [name for name, _ in request.subject.trail[:1]]
    models = sorted((x for x in graph.nodes if x.op.name == "onnx.Model"), key=lambda x: x.name not in entered)
    source = request.imported or request.subject.file.with_suffix(".onnx")
    if models:
        node, prefix = models[0], f"{models[0].name}/"
        path = node.ports["path"]
        model = load_graph(str(locate(values.get(path.name) if isinstance(path, Reference) else path, graph.file)))
        nodes = tuple(replace(x, ports={"path": original}) if x is node else x for x in graph.nodes)
        expected = OwnBackend(replace(graph, nodes=nodes), settings).inner(values).values
    elif source.is_file():
        prefix, model = "", load_graph(str(source))
        names = write_workflow(model, "").names
        given = {name: values[names[name]] for name in model.inputs if names[name] in values}
        expected = OwnBackend(original, settings).inner(fitted(given, original)).values
        model = replace(graph, tensors=_renamed(model.tensors, names))
    else:
        raise OpError("there is no model here to compare; open one, or drop it on the canvas")
    found = backend.inner(values).values
    paired = pairs(model, original, found, expected, prefix)
    if not paired:
        raise OpError(f"no tensor here has the name of one in {Path(str(request.against)).name}")
    errors: dict[str, float] = {}
    for pair, own in zip(paired, own_differences(backend, values, paired, found, expected), strict=True):
        errors[pair.maker] = max(own.error, errors.get(pair.maker, 0))
    for key in found.keys() & expected.keys() if models else ():  # around the model, what reaches each node
        if not key[0].startswith(prefix):
            errors[key[0]] = max(difference(found[key], expected[key]).error, errors.get(key[0], 0))
    return errors


def _renamed(tensors: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: Reference(names.get(made.name, ""), made.port) if isinstance(made, Reference) else made
        for name, made in tensors.items()
    }
