"""Make Ctrl-C end a command within two seconds, whatever it is doing."""

import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

INTERRUPTED = 130

_GRACE_SECONDS = 1.5  # to close the files that are being written

pressed = threading.Event()


def leave() -> NoReturn:
    """A normal exit would wait for the kernels in flight."""
    os.write(sys.stderr.fileno(), b"Interrupted.\n")
    os._exit(INTERRUPTED)


def watch() -> None:
    """Python acts on a signal only between the main thread's calls, and a library may swallow the exception."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)

    def enforce() -> None:
        while signal.SIGINT not in reader.recv(64):
            pass
        pressed.set()
        time.sleep(_GRACE_SECONDS)
        leave()

    def swallowed(unraisable: "sys.UnraisableHookArgs") -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):  # it came during a finalizer
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = swallowed
    threading.Thread(target=enforce, name="clflow-interrupts", daemon=True).start()
