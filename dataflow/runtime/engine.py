"""Compute one item: find its plans, start them, and hand back its results while they are on their way."""

import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step
from clflow.dataflow.compiler.tracing.traced import Boundary, Given, Traced, replaced
from clflow.dataflow.errors import Problem, RunError, WorkflowError
from clflow.dataflow.loading import Library
from clflow.dataflow.runtime import segments
from clflow.dataflow.runtime.cache import SegmentCache
from clflow.dataflow.runtime.cutter import Replanner
from clflow.dataflow.runtime.feeds import Feed, Strings
from clflow.dataflow.runtime.kit_plans import plan_store
from clflow.dataflow.runtime.resources import Resources
from clflow.dataflow.runtime.run import Run, verifier
from clflow.dataflow.runtime.segment import Finish, Place
from clflow.dataflow.workflow.graph import Graph, references
from clflow.dataflow.workflow.inputs import Typed
from clflow.devices import DeviceError, Tensor, group_limits
from clflow.devices.errors import OutOfMemoryError
from clflow.ops.declare.ports import Empty, Sink, Table, TensorSequence
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming

if TYPE_CHECKING:
    from clflow.dataflow.compiler.report import NodeReport

_JOB_STRIDE = 0x9E3779B1  # between the random operators' clocks in one job and the next, which are 32 bits
_HANDED_OUT = (Place, Feed, TensorSequence, Empty)


@dataclass(frozen=True)
class Computed:
    """A value is a Tensor, Strings, a list for a sequence, a dict for a table, or None for an empty optional.

    Those in `sinks` keep their Tables. `carried` is for the next item, and `verify` raises if a requirement has failed.
    """

    outputs: dict[str, Any]
    sinks: list[tuple[Origin, Sink]]
    checks: list[tuple[Problem, Tensor]]
    exposed: dict[tuple[str, str], Any]
    carried: dict[str, Any]
    verify: Callable[[], None]


class Engine:
    """An executable's cache of segments, and the device resources behind them. It `keeps_plans` on disk if asked."""

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        resources: Resources | None = None,
        library: Library | None = None,
        *,
        keeps_plans: bool = False,
    ):
        self.graph, self.settings = graph, settings
        self.resources = resources or Resources(profile=settings.profile)
        self.library = library or Library(settings.allow_code)
        self._jobs = itertools.count()
        store = plan_store(graph, settings, self.library) if keeps_plans and not settings.profile else None
        self._segments = SegmentCache(settings, self.resources, store=store)
        self._lock = threading.RLock()
        self._checked = False
        self._last: tuple[Run, Given, int] | None = None  # with its count of given slots
        self._last_trace: Traced | None = None
        # An input that only says what to read is no part of a plan.
        computing = [node for node in graph.nodes if node.op.role != "source"]
        self.traced_names = {need for node in computing for need in node.needs}
        self.traced_names |= {each.name for each in references(dict(graph.outputs))} | set(settings.keep)

    @property
    def is_stateless(self) -> bool:
        """Whether items are sure not to depend on each other."""
        return not any(node.may_keep_state for body in self.graph.with_bodies() for node in body.nodes)

    def next_job(self) -> int:
        """The number of a new job's first item."""
        return next(self._jobs) * _JOB_STRIDE

    def compute(
        self,
        values: Mapping[str, Any],
        substitutes: Mapping[tuple[str, str], Any] | None = None,
        earlier: Mapping[str, Any] | None = None,
        number: int = 0,
    ) -> Computed:
        """Start one item. Tensors are Feeds; the arguments are as in `Given`."""
        with self._lock:
            given = [dict(values), Feed(np.array(number, np.int64)), dict(substitutes or {}), dict(earlier or {})]
            while True:
                known = len(group_limits.lowered)
                try:
                    return self._compute_making_room(given)
                except (DeviceError, RunError, WorkflowError):
                    if len(group_limits.lowered) == known:  # or else a plan with smaller groups may do
                        raise
                if self._segments.store:
                    for device in group_limits.lowered[known:]:
                        group_limits.remember(device)

    def _compute_making_room(self, given: list[Any]) -> Computed:
        try:
            return self._compute(given)
        except OutOfMemoryError:
            if not self._segments.cached:
                raise
        self._forget()  # other plans' scratch buffers may be what is in the way
        for stream in self.resources.streams.values():
            stream._context.trim()  # and a driver that refuses a launch needs them back
        return self._compute(given)

    def close(self) -> None:
        self._forget()
        self._segments.store = None
        self.library = Library(self.settings.allow_code)
        self.resources.drain()
        for stream in self.resources.streams.values():
            stream._context.trim()

    @property
    def last_trace(self) -> Traced:
        """That of the latest run. If its plans came from disk, it is made now."""
        with self._lock:
            if self._last_trace is None:
                run, given, count = self._last or (Run(), None, 0)
                with assuming(Assumptions(run.sizes)):
                    self._last_trace = Traced() if given is None else self._retraced(run, given, count)
            return self._last_trace

    @property
    def last_plans(self) -> Mapping[Plan, int]:
        """The latest run's, with the count of each one's replays."""
        return self._last[0].history.replays if self._last and self.last_trace else {}

    def report(self, seconds: Mapping[Step, float]) -> "list[NodeReport]":
        from clflow.dataflow.compiler.report import report

        with self._lock:
            traced = self.last_trace
            run = self._last[0] if self._last else Run()
            plans = {plan: (count, run.history.sizes[plan]) for plan, count in self.last_plans.items()}
            on_host = {} if self.resources.spans is None else run.history.on_host
            return report([(traced, run.sizes), *run.history.turns.values()], plans, self.settings, seconds, on_host)

    def _forget(self) -> None:
        self._segments.clear()
        self._last = self._last_trace = None

    def _retraced(self, run: Run, given: Given, count: int) -> Traced:
        traced = run.path[-1].traced
        if traced is None or any(plan.analysis is None for plan in run.history.replays):
            replanner = Replanner(self._segments, run, count, segments.advance)
            traced = self._trace(given, replanner)
            replanner.finish(traced)
        return traced

    def _trace(self, given: Given, boundary: Boundary | None) -> Traced:
        from clflow.dataflow.compiler.tracing.trace import trace  # which a start with stored plans never needs

        return trace(self.library.whole(self.graph), given, self.settings, self.library, boundary)

    def _check(self, given: Given, sizes: list[int]) -> None:
        """Find every error that needs no data, before any time goes into kernels."""
        if not self._checked:
            with assuming(Assumptions(sizes)):
                self._trace(given, None)
            self._checked = True

    def _compute(self, fed: list[Any]) -> Computed:
        run = Run(unlocked=partial(_released, self._lock))
        given = Given(*run.entered(fed))
        count = len(run.feeds)
        for feed in run.feeds:
            if isinstance(feed.value, Tensor):
                feed.value._verify()
        relevant = {
            name: (each, each.folder) if isinstance(each, Typed) else each  # the same text may mean another file
            for name, each in given.values.items()
            if name in self.traced_names or not isinstance(each, str)
        }
        run.key = (repr([relevant, given.substitutes, given.earlier]),)
        run.check = partial(self._check, given, run.sizes)
        try:
            finish = segments.follow(self._segments, run, partial(self._trace, given))
        except WorkflowError as error:
            if any(plan.steps for plan in run.history.replays):
                with assuming(Assumptions(run.sizes)):
                    self._trace(given, None)  # raises if no data would have helped
                raise RunError(error.problems[0]) from None
            raise
        finally:
            for event in run.reading:  # the caller may change its arrays once this returns
                event.wait()
        computed = _collect(run, finish)
        run.feeds, run.reading, run.check = [], [], None
        self._last, self._last_trace = (run, given, count), None
        return computed


@contextmanager
def _released(lock: "threading.RLock") -> Iterator[None]:
    lock.release()
    try:
        yield
    finally:
        lock.acquire()


def _handed_out(run: Run, verify: Callable[[], None], checks: Sequence[Callable[[], None]], value: Any) -> Any:
    """Not a closure, which would refer to itself, and so keep a run's buffers until the garbage collector came."""
    if type(value) is not Place and isinstance(value, TensorSequence | Empty):
        return [_handed_out(run, verify, checks, x) for x in value] if isinstance(value, TensorSequence) else None
    held = run.feeds[value.slot].value if isinstance(value, Place) else value.value
    if isinstance(held, Tensor):
        tensor = held.alias()
        tensor._checks = checks
        return tensor
    verify()
    return Strings(tuple(np.ravel(held).tolist()), held.shape)


def _collect(run: Run, finish: Finish) -> Computed:
    verify = verifier(finish.requirements, run)
    handed_out = partial(_handed_out, run, verify, [verify] if finish.requirements else [])

    def found(value: Any) -> Any:
        return handed_out(value) if type(value) is Place else replaced(value, _HANDED_OUT, handed_out)

    def by_name(values: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: found(value.columns if isinstance(value, Table) else value) for key, value in values.items()}

    outputs, exposed = by_name(finish.outputs), by_name(finish.exposed) if finish.exposed else {}
    sinks = [(origin, replace(x, value=found(x.value), when=found(x.when))) for origin, x in finish.sinks]
    return Computed(outputs, sinks, found(finish.checks), exposed, run.found(finish.carried), verify)
