"""One OpenCL device: whether it works, and the context that holds its resources while it is open."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import Any, Self

from numpy.typing import NDArray

from clflow.devices import group_limits, selftest
from clflow.devices.context import Context
from clflow.devices.description import Description
from clflow.devices.driver import cl, is_pocl, native_devices, translated_errors
from clflow.devices.errors import DeviceError
from clflow.devices.memory import pinned_bytes


class Device(Description):
    """A device as one engine (OpenCL platform) offers it. Get one from `list_devices`."""

    def __init__(self, _identity: tuple[str, str], _callers: cl.Context | cl.CommandQueue | None = None):
        super().__init__(_identity)
        group_limits.recall(self)
        self._callers = _callers
        self._opened: Context | None = None
        self._is_untested = False  # its verdict is a kit's
        self._lock = threading.Lock()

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
            context = self._opened
            self._opened = None
        if context:
            context.close()

    def pinned(self, size: int) -> NDArray[Any]:
        """`size` bytes of page-locked host memory, which a GPU copies to and from without staging."""
        return pinned_bytes(self._context().queue, size)

    @cached_property
    def _verdict(self) -> selftest.Verdict:
        borrowed = selftest.borrowed_verdict(self)
        self._is_untested = borrowed is not None
        return borrowed or selftest.verdict(self.name, self.engine)

    def _require_tested(self) -> None:
        if self._is_untested:
            if reason := selftest.verdict(self.name, self.engine).reason:
                raise DeviceError(f"{self} {self.full_name} does not work: {reason}")
            self._is_untested = False

    def _finish_kit(self) -> None:
        """If it was opened while kits were filled."""
        kernels = self._context().kernels
        if kernels.kit:
            selftest.add_to_kit(kernels.kit, self._verdict)
            if self._verdict.needs_binaries or is_pocl(self._native) or self.engine.startswith("NVIDIA"):
                kernels.finish_kit()

    def _retest(self) -> None:
        """Give an invalid device another try: its cure may have been applied."""
        if not self.valid:
            self._verdict = selftest.verdict(self.name, self.engine, afresh=True)

    def _context(self) -> Context:
        if self.disabled:
            raise DeviceError(f"{self} is disabled")
        if opened := self._opened:
            return opened
        with self._lock:
            if self._opened is None:
                if not self.valid:
                    raise DeviceError(f"{self} {self.full_name} does not work: {self.reason}")
                with translated_errors(f"opening {self}"):
                    origin = self._callers or cl.Context([self._native])
                    self._opened = Context(self, origin, self._verdict)
                    if self._is_untested:
                        self._opened.kernels.builder.before_compiling = self._require_tested
            return self._opened


def _identity_of(native: cl.Device) -> tuple[str, str]:
    for identity, listed in native_devices().items():
        if listed == native:
            return identity
    raise DeviceError(f"{native.name} is not a device that a platform lists; sub-devices are not supported")
