"""The commands' entry points, which watch for Ctrl-C before anything slow is imported."""

import io
import sys

from clflow.app.cli import interrupts
from clflow.app.garbage_collector import collect_seldom


def _start(name: str) -> None:
    try:
        interrupts.watch()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr: a file's name need not be text
        from clflow.app.cli import main

        collect_seldom()
        getattr(main, name)()
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or interrupts.pressed.is_set():
            interrupts.leave()
        raise


def clflow() -> None:
    _start("clflow")


def run_workflow() -> None:
    _start("run_workflow")
