"""Device buffers, the pool that recycles them within a budget, and host memory."""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict, deque
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.devices.description import PAGE, Description, aligned_bytes
from clflow.devices.driver import cl, is_pocl, translated_errors
from clflow.devices.errors import SMALLER_PARTS, OutOfMemoryError
from clflow.devices.event import Event

_Memory = tuple[cl.Buffer, NDArray[np.uint8] | None, int]

_MOST_IDLE = 1 << 30
_MOST_PINNED = 1 << 28


def pinned_bytes(queue: cl.CommandQueue, size: int) -> NDArray[np.uint8]:
    """Host memory that the driver allocated, and so has locked; unmapped when the array dies."""
    with translated_errors(f"pinning {describe_size(size)}"):
        buffer = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, max(size, 1))
        return map_bytes(queue, buffer, max(size, 1), cl.map_flags.READ | cl.map_flags.WRITE)[:size]


def map_bytes(queue: cl.CommandQueue, buffer: cl.Buffer, size: int, flags: Any) -> NDArray[np.uint8]:
    mapped: Any = cl.enqueue_map_buffer(queue, buffer, flags, 0, (size,), np.dtype(np.uint8))
    array: NDArray[np.uint8] = mapped[0]
    return array


def describe_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Buffer:
    """Device memory. In a coherent pool, `host` is the same bytes, which are at `address`."""

    native: cl.Buffer
    host: NDArray[np.uint8] | None
    address: int
    written: Event | None = None

    def shown(self, start: int, size: int) -> NDArray[np.uint8]:
        """Some of its bytes in host memory, as an array that keeps it alive."""
        return np.asarray(Lease(self, self.address + start, size, read_only=True))


class _Pooled(Buffer):
    """It returns to its pool when it dies."""

    def __init__(self, size: int, memory: _Memory, returned: deque[tuple[int, _Memory]]):
        self.native, self.host, self.address = memory
        self._entry, self._returned = (size, memory), returned

    def __del__(self) -> None:
        self._returned.append(self._entry)


class _Borrowed(Buffer):
    """A sequence needs only its address, so the driver is told of it at the first other use."""

    def __init__(self, context: cl.Context, array: NDArray[np.uint8]):
        self._context, self.host, self.address = context, array, address_of(array)

    @cached_property
    def native(self) -> cl.Buffer:  # type: ignore[override]
        with translated_errors("sharing an array with the device"):
            return cl.Buffer(self._context, cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR, hostbuf=self.host)


class Pool:
    """Recycles a device's buffers: fresh pages cost more than many kernels do."""

    def __init__(self, device: Description, context: cl.Context):
        self.held = 0
        self.shares_host_memory = bool(device._native.host_unified_memory)
        # PoCL works in the host's bytes themselves, so they can be read with no mapping, and any array can be lent.
        # No other driver is given the host's memory. Intel's for GPUs refuses the pages of a read-only file and its own
        # pinned memory, and OpenCL leaves two buffers on the same bytes undefined.
        self.is_coherent = self.shares_host_memory and device.type == "cpu" and is_pocl(device._native)
        self._device, self._context = device, context
        self._largest = device._native.max_mem_alloc_size
        self._lock = threading.Lock()
        # By size; the sizes that were given back longest ago come first.
        self._idle: dict[int, list[_Memory]] = {}
        self._idle_bytes = 0
        # A finalizer may run while this thread holds the lock, so it only appends here.
        self._returned: deque[tuple[int, _Memory]] = deque()

    def allocate(self, size: int) -> Buffer:
        largest = self._largest
        if size > largest:
            raise OutOfMemoryError(
                f"a tensor of {describe_size(size)} is larger than the {describe_size(largest)} "
                f"that {self._device} can allocate at once; {SMALLER_PARTS}"
            )
        size = min(_size_class(size), largest)
        with self._lock:
            self._collect()
            memory = self._take(size) if size in self._idle else self._create(size)
        return _Pooled(size, memory, self._returned)

    def borrow(self, array: NDArray[np.uint8]) -> Buffer:
        """In a coherent pool, a buffer that is the array's own memory. It is not ours, so it is outside the budget."""
        return _Borrowed(self._context, array)

    def part(self, whole: Buffer, start: int, size: int) -> Buffer:
        """Some of a buffer that is in host memory, for reading."""
        if not size:
            return whole
        part = self.borrow(whole.shown(start, size))
        part.written = whole.written
        return part

    def trim(self) -> None:
        with self._lock:
            self._collect()
            while self._idle:
                self._free_oldest()

    def _collect(self) -> None:
        while self._returned:
            size, memory = self._returned.popleft()
            self._idle[size] = self._idle.pop(size, [])
            self._idle[size].append(memory)
            self._idle_bytes += size

    def _take(self, size: int) -> _Memory:
        memory = self._idle[size].pop()
        self._idle_bytes = self._idle_bytes - size
        if not self._idle[size]:
            del self._idle[size]
        return memory

    def _free_oldest(self) -> None:
        self._take(size := next(iter(self._idle)))
        self.held -= size

    def _create(self, size: int) -> _Memory:
        budget = self._device.memory_budget
        while self._idle and (self.held + size > budget or self._idle_bytes > _MOST_IDLE):
            self._free_oldest()
        if self.held + size > budget:
            raise OutOfMemoryError(
                f"{self._device} is out of memory: {describe_size(size)} more is needed, with "
                f"{describe_size(self.held)} of its budget of {describe_size(budget)} in use; {SMALLER_PARTS}"
            )
        try:
            if self.is_coherent:
                # The driver's own allocation is lazy, and crashes at first use if it fails.
                memory = self._device.host_allocator(size)
                native = cl.Buffer(self._context, cl.mem_flags.USE_HOST_PTR, size, hostbuf=memory)
            else:
                memory = None
                native = self._drivers_own(size)
        except (MemoryError, cl.Error) as error:
            raise OutOfMemoryError(f"{self._device} cannot allocate {describe_size(size)}; {SMALLER_PARTS}") from error
        self.held += size
        return native, memory, 0 if memory is None else address_of(memory)

    def _drivers_own(self, size: int) -> cl.Buffer:
        if self.shares_host_memory:
            return cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, size)
        native = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        # A GPU finds room for a buffer at its first use. This is one, so a lack shows while idle buffers can make way.
        flags = cl.mem_migration_flags.CONTENT_UNDEFINED
        cl.enqueue_migrate_mem_objects(self._placing, [native], flags=flags).wait()
        return native

    @cached_property
    def _placing(self) -> cl.CommandQueue:
        """A queue with no work to wait behind."""
        return cl.CommandQueue(self._context, self._device._native)


class Lease:
    """Keeps `owner` alive, and so out of its pool, while an array shows its memory."""

    def __init__(self, owner: object, address: int, size: int, *, read_only: bool):
        self._owner = owner
        self.__array_interface__ = {"data": (address, read_only), "shape": (size,), "typestr": "|u1", "version": 3}


class Staging:
    """Recycles page-locked memory for a device with its own. A GPU copies that while it computes, and twice as fast."""

    def __init__(self, queue: cl.CommandQueue):
        self._queue = queue
        self._lock = threading.Lock()
        self._held = 0
        self._idle: dict[int, list[NDArray[np.uint8]]] = defaultdict(list)

    def lend(self, size: int) -> NDArray[np.uint8]:
        """Ordinary memory, once too much is locked."""
        rounded = 1 << max(size - 1, PAGE - 1).bit_length()
        with self._lock:
            if not (idle := self._idle[rounded]):
                if self._held + rounded > _MOST_PINNED:
                    return aligned_bytes(size)
                idle.append(pinned_bytes(self._queue, rounded))
                self._held += rounded
            memory = idle.pop()
        lease = Lease(memory, address_of(memory), size, read_only=False)
        weakref.finalize(lease, idle.append, memory).atexit = False
        return np.asarray(lease)


def _size_class(size: int) -> int:
    """Round up by an eighth at most, so pictures of similar sizes share buffers. Never 0: that raises."""
    step = max(64, 1 << max(0, size.bit_length() - 4))
    return max(step, -(-size // step) * step)
