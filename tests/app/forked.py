"""Start clflow's processes by forking one that has done the imports, which take most of a short run."""

import atexit
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from clflow.app.cli import start

_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload([f"{__package__}.preloaded"])


class Process:
    """What the tests need of `subprocess.Popen`, for `function(*arguments)`. It leads a process group."""

    def __init__(self, function, *arguments, quiet=True):
        self._folder = tempfile.TemporaryDirectory()
        self._printed = [Path(self._folder.name, each) for each in ("stdout", "stderr")] if quiet else []
        self._process = _FORKING.Process(target=_main, args=(function, arguments, dict(os.environ), self._printed))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.returncode

    def communicate(self):
        self.wait()
        return [each.read_text() for each in self._printed]

    def said(self):
        """On stderr, so far."""
        return self._printed[1].read_text() if self._printed[1].exists() else ""

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.kill()
        self.wait()


def started(name, words):
    return Process(_command, [name, *map(os.fspath, words)])


def run(name, words):
    process = started(name, words)
    printed = process.communicate()
    return subprocess.CompletedProcess([name, *words], process.returncode, *printed)


def editors_child(command, pass_fds, **_):
    """Stands in for `subprocess.Popen` in the editor's link."""
    with socket.socket(fileno=os.dup(pass_fds[0])) as end:
        return Process(_serve_editor, end, quiet=False)


def _serve_editor(end):
    from clflow.app.editor.engine import child

    child.main(end.detach())


def _command(words):
    sys.argv = words
    getattr(start, words[0].replace("-", "_"))()


def _main(function, arguments, environment, printed):
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    for descriptor, path in enumerate(printed, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    try:
        function(*arguments)
    finally:
        atexit._run_exitfuncs()  # which multiprocessing leaves out
