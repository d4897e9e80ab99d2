"""The bar that a run of several items shows in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TimeRemainingColumn
from rich.text import Text


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(f"{task.speed:.1f} items/s" if task.speed else "")


@contextmanager
def bar(terminal: Console, total: int | None, done: int) -> Iterator[Callable[[int], None]]:
    """The block calls what it is given for each item, with the count of frames dropped. A live run has no total."""
    columns = (BarColumn(), MofNCompleteColumn(), _Rate(), TimeRemainingColumn())
    if total is None:
        progress = Progress("{task.completed:,} items", _Rate(), "{task.description}", console=terminal, transient=True)
    else:
        progress = Progress(*columns, console=terminal, transient=True)
    task = progress.add_task("", total=total, completed=done)
    with progress:
        yield lambda dropped: progress.update(task, advance=1, description=f"{dropped:,} dropped" if dropped else "")
