"""Export a workflow: find its part, trace it, and put the model together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.drafts import write_whole
from clflow.dataflow.errors import Problem, Problems, WorkflowError
from clflow.dataflow.export.inputs import samples_of
from clflow.dataflow.export.limits import limits_of
from clflow.dataflow.export.nodes import Shared, UnwritableError, described
from clflow.dataflow.export.operators import has_optional_output
from clflow.dataflow.export.part import Part, part_of
from clflow.dataflow.export.record import OPSETS
from clflow.dataflow.export.refusal import refuse
from clflow.dataflow.export.whole import Samples, WorkflowTracer
from clflow.dataflow.export.writer import GraphWriter
from clflow.dataflow.loading import Library
from clflow.dataflow.workflow.graph import Graph
from clflow.ops.primitives.lazy import Lazy

MOST_INSIDE = 2_000_000_000  # bytes of weights; protobuf holds 2 GiB
_IR_VERSION = 10
_LEAST_OUTSIDE = 1024  # bytes of a tensor that then goes to the file beside the model
# Tried in turn for a first size, and for any other, of an input with no sample.
_FREE_SIZES = ((2, 64), (1, 64), (2, 8), (1, 8))


@dataclass(frozen=True)
class Exported:
    """`model` lacks its `weights`. `limits` says which sizes it refuses, and `files` are those that were read."""

    model: onnx.ModelProto
    weights: Mapping[str, NDArray[Any]]
    limits: Sequence[str]
    files: Sequence[Path]


def export(
    graph: Graph,
    given: Mapping[str, Any],
    starts: Sequence[str] = (),
    ends: Sequence[str] = (),
    *,
    allow_code: bool = False,
) -> Exported:
    part = part_of(graph, starts, ends)
    settings = Settings.chosen(part.graph, "auto", "float32", keep=part.kept)
    library = Library(allow_code)
    tracer = _traced(part, settings, library, given)
    problems = Problems(tracer.problems)
    shared = Shared(taken={*tracer.inputs.tensors, *tracer.outputs})
    writer = GraphWriter(tracer.record, shared, problems, None)
    for name, tensor in tracer.inputs.tensors.items():
        writer.name(tensor, name)
    conditions = list({(x.failed, tuple(x.guards)): x for x in reversed(tracer.record.conditions)}.values())[::-1]
    writer.finished(list(tracer.outputs.values()), list(tracer.outputs), conditions)
    refuse(part, problems)
    if not tracer.outputs:
        raise WorkflowError([Problem("it has no outputs and writes nothing; name a value with --to", str(graph.file))])

    def declared(name: str, tensor: Lazy) -> onnx.ValueInfoProto:
        names = tracer.inputs.size_names
        return described(
            name, tensor.dtype, [x if isinstance(x, int) else names.get(x.expression) for x in tensor.shape]
        )

    outputs = [declared(*each) for each in tracer.outputs.items()]
    body = helper.make_graph(writer.nodes.written, graph.name or graph.file.stem, [], outputs)
    used = _without_unused(body)
    inputs = tracer.inputs.tensors.items()
    body.input.extend(
        declared(name, x) for name, x in inputs if name in used or (name in graph.inputs and not (starts or ends))
    )
    domains = {"", *(node.domain for node in _all_nodes(body))}
    model = helper.make_model(
        body,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in sorted(domains)],
        producer_name="clflow",
        producer_version=version("clflow"),
        doc_string=graph.description,
    )
    helper.set_model_props(model, dict(graph.metadata) if not ends else {})
    weights = {name: array for name, array in shared.weights.items() if name in used}
    limits = limits_of(conditions, tracer.record, tracer.inputs.size_names)
    return Exported(model, weights, limits, [graph.file, *graph.files, *library.stamps])


def _traced(part: Part, settings: Settings, library: Library, given: Mapping[str, Any]) -> WorkflowTracer:
    """The first trace that works, or else the first. State needs a second one, which knows its form."""
    values, weights = samples_of(part.graph, given)
    guessed = [
        name
        for name, each in part.graph.inputs.items()
        if name not in values and not all(isinstance(size, int) for size in each.shape or ())
    ]
    failed = None
    for free in _FREE_SIZES if guessed else _FREE_SIZES[:1]:
        tracer = WorkflowTracer(part, settings, library, {})
        tracer.trace(Samples(values, weights, free))
        if states := tracer.carried_samples():
            tracer = WorkflowTracer(part, settings, library, states)
            tracer.trace(Samples(values, weights, free))
        if not tracer.problems:
            return tracer
        failed = failed or tracer
    assert failed is not None
    if not all(each.message.startswith(UnwritableError.START) for each in failed.problems):
        advice = "its sizes were guessed, which may be the cause; give a sample as {}=VALUE"
        failed.problems += [Problem(advice.format(name), str(part.graph.file), node=name) for name in guessed]
    return failed


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for each in node.attribute:
            yield from _all_nodes(each.g) if each.HasField("g") else ()


def _without_unused(graph: onnx.GraphProto) -> set[str]:
    """Drop the nodes and optional outputs that no output follows from, and give the names that are still read."""
    used = {each.name for each in graph.output}
    for place in reversed(range(len(graph.node))):
        node = graph.node[place]
        if used.isdisjoint(node.output):
            del graph.node[place]
            continue
        while node.output[-1] not in used and has_optional_output(node):
            node.output.pop()
        used.update(node.input)
        for each in node.attribute:
            used |= _without_unused(each.g) if each.HasField("g") else set()
    return used


def whole_model(exported: Exported) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(exported.model)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in exported.weights.items())
    return model


def data_file(exported: Exported, path: Path) -> Path | None:
    """Where the weights go, if the model's file cannot hold them."""
    is_large = sum(array.nbytes for array in exported.weights.values()) > MOST_INSIDE
    return path.with_name(f"{path.name}.data") if is_large else None


def save(exported: Exported, path: Path) -> None:
    model = whole_model(exported)

    def write_weights(draft: Path) -> None:
        with draft.open("wb") as stream:
            for tensor in model.graph.initializer:
                if len(content := tensor.raw_data) >= _LEAST_OUTSIDE:
                    onnx.external_data_helper.set_external_data(
                        tensor, f"{path.name}.data", stream.tell(), len(content)
                    )
                    stream.write(content)
                    tensor.ClearField("raw_data")

    def write_model(draft: Path) -> None:
        draft.write_bytes(model.SerializeToString())
        onnx.checker.check_model(draft, full_check=True)

    if data := data_file(exported, path):
        write_whole(data, write_weights)
    write_whole(path, write_model)
