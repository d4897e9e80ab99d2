"""The window's end of a child process."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from clflow.app.editor.engine.answers import Died
from clflow.app.editor.engine.channel import Channel

_CHILD = ("-P", "-m", "clflow.app.editor.engine.child")
_HEAD_START = 0.002  # seconds in which the writer has the GIL, before the window goes on to repaint


if sys.platform == "win32":

    def _start_child(end: socket.socket, *, yields: bool) -> subprocess.Popen[bytes]:
        """Windows shares a socket with one process, by its id.

        A virtual environment's python.exe would start a second one, so it is passed over, as multiprocessing does.
        """
        priority = subprocess.BELOW_NORMAL_PRIORITY_CLASS if yields else 0
        process = subprocess.Popen(
            [vars(sys)["_base_executable"], *_CHILD],
            env=os.environ | {"__PYVENV_LAUNCHER__": sys.executable},
            stdin=subprocess.PIPE,
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP | priority,
        )
        assert process.stdin is not None
        with process.stdin:
            process.stdin.write(end.share(process.pid))
        return process

else:

    def _start_child(end: socket.socket, *, yields: bool) -> subprocess.Popen[bytes]:
        command = [sys.executable, *_CHILD, str(end.fileno())]
        process = subprocess.Popen(command, pass_fds=[end.fileno()], stdin=subprocess.DEVNULL, process_group=0)
        if yields:
            os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + 10)
        return process


class Link:
    """Never blocks. `hear` is called on another thread, with the link and each answer."""

    def __init__(self, hear: Callable[["Link", object], None], *, yields: bool = False):
        """One that `yields` leaves the cores to the window and the other child when they want them."""
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = _start_child(theirs, yields=yields)
        self._channel = Channel(ours)
        self._hear = hear
        self._writer = ThreadPoolExecutor(1, "clflow-link")
        self.sent = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, request: object) -> int:
        """Returns its number."""
        self.sent += 1
        sending = self._writer.submit(self._channel.send, (self.sent, request))  # the listener reports a failure
        wait([sending], _HEAD_START)
        return self.sent

    def kill(self) -> None:
        self._hear = lambda *_: None
        self.process.kill()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                answer = self._channel.receive()
                self._hear(self, answer)
        status = self.process.wait()
        self._hear(self, Died(status))
