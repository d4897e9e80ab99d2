"""Call each node's op on lazy tensors. This one trace gives shapes, errors and the graph to compile."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing import hints, loops
from clflow.dataflow.compiler.tracing.arguments import body_inputs, name_free_sizes, require_declared
from clflow.dataflow.compiler.tracing.environment import Environment, UnknownError
from clflow.dataflow.compiler.tracing.requests import Requests
from clflow.dataflow.compiler.tracing.results import bypassed, exposed, named
from clflow.dataflow.compiler.tracing.traced import (
    Boundary,
    Given,
    Outputs,
    Repetition,
    Slot,
    Traced,
    lazy,
    tensors_in,
)
from clflow.dataflow.compiler.tracing.unknowns import check_without_data, known_settings
from clflow.dataflow.errors import Problem, WorkflowError, problem_of
from clflow.dataflow.loading import Library
from clflow.dataflow.onnx.importer import import_function
from clflow.dataflow.workflow.graph import MOST_EXPANDED, MOST_NESTING, PREVIOUS, Graph, Node
from clflow.ops.declare.binding import as_tensor, bind
from clflow.ops.declare.ports import Arguments, Body, Empty, Model, Sink, Table, TensorSequence
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import INT64, DType, Lazy, constant
from clflow.ops.primitives.scope import Origin, current, tracing
from clflow.ops.primitives.tracer import Loop, Turn, tracer


@dataclass(frozen=True)
class _Body:
    """It belongs to no tracer, since a loop's body is traced again whenever its state has new shapes."""

    graph: Graph
    prefix: str | None

    @property
    def inputs(self) -> Collection[str]:
        return self.graph.inputs

    @property
    def outputs(self) -> Collection[str]:
        return self.graph.outputs

    def declared(self, name: str) -> tuple[DType | None, Sequence[int | str | None] | None]:
        return self.graph.inputs[name].dtype, self.graph.inputs[name].shape

    def __call__(self, args: Arguments, *own: Any) -> dict[str, Any]:
        walker = tracer()
        assert isinstance(walker, GraphTracer)
        if walker.depth > MOST_NESTING:
            raise OpError(f"bodies are nested deeper than the limit of {MOST_NESTING}; does one use itself?")
        outputs = walker.graph(self.graph, self.prefix, body_inputs(self.graph, args, own))
        if len(outputs) < len(self.outputs):
            raise UnknownError
        return outputs


def _carried(value: Any, dtype: DType | None = None) -> Lazy | Table:
    return value if isinstance(value, Table) else as_tensor(value, dtype)


class GraphTracer(Requests):
    """Walks graphs. `keepable` is all that `keep` could ask for, and `in_bodies` what it asks of bodies."""

    def __init__(self, settings: Settings, library: Library, boundary: Boundary | None, given: Given):
        super().__init__(settings, boundary, given.earlier)
        self._library, self._given = library, given
        self.keepable: list[str] = []
        self.in_bodies: list[str] = []
        self.entered: set[Graph] = set()
        self.depth = 0

    # What ops ask that takes another graph

    def expand(self, function: onnx.FunctionProto, call: onnx.NodeProto, inputs: Sequence[Any]) -> list[Any]:
        body = import_function(function, call, Path(current.get().origin.file))
        return list(_Body(body, None)([each for each in inputs if each is not None]).values())

    def repeat(self, loop: Loop) -> Turn:
        origin = current.get().origin
        traced = self.traced
        times = self.clocks()
        depth = self.depth
        settings = self._settings
        library = self._library
        keepable = self.keepable
        in_bodies = self.in_bodies

        guesses = self.guesses or loop.most_turns == 0
        entered = self.entered

        def one_turn(number: Slot, state: Sequence[Any], boundary: Boundary | None) -> Traced:
            inner = GraphTracer(settings, library, boundary, Given({}))
            inner.depth, inner.keepable, inner.in_bodies = depth, keepable, in_bodies
            inner.guesses, inner.entered = guesses, entered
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
            traced.adopt(inner)
            return loops.foreseen(loop, inner.turn)
        live = [*self._live(), *tensors_in(loop.uses)]
        done = self._boundary.repeat(live, Repetition(origin, loop.state, loop.most_turns, one_turn))
        traced.adopt(done.last)
        traced.looped |= done.last.nodes.keys()
        traced.outputs |= lazy(done.outputs)
        traced.exposed |= lazy(done.exposed)
        return Turn(lazy(done.state), lazy(done.rows))

    def _turn(self, loop: Loop, times: Sequence[Lazy], number: Lazy, state: Sequence[Any]) -> Turn:
        outer = self.times
        self.times = [*times, number]
        try:
            return loops.checked(loop.step(number, state))
        finally:
            self.times = outer

    # Graphs and nodes

    def graph(self, graph: Graph, prefix: str | None, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs that are known. With no prefix, its nodes are the inside of an operator, and have no names."""
        keep = () if prefix is None else self._settings.keep
        environment = Environment(graph, prefix or "", inputs, keep)
        self.keepable += environment.names() if keep else []
        self._environments.append(environment)
        name_free_sizes(graph, inputs)
        self.entered.add(graph)
        self.traced.body_inputs |= {prefix + name: value for name, value in inputs.items()} if prefix else {}
        self.depth += 1
        try:
            for node in graph.nodes:
                if prefix is None:
                    self._unnamed_node(node, environment)
                else:
                    self._node(node, environment)
                environment.finish(node.name, node.needs)
            for node in graph.nodes:
                if node.carried:
                    with self._reporting(node.line_of, graph.file, environment.prefix + node.name):
                        self.traced.carried[environment.prefix + node.name] = _carried(
                            environment.resolve(node.carried)
                        )
            self.traced.outputs |= self._values(environment.kept, environment)
            return self._values(graph.outputs, environment)
        finally:
            self._environments.pop()
            self.traced.read |= set() if prefix is None else environment.read
            self.depth -= 1

    def _values(self, wanted: Mapping[str, Any], environment: Environment) -> dict[str, Any]:
        found = {}
        for name, reference in wanted.items():
            with self._reporting(lambda _: None, environment.graph.file, name):
                given = environment.resolve(reference)
                found[name] = given if isinstance(given, Table | TensorSequence | Empty) else as_tensor(given)
        return found

    @contextmanager
    def _reporting(self, line_of: Callable[[str | None], int | None], file: object, name: str) -> Iterator[None]:
        try:
            yield
        except UnknownError:
            pass
        except (OverflowError, MemoryError) as error:
            self.problems.append(
                Problem(f"a size is too large: {str(error) or 'out of memory'}", str(file), line_of(None), name)
            )
        except (OpError, OSError) as error:
            line = line_of(error.port if isinstance(error, OpError) else None)
            self.problems.append(problem_of(error, file, line, name))

    def _unnamed_node(self, node: Node, environment: Environment) -> None:
        try:
            environment.values[node.name] = self._results(node, environment, None)
        except OpError as error:
            raise OpError(f"in a {node.op.name} of its definition, {error}") from None

    def _node(self, node: Node, environment: Environment) -> None:
        graph, settings, outer = environment.graph, self._settings, current.get().origin
        wish = node.device or graph.device
        precision = node.precision or graph.precision
        origin = Origin(
            name=environment.prefix + node.name,
            op=node.op.name,
            device=settings.device_for(wish) if wish and not settings.device_forced else outer.device,
            precision=precision if precision and not settings.precision_forced else outer.precision,
            file=str(graph.file),
            line=node.line,
            metadata=graph.metadata,
        )
        self.traced.nodes[origin] = None
        with self._reporting(node.line_of, graph.file, origin.name), tracing(origin, self):
            if max(len(self.traced.nodes), graph.expanded_size) > MOST_EXPANDED:
                raise (UnknownError if self.problems else OpError(f"bodies expand to over {MOST_EXPANDED:,} nodes"))
            if node.op.role != "device" and environment.prefix:
                raise OpError(f"{node.op.name} belongs in the workflow itself, not in a body")
            if node.after and node.op.role == "device" and self._boundary and not self.problems:
                self._boundary.read(self._live(), None)
            try:
                results = self.traced.nodes[origin] = self._results(node, environment, f"{origin.name}/")
            except UnknownError:
                self._check_without_data(node, environment)
                raise
            shown = settings.scopes is None or environment.prefix in settings.scopes
            exposes = settings.expose and shown and node.op.role == "device"
            if exposes:
                # A loop's nodes have the values of its last turn only, so nothing can stand in for them.
                substitutes = self._given.substitutes if len(self.times) == 1 else {}
                kept, results = exposed(origin, results, node.outputs, settings.halved, substitutes)
                self.traced.exposed |= kept
            environment.values[node.name] = results

    def _check_without_data(self, node: Node, environment: Environment) -> None:
        if node.bypass or node.op.role == "source":
            return
        name = environment.prefix + node.name
        bodies = [self.traced.bodies[name, port] for port in node.ports if (name, port) in self.traced.bodies]
        if bodies:
            environment.bodies[node.name] = (node.op, bodies)
        check_without_data(node, environment, bodies)
        # A model's nodes have no settings left to check, and of two branches only one has to work.
        if len(bodies) == 1 and not bodies[0].is_model and bodies[0] not in self.entered:
            inner = GraphTracer(replace(self._settings, keep=()), self._library, None, Given({}))
            inner.entered, inner.depth, inner.times = self.entered, self.depth, self.times
            with tracing(current.get().origin, inner):
                inner.graph(bodies[0], f"{name}/", known_settings(node, environment, bodies[0]))
            self.problems += inner.problems

    def _results(self, node: Node, environment: Environment, prefix: str | None) -> Outputs:
        op = node.op
        if op.role == "source":
            if node.name not in environment.values:
                raise UnknownError
            read = environment.values[node.name]
            return read if isinstance(read, Outputs) else Outputs({op.outputs[0]: read})
        if node.bypass:
            return bypassed(node, environment)
        bodies = {
            port.name: self._body(environment.resolve(node.ports[port.name]), environment)
            for port in op.ports
            if port.annotation in (Body, Model) and node.ports.get(port.name) is not None
        }
        self.traced.bodies |= {(current.get().origin.name, port): body for port, body in bodies.items()}
        ports, args = environment.resolve(dict(node.ports)), environment.resolve(node.args)
        if op.name == PREVIOUS:
            return Outputs({op.outputs[0]: self._previous(node, ports)})
        for port in op.ports:
            if port.annotation is Path and ports.get(port.name) is not None:
                ports[port.name] = self._library.noted(self._library.located(ports[port.name], environment.graph.file))
        if bodies:
            require_declared(args, list(bodies.values()))
        inside = [name.removeprefix(prefix) for name in self._settings.keep if prefix and name.startswith(prefix)]
        for body in (inner for each in bodies.values() for inner in each.with_bodies() if inside):
            self.in_bodies += [
                f"{prefix}{x}" for x in inside if Environment(body, "", {}, [x, x.rpartition("/")[2]]).kept
            ]
        ports |= {name: _Body(body, prefix) for name, body in bodies.items()}
        result = self._call(node, ports, args)
        if isinstance(result, Sink):
            if result.when is not None and result.when.size != 1:
                raise OpError(f"when: expected one value, not {result.when}", "when")
            self.traced.sinks.append((current.get().origin, result))
            return Outputs()
        results = Outputs(result if isinstance(result, dict) else named(result, op.outputs))
        if len(results) < (node.outputs or 0):
            raise OpError(f"{op.name} gives {len(results)} of the {node.outputs} outputs that are asked for")
        if not op.takes_args and not environment.graph.is_model:
            note = hints.broadcast_note(tensors_in(ports), tensors_in(results))
            if note:
                self.note(note)
        return results

    def _call(self, node: Node, ports: Mapping[str, Any], args: Arguments) -> Any:
        try:
            return node.op.call(bind(node.op, ports), args, node.outputs)
        except OpError as error:
            given = list(tensors_in([ports, args]))
            if self._emptied and any(tensor.size == 0 for tensor in given):
                message = f"{self._emptied.message}, and {current.get().origin.name} cannot take the empty result"
                self.problems.append(replace(self._emptied, message=message))
                raise UnknownError from error
            error.args = (hints.with_cure(node.op, given, error),)
            raise

    def _previous(self, node: Node, ports: Mapping[str, Any]) -> Any:
        self._require_no_loop()
        name = current.get().origin.name
        if node.carried and ports.get("initial") is None:
            raise OpError('its value follows from itself, so it needs an "initial"')
        # In a cycle, a literal stays one, and takes its dtype from the nodes that read it.
        first = ports["initial"] if node.carried else node.op.call(bind(node.op, ports), (), None)
        if not node.carried:
            self.traced.carried[name] = _carried(ports["value"], getattr(first, "dtype", None))
        return lazy(self._given.earlier.get(name, first))

    def _body(self, given: Any, environment: Environment) -> Graph:
        with self.problems.at(environment.graph.file, current.get().origin.line, current.get().origin.name):
            return (
                given
                if isinstance(given, Graph)
                else self._library.graph(self._library.located(given, environment.graph.file))
            )
        raise UnknownError
