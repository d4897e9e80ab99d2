"""Run one item through cached plan segments, tracing only when its shapes or read-back values are new.

A value that tracing has to read back ends a segment, and the next segment is looked up by that value. On a miss
the workflow is traced from its start, with the values already read as its answers.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.frame import Outputs, tensors_in
from clflow.dataflow.compiler.plan import Plan, make_plan
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.trace import Traced, trace
from clflow.dataflow.errors import Problem, RunError, WorkflowError
from clflow.dataflow.runtime.feeds import Feed, numbered
from clflow.dataflow.runtime.replay import BoundPlan, Resources
from clflow.dataflow.workflow.graph import Graph, references
from clflow.dataflow.workflow.loading import read_graph
from clflow.devices import Event, Tensor
from clflow.devices.errors import OutOfMemoryError
from clflow.ops.ports import Loaded
from clflow.ops.primitives.kinds import Input
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.scope import Origin, tracing

_MOST_SEGMENTS = 32


@dataclass(frozen=True)
class Write:
    """A tensor that a write node is to save."""

    origin: Origin
    path: str
    save: Callable[[Loaded, Path], None]
    tensor: Tensor
    when: Tensor | None = None


@dataclass(frozen=True)
class Computed:
    outputs: dict[str, Tensor]
    writes: list[Write]


@dataclass(frozen=True)
class _Segment:
    """`asks` is the slot whose value chooses the next segment. The last segment has the finished trace."""

    bound: BoundPlan
    asks: int | None = None
    traced: Traced | None = None


@dataclass
class _Run:
    """One item's way through the segments."""

    key: tuple[Hashable, ...]
    feeds: list[Feed]
    answers: list[NDArray[Any] | None] = field(default_factory=list)
    segments: list[_Segment] = field(default_factory=list)
    reading: list[Event] = field(default_factory=list)

    def advance(self, segment: _Segment) -> None:
        tensors, reading = segment.bound.replay(self.feeds)
        self.feeds += map(Feed, tensors)
        self.reading += reading
        self.segments.append(segment)
        if segment.traced is None:
            answer = None if segment.asks is None else np.array(self.feeds[segment.asks].value)
            self.answers.append(answer)
            self.key += (None if answer is None else answer.tobytes(),)


class Engine:
    """An executable's cache of segments, and the device resources behind them."""

    def __init__(self, graph: Graph, settings: Settings):
        self.graph, self.settings = graph, settings
        self.resources = Resources(profile=settings.profile)
        self.load = cache(read_graph)
        self.last_nodes: Mapping[Origin, Outputs | None] = {}
        self.last_plans: list[Plan] = []
        self._segments: OrderedDict[Hashable, _Segment] = OrderedDict()
        self._lock = threading.Lock()
        # An input that only says what to read is no part of a plan.
        computing = [node for node in graph.nodes if node.op.role != "source"]
        self._traced_names = {need for node in computing for need in node.needs}
        self._traced_names |= {each.name for each in references(dict(graph.outputs))} | set(settings.keep)

    def compute(self, values: Mapping[str, Any]) -> Computed:
        """Start one item. `values` has the inputs and the source nodes' results, with tensors as Feeds."""
        with self._lock:
            try:
                return self._compute(values)
            except OutOfMemoryError:
                if not self._segments:
                    raise
            self._segments.clear()  # other shapes' scratch buffers may be what is in the way
            return self._compute(values)

    def close(self) -> None:
        self._segments.clear()
        self.load.cache_clear()
        self.resources.drain()
        for stream in self.resources.streams.values():
            stream._context.trim()

    def _compute(self, values: Mapping[str, Any]) -> Computed:
        feeds: list[Feed] = []
        slots = numbered(dict(values), feeds)
        for feed in feeds:
            if isinstance(feed.value, Tensor):
                feed.value._verify()
        relevant = [
            (name, value) for name, value in slots.items() if name in self._traced_names or not isinstance(value, str)
        ]
        run = _Run((repr(relevant),), feeds)
        given = len(feeds)
        try:
            while not run.segments or run.segments[-1].traced is None:
                if run.key in self._segments:
                    self._segments.move_to_end(run.key)
                    run.advance(self._segments[run.key])
                else:
                    _Cutter(self, run, given).trace(slots)
        except WorkflowError as error:
            if any(segment.bound.plan.steps for segment in run.segments):
                raise RunError(error.problems[0]) from None
            raise
        finally:
            for event in run.reading:  # the caller may change its arrays once this returns
                event.wait()
        return self._collect(run)

    def add(self, run: _Run, plan: Plan, asks: int | None = None, traced: Traced | None = None) -> None:
        segment = self._segments[run.key] = _Segment(BoundPlan(plan, self.resources, run.feeds), asks, traced)
        if len(self._segments) > _MOST_SEGMENTS:
            self._segments.popitem(last=False)
        run.advance(segment)

    def _collect(self, run: _Run) -> Computed:
        traced = run.segments[-1].traced
        assert traced is not None
        self.last_nodes, self.last_plans = traced.nodes, [segment.bound.plan for segment in run.segments]
        results = traced.results()
        feeds = run.feeds[len(run.feeds) - len(results) :]
        found = {
            result: feed.value for result, feed in zip(results, feeds, strict=True) if isinstance(feed.value, Tensor)
        }
        checks = [partial(_raise_if, found[failed], problem) for problem, failed in traced.guards]

        def checked(result: Lazy) -> Tensor:
            tensor = found[result].alias()
            tensor._checks = checks
            return tensor

        writes = [
            Write(
                origin,
                sink.path,
                sink.save,
                checked(sink.tensor),
                None if sink.when is None else checked(sink.when),
            )
            for origin, sink in traced.sinks
        ]
        return Computed({name: checked(result) for name, result in traced.outputs.items()}, writes)


def _raise_if(failed: Tensor, problem: Problem) -> None:
    if failed.numpy():
        raise RunError(problem)


class _Cutter:
    """Traces a run's workflow, and at each new boundary compiles and runs the segment that ends there."""

    def __init__(self, engine: Engine, run: _Run, given: int):
        self._engine, self._run, self._next_slot = engine, run, given
        self._settled: dict[Lazy, Lazy] = {}
        self._passed = 0

    def trace(self, slots: Mapping[str, Any]) -> None:
        engine = self._engine
        traced = trace(engine.graph, slots, engine.settings, engine.load, self._boundary)
        everything = tensors_in([outputs or {} for outputs in traced.nodes.values()])
        engine.add(self._run, make_plan(traced.results(), engine.settings, self._settled, everything), traced=traced)

    def _boundary(self, live: Sequence[Lazy], asked: Lazy | None) -> NDArray[Any] | None:
        whole = None if asked is None else asked.unreshaped
        wanted = [*(each.base for each in live), *([] if whole is None else [whole])]
        exports = [
            each
            for each in dict.fromkeys(wanted)
            if not (each.known or each in self._settled or isinstance(each.primitive, Input))
        ]
        earlier = dict(self._settled)
        for export in exports:
            with tracing(export.origin):
                self._settled[export] = Lazy(Input(self._next_slot), [], export.dtype, export.shape)
            self._settled[export].serial = export.serial
            self._next_slot += 1
        if self._passed == len(self._run.answers):
            source = None if whole is None else self._settled.get(whole, whole).primitive
            asks = source.slot if isinstance(source, Input) else None
            self._engine.add(self._run, make_plan(exports, self._engine.settings, earlier), asks)
        answer = self._run.answers[self._passed]
        self._passed += 1
        return None if asked is None or answer is None else answer.reshape(asked.shape)
