"""Compute one item: find its plans, start them, and hand back its results while they are on their way."""

import itertools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing.trace import trace
from clflow.dataflow.compiler.tracing.traced import Given, Traced, replaced
from clflow.dataflow.errors import Problem, RunError, WorkflowError
from clflow.dataflow.loading import Library
from clflow.dataflow.runtime.feeds import Feed, Strings, numbered
from clflow.dataflow.runtime.replay import Resources
from clflow.dataflow.runtime.segments import Run, Segments, raise_if
from clflow.dataflow.workflow.graph import Graph, references
from clflow.dataflow.workflow.inputs import Typed
from clflow.devices import Tensor
from clflow.devices.errors import OutOfMemoryError
from clflow.ops.declare.ports import Empty, Sink, Table, TensorSequence
from clflow.ops.primitives.scope import Origin

_JOB_STRIDE = 0x9E3779B1  # between the random operators' clocks in one job and the next, which are 32 bits


@dataclass(frozen=True)
class Computed:
    """A value is a Tensor, Strings, a list for a sequence, a dict for a table, or None for an empty optional.

    Those in `sinks` keep their Tables. `carried` is for the next item, and `verify` raises if a guard has failed.
    """

    outputs: dict[str, Any]
    sinks: list[tuple[Origin, Sink]]
    checks: list[tuple[Problem, Tensor]]
    exposed: dict[tuple[str, str], Any]
    carried: dict[str, Feed]
    verify: Callable[[], None]


class Engine:
    """An executable's cache of segments, and the device resources behind them."""

    def __init__(
        self, graph: Graph, settings: Settings, resources: Resources | None = None, library: Library | None = None
    ):
        self.graph, self.settings = graph, settings
        self.resources = resources or Resources(profile=settings.profile)
        self.library = library or Library(settings.allow_code)
        self._jobs = itertools.count()
        self.last_trace = Traced()
        self.last_plans: Mapping[Plan, int] = {}
        self._segments = Segments(settings, self.resources)
        self._lock = threading.Lock()
        self._checked = False
        # An input that only says what to read is no part of a plan.
        computing = [node for node in graph.nodes if node.op.role != "source"]
        self.traced_names = {need for node in computing for need in node.needs}
        self.traced_names |= {each.name for each in references(dict(graph.outputs))} | set(settings.keep)

    def next_job(self) -> int:
        """The number of a new job's first item."""
        return next(self._jobs) * _JOB_STRIDE

    def compute(
        self,
        values: Mapping[str, Any],
        substitutes: Mapping[tuple[str, str], Any] | None = None,
        earlier: Mapping[str, Feed] | None = None,
        number: int = 0,
    ) -> Computed:
        """Start one item. Tensors are Feeds; the arguments are as in `Given`."""
        with self._lock:
            given = [dict(values), Feed(np.array(number, np.int64)), dict(substitutes or {}), dict(earlier or {})]
            try:
                return self._compute(given)
            except OutOfMemoryError:
                if not self._segments.cached:
                    raise
            self._segments.cached.clear()  # other shapes' scratch buffers may be what is in the way
            return self._compute(given)

    def close(self) -> None:
        self._segments.cached.clear()
        self.library = Library(self.settings.allow_code)
        self.resources.drain()
        for stream in self.resources.streams.values():
            stream._context.trim()

    def _check(self, given: Given) -> None:
        """Find every error that needs no data, before any time goes into kernels."""
        if not self._checked:
            trace(self.graph, given, self.settings, self.library, None)
            self._checked = True

    def _compute(self, fed: list[Any]) -> Computed:
        feeds: list[Feed] = []
        given = Given(*numbered(fed, feeds))
        for feed in feeds:
            if isinstance(feed.value, Tensor):
                feed.value._verify()
        relevant = {
            name: (each, each.folder) if isinstance(each, Typed) else each  # the same text may mean another file
            for name, each in given.values.items()
            if name in self.traced_names or not isinstance(each, str)
        }
        run = Run((repr([relevant, given.substitutes, given.earlier]),), feeds, check=partial(self._check, given))
        try:
            traced = self._segments.follow(run, partial(trace, self.graph, given, self.settings, self.library))
        except WorkflowError as error:
            if any(plan.steps for plan in run.plans):
                trace(self.graph, given, self.settings, self.library, None)  # raises if no data would have helped
                raise RunError(error.problems[0]) from None
            raise
        finally:
            for event in run.reading:  # the caller may change its arrays once this returns
                event.wait()
        self.last_trace, self.last_plans = traced, run.plans
        return _collect(run, traced)


def _collect(run: Run, traced: Traced) -> Computed:
    guards = run.found(traced.guards)

    def verify() -> None:
        for problem, failed in guards:
            raise_if(failed, problem)

    def handed_out(value: Any) -> Any:
        if isinstance(value, Feed) and isinstance(value.value, Tensor):
            tensor = value.value.alias()
            tensor._checks = [verify]
            return tensor
        if isinstance(value, Feed):
            verify()
            return Strings(tuple(np.ravel(value.value).tolist()), value.value.shape)
        return list(map(handed_out, value)) if isinstance(value, TensorSequence) else None

    def found(value: Any) -> Any:
        return replaced(run.found(value), Feed | TensorSequence | Empty, handed_out)

    outputs, exposed = replaced(found([traced.outputs, traced.exposed]), Table, lambda table: table.columns)
    sinks = [(origin, replace(x, value=found(x.value), when=found(x.when))) for origin, x in traced.sinks]
    return Computed(outputs, sinks, found(traced.checks), exposed, run.found(traced.carried), verify)
