"""The commands' entry points, which watch for Ctrl-C before anything slow is imported."""

from clflow.app.cli import interrupts
from clflow.app.collecting import collect_seldom


def _start(name: str) -> None:
    try:
        interrupts.watch()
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
