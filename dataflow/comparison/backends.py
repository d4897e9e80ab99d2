"""The backends that can be compared: clflow with some settings, or ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import onnx

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing.traced import Traced, replaced, tensors_in
from clflow.dataflow.errors import Problem, RunError, WorkflowError
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.runtime.feeds import feeds_of, on_host
from clflow.dataflow.workflow.graph import Graph, Reference
from clflow.ops.declare.ports import Empty, Table, TensorSequence
from clflow.ops.declare.rows import kept_rows
from clflow.ops.primitives.lazy import FLOAT16

Key = tuple[str, str]  # a node and its port
Inner = dict[Key, Any]  # each node's results


@dataclass(frozen=True)
class Results:
    """Every node's results, each node's op, and the results that are stored as float16."""

    values: Inner
    ops: dict[str, str]
    halved: frozenset[tuple[str, str]] = frozenset()


@dataclass(frozen=True)
class OwnBackend:
    graph: Graph
    settings: Settings

    def __str__(self) -> str:
        settings, nodes = self.settings, self.graph.nodes
        choices = [
            (settings.device, not settings.device_forced and any(node.device for node in nodes)),
            (settings.precision, not settings.precision_forced and any(node.precision for node in nodes)),
        ]
        words = [f"{choice} (or as the file says)" if varies else str(choice) for choice, varies in choices]
        return ", ".join(words if settings.optimizes else [*words, "unoptimized"])

    def outputs(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Of an ordinary run, with what its write nodes would write."""
        with closing(Engine(self.graph, self.settings)) as engine:
            computed = engine.compute(values)
            written = {origin.name: on_host(sink.value) for origin, sink in computed.sinks}
            found: dict[str, Any] = replaced(written, Table, kept_rows) | on_host(computed.outputs)
            return found

    def halved(self, values: Mapping[str, Any]) -> frozenset[tuple[str, str]]:
        """The nodes' results that an ordinary run stores as float16. Those inside a kernel are never rounded."""
        with closing(Engine(self.graph, self.settings)) as engine:
            engine.compute(values)
            plans, traced = engine.last_plans, engine.last_trace
        stored = set()
        for analysis in filter(None, (plan.analysis for plan in plans)):
            for serial, tensor in analysis.successors.items():
                home = analysis.lowered.homes.get(tensor.base)
                if home and home.dtype == FLOAT16:
                    stored.add(serial)
        return frozenset(
            (origin.name, port)
            for origin, outputs in traced.nodes.items()
            for port, result in (outputs or {}).items()
            if any(stored & {tensor.serial, tensor.base.serial} for tensor in tensors_in(result))
        )

    def inner(self, values: Mapping[str, Any], substitutes: Inner | None = None) -> Results:
        """Rounded as in an ordinary run. With `substitutes`, nodes read those instead of each other's results."""
        fed = {key: feeds_of(_as_input(value)) for key, value in (substitutes or {}).items()}
        halved = self.halved(values)
        with closing(Engine(self.graph, replace(self.settings, expose=True, halved=halved))) as engine:
            found = on_host(engine.compute(values, fed).exposed)
            traced = engine.last_trace
        unread = set(_unread(traced))
        used = {key: value for key, value in found.items() if key not in unread}
        return Results(used, {origin.name: origin.op for origin in traced.nodes}, halved)


def _unread(traced: Traced) -> Iterator[tuple[str, str]]:
    """The outputs that an ordinary run does not compute. A node that nothing reads at all keeps its first."""
    read_nodes = {name for name, _ in traced.read}
    for origin, outputs in traced.nodes.items():
        for place, (port, result) in enumerate((outputs or {}).items()):
            is_read = (origin.name, port) in traced.read or isinstance(result, Table)
            if not is_read and (place or origin.name in read_nodes):
                yield origin.name, port


def result_keys(model: Graph, prefix: str = "") -> dict[str, Key]:
    """By the name of each tensor that a node of the model makes."""
    nodes = {node.name: node for node in model.nodes}
    keys = {}
    for name, made in model.tensors.items():
        if isinstance(made, Reference) and made.name in nodes:
            ports = nodes[made.name].op.outputs
            place = int(made.port or 0)
            keys[name] = (prefix + made.name, ports[place] if place < len(ports) else str(place))
    return keys


def _as_input(value: Any) -> Any:
    return TensorSequence(value) if isinstance(value, list) else Empty.EMPTY if value is None else value


class OnnxRuntimeBackend:
    """On the CPU. It shows the nodes of the model's main graph only."""

    def __init__(self, graph: Graph):
        problem = None if graph.file.suffix.lower() == ".onnx" else "ONNX Runtime runs only .onnx files"
        try:
            import onnxruntime
        except ImportError:
            problem = problem or "ONNX Runtime is not installed; pip install onnxruntime"
        if problem:
            raise WorkflowError([Problem(problem, node="--against")])
        self._graph, self._runtime = graph, onnxruntime

    def __str__(self) -> str:
        return f"ONNX Runtime {self._runtime.__version__}"

    def outputs(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return self._run(values, [])

    def inner(self, values: Mapping[str, Any]) -> Results:
        keys = result_keys(self._graph)
        found = self._run(values, list(keys))
        ops = {node.name: node.op.name for node in self._graph.nodes}
        return Results({key: found[name] for name, key in keys.items()}, ops)

    def _run(self, values: Mapping[str, Any], exposed: list[str]) -> dict[str, Any]:
        file, runtime = self._graph.file, self._runtime
        model = onnx.load(file, "protobuf", load_external_data=False)
        options = runtime.SessionOptions()
        model.graph.output.extend(onnx.ValueInfoProto(name=x) for x in exposed if x not in self._graph.outputs)
        options.log_severity_level = 4
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.fspath(file.parent))
        if exposed:
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        arrays = on_host(dict(values))
        inputs = {name: list(x) if isinstance(x, tuple) else x for name, x in arrays.items() if x is not Empty.EMPTY}
        try:
            session = runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
            return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs), strict=True))
        except Exception as error:  # its errors share no base
            raise RunError(Problem(f"ONNX Runtime cannot run this: {error}", str(file))) from error
