"""Run many turns of a loop as one launch, where a turn is one sequence that keeps the shapes of its state.

Every output gets a row of a stack for each turn, and a turn reads its state from the rows of the turn before.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.steps import Storage
from clflow.dataflow.runtime.feeds import Feed
from clflow.dataflow.runtime.resources import Resources
from clflow.dataflow.runtime.run import Run, failure
from clflow.dataflow.runtime.segment import Finish, Place, Segment
from clflow.devices import Tensor
from clflow.devices.memory import Buffer
from clflow.devices.sequence import Sequence

_MOST_BYTES = 8 << 20  # of the stacks and the table; a turn that needs much of it is long beside its launch
_MOST_TURNS = 4096
_FIRST_TURNS = 32  # of a loop with a condition, which may end at any turn


def at_once(
    segment: Segment, run: Run, first_slot: int, done: int, most: int | None, resources: Resources
) -> tuple[Finish, int, list[Feed]] | None:
    """The turn's number is in `first_slot`, and its state follows. Leaves `run` as the last turn would.

    Returns the results' places, the count of turns and each output's rows; or None if this loop goes turn by turn.
    """
    bound, finish = segment.bound, segment.end
    if not isinstance(finish, Finish) or len(bound.stretches) != 1:
        return None
    stretch = bound.stretches[0]
    if not isinstance(stretch.command, Sequence):
        return None
    resources.make_room()
    bound.prepare()
    own = len(run.feeds)
    count = min(_MOST_TURNS, _MOST_BYTES // (sum(bound.output_bytes.values()) + stretch.command.turn_bytes))
    count = min(count, count if most is None else most - done, max(_FIRST_TURNS, done) if finish.again else count)
    if count < 2 or not _keeps_its_state(segment, finish, run, first_slot):
        return None

    device = stretch.stream_id[0]
    context = device._context()
    turns = np.arange(count, dtype=np.int64)
    numbers = turns + done
    stacks = {storage: context.allocate(count * nbytes) for storage, nbytes in bound.output_bytes.items()}
    addresses: dict[Storage, Any] = {x: stacks[x].address + turns * nbytes for x, nbytes in bound.output_bytes.items()}
    storages = [output.storage for output in bound.plan.outputs]
    fed = {storage: run.feeds[slot].buffer_on(device) for storage, slot in bound.fed.items()}
    for storage, slot in bound.fed.items():
        addresses[storage] = fed[storage].address
        if slot == first_slot:
            addresses[storage] = numbers.ctypes.data + numbers.itemsize * turns
        elif slot > first_slot and (source := finish.state[slot - first_slot - 1].slot) >= own:
            addresses[storage] = np.concatenate([[fed[storage].address], addresses[storages[source - own]][:-1]])

    after = resources.latest_beside(stretch.stream_id) + [x.written for x in fed.values() if x.written]
    going_on = addresses[storages[finish.again.slot - own]] if finish.again else None
    event = stretch.command.submit_turns(count, addresses, going_on, after)
    resources.submitted({stretch.stream_id: event}, (bound.stretches, bound.scratch, fed, stacks, numbers))
    run.reading += [event] if any(run.feeds[slot].borrowed for slot in bound.fed.values()) else []
    for stack in stacks.values():
        stack.written = event

    def stacked(place: Place, rows: int) -> Tensor:
        output = bound.plan.outputs[place.slot - own]
        return Tensor._of(context, stacks[output.storage], output.dtype, (rows, *bound.output_shapes[place.slot - own]))

    if finish.again:
        count = min(count, 1 + _first(~stacked(finish.again, count).numpy().astype(bool)))
    _require(finish, run, {place: stacked(place, count).numpy() for _, place, _ in finish.requirements}, count)
    rows = [Feed(stacked(place, count)) for place in finish.rows]
    _leave_last_turn(segment, run, stacks, count)
    run.feeds[first_slot] = Feed(np.array(done + count - 1, np.int64))
    return finish, count, rows


def _keeps_its_state(segment: Segment, finish: Finish, run: Run, first_slot: int) -> bool:
    """And whether all else that a turn gives is computed by it."""
    own = len(run.feeds)
    if finish.outputs or finish.exposed or own != first_slot + 1 + len(finish.state):
        return False
    given = [*finish.rows, *(place for _, place, _ in finish.requirements), *filter(None, [finish.again])]
    if not all(isinstance(place, Place) and place.slot >= own for place in given):
        return False
    if finish.again and segment.bound.plan.outputs[finish.again.slot - own].dtype != np.bool:
        return False
    for slot, place in enumerate(finish.state, first_slot + 1):
        if not isinstance(place, Place) or (place.slot < own and place.slot != slot):
            return False
        if place.slot >= own:
            form = (segment.bound.plan.outputs[place.slot - own].dtype, segment.bound.output_shapes[place.slot - own])
            if form != (run.feeds[slot].value.dtype, run.feeds[slot].value.shape):
                return False
    return True


def _first(flags: NDArray[Any]) -> int:
    """The place of the first that is true, or their count."""
    return int(flags.argmax()) if flags.any() else flags.size


def _require(finish: Finish, run: Run, failures: Mapping[Place, NDArray[Any]], count: int) -> None:
    if failures:
        problem, place, sizes = min(finish.requirements, key=lambda each: _first(failures[each[1]]))
        if _first(failures[place]) < count:
            raise failure(problem, sizes, run.sizes)


def _leave_last_turn(segment: Segment, run: Run, stacks: Mapping[Storage, Buffer], count: int) -> None:
    bound = segment.bound
    for output, shape in zip(bound.plan.outputs, bound.output_shapes, strict=True):
        context = output.storage.device._context()
        nbytes = math.prod(shape) * output.dtype.itemsize
        last = context.pool.part(stacks[output.storage], (count - 1) * nbytes, nbytes)
        run.feeds.append(Feed(Tensor._of(context, last, output.dtype, shape)))
    run.history.note(bound.plan, run.sizes, count)
    run.path.append(segment)
