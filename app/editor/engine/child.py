"""A child process: serve the window's requests. A new one replaces a waiting one of its kind."""

import logging
import os
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from clflow.app.editor.core import TEXT_LOG, DeviceError, OpError, RunError, WorkflowError, describe
from clflow.app.editor.engine import answers, requests
from clflow.app.editor.engine.channel import Channel
from clflow.app.editor.engine.checking import Checker, list_all_devices
from clflow.app.editor.engine.importing import import_file
from clflow.app.editor.engine.inspection import Inspection
from clflow.app.editor.engine.previewing import Previewer
from clflow.app.editor.engine.running import Runner
from clflow.app.editor.engine.workbench import Workbench
from clflow.app.garbage_collector import collect_seldom

Say = Callable[[object], None]


class _Worker:
    """A thread with its waiting requests. Looking at values has its own, so that it goes on during a run."""

    def __init__(self, say: Say, *, reports_idle: bool):
        self.handlers: dict[type, Callable[[Any], object]] = {}
        self.interrupted = threading.Event()  # set while another request waits
        self._say, self._reports_idle = say, reports_idle
        self._waiting: dict[object, tuple[int, object]] = {}
        self._changed = threading.Condition()

    def add(self, number: int, request: object) -> None:
        kind = (type(request), getattr(request, "view", None))
        with self._changed:
            self._waiting.pop(kind, None)
            self._waiting[kind] = (number, request)
            self.interrupted.set()
            self._changed.notify()

    def serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                number, request = self._waiting.pop(next(iter(self._waiting)))
                if not self._waiting:
                    self.interrupted.clear()
            try:
                if (answer := self.handlers[type(request)](request)) is not None:
                    self._say(answer)
            except (WorkflowError, RunError) as error:
                self._say(answers.Said(str(error), failed=True))
            except (OpError, DeviceError, OSError) as error:
                self._say(answers.Said(describe(error), failed=True))
            except Exception as error:
                traceback.print_exc()
                self._say(answers.Said(describe(error), failed=True))
            if self._reports_idle:
                self._say(answers.Idle(number))


class _Waits(logging.Handler):
    """The library logs what takes long, and then an empty message."""

    def __init__(self, say: Say):
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(answers.Waiting(record.getMessage()))


class _Texts(_Waits):
    def emit(self, record: logging.LogRecord) -> None:
        self._say(answers.Generated(vars(record)["node"], record.getMessage(), vars(record)["is_whole"]))


def main(handle: int) -> None:
    channel = Channel(socket.socket(fileno=handle))
    lock = threading.Lock()

    def say(answer: object) -> None:
        with lock:
            channel.send(answer)

    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = lambda message, *_, **__: say(answers.Said(str(message)))
    logging.getLogger("clflow").setLevel(logging.INFO)
    logging.getLogger("clflow").addHandler(_Waits(say))
    TEXT_LOG.addHandler(_Texts(say))
    collect_seldom()
    bench = Workbench()
    inspection = Inspection(say)
    working, looking, glancing = (_Worker(say, reports_idle=each) for each in (True, False, False))
    checker = Checker(bench, say)
    previewer = Previewer(bench, inspection, say, working.interrupted)
    runner = Runner(bench, previewer, say)

    def halt(_: object) -> None:
        runner.halted.set()
        working.interrupted.set()

    working.handlers = {
        requests.Check: lambda request: checker.check(request.subject),
        requests.Poll: lambda _: checker.poll(),
        requests.Import: import_file,
        requests.ListDevices: lambda _: list_all_devices(),
        requests.Preview: previewer.preview,
        requests.RunAll: runner.run_all,
    }
    looking.handlers = {
        requests.Look: inspection.look,
        requests.Summarise: inspection.summarise,
        requests.Export: inspection.export,
        requests.FindNan: lambda _: inspection.first_nan(),
        requests.Halt: halt,
    }
    glancing.handlers = {requests.Glance: lambda request: checker.glance(request, glancing.interrupted)}
    workers = (working, looking, glancing)
    for worker in workers:
        threading.Thread(target=worker.serve, daemon=True).start()
    try:
        while True:
            number, request = channel.receive()
            next(worker for worker in workers if type(request) in worker.handlers).add(number, request)
    finally:
        os._exit(0)  # the window is gone, and a normal exit would wait for the kernels in flight


if __name__ == "__main__":
    if sys.platform == "win32":
        main(socket.fromshare(sys.stdin.buffer.read()).detach())
    else:
        main(int(sys.argv[1]))
