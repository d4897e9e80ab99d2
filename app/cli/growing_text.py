"""Show a language model's text in a terminal, as it comes."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from clflow.app.cli.waiting import end_wait
from clflow.ops.declare.notices import TEXT_LOG

if TYPE_CHECKING:
    from rich.live import Live

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey them


class _Display(logging.Handler):
    """The last lines are drawn anew for each token, and the whole text stays once it has ended."""

    def __init__(self, screen: Console):
        super().__init__()
        self._screen = screen
        self._live: Live | None = None

    def emit(self, record: logging.LogRecord) -> None:
        from rich.live import Live

        end_wait()
        text = Text(_CONTROLS.sub("", record.getMessage()).strip())
        if getattr(record, "is_whole", False):
            self.clear()
            self._screen.print(text)
            return
        if self._live is None:
            self._live = Live(
                console=self._screen, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start()
        lines = text.wrap(self._screen, self._screen.width)
        self._live.update(Text("\n").join(lines[-max(1, self._screen.height - 3) :]), refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


@contextmanager
def showing_text(screen: Console) -> Iterator[None]:
    display = _Display(screen)
    if screen.is_terminal:
        TEXT_LOG.addHandler(display)
    try:
        yield
    finally:
        TEXT_LOG.removeHandler(display)
        display.clear()
