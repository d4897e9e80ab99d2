"""Run through cached plan segments, tracing only when shapes or read-back values are new.

A value that tracing has to read back ends a segment, and the next segment is looked up by that value. So does a
loop, whose step has segments of its own, or a function on the host; the next is looked up by the shapes that it left.
On a miss the trace starts over, with what has been read so far as its answers.
"""

from __future__ import annotations

import itertools
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.plan import Plan, make_plan
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing.traced import (
    Boundary,
    Called,
    HostCall,
    Repeated,
    Repetition,
    Traced,
    replaced,
    tensors_in,
)
from clflow.dataflow.errors import Problem, RunError, failing_at
from clflow.dataflow.runtime.feeds import Feed, feeds_of, numbered, on_host
from clflow.dataflow.runtime.replay import BoundPlan, Resources
from clflow.dataflow.runtime.rows import RowStack
from clflow.devices import Event
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.kinds import Placeholder
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.scope import tracing
from clflow.ops.primitives.types import TEXT

# Kept beyond those that the latest run went through: these few always, and more while they take little memory.
_SPARE_SEGMENTS = 32
_SPARE_BYTES = 64 << 20
_STEP_BYTES = 1 << 14  # roughly what a step, or a node of a trace, takes on the host


@dataclass(frozen=True)
class _Segment:
    """After its plan, the slot `asks` is read, or `loop` or `call` is run; or it is the last, and has the trace.

    `slots` says where its results are: the loop's first state, the call's inputs, or the trace's.
    """

    bound: BoundPlan
    slots: Mapping[Lazy, int]
    asks: int | None = None
    loop: tuple[Repetition, Segments] | None = None
    call: HostCall | None = None
    traced: Traced | None = None

    @cached_property
    def nbytes(self) -> int:
        parts = 1 + len(self.bound.plan.steps) + (len(self.traced.nodes) if self.traced else 0)
        return self.bound.nbytes + parts * _STEP_BYTES + (_SPARE_BYTES if self.loop else 0)


@dataclass
class Run:
    """One way through the segments. `plans` counts the replays of each, in loops too.

    `check` is called before a segment is built whose trace has not reached its end.
    """

    key: tuple[Hashable, ...]
    feeds: list[Feed]
    plans: Counter[Plan] = field(default_factory=Counter)
    reading: list[Event] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)
    last: _Segment | None = None
    check: Callable[[], None] | None = None

    def found(self, value: Any) -> Any:
        """Results of the latest segment, with a Feed for each tensor."""
        assert self.last is not None
        slots = self.last.slots

        def feed(tensor: Lazy) -> Feed:
            if tensor.dtype != TEXT:
                return self.feeds[slots[tensor]]
            return (
                self.feeds[tensor.primitive.slot]
                if isinstance(tensor.primitive, Placeholder)
                else Feed(evaluate(tensor))
            )

        return replaced(value, Lazy, feed)

    def advance(self, segment: _Segment) -> None:
        tensors, reading = segment.bound.replay(self.feeds)
        self.feeds += map(Feed, tensors)
        self.reading += reading
        self.plans[segment.bound.plan] += 1
        self.last = segment
        if segment.loop:
            self.answers.append(self._repeat(*segment.loop))
            self.key += (repr(self.answers[-1]),)
        elif segment.call:
            self.answers.append(self._call(segment.call))
            self.key += (repr(self.answers[-1]),)
        elif segment.traced is None:
            answer = np.array(0 if segment.asks is None else self.feeds[segment.asks].value)
            self.answers.append(answer)
            self.key += (tuple(answer.flat) if answer.dtype == TEXT else answer.tobytes(),)

    def _call(self, call: HostCall) -> Called:
        with failing_at(call.origin.file, call.origin.line, call.origin.name):
            results = call.function(*on_host(self.found(list(call.inputs))))
        return Called(numbered(feeds_of(results), self.feeds), len(self.feeds))

    def _repeat(self, loop: Repetition, segments: Segments) -> Repeated:
        state = self.found(list(loop.state))
        stacks: list[RowStack] = []
        for number in itertools.count():
            feeds = list(self.feeds)
            given = numbered([Feed(np.array(number, np.int64)), state], feeds)
            run = Run((repr(given),), feeds, self.plans, self.reading)
            traced = segments.follow(run, partial(loop.trace, *given))
            assert traced.turn is not None
            for problem, failed in run.found(traced.guards):
                raise_if(failed, problem)
            state = run.found(list(traced.turn.state))
            again = traced.turn.again
            stacks = stacks or [RowStack(loop.origin) for _ in traced.turn.rows]
            for rows, row in zip(stacks, run.found(traced.turn.rows), strict=True):
                self.reading += rows.add(row)
            if number + 1 == loop.most_turns or (again is not None and not np.array(run.found(again).value).any()):
                break
        left = [state, [rows.stacked() for rows in stacks], run.found(traced.outputs), run.found(traced.exposed)]
        state, stacked, outputs, exposed = numbered(left, self.feeds)
        return Repeated(state, stacked, outputs, exposed, len(self.feeds), traced)


def raise_if(failed: Feed, problem: Problem) -> None:
    if np.array(failed.value):
        raise RunError(problem)


class Segments:
    """The cached segments of a workflow, or of a loop's step, which also reads what is `materialised` outside it."""

    def __init__(self, settings: Settings, resources: Resources, materialised: Mapping[Lazy, Lazy] | None = None):
        self.settings = settings
        self.resources = resources
        self.materialised = materialised or {}
        self.cached: OrderedDict[Hashable, _Segment] = OrderedDict()

    def follow(self, run: Run, trace: Callable[[Boundary], Traced]) -> Traced:
        given = len(run.feeds)
        while run.last is None or run.last.traced is None:
            if run.key in self.cached:
                self.cached.move_to_end(run.key)
                run.advance(self.cached[run.key])
            else:
                cutter = _Cutter(self, run, given)
                cutter.finish(trace(cutter))
        return run.last.traced

    def add(self, run: Run, segment: _Segment) -> None:
        self.cached[run.key] = segment
        held = sum(each.nbytes for each in self.cached.values())
        while len(self.cached) > _SPARE_SEGMENTS + len(run.answers) and held > _SPARE_BYTES:
            held -= self.cached.popitem(last=False)[1].nbytes
        run.advance(segment)


@dataclass(frozen=True)
class _Cut:
    """What a segment computes, from what was `materialised` before it, and the slots of the results asked of it."""

    wanted: Sequence[Lazy]
    materialised: Mapping[Lazy, Lazy]
    slots: Mapping[Lazy, int]


class _Cutter:
    """At each boundary of a trace that the run has not passed yet, compiles and runs the segment that ends there."""

    def __init__(self, segments: Segments, run: Run, given: int):
        self._segments, self._run, self._next_slot = segments, run, given
        self._materialised = dict(segments.materialised)
        self._passed = 0

    def read(self, live: Sequence[Lazy], asked: Lazy | None) -> NDArray[Any] | None:
        whole = [] if asked is None else [asked.unreshaped]
        cut = self._cut(live, whole)
        if self._passed == len(self._run.answers):
            self._add(cut, asks=cut.slots[whole[0]] if whole else None)
        answer = self._answer()
        return None if asked is None else np.reshape(answer, asked.shape)

    def repeat(self, live: Sequence[Lazy], repetition: Repetition) -> Repeated:
        cut = self._cut(live, list(tensors_in(repetition.state)))
        if self._passed == len(self._run.answers):
            inner = Segments(self._segments.settings, self._segments.resources, dict(self._materialised))
            self._add(cut, loop=(repetition, inner))
        repeated: Repeated = self._answer()
        self._next_slot = repeated.next_slot
        return repeated

    def call(self, live: Sequence[Lazy], call: HostCall) -> Called:
        cut = self._cut(live, list(tensors_in(call.inputs)))
        if self._passed == len(self._run.answers):
            self._add(cut, call=call)
        called: Called = self._answer()
        self._next_slot = called.next_slot
        return called

    def finish(self, traced: Traced) -> None:
        results = list(dict.fromkeys(traced.results()))
        if traced.turn:
            cut = self._cut([], results)
        else:  # an input that is returned as it is gets copied, since its memory may be the caller's
            cut = _Cut(results, self._materialised, dict(zip(results, itertools.count(self._next_slot))))
        everything = tensors_in([each for origin, each in traced.nodes.items() if origin not in traced.looped])
        self._add(cut, everything, traced=traced)

    def _cut(self, live: Sequence[Lazy], whole: Sequence[Lazy]) -> _Cut:
        """Give slots to what is behind the `live` tensors, and to the `whole` ones as they are."""
        earlier = dict(self._materialised)
        fresh: dict[Lazy, Lazy] = {}
        for tensor in dict.fromkeys([*(each.base for each in live if not each.is_constant), *whole]):
            if tensor not in earlier and not isinstance(tensor.primitive, Placeholder):
                with tracing(tensor.origin):
                    fresh[tensor] = Lazy(Placeholder(self._next_slot), [], tensor.dtype, tensor.shape)
                fresh[tensor].serial = tensor.serial
                self._next_slot += 1
        places = {each: fresh.get(each, earlier.get(each, each)).primitive for each in whole}
        self._materialised |= {tensor: stand_in for tensor, stand_in in fresh.items() if not tensor.is_constant}
        return _Cut(
            list(fresh), earlier, {x: place.slot for x, place in places.items() if isinstance(place, Placeholder)}
        )

    def _add(self, cut: _Cut, results: Iterable[Lazy] = (), **end: Any) -> None:
        segments, run = self._segments, self._run
        if run.check and "traced" not in end:
            run.check()
        plan = make_plan(cut.wanted, segments.settings, cut.materialised, results)
        segments.add(run, _Segment(BoundPlan(plan, segments.resources, run.feeds), cut.slots, **end))

    def _answer(self) -> Any:
        self._passed += 1
        return self._run.answers[self._passed - 1]
