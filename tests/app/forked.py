"""Run a command in a process of its own, forked from one that has done the imports, which take most of a short run."""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from clflow.app.cli import start

_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload([f"{__package__}.preloaded"])


def run(name, words):
    arguments = [name, *map(os.fspath, words)]
    with tempfile.TemporaryDirectory() as folder:
        printed = [Path(folder, each) for each in ("stdout", "stderr")]
        process = _FORKING.Process(target=_main, args=(arguments, dict(os.environ), printed))
        process.start()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(each.read_text() for each in printed))


def _main(arguments, environment, printed):
    for descriptor, path in enumerate(printed, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    try:
        getattr(start, arguments[0].replace("-", "_"))()
    finally:
        atexit._run_exitfuncs()  # which multiprocessing leaves out
