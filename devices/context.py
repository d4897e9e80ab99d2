"""What an open device owns: its OpenCL context, default stream, buffers, kernels and work in flight."""

from __future__ import annotations

import threading
import time
import weakref
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.devices.binaries import Binaries
from clflow.devices.description import Description, aligned_bytes
from clflow.devices.driver import cl
from clflow.devices.errors import DeviceError, OutOfMemoryError
from clflow.devices.event import Event
from clflow.devices.memory import Buffer, Pool, Staging
from clflow.devices.program import KernelCache
from clflow.devices.selftest import Verdict

_InFlight = deque[tuple[Event, object]]


class Context:
    """The resources of a device between its opening and its closing."""

    def __init__(self, device: Description, origin: cl.Context | cl.CommandQueue, verdict: Verdict):
        self.device = device
        self.has_clock = verdict.has_clock
        self.native = origin if isinstance(origin, cl.Context) else origin.context
        self.closed = False
        self.pool = Pool(device, self.native)
        self.kernels = KernelCache(device, self.native, Binaries() if verdict.needs_binaries else None)
        # Weights and what is packed from them, by content key, for as long as some plan uses them.
        self.invariants: weakref.WeakValueDictionary[Hashable, Buffer] = weakref.WeakValueDictionary()
        self.queue = origin if isinstance(origin, cl.CommandQueue) else self.new_queue(timed=True)
        self.default_stream: object = None  # on that queue; Stream makes it when it is first wanted
        self._staging = Staging(self.queue)
        self._in_flight: _InFlight = deque()
        self._releasing = threading.RLock()
        weakref.finalize(self, _outlast, self._in_flight)

    def new_queue(self, *, timed: bool) -> cl.CommandQueue:
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        return cl.CommandQueue(self.native, self.device._native, properties)

    def require_open(self) -> None:
        if self.closed:
            raise DeviceError(f"{self.device} was closed")

    def hold(self, event: Event, resources: object) -> None:
        """Keep `resources` alive until `event` has happened, so an idle buffer is never in use."""
        self._in_flight.append((event, resources))

    def release_finished(self) -> None:
        with self._releasing:
            while self._in_flight and self._in_flight[0][0].done:
                self._in_flight.popleft()

    def allocate(self, size: int) -> Buffer:
        self.require_open()
        self.release_finished()
        try:
            return self.pool.allocate(size)
        except OutOfMemoryError:
            self.trim()
            return self.pool.allocate(size)

    def host_bytes(self, size: int) -> NDArray[np.uint8]:
        """Memory to copy to or from."""
        if self.pool.shares_host_memory or self.device.host_allocator is not aligned_bytes:
            return self.device.host_allocator(size)
        self.release_finished()
        return self._staging.lend(size)

    def trim(self) -> None:
        """Finish the work in flight, then give every idle buffer back to the driver."""
        with self._releasing:
            _outlast(self._in_flight)
        self.pool.trim()

    def close(self) -> None:
        self.trim()
        self.closed = True

    @cached_property
    def clock_offset(self) -> float:
        """What to add to the device's clock, which has its own origin, to get `time.perf_counter`."""
        if not self.has_clock:
            raise DeviceError(f"the clock of {self.device} is wrong, so only a Stream made with timed=True has times")
        queue = self.new_queue(timed=True)

        def sample() -> float:
            marker = cl.enqueue_marker(queue)
            marker.wait()
            return time.perf_counter() - marker.profile.end * 1e-9

        return min(sample() for _ in range(5))  # the one that woke soonest


def _outlast(in_flight: _InFlight) -> None:
    while in_flight:
        with suppress(DeviceError):  # reported to whoever reads the result
            in_flight[0][0].wait()
        in_flight.popleft()
