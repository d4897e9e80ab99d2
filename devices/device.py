"""One OpenCL device: what it is, and the context that holds its resources while it is open."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import Any, Self

from numpy.typing import NDArray

from clflow.devices import selftest
from clflow.devices.context import Context
from clflow.devices.driver import cl, kind_of, lacks_the_cpu, native_devices, translated_errors
from clflow.devices.errors import DeviceError
from clflow.devices.memory import HostAllocator, aligned_bytes, pinned_bytes


class Device:
    """A device as one engine (OpenCL platform) offers it. Get one from `list_devices`."""

    def __init__(self, _identity: tuple[str, str], _callers: cl.Context | cl.CommandQueue | None = None):
        self._native = native_devices()[_identity]
        self._callers = _callers
        self._opened: Context | None = None
        self._lock = threading.Lock()
        self.name, self.engine = _identity
        self.full_name = f"{self.name} ({self.engine})"
        self.type = kind_of(self._native)
        self.index = _ranked(self.type).index(_identity)
        self.memory: int = self._native.global_mem_size
        self._cores: int = self._native.max_compute_units
        largest = min(self._native.max_work_group_size, self._native.max_work_item_sizes[0])
        self._largest_group: int = 1 << largest.bit_length() - 1  # a power of two
        self._local_bytes: int = self._native.local_mem_size
        self.default_precision = "float32"
        self.disabled = False
        self.memory_budget = self.memory * 9 // 10  # the driver needs some too
        self.host_allocator: HostAllocator = aligned_bytes

    @classmethod
    def from_context(cls, context: cl.Context, index: int = 0) -> Self:
        """The `index`th device of a caller's pyopencl context, working in that context."""
        return cls(_identity_of(context.devices[index]), context)

    @classmethod
    def from_queue(cls, queue: cl.CommandQueue) -> Self:
        """The device of a caller's pyopencl queue, with that queue as its default stream."""
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise DeviceError("a stream runs in order, and this queue is out-of-order")
        return cls(_identity_of(queue.device), queue)

    def __str__(self) -> str:
        return f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"<Device {self} {self.full_name}>"

    @property
    def precisions(self) -> dict[str, str]:
        """The float types it has: "native" where it computes in them, "storage" where it only holds them."""
        extensions = self._native.extensions.split()
        found = {"float32": "native", "float16": "native" if "cl_khr_fp16" in extensions else "storage"}
        return found | ({"float64": "native"} if "cl_khr_fp64" in extensions else {})

    @property
    def valid(self) -> bool:
        """Whether a kernel has been seen to run on it."""
        return self.reason is None

    @property
    def reason(self) -> str | None:
        """Why it is not valid, and what to do about that."""
        return self._verdict.reason

    @property
    def memory_used(self) -> int:
        """Bytes that clflow holds on it, idle buffers included."""
        return self._opened.pool.held if self._opened else 0

    @property
    def is_open(self) -> bool:
        return self._opened is not None

    def open(self) -> None:
        """Create the device's context. Its first use does this too."""
        self._context()

    def close(self) -> None:
        """Finish its work and free its memory. Its tensors, streams and executables stop working."""
        with self._lock:
            context, self._opened = self._opened, None
        if context:
            context.close()

    def pinned(self, size: int) -> NDArray[Any]:
        """`size` bytes of page-locked host memory, which a GPU copies to and from without staging."""
        return pinned_bytes(self._context().stream.native, size)

    @cached_property
    def _verdict(self) -> selftest.Verdict:
        return selftest.verdict(self.name, self.engine)

    def _retest(self) -> None:
        """Give an invalid device another try: its cure may have been applied."""
        if not self.valid:
            self._verdict = selftest.verdict(self.name, self.engine, afresh=True)

    def _context(self) -> Context:
        if self.disabled:
            raise DeviceError(f"{self} is disabled")
        with self._lock:
            if self._opened is None:
                if not self.valid:
                    raise DeviceError(f"{self} {self.full_name} does not work: {self.reason}")
                with translated_errors(f"opening {self}"):
                    self._opened = Context(self, self._callers or cl.Context([self._native]))
            return self._opened


def _ranked(kind: str) -> list[tuple[str, str]]:
    """The devices of one type, best first, in an order that does not depend on the loader's."""

    def rank(identity: tuple[str, str]) -> tuple[bool, bool, int, str, str]:
        native = native_devices()[identity]
        return (
            lacks_the_cpu(native),
            bool(native.host_unified_memory),
            -native.max_compute_units,
            identity[1],
            identity[0],
        )

    return sorted((key for key, native in native_devices().items() if kind_of(native) == kind), key=rank)


def _identity_of(native: cl.Device) -> tuple[str, str]:
    for identity, listed in native_devices().items():
        if listed == native:
            return identity
    raise DeviceError(f"{native.name} is not a device that a platform lists; sub-devices are not supported")
