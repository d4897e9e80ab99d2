"""The commands' entry points, which watch for Ctrl-C before anything slow is imported."""

import gc
import io
import os
import sys
from typing import Any

from clflow.app.cli import interrupts, plain_run
from clflow.app.garbage_collector import collect_seldom


def _start(name: str) -> None:
    try:
        interrupts.watch()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr: a file's name need not be text
        collect_seldom()
        if name == "run_workflow" and (options := plain_run.parsed(sys.argv[1:])):
            _run(options)
        else:
            from clflow.app.cli import main

            getattr(main, name)(windows_expand_args=False)  # or Typer would replace $NAME and %NAME% in a value
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or interrupts.pressed.is_set():
            interrupts.leave()
        raise


def _run(options: dict[str, Any]) -> None:
    from clflow.app.cli.terminal import reporting

    try:
        with reporting(debug=False):
            from clflow.app.cli import running

            running.run(**options)
        if not options.get("allow_code"):  # a plugin may count on finalizers
            gc.freeze()  # or the exit would walk every object, several times
    except BrokenPipeError:  # as Typer ends
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def clflow() -> None:
    _start("clflow")


def run_workflow() -> None:
    _start("run_workflow")
