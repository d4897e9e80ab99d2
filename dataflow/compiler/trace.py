"""Call each node's op on lazy tensors. This one trace gives shapes, errors and the graph to compile."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from clflow.dataflow.compiler.frame import Frame, Outputs, UnknownError, tensors_in
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.errors import Problem, Problems, describe
from clflow.dataflow.workflow.graph import MOST_NESTING, MOST_NODES, Graph, Input, Node
from clflow.dataflow.workflow.inputs import host_input, locate, require_fit
from clflow.devices.discovery import select_device
from clflow.ops.binding import as_tensor, bind
from clflow.ops.errors import OpError, suggest
from clflow.ops.ports import Arguments, Body, Model, Sink
from clflow.ops.primitives import kinds
from clflow.ops.primitives.evaluate import value as value_of
from clflow.ops.primitives.lazy import DType, Lazy
from clflow.ops.primitives.scope import Origin, current, tracing


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor that is given at run time."""

    number: int
    dtype: DType
    shape: tuple[int, ...]
    identity: str | None = None


class Boundary(Protocol):
    def __call__(self, live: Sequence[Lazy], asked: Lazy | None) -> NDArray[Any] | None:
        """End a segment that leaves `live` for the next; returns the values of `asked`."""


@dataclass
class Traced:
    """What a trace found. A node whose outputs are None follows a size that depends on data."""

    outputs: dict[str, Lazy] = field(default_factory=dict)
    sinks: list[tuple[Origin, Sink]] = field(default_factory=list)
    guards: list[tuple[Problem, Lazy]] = field(default_factory=list)
    nodes: dict[Origin, Outputs | None] = field(default_factory=dict)

    def results(self) -> list[Lazy]:
        """Every tensor that the run must leave behind."""
        written = [tensor for _, sink in self.sinks for tensor in (sink.tensor, sink.when) if tensor is not None]
        return [*self.outputs.values(), *written, *(failed for _, failed in self.guards)]


def trace(
    graph: Graph,
    values: Mapping[str, Any],
    settings: Settings,
    load: Callable[[Path], Graph],
    boundary: Boundary | None,
) -> Traced:
    """Trace with `values` for the inputs and the source nodes. With no `boundary`, nothing is run."""
    return _Tracer(settings, load, boundary).run(graph, values)


class _Tracer:
    def __init__(self, settings: Settings, load: Callable[[Path], Graph], boundary: Boundary | None):
        self._settings, self._load, self._boundary = settings, load, boundary
        self._traced, self._problems = Traced(), Problems()
        self._frames: list[Frame] = []
        self._keepable: list[str] = []

    def run(self, graph: Graph, values: Mapping[str, Any]) -> Traced:
        settings, traced = self._settings, self._traced
        with tracing(Origin("", "", settings.device, settings.precision, str(graph.file)), self):
            outputs = self._graph(graph, "", {name: _lazy(value) for name, value in values.items()})
        traced.outputs = outputs | traced.outputs
        if not self._problems and None not in traced.nodes.values():
            for name in settings.keep:
                if name not in traced.outputs:
                    message = f'there is no value "{name}" to keep{suggest(name, self._keepable)}'
                    self._problems.append(Problem(message, str(graph.file)))
        self._problems.refuse()
        return traced

    # What ops may ask

    def read(self, tensor: Lazy) -> NDArray[Any]:
        answer = self._end_segment(tensor)
        if answer is None:
            raise UnknownError
        return answer

    def guard(self, failed: Lazy, message: str) -> None:
        origin = current.get().origin
        self._traced.guards.append((Problem(message, origin.file, origin.line, origin.name), failed))

    def _end_segment(self, asked: Lazy | None) -> NDArray[Any] | None:
        if self._boundary is None or self._problems:
            return None
        held = [tensor for frame in self._frames for tensor in tensors_in(frame.values)]
        return self._boundary([*held, *self._traced.results()], asked)

    # Graphs and nodes

    def _graph(self, graph: Graph, prefix: str, inputs: Mapping[str, Any]) -> dict[str, Lazy]:
        """The outputs that are known."""
        frame = Frame(graph, prefix, inputs, self._settings.keep)
        self._keepable += frame.names() if self._settings.keep else []
        self._frames.append(frame)
        try:
            for node in graph.nodes:
                self._node(node, frame)
                frame.finish(node.name, node.needs)
        finally:
            self._frames.pop()
        self._traced.outputs |= self._tensors(frame.kept, frame)
        return self._tensors(graph.outputs, frame)

    def _tensors(self, wanted: Mapping[str, Any], frame: Frame) -> dict[str, Lazy]:
        found = {}
        for name, reference in wanted.items():
            with self._reporting(lambda _: None, frame.graph, name):
                found[name] = as_tensor(frame.resolve(reference))
        return found

    @contextmanager
    def _reporting(self, line_of: Callable[[str | None], int | None], graph: Graph, name: str) -> Iterator[None]:
        try:
            yield
        except UnknownError:
            pass
        except (OpError, OSError) as error:
            line = line_of(error.port if isinstance(error, OpError) else None)
            self._problems.append(Problem(describe(error), str(graph.file), line, name))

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
        self._traced.nodes[origin] = None
        with self._reporting(node.line_of, graph, origin.name), tracing(origin, self):
            if len(self._traced.nodes) > 10 * MOST_NODES:
                raise (UnknownError if self._problems else OpError(f"bodies expand to over {10 * MOST_NODES:,} nodes"))
            if node.op.role != "device" and frame.prefix:
                raise OpError(f"{node.op.name} belongs in the workflow itself, not in a body")
            if node.after and node.op.role == "device":
                self._end_segment(None)
            frame.values[node.name] = self._traced.nodes[origin] = self._results(node, frame, origin)

    def _results(self, node: Node, frame: Frame, origin: Origin) -> Outputs:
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
        _check_args(args, list(bodies.values()))
        ports |= {name: partial(self._call, body, f"{origin.name}/") for name, body in bodies.items()}
        result = op.call(bind(op, ports), args, node.outputs)
        if isinstance(result, Sink):
            if result.when is not None and result.when.size != 1:
                raise OpError(f"when: expected one value, not {result.when}", "when")
            self._traced.sinks.append((origin, result))
            return Outputs()
        results = Outputs(result if isinstance(result, dict) else _named(result, op.outputs))
        if len(results) < (node.outputs or 0):
            raise OpError(f"{op.name} gives {len(results)} of the {node.outputs} outputs that the model asks for")
        if "float64" not in origin.device.precisions and any(each.dtype == "float64" for each in results.values()):
            raise OpError(f"{origin.device} has no float64; Cast to float32, or give this node another device")
        return results

    def _body(self, given: Any, frame: Frame) -> Graph:
        with self._problems.at(frame.graph.file, current.get().origin.line, current.get().origin.name):
            return given if isinstance(given, Graph) else self._load(locate(given, frame.graph.file))
        raise UnknownError

    def _call(self, body: Graph, prefix: str, args: Arguments) -> dict[str, Lazy]:
        if len(self._frames) > MOST_NESTING:
            raise OpError(f"bodies are nested deeper than the limit of {MOST_NESTING}; does one use itself?")
        given = args if isinstance(args, Mapping) else dict(zip(body.inputs, args, strict=False))
        inputs = {}
        for name, declared in body.inputs.items():
            try:
                inputs[name] = _argument(declared, declared.default if given.get(name) is None else given[name])
            except OpError as error:
                raise OpError(f"args: {name}: {error}") from None
        outputs = self._graph(body, prefix, inputs)
        if len(outputs) < len(body.outputs):
            raise UnknownError
        return outputs


def _lazy(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _lazy(each) for name, each in value.items()}
    return (
        Lazy(kinds.Input(value.number, value.identity), [], value.dtype, value.shape)
        if isinstance(value, Slot)
        else value
    )


def _named(result: Lazy | Sequence[Lazy], names: Sequence[str]) -> dict[str, Lazy]:
    tensors = [result] if isinstance(result, Lazy) else result
    return {names[place] if place < len(names) else str(place): each for place, each in enumerate(tensors)}


def _bypassed(node: Node, frame: Frame) -> Outputs:
    """Every output is the first tensor that is wired in. A writing node has none, and so does nothing."""
    wired = tensors_in(frame.resolve([[node.ports.get(port.name) for port in node.op.ports], node.args]))
    first = next(wired, None)
    if first is None:
        raise OpError("only a node with a tensor wired in can be bypassed")
    return Outputs(dict.fromkeys(() if node.op.role == "sink" else node.op.outputs or ["0"], first))


def _check_args(args: Arguments, bodies: Sequence[Graph]) -> None:
    declared = [name for body in bodies for name in body.inputs]
    if isinstance(args, Mapping):
        for name in args:
            if name not in declared:
                raise OpError(f'args: there is no input "{name}"{suggest(name, declared)}')
    elif len(args) > max((len(body.inputs) for body in bodies), default=0):
        raise OpError(f"args: {len(args)} values are too many for the inputs {', '.join(declared)}")


def _argument(declared: Input, given: Any) -> Any:
    if given is None:
        raise OpError("this input needs a value")
    if declared.type == "bundle":
        if not isinstance(given, Mapping):
            raise OpError(f"expected a bundle, not {given}")
        return given
    if declared.type != "tensor":
        return host_input(declared, value_of(given) if isinstance(given, Lazy) else given)
    tensor = as_tensor(given, declared.dtype)
    require_fit(declared, tensor.dtype, tensor.shape)
    return tensor
