"""Group a plan's steps into stretches that are submitted together, and bind each to its stream."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.codegen.task import SizeArgument
from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.schedule import StreamId
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.devices import Event, Stream, transfer
from clflow.devices.launch import Launch, Series, Variable
from clflow.devices.memory import Buffer
from clflow.devices.sequence import Sequence as OneLaunch
from clflow.ops.primitives.lazy import INT64, DType

# Gives a size that is free a place among the values that a plan works out for each run.
Numbering = Callable[[Any, DType], Any]


class Transfer:
    """A copy from another device, used as a Series is."""

    def __init__(self, stream: Stream, step: Step, keys: Sequence[Any], nbytes: int | Variable):
        self._stream, self._home = stream, step.reads[0].device._context()
        self._keys, self._size = keys, nbytes
        self._nbytes = 0 if isinstance(nbytes, Variable) else nbytes
        self._lasting: Mapping[Any, Buffer] = {}

    def resize(self, values: Sequence[Any], integers: NDArray[np.int64]) -> None:
        if isinstance(self._size, Variable):
            self._nbytes = values[self._size.number]

    def bind(self, buffers: Mapping[Any, Buffer]) -> None:
        self._lasting = buffers

    def submit(self, buffers: Mapping[Any, Buffer], after: Sequence[Event]) -> Event:
        source, target = (
            key if isinstance(key, Buffer) else self._lasting.get(key) or buffers[key] for key in self._keys
        )
        return transfer.copy(self._stream, self._home, source, target, self._nbytes, after)


Command = Series | OneLaunch | Transfer


@dataclass(frozen=True)
class Stretch:
    """`waits` are earlier stretches; `fed` and `outputs`, the run's own buffers."""

    stream_id: StreamId
    command: Command
    waits: list[int]
    fed: set[Storage]
    outputs: set[Storage]


def in_sequence(step: Step, *, timed: bool) -> bool:
    """Whether it can share a launch with its neighbours. A profile needs each step's own time."""
    return not timed and bool(step.kernel and step.kernel.source.has_items) and step.target.device._verdict.sequences


def grouped(plan: Plan, *, timed: bool) -> list[tuple[StreamId, list[int], list[int]]]:
    """Each stretch's stream, its steps, and the stretches that it waits for.

    A step needs an event of its own only if something waits for it, or to be timed.
    """
    steps, stream_ids, waits = plan.steps, plan.schedule.streams, plan.schedule.waits
    sequenced = [in_sequence(step, timed=timed) for step in steps]
    if all(sequenced) and len(devices := {device for device, _ in stream_ids}) == 1:
        return [((devices.pop(), 0), list(range(len(steps))), [])]
    awaited = {each for earlier in waits for each in earlier}
    groups: list[list[int]] = []
    for place, step in enumerate(steps):
        follows = place and stream_ids[place - 1] == stream_ids[place] and step.kernel and steps[place - 1].kernel
        if not follows or waits[place] or place - 1 in awaited or timed or sequenced[place] != sequenced[place - 1]:
            groups.append([])
        groups[-1].append(place)
    ending = {group[-1]: number for number, group in enumerate(groups)}
    return [(stream_ids[group[0]], group, [ending[each] for each in waits[group[0]]]) for group in groups]


def waiting(plan: Plan, places: Sequence[int]) -> list[bool]:
    """For each step of a stretch, whether it waits for all before it. Those of other branches need not."""
    found = []
    together: dict[StreamId, int] = {}
    for place in places:
        stream_id = plan.schedule.streams[place]
        found.append(
            not together or stream_id in together or any(x in together.values() for x in plan.schedule.waits[place])
        )
        together = {stream_id: place} if found[-1] else together | {stream_id: place}
    return found


def command(
    steps: Sequence[Step],
    waits: Sequence[bool],
    stream: Stream,
    keys: Mapping[Any, Any],
    number: Numbering,
    *,
    timed: bool,
) -> Command:
    """`keys` has what stands for a storage: its buffer, or the scratch that it is in. Any other stands for itself."""
    first = steps[0]
    if first.kernel is None:
        ends = [keys.get(each, each) for each in (first.reads[0], first.target)]
        return Transfer(stream, first, ends, number(first.target.nbytes, INT64))

    def argument(given: Any) -> Any:
        if isinstance(given, SizeArgument):
            return number(given.value, given.dtype)
        return given if isinstance(given, np.generic) else keys.get(given, given)

    launches = []
    for step, must_wait in zip(steps, waits, strict=True):
        assert step.kernel is not None
        grid = tuple(number(size, INT64) for size in step.kernel.global_size)
        arguments = list(map(argument, step.kernel.arguments))
        launches.append(Launch(step.kernel.source, arguments, grid, step.kernel.local_size, must_wait))
    return OneLaunch(stream, launches) if in_sequence(first, timed=timed) else Series(stream, launches)
