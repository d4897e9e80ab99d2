"""Launch a series of kernels whose arguments are bound once."""

import re
import threading
import weakref
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.devices import group_limits
from clflow.devices.driver import cl
from clflow.devices.event import Event
from clflow.devices.memory import Buffer
from clflow.devices.program import KernelSource
from clflow.devices.stream import Stream

# PoCL before 5 miscounts a kernel's users while it runs on two queues with grids of different widths, and a build
# with assertions, such as Debian's, then aborts. The one that pip installs has none.
_MISCOUNTS = re.compile(r"Portable Computing Language (?!3\.0-rc2)[0-4]\.")
_widths: dict[KernelSource, weakref.WeakKeyDictionary[Stream, int | None]] = defaultdict(weakref.WeakKeyDictionary)
_widths_lock = threading.Lock()


@dataclass(frozen=True)
class Variable:
    """A scalar that is given anew for each set of sizes: the one with this `number`."""

    number: int
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Launch:
    """An argument that is no buffer, number or Variable is a key, for a buffer that is given later.

    Unless it `waits`, it may run beside the launch before it.
    """

    source: KernelSource
    arguments: Sequence[Buffer | np.generic | Variable | Hashable]
    global_size: tuple[int | Variable, ...]
    local_size: tuple[int, ...] | None
    waits: bool = True


class Series:
    """Kernels that run in order on one stream, with one event for all: on a CPU, host time is taken from them.

    On PoCL, neither holding them back with a user event until all are enqueued nor POCL_AFFINITY gains anything.
    """

    def __init__(self, stream: Stream, launches: Sequence[Launch]):
        self._stream, self._launches = stream, launches  # a kernel does not keep its buffers alive
        self._instances = [stream._context.kernels.instance(launch.source) for launch in launches]
        self._open: list[tuple[cl.Kernel, int, Any]] = []
        self._lasting: list[tuple[cl.Kernel, int, Any]] = []
        self._variables: dict[Variable, list[tuple[cl.Kernel, int]]] = defaultdict(list)
        self._values: Sequence[Any] = ()
        self._changes: list[tuple[cl.Kernel, int, Any]] = []
        self._kernels: list[tuple[cl.Kernel, tuple[int, ...], tuple[int, ...] | None]] = []
        self._widths: dict[KernelSource, int | None] = {}
        for launch, kernel in zip(launches, self._instances, strict=True):
            if launch.local_size and not launch.source.entry:  # a user's kernel has the groups that its user chose
                group_limits.require_fit(stream.device, kernel, launch.local_size, launch.source.title)
            for place, argument in enumerate(launch.arguments):
                if isinstance(argument, Buffer | np.generic):
                    self._changes.append((kernel, place, argument.native if isinstance(argument, Buffer) else argument))
                elif isinstance(argument, Variable):
                    self._variables[argument].append((kernel, place))
                else:
                    self._open.append((kernel, place, argument))
        if not any(isinstance(size, Variable) for launch in launches for size in launch.global_size):
            self._set_grids(())

    def resize(self, values: Sequence[Any], integers: NDArray[np.int64]) -> None:
        """Give the Variables values. `integers` are the same, as an array."""
        for variable, places in self._variables.items():
            if not self._values or self._values[variable.number] != values[variable.number]:
                scalar = variable.dtype.type(values[variable.number])
                self._changes += [(kernel, place, scalar) for kernel, place in places]
        self._values = values
        self._set_grids(values)

    def _set_grids(self, values: Sequence[Any]) -> None:
        self._kernels = []
        self._widths = {}
        for launch, kernel in zip(self._launches, self._instances, strict=True):
            grid = tuple([values[x.number] if isinstance(x, Variable) else x for x in launch.global_size])
            self._kernels.append((kernel, grid, launch.local_size))
            if _MISCOUNTS.match(self._stream.device.engine):
                _note(self._widths, launch.source, max(grid))

    def bind(self, buffers: Mapping[Any, Buffer]) -> None:
        """Give buffers to the keys that keep them from one submission to the next."""
        self._lasting += [entry for entry in self._open if entry[2] in buffers]
        self._open = [entry for entry in self._open if entry[2] not in buffers]
        self._changes += [(kernel, place, buffers[key].native) for kernel, place, key in self._lasting]

    def submit(self, buffers: Mapping[Any, Buffer], after: Sequence[Event]) -> Event:
        # It may be enqueued later, by the stream's thread, when the next run has set other sizes.
        changes, self._changes, kernels = self._changes, [], self._kernels

        def enqueue(queue: cl.CommandQueue, wait_for: list[cl.Event] | None) -> cl.Event:
            for kernel, place, value in changes:
                kernel.set_arg(place, value)
            for kernel, place, key in self._open:
                kernel.set_arg(place, buffers[key].native)
            for kernel, global_size, local_size in kernels:
                event = cl.enqueue_nd_range_kernel(queue, kernel, global_size, local_size, None, wait_for)
                wait_for = None
            return event

        if not self._widths:
            return self._stream._submit(enqueue, after)
        with _widths_lock:
            clashing: set[Stream] = set()
            for source, width in self._widths.items():
                clashing.update(x for x, theirs in _widths[source].items() if width is None or theirs != width)
                _note(_widths[source], self._stream, width)
            busy = [each._last for each in clashing - {self._stream} if each._last and not each._last.done]
            return self._stream._submit(enqueue, [*after, *busy])


def _note(widths: Any, key: object, width: int | None) -> None:
    """None stands for several."""
    widths[key] = width if widths.get(key, width) == width else None
