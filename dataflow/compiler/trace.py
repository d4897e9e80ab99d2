"""Call each node's op on lazy tensors. This one trace gives shapes, errors and the graph to compile."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from clflow.dataflow.compiler import loops
from clflow.dataflow.compiler.arguments import body_inputs, require_declared
from clflow.dataflow.compiler.frame import Frame, UnknownError
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.traced import Boundary, Outputs, Repetition, Slot, Traced, lazy, replaced, tensors_in
from clflow.dataflow.errors import Problem, Problems, WorkflowError, describe
from clflow.dataflow.workflow.graph import MOST_NESTING, MOST_NODES, Graph, Node
from clflow.dataflow.workflow.inputs import locate
from clflow.dataflow.workflow.onnx_import import import_function
from clflow.devices.discovery import select_device
from clflow.ops.binding import as_tensor, bind
from clflow.ops.errors import OpError, suggest
from clflow.ops.ports import Arguments, Body, Empty, Model, Sink, TensorSequence
from clflow.ops.primitives import scope
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, constant
from clflow.ops.primitives.scope import Loop, Origin, Turn, current, tracing


@dataclass(frozen=True)
class Given:
    """What a trace starts from, with Slots for tensors.

    `values` are the inputs and the source nodes' results. `substitutes`, by node and port, take the place of a
    node's results for the nodes that follow.
    """

    values: Mapping[str, Any]
    run_number: Slot = field(default=Slot(-1, INT64, ()))
    substitutes: Mapping[tuple[str, str], Any] = field(default_factory=dict)


def trace(
    graph: Graph, given: Given, settings: Settings, load: Callable[[Path], Graph], boundary: Boundary | None
) -> Traced:
    """With no `boundary`, nothing is run."""
    tracer = _Tracer(settings, load, boundary, given.substitutes)
    traced, problems = tracer.traced, tracer.problems
    with tracing(Origin("", "", settings.device, settings.precision, str(graph.file)), tracer):
        tracer.times = [lazy(given.run_number)]
        outputs = tracer.graph(graph, "", lazy(dict(given.values)))
    traced.outputs = outputs | traced.outputs
    if not problems and None not in traced.nodes.values():
        for name in settings.keep:
            if name not in traced.outputs:
                message = f'there is no value "{name}" to keep{suggest(name, tracer.keepable)}'
                problems.append(Problem(message, str(graph.file)))
    problems.refuse()
    return traced


@dataclass(frozen=True)
class _Body:
    """It belongs to no tracer, since a loop's body is traced again whenever its state has new shapes."""

    graph: Graph
    prefix: str | None

    @property
    def outputs(self) -> int:
        return len(self.graph.outputs)

    def __call__(self, args: Arguments, *own: Any) -> dict[str, Any]:
        tracer = scope.tracer()
        assert isinstance(tracer, _Tracer)
        if tracer.depth > MOST_NESTING:
            raise OpError(f"bodies are nested deeper than the limit of {MOST_NESTING}; does one use itself?")
        outputs = tracer.graph(self.graph, self.prefix, body_inputs(self.graph, args, own))
        if len(outputs) < self.outputs:
            raise UnknownError
        return outputs


class _Tracer:
    def __init__(
        self,
        settings: Settings,
        load: Callable[[Path], Graph],
        boundary: Boundary | None,
        substitutes: Mapping[tuple[str, str], Any],
    ):
        self._settings, self._load, self._boundary, self._substitutes = settings, load, boundary, substitutes
        self.traced, self.problems = Traced(), Problems()
        self.keepable: list[str] = []
        self.times: list[Lazy] = []
        self.depth = 0
        self._frames: list[Frame] = []

    # What ops may ask

    def read(self, tensor: Lazy) -> NDArray[Any]:
        answer = None if self._boundary is None or self.problems else self._boundary.read(self._live(), tensor)
        if answer is None:
            raise UnknownError
        return answer

    def guard(self, failed: Lazy, message: str) -> None:
        origin = current.get().origin
        self.traced.guards.append((Problem(message, origin.file, origin.line, origin.name), failed))

    def clocks(self) -> list[Lazy]:
        return list(self.times)

    def expand(self, function: onnx.FunctionProto, call: onnx.NodeProto, inputs: Sequence[Any]) -> list[Any]:
        body = import_function(function, call, Path(current.get().origin.file))
        return list(_Body(body, None)([each for each in inputs if each is not None]).values())

    def repeat(self, loop: Loop) -> Turn:
        origin, traced, times, depth = current.get().origin, self.traced, self.clocks(), self.depth
        settings, load, keepable = self._settings, self._load, self.keepable

        def one_turn(number: Slot, state: Sequence[Any], boundary: Boundary | None) -> Traced:
            inner = _Tracer(settings, load, boundary, {})
            inner.depth, inner.keepable = depth, keepable
            with tracing(origin, inner), inner._reporting(lambda _: origin.line, origin.file, origin.name):
                inner.traced.turn = inner._turn(loop, times, lazy(number), lazy(state))
            inner.problems.refuse()
            return inner.traced

        if loops.unrolls(loop):
            return loops.unrolled(loop, lambda number, state: self._turn(loop, times, constant(number, INT64), state))
        if loop.most_turns == 0:
            with suppress(WorkflowError):  # a body that never runs need not fit
                return loops.never_run(loop, one_turn(*loops.stand_ins(loop), None).turn)
            return loops.never_run(loop, None)
        if self._boundary is None or self.problems:
            try:
                inner = one_turn(*loops.stand_ins(loop), None)
            except WorkflowError as error:
                self.problems.extend(error.problems)
                raise UnknownError from None
            traced.nodes |= inner.nodes
            return loops.foreseen(loop, inner.turn)
        live = [*self._live(), *tensors_in(loop.uses)]
        done = self._boundary.repeat(live, Repetition(origin, loop.state, loop.most_turns, one_turn))
        traced.nodes |= done.last.nodes
        traced.looped |= done.last.nodes.keys()
        traced.outputs |= lazy(done.outputs)
        traced.exposed |= lazy(done.exposed)
        return Turn(lazy(done.state), lazy(done.rows))

    def _turn(self, loop: Loop, times: Sequence[Lazy], number: Lazy, state: Sequence[Any]) -> Turn:
        outer, self.times = self.times, [*times, number]
        try:
            return loops.checked(loop.step(number, state))
        finally:
            self.times = outer

    def _live(self) -> list[Lazy]:
        return [*tensors_in([frame.values for frame in self._frames]), *self.traced.results()]

    # Graphs and nodes

    def graph(self, graph: Graph, prefix: str | None, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs that are known. With no prefix, its nodes are the inside of an operator, and have no names."""
        keep = () if prefix is None else self._settings.keep
        frame = Frame(graph, prefix or "", inputs, keep)
        self.keepable += frame.names() if keep else []
        self._frames.append(frame)
        self.depth += 1
        try:
            for node in graph.nodes:
                self._unnamed_node(node, frame) if prefix is None else self._node(node, frame)
                frame.finish(node.name, node.needs)
        finally:
            self._frames.pop()
            self.depth -= 1
        self.traced.outputs |= self._values(frame.kept, frame)
        return self._values(graph.outputs, frame)

    def _values(self, wanted: Mapping[str, Any], frame: Frame) -> dict[str, Any]:
        found = {}
        for name, reference in wanted.items():
            with self._reporting(lambda _: None, frame.graph.file, name):
                value = frame.resolve(reference)
                found[name] = value if isinstance(value, TensorSequence | Empty) else as_tensor(value)
        return found

    @contextmanager
    def _reporting(self, line_of: Callable[[str | None], int | None], file: object, name: str) -> Iterator[None]:
        try:
            yield
        except UnknownError:
            pass
        except (OpError, OSError) as error:
            line = line_of(error.port if isinstance(error, OpError) else None)
            self.problems.append(Problem(describe(error), str(file), line, name))

    def _unnamed_node(self, node: Node, frame: Frame) -> None:
        try:
            frame.values[node.name] = self._results(node, frame, None)
        except OpError as error:
            raise OpError(f"in a {node.op.name} of its definition, {error}") from None

    def _node(self, node: Node, frame: Frame) -> None:
        graph, settings, outer = frame.graph, self._settings, current.get().origin
        wish, precision = node.device or graph.device, node.precision or graph.precision
        origin = Origin(
            frame.prefix + node.name,
            node.op.name,
            select_device(wish) if wish and not settings.device_forced else outer.device,
            precision if precision and not settings.precision_forced else outer.precision,
            str(graph.file),
            node.line,
        )
        self.traced.nodes[origin] = None
        with self._reporting(node.line_of, graph.file, origin.name), tracing(origin, self):
            if len(self.traced.nodes) > 10 * MOST_NODES:
                raise (UnknownError if self.problems else OpError(f"bodies expand to over {10 * MOST_NODES:,} nodes"))
            if node.op.role != "device" and frame.prefix:
                raise OpError(f"{node.op.name} belongs in the workflow itself, not in a body")
            if node.after and node.op.role == "device" and self._boundary and not self.problems:
                self._boundary.read(self._live(), None)
            results = self.traced.nodes[origin] = self._results(node, frame, f"{origin.name}/")
            exposes = settings.expose and node.op.role == "device"
            frame.values[node.name] = self._exposed(origin, results, node.outputs) if exposes else results

    def _exposed(self, origin: Origin, results: Outputs, count: int | None) -> Outputs:
        """Keep all of a node's results, and return what the nodes that follow are to read."""

        def as_stored(tensor: Lazy) -> Lazy:  # a result that is kept would otherwise escape `precision`
            halved = origin.precision == "float16" and tensor.dtype == FLOAT32 and not tensor.known
            return tensor.rounded(np.float16).cast(FLOAT32) if halved else tensor

        passed_on = Outputs(replaced(results, Lazy, as_stored))
        for port, result in list(passed_on.items())[:count]:
            self.traced.exposed[origin.name, port] = result
            once = len(self.times) == 1  # a loop's nodes have the values of its last turn only
            if once and (origin.name, port) in self._substitutes and not all(x.known for x in tensors_in(result)):
                passed_on[port] = lazy(self._substitutes[origin.name, port])
        return passed_on

    def _results(self, node: Node, frame: Frame, prefix: str | None) -> Outputs:
        op = node.op
        if op.role == "source":
            if node.name not in frame.values:
                raise UnknownError
            return Outputs({op.outputs[0]: frame.values[node.name]})
        if node.bypass:
            return _bypassed(node, frame)
        ports, args = frame.resolve(dict(node.ports)), frame.resolve(node.args)
        bodies = {
            port.name: self._body(ports[port.name], frame) for port in op.ports if port.annotation in (Body, Model)
        }
        require_declared(args, list(bodies.values()))
        ports |= {name: _Body(body, prefix) for name, body in bodies.items()}
        result = op.call(bind(op, ports), args, node.outputs)
        if isinstance(result, Sink):
            if result.when is not None and result.when.size != 1:
                raise OpError(f"when: expected one value, not {result.when}", "when")
            self.traced.sinks.append((current.get().origin, result))
            return Outputs()
        results = Outputs(result if isinstance(result, dict) else _named(result, op.outputs))
        if len(results) < (node.outputs or 0):
            raise OpError(f"{op.name} gives {len(results)} of the {node.outputs} outputs that are asked for")
        return results

    def _body(self, given: Any, frame: Frame) -> Graph:
        with self.problems.at(frame.graph.file, current.get().origin.line, current.get().origin.name):
            return given if isinstance(given, Graph) else self._load(locate(given, frame.graph.file))
        raise UnknownError


def _named(result: Any, names: Sequence[str]) -> dict[str, Any]:
    values = [result] if isinstance(result, Lazy | TensorSequence | Empty) else result
    return {names[place] if place < len(names) else str(place): each for place, each in enumerate(values)}


def _bypassed(node: Node, frame: Frame) -> Outputs:
    """Every output is the first tensor that is wired in. A writing node has none, and so does nothing."""
    wired = tensors_in(frame.resolve([[node.ports.get(port.name) for port in node.op.ports], node.args]))
    first = next(wired, None)
    if first is None:
        raise OpError("only a node with a tensor wired in can be bypassed")
    return Outputs(dict.fromkeys(() if node.op.role == "sink" else node.op.outputs or ["0"], first))
