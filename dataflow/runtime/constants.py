"""Put a plan's constants on their devices, and run the steps that pack them."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from clflow.dataflow.compiler.steps import Step, Storage
from clflow.dataflow.errors import failing_at
from clflow.dataflow.onnx.mapped_files import file_behind
from clflow.dataflow.runtime.feeds import Feed
from clflow.devices import Event, Tensor
from clflow.devices.memory import Buffer

Buffers = Mapping[Storage, Buffer]

_UNDER_WAY = 4  # steps; each keeps what it reads in memory


def needed_steps(steps: Sequence[Step], wanted: Collection[Storage], held: Collection[Storage]) -> list[Step]:
    missing = set(wanted) - set(held)
    needed = []
    for step in reversed(steps):
        if step.target in missing:
            missing.update(read for read in step.reads if read not in held)
            needed.append(step)
    return needed[::-1]


def made(
    steps: Sequence[Step],
    wanted: Collection[Storage],
    held: Buffers,
    feeds: Sequence[Feed],
    start: Callable[[Step, Buffers, Sequence[Event]], Event],
) -> dict[Storage, Buffer]:
    """The `wanted` buffers, finished. What only leads to them is let go as soon as it has been read."""
    buffers = dict(held)
    under_way = deque[tuple[Step, Event]]()
    last_use = {each: step for step in steps for each in (*step.reads, step.target)}

    def buffer(storage: Storage) -> Buffer:
        if storage not in buffers:
            buffers[storage] = _first_buffer(storage, feeds, lasting=storage in wanted)
        return buffers[storage]

    def finish(step: Step, event: Event) -> None:
        event.wait()
        for read in step.reads:
            if last_use[read] is step and read not in wanted:
                del buffers[read]
                if file := file_behind(read.array):
                    file.leave_memory()

    for step in steps:
        own = {each: buffer(each) for each in (*step.reads, step.target)}
        event = own[step.target].written = start(step, own, [x for read in step.reads if (x := own[read].written)])
        step.target.device._context().hold(event, own)
        under_way.append((step, event))
        if len(under_way) > _UNDER_WAY:
            finish(*under_way.popleft())
    for each in under_way:
        finish(*each)
    for storage in wanted:
        if written := buffer(storage).written:
            written.wait()
    return {storage: buffers[storage] for storage in wanted}


def _first_buffer(storage: Storage, feeds: Sequence[Feed], *, lasting: bool) -> Buffer:
    if storage.slot is not None:
        return feeds[storage.slot].on(storage.device)._buffer
    if (array := storage.array) is None:
        return storage.device._context().allocate(storage.nbytes)
    if file := file_behind(array):
        with failing_at(storage.origin.file, storage.origin.line, storage.origin.name):
            file.require_unchanged()
        if lasting:  # so that a later change to the file changes no result
            array = np.array(array)
            file.leave_memory()
    return Tensor(array, storage.device)._buffer
