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

_HEAD_START = 0.002  # seconds in which the writer has the GIL, before the window goes on to repaint


class Link:
    """Never blocks. `hear` is called on another thread, with the link and each answer."""

    def __init__(self, hear: Callable[["Link", object], None], *, yields: bool = False):
        """One that `yields` leaves the cores to the window and the other child when they want them."""
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", "clflow.app.editor.engine.child", str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, process_group=0
            )
        if yields:
            os.setpriority(os.PRIO_PROCESS, self.process.pid, os.getpriority(os.PRIO_PROCESS, 0) + 10)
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
