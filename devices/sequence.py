"""Run a series of kernels as one launch, on a CPU device that can. sequence.cl has the method and the table's form."""

import ctypes
from collections.abc import Hashable, Mapping
from collections.abc import Sequence as Many
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.devices.addresses import system_address
from clflow.devices.driver import cl
from clflow.devices.event import Event
from clflow.devices.functions import ALONE
from clflow.devices.launch import Launch, Variable
from clflow.devices.memory import Buffer, address_of
from clflow.devices.stream import Stream

_LENGTH, _FIRST_STEP = 32, 35
_GRID, _ARGUMENTS = 3, 6
_BRIEF_ITEMS = 2048  # each takes microseconds, and a tile of a large product a few milliseconds
_LONGEST_REST = 64
_ALONE_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


def _word(number: Any, dtype: np.dtype[Any]) -> int:
    """A scalar's bytes, at the start of 64 bits."""
    return int.from_bytes(np.array(number, dtype).tobytes(), "little", signed=True)


class Sequence:
    """It is used as a Series is. Its kernels are given the host's addresses of their buffers."""

    def __init__(self, stream: Stream, launches: Many[Launch]):
        self._stream, self._launches = stream, launches
        kernels = stream._context.kernels
        self._workers = (stream.device._cores,)
        words = [0] * _LENGTH + [0, *self._workers, system_address("usleep")]
        variables: list[tuple[int, Variable]] = []
        self._open: list[tuple[int, Hashable]] = []
        starts = []
        for launch in launches:
            starts.append(len(words))
            grid = (*launch.global_size, 1, 1)[:3]
            words += [kernels.address(launch.source.name), _ARGUMENTS + len(launch.arguments), launch.waits]
            for argument in (*grid, *launch.arguments):
                if isinstance(argument, Variable):
                    variables.append((len(words), argument))
                elif not isinstance(argument, int | np.generic | Buffer):
                    self._open.append((len(words), argument))
                words.append(_fixed_word(argument))
        words[_LENGTH] = len(words)
        self._words = np.array(words, np.int64)
        self._floats = [(place, each) for place, each in variables if each.dtype.kind == "f"]
        integers = [(place, each.number) for place, each in variables if each.dtype.kind != "f"]
        self._integer_places = np.array([place for place, _ in integers], np.intp)
        self._integer_numbers = np.array([number for _, number in integers], np.intp)
        self._lasting: list[tuple[int, Hashable]] = []
        self._grids = np.add.outer(np.arange(_GRID, _ARGUMENTS), starts)
        self._items = self._counted_items()
        self._walker = kernels.walker()
        self._alone = _ALONE_TYPE(kernels.address(ALONE))
        self._rest, self._next_rest = 0, 1  # runs that go straight to a launch, since the last try was too long

    @property
    def turn_bytes(self) -> int:
        return self._words.nbytes

    def resize(self, values: Many[Any], integers: NDArray[np.int64]) -> None:
        self._words[self._integer_places] = integers[self._integer_numbers]
        for place, variable in self._floats:
            self._words[place] = _word(values[variable.number], variable.dtype)
        self._items = self._counted_items()

    def _counted_items(self) -> int:
        return int(self._words[self._grids].prod(0).sum())

    def bind(self, buffers: Mapping[Any, Buffer]) -> None:
        self._lasting += [entry for entry in self._open if entry[1] in buffers]
        self._open = [entry for entry in self._open if entry[1] not in buffers]
        for place, key in self._lasting:
            self._words[place] = buffers[key].address

    def submit(self, buffers: Mapping[Any, Buffer], after: Many[Event]) -> Event:
        table = self._words.copy()
        for place, key in self._open:
            table[place] = buffers[key].address
        return self._launch(table, after, self._items)

    def submit_turns(
        self, count: int, addresses: Mapping[Any, Any], going_on: NDArray[np.int64] | None, after: Many[Event]
    ) -> Event:
        """Run it `count` times. A buffer's address is one for all turns, or one for each.

        It ends after the first turn that leaves a 0 at its address in `going_on`.
        """
        steps = self._words[_FIRST_STEP:]
        if going_on is not None:
            steps = np.concatenate([steps, [0, _ARGUMENTS + 1, 1, 0, 0, 0, 0]])
        table = np.empty(_FIRST_STEP + count * steps.size, np.int64)
        table[:_FIRST_STEP] = self._words[:_FIRST_STEP]
        table[_LENGTH] = table.size
        turns = table[_FIRST_STEP:].reshape(count, -1)
        turns[:] = steps
        for place, key in self._open:
            turns[:, place - _FIRST_STEP] = addresses[key]
        if going_on is not None:
            turns[:, -1] = going_on
        return self._launch(table, after, count * self._items)

    def _launch(self, table: NDArray[np.int64], after: Many[Event], items: int) -> Event:
        address = address_of(table)
        if self._rest:
            self._rest -= 1
        elif self._stream._is_idle(after):
            if self._alone(address, system_address("clock_gettime"), 0):
                self._next_rest = 1
                return self._stream._past
            self._rest = self._next_rest
            self._next_rest = min(2 * self._next_rest, _LONGEST_REST)

        def enqueue(queue: cl.CommandQueue, wait_for: list[cl.Event]) -> cl.Event:
            self._walker.set_arg(0, np.int64(address))
            return cl.enqueue_nd_range_kernel(queue, self._walker, self._workers, (1,), None, wait_for)

        event = self._stream._submit(enqueue, after, brief=items <= _BRIEF_ITEMS)
        self._stream._context.hold(event, table)
        return event


def _fixed_word(argument: Any) -> int:
    if isinstance(argument, Buffer):
        return argument.address
    if isinstance(argument, np.integer | int):
        return (int(argument) + (1 << 63)) % (1 << 64) - (1 << 63)
    return _word(argument, argument.dtype) if isinstance(argument, np.generic) else 0
