"""Cut a trace into segments. On a miss the trace starts over, with what the run has read so far as its answers."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.plan import Plan, make_plan
from clflow.dataflow.compiler.tracing.traced import Called, HostCall, Repeated, Repetition, Traced, replaced, tensors_in
from clflow.dataflow.runtime.cache import SegmentCache
from clflow.dataflow.runtime.feeds import Feed
from clflow.dataflow.runtime.replay import BoundPlan
from clflow.dataflow.runtime.run import Run
from clflow.dataflow.runtime.segment import Call, End, Finish, Place, Read, Repeat, Segment
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.kinds import Placeholder
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.scope import tracing
from clflow.ops.primitives.sizes.assumptions import assumed, assuming
from clflow.ops.primitives.tracer import Turn
from clflow.ops.primitives.types import TEXT


@dataclass(frozen=True)
class _Cut:
    """What a segment computes, from what was `materialised` before it, and the slots of the results asked of it."""

    wanted: Sequence[Lazy]
    materialised: Mapping[Lazy, Lazy]
    slots: Mapping[Lazy, int]

    def placed(self, value: Any) -> Any:
        """With a Place for each tensor. Text that no slot holds is worked out now, which pins its sizes."""

        def place(tensor: Lazy) -> Place | Feed:
            if tensor.dtype != TEXT:
                return Place(self.slots[tensor])
            return Place(tensor.primitive.slot) if isinstance(tensor.primitive, Placeholder) else Feed(evaluate(tensor))

        return replaced(value, Lazy, place)


class Cutter:
    """At each boundary that the run has not passed, it compiles the segment that ends there, and calls `advance`."""

    def __init__(self, cache: SegmentCache, run: Run, given: int, advance: Callable[[Run, Segment], None]):
        self._cache, self._run, self._advance = cache, run, advance
        self._next_slot = given
        self._materialised = dict(cache.materialised)
        self._passed = 0

    def read(self, live: Sequence[Lazy], asked: Lazy | None) -> NDArray[Any] | None:
        if asked is None:
            self._reach(self._cut(live, []), Read(None))
            return None
        shape = tuple(map(int, asked.shape))
        cut = self._cut(live, [asked.unreshaped])
        return np.reshape(self._reach(cut, Read(Place(cut.slots[asked.unreshaped]))), shape)

    def read_sizes(self, live: Sequence[Lazy], asked: Lazy) -> list[int]:
        cut = self._cut(live, [asked.unreshaped])
        return list(self._reach(cut, Read(Place(cut.slots[asked.unreshaped]), as_sizes=True)))

    def repeat(self, live: Sequence[Lazy], repetition: Repetition) -> Repeated:
        cut = self._cut(live, list(tensors_in(repetition.state)))
        inner = SegmentCache(self._cache.settings, self._cache.resources, dict(self._materialised))
        state = cut.placed(list(repetition.state))
        repeated: Repeated = self._reach(cut, Repeat(repetition, state, inner, assumed().fork(())))
        self._next_slot = repeated.next_slot
        return repeated

    def call(self, live: Sequence[Lazy], call: HostCall) -> Called:
        cut = self._cut(live, list(tensors_in(call.inputs)))
        called: Called = self._reach(cut, Call(call.origin, call.function, cut.placed(list(call.inputs))))
        self._next_slot = called.next_slot
        return called

    def finish(self, traced: Traced) -> None:
        results = list(dict.fromkeys(traced.results()))
        if traced.turn:
            cut = self._cut([], results)
        else:  # an input that is returned as it is gets copied, since its memory may be the caller's
            cut = _Cut(results, self._materialised, dict(zip(results, itertools.count(self._next_slot))))
        turn = traced.turn or Turn([], [])
        end = Finish(
            outputs=cut.placed(traced.outputs),
            exposed=cut.placed(traced.exposed),
            sinks=[(at, replace(x, value=cut.placed(x.value), when=cut.placed(x.when))) for at, x in traced.sinks],
            requirements=cut.placed(traced.requirements),
            checks=cut.placed(traced.checks),
            carried=cut.placed(traced.carried),
            notes=traced.notes,
            state=cut.placed(list(turn.state)),
            rows=cut.placed(list(turn.rows)),
            again=cut.placed(turn.again),
        )
        self._at(cut, end, traced)

    def _cut(self, live: Sequence[Lazy], whole: Sequence[Lazy]) -> _Cut:
        """Give slots to what is behind the `live` tensors, and to the `whole` ones as they are."""
        earlier = dict(self._materialised)
        fresh: dict[Lazy, Lazy] = {}
        for tensor in dict.fromkeys([*(each.base for each in live if not each.base.is_known), *whole]):
            if tensor not in earlier and not isinstance(tensor.primitive, Placeholder):
                with tracing(tensor.origin):
                    fresh[tensor] = Lazy(Placeholder(self._next_slot), [], tensor.dtype, tensor.shape)
                fresh[tensor].serial = tensor.serial
                self._next_slot += 1
        places = {each: fresh.get(each, earlier.get(each, each)).primitive for each in whole}
        self._materialised |= {tensor: stand_in for tensor, stand_in in fresh.items() if not tensor.is_known}
        slots = {tensor: place.slot for tensor, place in places.items() if isinstance(place, Placeholder)}
        return _Cut(list(fresh), earlier, slots)

    def _reach(self, cut: _Cut, end: End) -> Any:
        self._at(cut, end, None)
        self._passed += 1
        return self._run.answers[self._passed - 1]

    def _at(self, cut: _Cut, end: End, traced: Traced | None) -> None:
        cache, run = self._cache, self._run
        if self._passed < len(run.answers):
            return
        if run.check and not traced:
            run.check()
        kept = cache.store.find(run.key, run.sizes) if cache.store else None
        plan = kept[0] if kept else self._planned(cut, traced)
        with assuming(None):  # no size may be asked for its value here, where no guard would follow
            segment = Segment(BoundPlan(plan, cache.resources, run.feeds), end, traced)
            if not segment.bound.fits(run.sizes):
                raise AssertionError("a plan does not fit the sizes that it was made for")
            if not kept:
                cache.resources.plans_made += 1
                if cache.store:
                    cache.store.keep(run.key, segment)
            cache.add(run, segment)
            self._advance(run, segment)

    def _planned(self, cut: _Cut, traced: Traced | None) -> Plan:
        results: Iterable[Lazy] = ()
        if traced:
            results = tensors_in([each for origin, each in traced.nodes.items() if origin not in traced.looped])
        return make_plan(cut.wanted, self._cache.settings, cut.materialised, results)


class Replanner(Cutter):
    """Follows a run that has ended, and makes again those of its plans that came from disk, for a report."""

    def _at(self, cut: _Cut, end: End, traced: Traced | None) -> None:
        history = self._run.history
        stored = self._run.path[self._passed].bound.plan
        if stored.analysis is None and stored in history.replays:
            history.note(self._planned(cut, traced), history.sizes.pop(stored), history.replays.pop(stored))
