"""A child process: serve the window's requests. A new one replaces a waiting one of its kind."""

import os
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from clflow.app.editor.core import DeviceError, OpError, RunError, WorkflowError, describe
from clflow.app.editor.engine import messages
from clflow.app.editor.engine.channel import Channel
from clflow.app.editor.engine.checking import check, import_model, list_all_devices
from clflow.app.editor.engine.inspection import Inspection
from clflow.app.editor.engine.running import Runner
from clflow.app.editor.engine.workbench import Workbench
from clflow.app.garbage_collector import collect_seldom

Say = Callable[[object], None]


class _Worker:
    """A thread with its waiting requests. Looking at values has its own, so that it goes on during a run."""

    def __init__(self, handlers: dict[type, Callable[[Any], object]], say: Say, *, reports_idle: bool):
        self.handlers, self._say, self._reports_idle = handlers, say, reports_idle
        self._waiting: dict[object, tuple[int, object]] = {}
        self._changed = threading.Condition()

    def add(self, number: int, request: object) -> None:
        kind = (type(request), getattr(request, "view", None))
        with self._changed:
            self._waiting.pop(kind, None)
            self._waiting[kind] = (number, request)
            self._changed.notify()

    def serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                number, request = self._waiting.pop(next(iter(self._waiting)))
            try:
                if (answer := self.handlers[type(request)](request)) is not None:
                    self._say(answer)
            except (WorkflowError, RunError) as error:
                self._say(messages.Said(str(error), failed=True))
            except (OpError, DeviceError, OSError) as error:
                self._say(messages.Said(describe(error), failed=True))
            except Exception as error:
                traceback.print_exc()
                self._say(messages.Said(describe(error), failed=True))
            if self._reports_idle:
                self._say(messages.Idle(number))


def main(handle: int) -> None:
    channel = Channel(socket.socket(fileno=handle))
    lock = threading.Lock()

    def say(answer: object) -> None:
        with lock:
            channel.send(answer)

    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = lambda message, *_, **__: say(messages.Said(str(message)))
    collect_seldom()
    bench = Workbench()
    inspection = Inspection()
    runner = Runner(bench, inspection, say)
    work: dict[type, Callable[[Any], object]] = {
        messages.Check: lambda request: check(bench, request.subject),
        messages.Import: import_model,
        messages.ListDevices: lambda _: list_all_devices(),
        messages.Preview: runner.preview,
        messages.RunAll: runner.run_all,
    }
    inspections: dict[type, Callable[[Any], object]] = {
        messages.Inspect: inspection.excerpt,
        messages.Summarise: inspection.summarise,
        messages.Export: inspection.export,
        messages.FindNan: lambda _: inspection.first_nan(),
        messages.Halt: lambda _: runner.halted.set(),
    }
    workers = [_Worker(work, say, reports_idle=True), _Worker(inspections, say, reports_idle=False)]
    for worker in workers:
        threading.Thread(target=worker.serve, daemon=True).start()
    try:
        while True:
            number, request = channel.receive()
            next(worker for worker in workers if type(request) in worker.handlers).add(number, request)
    finally:
        os._exit(0)  # the window is gone, and a normal exit would wait for the kernels in flight


if __name__ == "__main__":
    main(int(sys.argv[1]))
