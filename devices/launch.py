"""Launch a series of kernels whose arguments are bound once."""

import re
import threading
import weakref
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clflow.devices.driver import cl, translated_errors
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
class Launch:
    """An argument that is no buffer and no number is a key, for a buffer that is given anew each time."""

    source: KernelSource
    arguments: Sequence[Buffer | np.generic | Hashable]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None


class Series:
    """Kernels that run in order on one stream, with one event for all: on a CPU, host time is taken from them.

    On PoCL, neither holding them back with a user event until all are enqueued nor POCL_AFFINITY gains anything.
    """

    def __init__(self, stream: Stream, launches: Sequence[Launch]):
        self._stream, self._launches = stream, launches  # a kernel does not keep its buffers alive
        self._kernels = [(stream._context.kernels.instance(x.source), x.global_size, x.local_size) for x in launches]
        self._open: list[tuple[cl.Kernel, int, Any]] = []
        self._widths: dict[KernelSource, int | None] = {}
        with translated_errors("binding a kernel's arguments"):
            for launch, (kernel, _, _) in zip(launches, self._kernels, strict=True):
                for place, argument in enumerate(launch.arguments):
                    if isinstance(argument, Buffer | np.generic):
                        value: Any = argument.native if isinstance(argument, Buffer) else argument
                        kernel.set_arg(place, value)
                    else:
                        self._open.append((kernel, place, argument))
        if _MISCOUNTS.match(stream.device.engine):
            for launch in launches:
                _note(self._widths, launch.source, max(launch.global_size))

    def submit(self, buffers: Mapping[Any, Buffer], after: Sequence[Event]) -> Event:
        def enqueue(queue: cl.CommandQueue, wait_for: list[cl.Event] | None) -> cl.Event:
            for kernel, place, key in self._open:
                kernel.set_arg(place, buffers[key].native)
            for kernel, global_size, local_size in self._kernels:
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
