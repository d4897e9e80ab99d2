"""Streams run commands in order; events order commands across streams, devices and platforms."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Self, TypeVar

from clflow.devices.driver import cl, translated_errors
from clflow.devices.errors import DeviceError
from clflow.devices.workers import Workers

if TYPE_CHECKING:
    from clflow.devices.context import Context
    from clflow.devices.device import Device

Command = Callable[[cl.CommandQueue, list[cl.Event]], cl.Event]

T = TypeVar("T")

_WAITERS = ThreadPoolExecutor(thread_name_prefix="clflow-wait")


def interruptibly(call: Callable[[], T]) -> T:
    """A call into OpenCL holds back Ctrl-C, so the main thread has another make it; but at exit none may start."""
    main = threading.main_thread()
    return _WAITERS.submit(call).result() if threading.current_thread() is main and main.is_alive() else call()


class Event:
    """The moment a stream's command ends."""

    __slots__ = ("_context", "_queue", "_source")

    def __init__(self, _stream: Stream, _source: cl.Event | Future[cl.Event]):
        self._context, self._queue, self._source = _stream._context, _stream.native, _source

    @property
    def native(self) -> cl.Event:
        """The pyopencl event. Waits while the command is held back for another platform's event."""
        return self._source.result() if isinstance(self._source, Future) else self._source

    @property
    def done(self) -> bool:
        """Whether the command has ended, well or not."""
        if not self._enqueued:
            return isinstance(self._source, Future) and self._source.done()
        self._queue.flush()
        return self.native.command_execution_status <= cl.command_execution_status.COMPLETE

    def wait(self) -> None:
        """Block until the command ends; raise DeviceError if it failed."""
        with translated_errors(f"a command on {self._context.device}"):
            self.native.wait() if self.done else interruptibly(lambda: self.native.wait())

    @property
    def times(self) -> tuple[float, float]:
        """When the command started and ended, in `time.perf_counter` seconds. Waits for it."""
        self.wait()
        with translated_errors("timing an event, which needs a stream made with timed=True,"):
            start, end = self.native.profile.start, self.native.profile.end
        return start * 1e-9 + self._context.clock_offset, end * 1e-9 + self._context.clock_offset

    @property
    def _enqueued(self) -> bool:
        source = self._source
        return not isinstance(source, Future) or (source.done() and source.exception() is None)


class Stream:
    """An in-order queue of work on one device. No call blocks but `synchronize`."""

    _failure_spreads = True

    def __init__(self, device: Device, *, timed: bool = True):
        self._attach(device._context(), None, timed)

    @classmethod
    def _on(cls, context: Context, queue: cl.CommandQueue | None = None) -> Self:
        stream = cls.__new__(cls)
        stream._attach(context, queue, timed=True)
        # A device's default stream serves unrelated transfers, each of which names what it depends on.
        stream._failure_spreads = False
        return stream

    def _attach(self, context: Context, queue: cl.CommandQueue | None, timed: bool) -> None:
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        self.device: Device = context.device
        self.native = queue or cl.CommandQueue(context.native, self.device._native, properties)
        self._context = context
        self._last: Event | None = None
        self._lock = threading.RLock()
        self._backlog = Workers(1, "clflow-stream")

    def record(self) -> Event:
        """An event that happens once everything submitted so far has ended."""
        return self._submit(_marker)

    def wait(self, event: Event) -> None:
        """Hold later commands back until `event`, which may belong to any device."""
        self._submit(_marker, [event])

    def synchronize(self) -> None:
        """Block until everything submitted has ended. A failed stream raises, and then works again."""
        last = self.record()
        try:
            last.wait()
        except DeviceError:
            self._last = None
            raise
        self._context.release_finished()

    def _submit(self, command: Command, after: Sequence[Event] = ()) -> Event:
        """Enqueue `command` behind the events `after`.

        A wait list cannot name another context's event, and user events hang on failure. So a command that
        waits for one, and whatever is submitted behind it, is enqueued by this stream's own thread.
        """
        self._context.require_open()
        with self._lock:
            previous = self._last
            if (previous is None or previous._enqueued) and all(map(self._needs_no_host_wait, after)):
                self._last = Event(self, self._enqueue(command, after))
            else:
                self._last = Event(self, self._backlog.submit(self._enqueue_later, command, after, previous))
            return self._last

    def _needs_no_host_wait(self, event: Event) -> bool:
        return event._enqueued and (event._context.native == self._context.native or event.done)

    def _enqueue(self, command: Command, after: Sequence[Event]) -> cl.Event:
        try:
            wait_for = []
            for event in after:
                if event._context.native == self._context.native:
                    wait_for.append(event.native)
                    event._queue.flush()  # OpenCL 1.2, 5.13: required before another queue waits
                else:
                    event.wait()
            return command(self.native, wait_for)
        except cl.Error as error:
            raise DeviceError(f"{self.device} refused a command: {error}") from error

    def _enqueue_later(self, command: Command, after: Sequence[Event], previous: Event | None) -> cl.Event:
        if self._failure_spreads and previous is not None and not previous._enqueued:
            previous.wait()  # it failed, so this raises: what follows a failure would read stale data
        native = self._enqueue(command, after)
        self.native.flush()
        return native


def _marker(queue: cl.CommandQueue, wait_for: list[cl.Event]) -> cl.Event:
    return cl.enqueue_marker(queue, wait_for=wait_for or None)
