"""Print text and tables, and turn errors into messages and exit statuses."""

import json
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console, RenderableType

from clflow.app.cli import interrupts
from clflow.app.cli.waiting import end_wait, showing_waits

FAILED, WRONG, REJECTED = 1, 2, 3

_UNWRAPPED = 10_000


def console(*, stderr: bool = False) -> Console:
    """Users' text is never markup, and a pipe gets whole lines. Asking for one ends any wait that is shown."""
    end_wait()
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=_UNWRAPPED if piped else None)


def say(text: object, style: str | None = None, on: Console | None = None) -> None:
    (on or console(stderr=True)).print(str(text), style=style, soft_wrap=True)


def print_json(value: Any) -> None:
    end_wait()
    sys.stdout.write(f"{json.dumps(value, indent=2)}\n")
    sys.stdout.flush()


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str] = ()) -> RenderableType:
    from rich import box
    from rich.table import Table

    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        result.add_column(heading, justify="right" if heading in numeric else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(str, row))
    return result


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def showing_notes(on: Console | None = None) -> Iterator[None]:
    """A console that has a progress bar puts them above it."""
    before = warnings.showwarning
    warnings.showwarning = lambda message, *_, **__: say(f"note: {message}", "yellow", on)
    try:
        yield
    finally:
        warnings.showwarning = before


@contextmanager
def reporting(debug: bool) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), showing_notes(), showing_waits(console(stderr=True)):
            yield
    except KeyboardInterrupt:
        interrupts.leave()
    except BrokenPipeError:
        raise
    except Exception as error:
        if interrupts.pressed.is_set():  # an import that is cut short raises something else
            interrupts.leave()
        if isinstance(error, ImportError) and error.name == "pyopencl":  # the imports below would fail too
            say(error, "red")
            raise SystemExit(FAILED) from None
        from clflow.dataflow.errors import RunError, WorkflowError
        from clflow.devices import DeviceError
        from clflow.ops.errors import OpError, describe

        if debug:
            traceback.print_exc()
        if isinstance(error, WorkflowError | RunError):
            say(error, "red")
        elif isinstance(error, OpError | DeviceError | OSError):
            say(describe(error), "red")
        else:
            say(f"{describe(error)}; --debug shows where", "red")
        raise SystemExit(WRONG if isinstance(error, WorkflowError | OpError) else FAILED) from None
