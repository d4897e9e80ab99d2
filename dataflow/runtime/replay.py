"""Bind a plan to its devices once, then replay it: its kernels are only enqueued, and are ordered by events alone."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.schedule import Scratch, StreamId
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.dataflow.runtime import constants, stretches
from clflow.dataflow.runtime.constants import Buffers
from clflow.dataflow.runtime.feeds import Feed
from clflow.dataflow.runtime.resources import Resources, Span
from clflow.dataflow.runtime.stretches import Stretch, in_sequence
from clflow.devices import Event, Tensor
from clflow.devices.errors import OutOfMemoryError
from clflow.devices.launch import Variable
from clflow.devices.memory import Buffer
from clflow.devices.program import KernelSource
from clflow.ops.primitives.lazy import INT64, DType
from clflow.ops.primitives.sizes.formula import formula
from clflow.ops.primitives.sizes.size import Free, Real

_GROWTH = 1.5  # of a scratch buffer that has become too small


class BoundPlan:
    """A plan with its kernels built and its constants in place. `fits` tells it a run's free sizes."""

    def __init__(self, plan: Plan, resources: Resources, feeds: Sequence[Feed]):
        self.plan, self._resources = plan, resources
        self._timed = resources.spans is not None
        self._numbers: dict[Hashable, int] = {}
        self._floats: list[int] = []
        reads = dict.fromkeys(read for step in plan.steps for read in step.reads)
        self.fed = {read: read.slot for read in reads if read.slot is not None}
        self.invariants = self._invariants([x for x in reads if x.content_key is not None and x.slot is None], feeds)
        self._outputs = {each.storage: self._number(each.storage.nbytes, INT64) for each in plan.outputs}
        self._shapes = [[self._number(size, INT64) for size in each.shape] for each in plan.outputs]
        self._tenants: dict[Scratch, set[int | Variable]] = defaultdict(set)
        for storage, scratch in plan.schedule.scratch.items():
            self._tenants[scratch].add(self._number(storage.nbytes, INT64))
        self.stretches = self._bind_all()
        self._formula = formula(plan.guards, list(self._numbers))  # type: ignore[arg-type]

        self.sizes: Sequence[int] | None = None
        self._values: Sequence[Any] = ()
        self._is_resized = False
        self.scratch: dict[Scratch, Buffer] = {}
        self._room: dict[Scratch, int] = {}
        self.output_bytes: dict[Storage, int] = {}
        self.output_shapes: list[tuple[int, ...]] = []

    @property
    def nbytes(self) -> int:
        return sum(self._room.values())

    def _number(self, size: Any, dtype: DType) -> Any:
        if not isinstance(size, Free):
            return size
        number = self._numbers.setdefault(size.expression, len(self._numbers))
        if isinstance(size, Real):
            self._floats.append(number)
        return Variable(number, dtype)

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
            sources: dict[bool, list[KernelSource]] = {False: [], True: []}
            for step in steps:
                if step.target.device is device and step.kernel:
                    sources[in_sequence(step, timed=self._timed)].append(step.kernel.source)
            device._context().kernels.build(kernels=sources[False], functions=sources[True])

        def start(step: Step, buffers: Buffers, after: Sequence[Event]) -> Event:
            stream = self._resources.stream((step.target.device, 0))
            return stretches.command([step], [True], stream, buffers, self._number, timed=self._timed).submit({}, after)

        made = constants.made(once, set(distinct.values()), held, feeds, start)
        for storage, buffer in made.items():
            storage.device._context().invariants[storage.content_key] = buffer
        return {each: made[distinct[each.device, each.content_key]] for each in wanted}

    def _bind_all(self) -> list[Stretch]:
        keys: dict[Storage, Any] = {**self.invariants, **self.plan.schedule.scratch}
        bound = []
        for stream_id, places, awaited in stretches.grouped(self.plan, timed=self._timed):
            steps = [self.plan.steps[place] for place in places]
            waits = stretches.waiting(self.plan, places)
            stream = self._resources.stream(stream_id)
            command = stretches.command(steps, waits, stream, keys, self._number, timed=self._timed)
            fed = self.fed.keys() & {read for step in steps for read in step.reads}
            outputs = self._outputs.keys() & {target for step in steps for target in step.targets}
            bound.append(Stretch(stream_id, command, awaited, fed, outputs))
        return bound

    def fits(self, sizes: list[int]) -> bool:
        """Whether its guards hold. If so, these are the sizes of its next replay."""
        if sizes != self.sizes:
            values = self._formula(sizes)
            if values is None:
                return False
            self.sizes, self._values, self._is_resized = sizes.copy(), values, False
        return True

    def prepare(self) -> None:
        """Set the arguments that follow from the sizes, and give scratch buffers the room that they need now."""
        if self._is_resized:
            return
        values = self._values

        def value(size: int | Variable) -> int:
            return size if isinstance(size, int) else values[size.number]

        self._grow({scratch: max(map(value, tenants)) for scratch, tenants in self._tenants.items()})
        integers = list(values)
        for number in self._floats:
            integers[number] = 0
        words = np.array(integers, np.int64)
        for stretch in self.stretches:
            stretch.command.resize(values, words)
        self.output_bytes = {storage: value(size) for storage, size in self._outputs.items()}
        self.output_shapes = [tuple(map(value, shape)) for shape in self._shapes]
        self._is_resized = True

    def _grow(self, needs: dict[Scratch, int]) -> None:
        short = {scratch: need for scratch, need in needs.items() if need > self._room.get(scratch, -1)}
        if not short:
            return
        # A new mapping, since replays that are under way hold the old one.
        buffers = dict(self.scratch)
        room = dict(self._room)
        for scratch, need in short.items():
            room[scratch] = max(need, int(_GROWTH * room.get(scratch, 0)))
            try:
                buffers[scratch] = scratch.device._context().allocate(room[scratch])
            except OutOfMemoryError:
                buffers[scratch] = scratch.device._context().allocate(need)
                room[scratch] = need
        self.scratch, self._room = buffers, room
        for stretch in self.stretches:
            stretch.command.bind(buffers)

    def replay(self, feeds: Sequence[Feed]) -> tuple[list[Tensor], list[Event]]:
        """Start a run. Returns its outputs, and the events after which the caller's arrays are free again."""
        plan, resources = self.plan, self._resources
        if not plan.steps and not plan.outputs:
            return [], []
        resources.make_room()
        self.prepare()
        given = {each: feeds[slot].buffer_on(each.device) for each, slot in self.fed.items()}
        arriving = {each: buffer.written for each, buffer in given.items() if buffer.written}
        borrowed = {each for each, slot in self.fed.items() if feeds[slot].borrowed}
        for storage, nbytes in self.output_bytes.items():
            if storage.slot is None:  # or else it is appended to
                given[storage] = storage.device._context().allocate(nbytes)
        events: list[Event] = []
        last: dict[StreamId, Event] = {}
        reading: dict[StreamId, Event] = {}
        try:
            for stretch in self.stretches:
                stream_id = stretch.stream_id
                after = [events[place] for place in stretch.waits]
                if stream_id not in last:
                    after += resources.latest_beside(stream_id)
                if arriving:
                    after += {arriving[read] for read in stretch.fed if read in arriving}
                last[stream_id] = event = stretch.command.submit(given, after)
                events.append(event)
                for output in stretch.outputs:
                    given[output].written = event
                if not borrowed.isdisjoint(stretch.fed):
                    reading[stream_id] = event
        finally:
            resources.submitted(last, (self.stretches, self.scratch, given))
        if resources.spans is not None:
            timed = zip(plan.steps, plan.schedule.streams, events, strict=True)
            resources.spans += (Span(*each, self.sizes or ()) for each in timed)
        outputs = [
            Tensor._of(each.storage.device._context(), given[each.storage], each.dtype, shape)
            for each, shape in zip(plan.outputs, self.output_shapes, strict=True)
        ]
        return outputs, list(reading.values())
