"""Trace the part of a workflow that is exported, from the model's inputs to its outputs, with its state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing.environment import Environment, UnknownError
from clflow.dataflow.compiler.tracing.traced import Outputs, Slot, lazy, replaced
from clflow.dataflow.errors import Problem
from clflow.dataflow.export import control
from clflow.dataflow.export.control import guarded
from clflow.dataflow.export.forms import FORMS
from clflow.dataflow.export.inputs import Inputs
from clflow.dataflow.export.nodes import UnwritableError, element_type
from clflow.dataflow.export.part import Part
from clflow.dataflow.export.record import ExportAssumptions, Record
from clflow.dataflow.export.support import obstacle
from clflow.dataflow.export.tracer import ExportTracer
from clflow.dataflow.loading import Library
from clflow.dataflow.workflow.graph import Node
from clflow.ops.declare.binding import as_tensor
from clflow.ops.declare.ports import Table
from clflow.ops.declare.rows import compacted
from clflow.ops.errors import suggest
from clflow.ops.primitives.exporting import replacements
from clflow.ops.primitives.lazy import BOOL, INT64, Lazy
from clflow.ops.primitives.scope import Origin, current, tracing
from clflow.ops.primitives.sizes.assumptions import assuming
from clflow.ops.primitives.sizes.size import value_of
from clflow.ops.vision.background import scene_before

FIRST = "first"  # the input that tells a model with state to start again


@dataclass(frozen=True)
class Samples:
    """See `samples_of` and `Inputs.of_workflow`."""

    values: Mapping[str, Any]
    weights: set[str]
    free: tuple[int, int]


class WorkflowTracer(ExportTracer):
    """`states` has a tensor or a table like the one that each flow.Previous carries, from an earlier trace."""

    def __init__(self, part: Part, settings: Settings, library: Library, states: Mapping[str, Any]):
        record = Record()
        with assuming(ExportAssumptions(record.samples)):
            super().__init__(settings, library, record)
        self.inputs = Inputs(self.record)
        self.outputs: dict[str, Lazy] = {}
        self._part, self._states = part, states
        self._first: Lazy | None = None
        self._unwritten: list[Problem] = []  # of the nodes before the model's start

    def trace(self, samples: Samples) -> None:
        graph, settings = self._part.graph, self._settings
        token = replacements.set(FORMS | {scene_before: self._scene_before})
        origin = Origin("", "", settings.device, "float32", str(graph.file))
        try:
            with assuming(self.traced.assumptions), tracing(origin, self), guarded(self.record):
                self.times = [lazy(Slot(-1, INT64, ()))]
                values = self.inputs.of_workflow(graph, samples.values, samples.weights, samples.free)
                self._name_outputs(self.graph(graph, "", values))
        finally:
            replacements.reset(token)

    def carried_samples(self) -> dict[str, Any]:
        """What a later trace is given as `states`."""

        def sample(tensor: Lazy) -> Slot:
            return Slot(-1, tensor.dtype, tuple(map(value_of, tensor.shape)))

        with assuming(self.traced.assumptions):
            carried = {name: x for name, x in self.traced.carried.items() if not isinstance(x, dict)}
            return dict(replaced(carried, Lazy, sample))

    def _name_outputs(self, outputs: Mapping[str, Any]) -> None:
        traced, file = self.traced, str(self._part.graph.file)
        named = [*outputs.items(), *traced.outputs.items()]
        for origin, sink in traced.sinks:
            named += [(origin.name, sink.value), *([] if sink.when is None else [(f"{origin.name}.when", sink.when)])]
        for name, state in traced.carried.items():
            if name.partition("/")[0] in self._part.written:
                named.append((f"{name}.next", next(iter(state.values())) if isinstance(state, dict) else state))
        for name, value in named:
            with self._reporting(lambda _: None, file, name), guarded(self.record):
                columns = compacted(value).columns if isinstance(value, Table) else None
                if columns is None and not isinstance(value, Lazy):
                    raise UnwritableError("only tensors and tables can be a model's outputs")
                for key, tensor in ({f"{name}.{x}": columns[x] for x in columns} if columns else {name: value}).items():
                    element_type(tensor.dtype)
                    while key in self.outputs or key in self.inputs.tensors:
                        key += ".out"
                    self.outputs[key] = tensor
        for name in self._part.kept:
            if name not in traced.outputs and not self.problems:
                message = f'there is no value "{name}"{suggest(name, self.keepable)}'
                self.problems.append(Problem(message, file, node="--to"))

    def _node(self, node: Node, environment: Environment) -> None:
        """What comes before the model's start is traced only for its dtypes and sizes."""
        if self.depth > 1 or node.name in self._part.written:
            return super()._node(node, environment)
        record, known = self.record, len(self.problems)
        outer, record.conditions = record.conditions, []
        self._is_for_sizes = True
        super()._node(node, environment)
        record.conditions, self._is_for_sizes = outer, False
        self._unwritten += self.problems[known:]
        del self.problems[known:]
        if node.name in self._part.starts and node.name not in environment.values:
            self.problems += self._unwritten
        elif node.name in self._part.starts:
            with self._reporting(node.line_of, environment.graph.file, node.name):
                environment.values[node.name] = self._as_inputs(node.name, environment.values.pop(node.name))

    def _as_inputs(self, name: str, results: Outputs) -> Outputs:
        if len(results) == 1:
            return Outputs({port: self.inputs.like(name, each) for port, each in results.items()})
        return Outputs(self.inputs.like(name, dict(results)))

    def _results(self, node: Node, environment: Environment, prefix: str | None) -> Outputs:
        reason = None if node.bypass or self._is_for_sizes else obstacle(node.op)
        if not reason:
            return super()._results(node, environment, prefix)
        origin, known = current.get().origin, len(self.problems)
        self._is_for_sizes = True
        try:  # so that the nodes after it are checked too
            with self._reporting(node.line_of, origin.file, origin.name):
                return super()._results(node, environment, prefix)
            raise UnknownError
        finally:
            self._is_for_sizes = False
            self.problems[known:] = [Problem(f"cannot be exported: {reason}", origin.file, origin.line, origin.name)]

    # State

    def _is_first(self) -> Lazy:
        if self._first is None:
            self._first = self.inputs.add(FIRST, BOOL, ())
        return self._first

    def _previous(self, node: Node, ports: Mapping[str, Any]) -> Any:
        with guarded(self.record):
            initial = super()._previous(node, ports)
            name = current.get().origin.name
            if name not in self._states:
                return initial
            state = self.inputs.like(name, lazy(self._states[name]))
            if isinstance(state, Table):
                return control.chosen(self.record, self._is_first(), lambda: compacted(initial), lambda: state)
            initial = as_tensor(initial, state.dtype)
            if initial.is_constant and initial.size == 1:
                return self._is_first().where(initial.reshape(()), state)
            return control.chosen(self.record, self._is_first(), lambda: initial, lambda: state)

    def _scene_before(self, levels: Lazy) -> Lazy:
        self._require_no_loop()
        state = self.inputs.like(current.get().origin.name, levels)
        scene: Lazy = control.chosen(self.record, self._is_first(), lambda: levels, lambda: state)
        return scene
