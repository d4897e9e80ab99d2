"""Say what a command is waiting for, once that takes long. The layers below log it, and log "" when it is over."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.5
_PIPED_PATIENCE_SECONDS = 5.0


class _Display(logging.Handler):
    """A terminal gets a spinner with a clock. A pipe gets one line, for the first long wait."""

    def __init__(self, screen: Console):
        super().__init__()
        self._screen = screen
        self._message = ""
        self._since = 0.0
        self._spinner: Progress | None = None
        self._timer: threading.Timer | None = None
        self._guard = threading.Lock()
        self._said = False

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if not message:
            self.clear()
            return
        with self._guard:
            self._message = message
            if self._spinner:
                self._spinner.update(self._spinner.task_ids[0], description=message)
            if self._timer is None:
                self._since = time.monotonic()
                patience = _PATIENCE_SECONDS if self._screen.is_terminal else _PIPED_PATIENCE_SECONDS
                self._timer = threading.Timer(patience, self._show)
                self._timer.daemon = True
                self._timer.start()

    def clear(self) -> None:
        with self._guard:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if self._spinner:
                self._spinner.stop()
                self._spinner = None

    def _show(self) -> None:
        with self._guard:
            if self._timer is not threading.current_thread():
                return
            if self._screen.is_terminal:
                self._spinner = self._started_spinner()
            elif not self._said:
                self._said = True
                self._screen.print(f"{self._message} ...", soft_wrap=True)

    def _started_spinner(self) -> "Progress":
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        spinner = Progress(*columns, console=self._screen, transient=True, redirect_stdout=False, redirect_stderr=False)
        spinner.add_task(self._message, total=None)
        spinner.tasks[0].start_time = self._since
        spinner.start()
        return spinner


_log = logging.getLogger("clflow")


@contextmanager
def showing_waits(screen: Console) -> Iterator[None]:
    display = _Display(screen)
    _log.setLevel(logging.INFO)
    _log.addHandler(display)
    try:
        yield
    finally:
        _log.removeHandler(display)
        display.clear()


@contextmanager
def hiding_waits() -> Iterator[None]:
    """While a progress bar has the terminal's last line."""
    _log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        _log.setLevel(logging.INFO)


def end_wait() -> None:
    """Before something else is printed. A driver may link kernels at their first launch, so only a result tells."""
    _log.info("")
