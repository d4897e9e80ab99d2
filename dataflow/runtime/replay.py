"""Bind a plan to its devices once, then replay it: its kernels are only enqueued, and are ordered by events alone."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.schedule import StreamId
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.dataflow.runtime import constants
from clflow.dataflow.runtime.constants import Buffers
from clflow.dataflow.runtime.feeds import Feed
from clflow.devices import DeviceError, Event, Stream, Tensor, transfer
from clflow.devices.launch import Launch, Series
from clflow.devices.memory import Buffer

_MOST_IN_FLIGHT = 2  # replays; without a bound, a caller who reads nothing would fill memory with commands

Submit = Callable[[Buffers, Sequence[Event]], Event]


@dataclass(frozen=True)
class Span:
    """A step that ran, for the profile."""

    step: Step
    stream_id: StreamId
    event: Event


@dataclass(frozen=True)
class _Stretch:
    """Steps that are submitted together. `waits` are earlier stretches; `fed` and `outputs`, the run's own buffers."""

    stream_id: StreamId
    submit: Submit
    waits: list[int]
    fed: set[Storage]
    outputs: set[Storage]


class Resources:
    """What an executable's plans share: streams, and the record of what is under way on them."""

    def __init__(self, *, profile: bool):
        self.spans: list[Span] | None = [] if profile else None
        self.streams: dict[StreamId, Stream] = {}
        self.latest: dict[StreamId, Event] = {}
        self._replays: deque[list[Event]] = deque()

    def stream(self, stream_id: StreamId) -> Stream:
        if stream_id not in self.streams:
            self.streams[stream_id] = Stream(stream_id[0], timed=self.spans is not None)
        return self.streams[stream_id]

    def make_room(self) -> None:
        try:
            while len(self._replays) >= _MOST_IN_FLIGHT:
                for event in self._replays.popleft():
                    event.wait()
        except DeviceError:
            self.drain()

    def drain(self) -> None:
        """Finish every replay, and start afresh. A failure is reported to whoever reads its results."""
        for stream in self.streams.values():
            with suppress(DeviceError):
                stream.synchronize()
        self.latest.clear()
        self._replays.clear()

    def submitted(self, last: Mapping[StreamId, Event], needed: object) -> None:
        """Note a replay's last event on each stream, and keep what it needs alive until then."""
        for stream_id, event in last.items():
            self.streams[stream_id]._context.hold(event, needed)
            self.streams[stream_id].native.flush()
        self.latest |= last
        self._replays.append(list(last.values()))


class BoundPlan:
    """A plan with its kernels built, its constants and scratch buffers in place, and its arguments set."""

    def __init__(self, plan: Plan, resources: Resources, feeds: Sequence[Feed]):
        self.plan, self._resources = plan, resources
        reads = dict.fromkeys(read for step in plan.steps for read in step.reads)
        self._fed = [read for read in reads if read.slot is not None]
        fixed = self._invariants([read for read in reads if read.content_key is not None and read.slot is None], feeds)
        scratch = {
            each: each.device._context().allocate(each.nbytes) for each in dict.fromkeys(plan.schedule.scratch.values())
        }
        self.nbytes = sum(each.nbytes for each in scratch)
        fixed |= {storage: scratch[each] for storage, each in plan.schedule.scratch.items()}
        self._outputs = list(dict.fromkeys(output.storage for output in plan.outputs))
        self._stretches = self._bind_all(fixed)

    def _invariants(self, wanted: Sequence[Storage], feeds: Sequence[Feed]) -> dict[Storage, Buffer]:
        """Those that their devices do not hold yet are made, once for each content. Builds all the plan's kernels."""
        distinct = {(each.device, each.content_key): each for each in wanted}
        held = {}
        for (device, key), storage in distinct.items():
            if buffer := device._context().invariants.get(key):
                held[storage] = buffer
        once = constants.needed_steps(self.plan.once, distinct.values(), held)
        steps = once + self.plan.steps
        for device in dict.fromkeys(step.target.device for step in steps):
            kernels = [step.kernel for step in steps if step.target.device is device]
            device._context().kernels.build(kernel.source for kernel in kernels if kernel)

        def start(step: Step, buffers: Buffers, after: Sequence[Event]) -> Event:
            return self._bind([step], (step.target.device, 0), buffers)({}, after)

        made = constants.made(once, set(distinct.values()), held, feeds, start)
        for storage, buffer in made.items():
            storage.device._context().invariants[storage.content_key] = buffer
        return {each: made[distinct[each.device, each.content_key]] for each in wanted}

    def _bind_all(self, fixed: Buffers) -> list[_Stretch]:
        """A step needs an event of its own only if something waits for it, or to be timed."""
        steps, stream_ids, waits = self.plan.steps, self.plan.schedule.streams, self.plan.schedule.waits
        awaited = {each for earlier in waits for each in earlier}
        groups: list[list[int]] = []
        for place, step in enumerate(steps):
            follows = place and stream_ids[place - 1] == stream_ids[place] and step.kernel and steps[place - 1].kernel
            if not follows or waits[place] or place - 1 in awaited or self._resources.spans is not None:
                groups.append([])
            groups[-1].append(place)
        ending = {group[-1]: n for n, group in enumerate(groups)}
        fed = set(self._fed)
        outputs = set(self._outputs)
        return [
            _Stretch(
                stream_ids[group[0]],
                self._bind([steps[place] for place in group], stream_ids[group[0]], fixed),
                [ending[each] for each in waits[group[0]]],
                fed.intersection(read for place in group for read in steps[place].reads),
                outputs.intersection(target for place in group for target in steps[place].targets),
            )
            for group in groups
        ]

    def _bind(self, steps: Sequence[Step], stream_id: StreamId, fixed: Buffers) -> Submit:
        stream = self._resources.stream(stream_id)
        kernels = [step.kernel for step in steps if step.kernel]
        if not kernels:
            source = steps[0].reads[0]
            target = steps[0].target
            home = source.device._context()
            return lambda given, after: transfer.copy(
                stream,
                home,
                fixed.get(source) or given[source],
                fixed.get(target) or given[target],
                target.nbytes,
                after,
            )
        known: Mapping[Any, Any] = fixed
        launches = [
            Launch(x.source, [known.get(y, y) for y in x.arguments], x.global_size, x.local_size) for x in kernels
        ]
        return Series(stream, launches).submit

    def replay(self, feeds: Sequence[Feed]) -> tuple[list[Tensor], list[Event]]:
        """Start a run. Returns its outputs, and the events after which the caller's arrays are free again."""
        plan, resources = self.plan, self._resources
        resources.make_room()
        given = {each: feeds[each.slot].on(each.device)._buffer for each in self._fed if each.slot is not None}
        arriving = {each: buffer.written for each, buffer in given.items() if buffer.written}
        borrowed = {each for each in self._fed if each.slot is not None and feeds[each.slot].borrowed}
        for storage in self._outputs:
            given[storage] = storage.device._context().allocate(storage.nbytes)
        events: list[Event] = []
        last: dict[StreamId, Event] = {}
        reading: dict[StreamId, Event] = {}
        try:
            for stretch in self._stretches:
                stream_id = stretch.stream_id
                after = [events[place] for place in stretch.waits]
                if stream_id not in last:  # the replay before may still be using the scratch buffers
                    after += [event for other, event in resources.latest.items() if other != stream_id]
                if arriving:
                    after += [arriving[read] for read in stretch.fed if read in arriving]
                last[stream_id] = event = stretch.submit(given, after)
                events.append(event)
                for output in stretch.outputs:
                    given[output].written = event
                if not borrowed.isdisjoint(stretch.fed):
                    reading[stream_id] = event
        finally:
            resources.submitted(last, (self._stretches, given))
        if resources.spans is not None:
            resources.spans += map(Span, plan.steps, plan.schedule.streams, events)
        outputs = [
            Tensor._of(each.storage.device._context(), given[each.storage], each.dtype, each.shape)
            for each in plan.outputs
        ]
        return outputs, list(reading.values())
