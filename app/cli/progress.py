"""The bar that a run of several items shows in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TimeRemainingColumn
from rich.text import Text


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(f"{task.speed:.1f} items/s" if task.speed else "")


@contextmanager
def bar(terminal: Console, total: int, done: int) -> Iterator[Callable[[], None]]:
    """The block calls what it is given once for each item."""
    columns = (BarColumn(), MofNCompleteColumn(), _Rate(), TimeRemainingColumn())
    progress = Progress(*columns, console=terminal, transient=True)
    task = progress.add_task("", total=total, completed=done)
    with progress:
        yield partial(progress.advance, task)
