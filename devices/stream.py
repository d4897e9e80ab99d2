"""A stream runs commands in order, behind the events of any stream, device or platform."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import cast

from clflow.devices.context import Context
from clflow.devices.device import Device
from clflow.devices.driver import cl, our_error
from clflow.devices.errors import DeviceError
from clflow.devices.event import Event
from clflow.devices.workers import Workers

Command = Callable[[cl.CommandQueue, list[cl.Event]], cl.Event]

_default_lock = threading.Lock()


class Stream:
    """An in-order queue of work on one device. No call blocks but `synchronize`."""

    _failure_spreads = True
    _is_timed_on_host = False

    def __init__(self, device: Device, *, timed: bool = True):
        context = device._context()
        self._attach(context, context.new_queue(timed=timed))
        self._is_timed_on_host = timed and not context.has_clock

    @classmethod
    def _default(cls, context: Context) -> Stream:
        """It serves unrelated transfers, each of which names what it depends on, so a failure does not spread."""
        with _default_lock:
            if context.default_stream is None:
                stream = context.default_stream = cls.__new__(cls)
                stream._attach(context, context.queue)
                stream._failure_spreads = False
            return cast(Stream, context.default_stream)

    def _attach(self, context: Context, queue: cl.CommandQueue) -> None:
        self.device = cast(Device, context.device)
        self.native = queue
        self._context = context
        self._last: Event | None = None
        self._past = Event(context, queue, None)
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

    def _is_idle(self, after: Sequence[Event]) -> bool:
        """Whether all that was submitted, and these events, have ended well."""
        self._context.require_open()
        return all(event is None or event._succeeded for event in (self._last, *after))

    def _submit(self, command: Command, after: Sequence[Event] = (), *, brief: bool = False) -> Event:
        """Enqueue `command`, which is `brief` if it takes well under a second, behind the events `after`.

        A wait list cannot name another context's event, and user events hang on failure. So a command that
        waits for one, and whatever is submitted behind it, is enqueued by this stream's own thread. So is one that
        the host has to time.
        """
        self._context.require_open()
        with self._lock:
            previous = self._last
            times: list[float] = []
            source: cl.Event | Future[cl.Event]
            if self._is_timed_on_host:
                source = self._backlog.submit(self._enqueue_later, partial(_timed, command, times), after, previous)
            elif (previous is None or previous._enqueued) and all(map(self._needs_no_host_wait, after)):
                source = self._enqueue(command, after)
            else:
                source = self._backlog.submit(self._enqueue_later, command, after, previous)
            self._last = Event(self._context, self.native, source)
            self._last._host_times = times
            if brief and (previous is None or previous._brief or previous.done):
                self._last._brief = not after or all(each._brief or each.done for each in after)
            return self._last

    def _needs_no_host_wait(self, event: Event) -> bool:
        return event._enqueued and (event._context.native == self._context.native or event.done)

    def _enqueue(self, command: Command, after: Sequence[Event]) -> cl.Event:
        try:
            wait_for = []
            for event in (each for each in after if not each._ended):
                if event._context.native == self._context.native:
                    wait_for.append(event.native)
                    event._queue.flush()  # OpenCL 1.2, 5.13: required before another queue waits
                else:
                    event.wait()
            return command(self.native, wait_for)
        except cl.Error as error:
            if isinstance(error, cl.MemoryError):
                # The run will be tried again, and the kernels that were accepted have no event to hold their buffers.
                with suppress(cl.Error):
                    self.native.finish()
            raise our_error(error, f"{self.device} refused a command") from error

    def _enqueue_later(self, command: Command, after: Sequence[Event], previous: Event | None) -> cl.Event:
        if self._failure_spreads and previous is not None and not previous._enqueued:
            previous.wait()  # it failed, so this raises: what follows a failure would read stale data
        native = self._enqueue(command, after)
        self.native.flush()
        return native


def _timed(command: Command, times: list[float], queue: cl.CommandQueue, wait_for: list[cl.Event]) -> cl.Event:
    """Run a command with nothing else on its queue, and put its start and end in `times`."""
    for event in wait_for:
        event.wait()
    start = time.perf_counter()
    native = command(queue, [])
    native.wait()
    times += (start, time.perf_counter())
    return native


def _marker(queue: cl.CommandQueue, wait_for: list[cl.Event]) -> cl.Event:
    return cl.enqueue_marker(queue, wait_for=wait_for or None)
