"""Compute one item: find its plans, start them, and hand back its results while they are on their way."""

import itertools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.trace import Given, trace
from clflow.dataflow.compiler.traced import Strings, Traced, replaced
from clflow.dataflow.errors import RunError, WorkflowError
from clflow.dataflow.runtime.feeds import Feed, numbered
from clflow.dataflow.runtime.replay import Resources
from clflow.dataflow.runtime.segments import Run, Segments, raise_if
from clflow.dataflow.workflow.graph import Graph, references
from clflow.dataflow.workflow.loading import read_graph
from clflow.devices import Tensor
from clflow.devices.errors import OutOfMemoryError
from clflow.ops.ports import Empty, Loaded, TensorSequence
from clflow.ops.primitives.scope import Origin


@dataclass(frozen=True)
class Write:
    """A tensor that a write node is to save."""

    origin: Origin
    path: str
    save: Callable[[Loaded, Path], None]
    tensor: Tensor | Strings
    when: Tensor | None = None


@dataclass(frozen=True)
class Computed:
    """A value is a Tensor, Strings, a list for a sequence, or None for an empty optional."""

    outputs: dict[str, Any]
    writes: list[Write]
    exposed: dict[tuple[str, str], Any]


class Engine:
    """An executable's cache of segments, and the device resources behind them."""

    def __init__(self, graph: Graph, settings: Settings):
        self.graph, self.settings = graph, settings
        self.resources = Resources(profile=settings.profile)
        self.load = cache(read_graph)
        self.last_trace = Traced()
        self.last_plans: Mapping[Plan, int] = {}
        self._segments = Segments(settings, self.resources)
        self._runs = itertools.count()
        self._lock = threading.Lock()
        # An input that only says what to read is no part of a plan.
        computing = [node for node in graph.nodes if node.op.role != "source"]
        self._traced_names = {need for node in computing for need in node.needs}
        self._traced_names |= {each.name for each in references(dict(graph.outputs))} | set(settings.keep)

    def compute(self, values: Mapping[str, Any], substitutes: Mapping[tuple[str, str], Any] | None = None) -> Computed:
        """Start one item. Tensors are Feeds; the arguments are as in `Given`."""
        with self._lock:
            given = [dict(values), Feed(np.array(next(self._runs), np.int64)), dict(substitutes or {})]
            try:
                return self._compute(given)
            except OutOfMemoryError:
                if not self._segments.cached:
                    raise
            self._segments.cached.clear()  # other shapes' scratch buffers may be what is in the way
            return self._compute(given)

    def close(self) -> None:
        self._segments.cached.clear()
        self.load.cache_clear()
        self.resources.drain()
        for stream in self.resources.streams.values():
            stream._context.trim()

    def _compute(self, fed: list[Any]) -> Computed:
        feeds: list[Feed] = []
        given = Given(*numbered(fed, feeds))
        for feed in feeds:
            if isinstance(feed.value, Tensor):
                feed.value._verify()
        relevant = {
            name: each for name, each in given.values.items() if name in self._traced_names or not isinstance(each, str)
        }
        run = Run((repr([relevant, given.substitutes]),), feeds)
        try:
            traced = self._segments.follow(run, partial(trace, self.graph, given, self.settings, self.load))
        except WorkflowError as error:
            if any(plan.steps for plan in run.plans):
                raise RunError(error.problems[0]) from None
            raise
        finally:
            for event in run.reading:  # the caller may change its arrays once this returns
                event.wait()
        self.last_trace, self.last_plans = traced, run.plans
        return _collect(run, traced)


def _collect(run: Run, traced: Traced) -> Computed:
    checks = [partial(raise_if, failed, problem) for problem, failed in run.found(traced.guards)]

    def handed_out(value: Any) -> Any:
        if isinstance(value, Feed):
            assert isinstance(value.value, Tensor)
            tensor = value.value.alias()
            tensor._checks = checks
            return tensor
        if isinstance(value, Strings):
            for check in checks:
                check()
            return value
        return list(map(handed_out, value)) if isinstance(value, TensorSequence) else None

    def found(value: Any) -> Any:
        return replaced(run.found(value), Feed | Strings | TensorSequence | Empty, handed_out)

    writes = [
        Write(origin, sink.path, sink.save, found(sink.tensor), found(sink.when)) for origin, sink in traced.sinks
    ]
    return Computed(found(traced.outputs), writes, found(traced.exposed))
