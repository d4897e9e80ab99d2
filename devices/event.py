"""The end of a command, which the host or any stream can wait for."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from clflow.devices.driver import cl, translated_errors
from clflow.devices.errors import SMALLER_PARTS, DeviceError, OutOfMemoryError

T = TypeVar("T")

_WAITERS = ThreadPoolExecutor(thread_name_prefix="clflow-wait")


def interruptibly(call: Callable[[], T]) -> T:
    """A call into OpenCL holds back Ctrl-C, so the main thread has another make it; but at exit none may start."""
    main = threading.main_thread()
    return _WAITERS.submit(call).result() if threading.current_thread() is main and main.is_alive() else call()


class Owner(Protocol):
    """What an event needs of the context that it belongs to."""

    @property
    def device(self) -> object: ...

    @property
    def native(self) -> cl.Context: ...

    @property
    def clock_offset(self) -> float: ...


class Event:
    """The moment a stream's command ends."""

    __slots__ = ("_brief", "_context", "_ended", "_host_times", "_queue", "_source")

    def __init__(self, _context: Owner, _queue: cl.CommandQueue, _source: cl.Event | Future[cl.Event] | None):
        """With no source, it has happened already."""
        self._context, self._queue, self._source = _context, _queue, _source
        self._brief = False  # it is sure to happen soon, so waiting for it holds no Ctrl-C back
        self._ended = _source is None  # and well
        self._host_times: Sequence[float] = ()  # its start and end, where the device's clock is wrong

    @property
    def native(self) -> cl.Event:
        """The pyopencl event. Waits while the command is held back for another platform's event."""
        if self._source is None:
            return cl.enqueue_marker(self._queue)
        return self._source.result() if isinstance(self._source, Future) else self._source

    @property
    def done(self) -> bool:
        """Whether the command has ended, well or not."""
        if self._ended:
            return True
        if not self._enqueued:
            return isinstance(self._source, Future) and self._source.done()
        self._queue.flush()
        return self.native.command_execution_status <= cl.command_execution_status.COMPLETE

    def wait(self) -> None:
        """Block until the command ends; raise DeviceError if it failed."""
        if self._ended:
            return
        try:
            if self._brief or self.done:
                self.native.wait()
            else:
                interruptibly(lambda: self.native.wait())
        except cl.Error as error:
            if int(self.native.command_execution_status) == cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE:
                raise OutOfMemoryError(f"{self._context.device} is out of memory; {SMALLER_PARTS}") from error
            raise DeviceError(f"a command on {self._context.device} failed: {error}") from error
        self._ended = True

    @property
    def times(self) -> tuple[float, float]:
        """When the command started and ended, in `time.perf_counter` seconds. Waits for it."""
        self.wait()
        if self._host_times:
            return self._host_times[0], self._host_times[1]
        with translated_errors("timing an event, which needs a stream made with timed=True,"):
            start, end = self.native.profile.start, self.native.profile.end
        return start * 1e-9 + self._context.clock_offset, end * 1e-9 + self._context.clock_offset

    @property
    def _succeeded(self) -> bool:
        if not self._ended and self._enqueued:
            self._ended = self.native.command_execution_status == cl.command_execution_status.COMPLETE
        return self._ended

    @property
    def _enqueued(self) -> bool:
        source = self._source
        return not isinstance(source, Future) or (source.done() and source.exception() is None)
