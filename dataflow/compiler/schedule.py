"""Give steps their streams, then their buffers, and only then the steps that each must wait for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from clflow.dataflow.compiler.steps import Step, Storage
from clflow.devices import Device
from clflow.ops.primitives.sizes.size import value_of

StreamId = tuple[Device, int]  # a stream's device, and its number there

_MOST_STREAMS = 4  # on each device


@dataclass(eq=False)
class Scratch:
    """A buffer that a plan's passing values take turns in. It is as large as the largest of them is in a run."""

    device: Device


@dataclass(frozen=True)
class Schedule:
    """For each step its stream, and the positions of the earlier steps that it waits for."""

    streams: list[StreamId]
    scratch: dict[Storage, Scratch]
    waits: list[list[int]]


def schedule(steps: Sequence[Step], outputs: Collection[Storage], *, concurrent: bool, reuse: bool) -> Schedule:
    streams = _assign_streams(steps, _MOST_STREAMS if concurrent else 1)
    scratch = _place(steps, streams, outputs, reuse)
    return Schedule(streams, scratch, _derive_waits(steps, streams, scratch))


def _assign_streams(steps: Sequence[Step], most: int) -> list[StreamId]:
    """A step follows its producer if nothing else has; a new branch takes the stream that was used longest ago."""
    streams: list[StreamId] = []
    writer: dict[Storage, int] = {}
    tail: dict[StreamId, int] = {}
    for place, step in enumerate(steps):
        device = step.target.device
        producers = sorted((writer[read] for read in (*step.reads, step.target) if read in writer), reverse=True)
        open_streams = [
            streams[each] for each in producers if streams[each][0] is device and tail[streams[each]] == each
        ]
        own = [(device, number) for number in range(most)]
        streams.append(open_streams[0] if open_streams else min(own, key=lambda stream: tail.get(stream, -1)))
        tail[streams[-1]] = place
        writer |= dict.fromkeys(step.targets, place)
    return streams


def _place(
    steps: Sequence[Step], streams: Sequence[StreamId], outputs: Collection[Storage], reuse: bool
) -> dict[Storage, Scratch]:
    last_read = {read: place for place, step in enumerate(steps) for read in step.reads}
    scratch: dict[Storage, Scratch] = {}
    # Idle buffers stay with the stream that freed them: taking another's would make one branch wait for the other.
    idle: dict[StreamId, list[Scratch]] = defaultdict(list)
    room: dict[Scratch, int] = defaultdict(int)  # in the run that is being traced
    for place, step in enumerate(steps):
        spare = idle[streams[place]]
        dying = [read for read in dict.fromkeys(step.reads) if reuse and read in scratch and last_read[read] == place]
        for target in (each for each in step.targets if each not in scratch and each not in outputs):
            needed = value_of(target.nbytes)
            if overwritten := next((each for each in step.overwritable if each in dying), None):
                dying.remove(overwritten)
                scratch[target] = scratch[overwritten]
            elif spare:
                scratch[target] = min(spare, key=lambda each: (room[each] < needed, abs(room[each] - needed)))
                spare.remove(scratch[target])
            else:
                scratch[target] = Scratch(target.device)
            room[scratch[target]] = max(room[scratch[target]], needed)
        for read in dying:
            idle[streams[place] if read.device is step.target.device else (read.device, 0)].append(scratch[read])
    return scratch


def _derive_waits(
    steps: Sequence[Step], streams: Sequence[StreamId], scratch: dict[Storage, Scratch]
) -> list[list[int]]:
    """A read waits for the buffer's writer; a write, for its writer and all its readers."""
    writer: dict[object, int] = {}
    readers: dict[object, list[int]] = defaultdict(list)
    awaited: dict[tuple[StreamId, StreamId], int] = {}
    waits = []
    for place, step in enumerate(steps):
        stream = streams[place]
        targets = [scratch.get(target, target) for target in step.targets]
        reads = [scratch.get(read, read) for read in step.reads]
        hazards = {writer[buffer] for buffer in (*reads, *targets) if buffer in writer}
        hazards.update(*(readers[target] for target in targets))
        latest = {streams[each]: each for each in sorted(hazards) if streams[each] != stream}  # streams run in order
        # A copy reads on its source's device, where what this stream has already waited for does not count.
        needed = [each for other, each in latest.items() if not step.kernel or each > awaited.get((stream, other), -1)]
        for each in needed:
            awaited[stream, streams[each]] = max(each, awaited.get((stream, streams[each]), -1))
        waits.append(needed)
        for buffer in reads:
            readers[buffer].append(place)
        for target in targets:
            writer[target] = place
            readers[target] = []
    return waits
