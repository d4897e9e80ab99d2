"""Bind a plan to its devices once, then replay it: one enqueue for each step, ordered by events alone."""

import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np

from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.schedule import Lane
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.dataflow.runtime.feeds import Feed
from clflow.devices import Device, DeviceError, Event, Stream, Tensor, transfer
from clflow.devices.memory import Buffer
from clflow.devices.program import Launch

_MOST_IN_FLIGHT = 2  # replays; without a bound, a caller who reads nothing would fill memory with commands

Buffers = Mapping[Storage, Buffer]
Submit = Callable[[Buffers, Sequence[Event]], Event]


@dataclass(frozen=True)
class Span:
    """A step that ran, for the profile."""

    step: Step
    lane: Lane
    event: Event


class Resources:
    """What an executable's plans share: streams, and constants that stay on their devices."""

    def __init__(self, *, profile: bool):
        self.spans: list[Span] | None = [] if profile else None
        self.streams: dict[Lane, Stream] = {}
        self.constants: weakref.WeakValueDictionary[tuple[Device, str | None], Buffer] = weakref.WeakValueDictionary()
        self.latest: dict[Lane, Event] = {}
        self._replays: deque[list[Event]] = deque()

    def stream(self, lane: Lane) -> Stream:
        if lane not in self.streams:
            self.streams[lane] = Stream(lane[0], timed=self.spans is not None)
        return self.streams[lane]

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

    def submitted(self, last: Mapping[Lane, Event], needed: object) -> None:
        """Note a replay's last event on each lane, and keep what it needs alive until then."""
        for lane, event in last.items():
            self.streams[lane]._context.hold(event, needed)
            self.streams[lane].native.flush()
        self.latest |= last
        self._replays.append(list(last.values()))


class BoundPlan:
    """A plan with its kernels built, its constants and scratch buffers in place, and its arguments set."""

    def __init__(self, plan: Plan, resources: Resources, feeds: Sequence[Feed]):
        self.plan, self._resources = plan, resources
        reads = dict.fromkeys(read for step in plan.steps for read in step.reads)
        self._fed = [read for read in reads if read.slot is not None]
        steady = [read for read in reads if read.recipe is not None and read.slot is None]
        fixed = {each: held for each in steady if (held := resources.constants.get((each.device, each.recipe)))}
        missing, once = {each for each in steady if each not in fixed}, list[Step]()
        for step in reversed(plan.once):
            if step.target in missing:
                missing.update(read for read in step.reads if read not in fixed)
                once.insert(0, step)

        for device in dict.fromkeys(step.target.device for step in plan.steps + once):
            own = [step.kernel for step in once + plan.steps if step.target.device is device]
            device._context().kernels.build(kernel.source for kernel in own if kernel)
        made = self._run_once(once, missing, fixed, feeds)
        for storage in steady:
            fixed[storage] = resources.constants[storage.device, storage.recipe] = made[storage]
        scratch = {
            each: each.device._context().allocate(each.nbytes) for each in dict.fromkeys(plan.schedule.scratch.values())
        }
        self.nbytes = sum(each.nbytes for each in scratch)
        fixed |= {storage: scratch[each] for storage, each in plan.schedule.scratch.items()}
        self._submits = [
            self._bind(step, lane, fixed) for step, lane in zip(plan.steps, plan.schedule.lanes, strict=True)
        ]

    def _run_once(self, steps: Sequence[Step], missing: set[Storage], held: Buffers, feeds: Sequence[Feed]) -> Buffers:
        buffers = dict(held)
        for storage in missing:
            if storage.slot is not None:
                buffers[storage] = feeds[storage.slot].on(storage.device)._buffer
            elif storage.array is not None:
                buffers[storage] = Tensor(storage.array, storage.device)._buffer
            else:
                buffers[storage] = storage.device._context().allocate(storage.nbytes)
        for step in steps:
            after = [event for read in step.reads if (event := buffers[read].written)]
            event = buffers[step.target].written = self._bind(step, (step.target.device, 0), buffers)({}, after)
            step.target.device._context().hold(event, buffers)
        for buffer in buffers.values():
            if buffer.written:
                buffer.written.wait()
        return buffers

    def _bind(self, step: Step, lane: Lane, fixed: Buffers) -> Submit:
        stream, kernel, target = self._resources.stream(lane), step.kernel, step.target
        if kernel is None:
            source, home = step.reads[0], step.reads[0].device._context()
            return lambda given, after: transfer.copy(
                stream,
                home,
                fixed.get(source) or given[source],
                fixed.get(target) or given[target],
                target.nbytes,
                after,
            )
        varying = [each for each in kernel.arguments if isinstance(each, Storage) and each not in fixed]
        arguments = [
            each if isinstance(each, np.generic) else fixed.get(cast(Storage, each)) for each in kernel.arguments
        ]
        launch = Launch(
            stream._context.kernels.instance(kernel.source), arguments, kernel.global_size, kernel.local_size
        )
        return lambda given, after: stream._submit(launch.command([given[each] for each in varying]), after)

    def replay(self, feeds: Sequence[Feed]) -> tuple[list[Tensor], list[Event]]:
        """Start a run. Returns its outputs, and the events after which the caller's arrays are free again."""
        plan, resources = self.plan, self._resources
        resources.make_room()
        given = {each: feeds[each.slot].on(each.device)._buffer for each in self._fed if each.slot is not None}
        arriving = {each: buffer.written for each, buffer in given.items() if buffer.written}
        borrowed = {each for each in self._fed if each.slot is not None and feeds[each.slot].borrowed}
        for storage in dict.fromkeys(output.storage for output in plan.outputs):
            given[storage] = storage.device._context().allocate(storage.nbytes)
        events: list[Event] = []
        last: dict[Lane, Event] = {}
        reading: dict[Lane, Event] = {}
        try:
            for step, lane, waits, submit in zip(
                plan.steps, plan.schedule.lanes, plan.schedule.waits, self._submits, strict=True
            ):
                after = [events[place] for place in waits]
                if lane not in last:  # the replay before may still be using the scratch buffers
                    after += [event for other, event in resources.latest.items() if other != lane]
                if arriving:
                    after += [arriving[read] for read in step.reads if read in arriving]
                last[lane] = event = submit(given, after)
                events.append(event)
                for target in step.targets:
                    if target in given:
                        given[target].written = event
                if not borrowed.isdisjoint(step.reads):
                    reading[lane] = event
        finally:
            resources.submitted(last, (self._submits, given))
        if resources.spans is not None:
            resources.spans += map(Span, plan.steps, plan.schedule.lanes, events)
        outputs = [
            Tensor._of(each.storage.device._context(), given[each.storage], each.dtype, each.shape)
            for each in plan.outputs
        ]
        return outputs, list(reading.values())
