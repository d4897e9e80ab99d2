"""Watch a folder for files that are new or changed, and hand each on once it is completely written.

It looks again and again, since a network share sends no notice of changes.
"""

import time
import warnings
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clflow.ops.declare.ports import Item, ItemSource
from clflow.ops.errors import OpError
from clflow.ops.io import paths

_INTERVAL = 0.1  # seconds between two looks, or ten times as long as one takes
_STILL = 0.5  # seconds without a change, after which a file is tried
_PATIENCE = 10.0  # and after which one that cannot be read is damaged, rather than half-written


@dataclass
class _Waiting:
    stamp: str
    since: float
    is_cut: bool = False


class Watcher:
    """`opened` gives the source for some of the files. Those in `results` are the job's own."""

    def __init__(self, path: Path, recursive: bool, opened: Callable[[], ItemSource], results: Collection[Path]):
        self._path, self._recursive, self._opened, self._results = path, recursive, opened, results
        self._done: dict[Path, str] = {}
        self._waiting: dict[Path, _Waiting] = {}
        self._is_gone = False

    def source(self) -> ItemSource:
        """With the files that are there now as its items."""
        self._look(paths.files_under(self._path, self._recursive)[1])
        for file, waiting in self._waiting.items():
            with suppress(OSError):
                status = file.stat()  # on Windows, st_ctime is when it was made
                if max(status.st_ctime, status.st_mtime) < time.time() - _PATIENCE:
                    waiting.since -= _PATIENCE
        if any(time.monotonic() < each.since + _STILL for each in self._waiting.values()):
            time.sleep(_STILL)
        first = self._source(self._finished())
        return ItemSource(first.items, first.skipped, ordered=first.ordered, arrivals=self._arrivals)

    def _arrivals(self) -> Generator[Sequence[Item], None, None]:
        while True:
            start = time.monotonic()
            files = self._finished()
            if files and (items := self._source(files).items):
                yield items
            else:
                time.sleep(max(_INTERVAL, min(10 * (time.monotonic() - start), 5)))

    def _source(self, files: Sequence[Path]) -> ItemSource:
        with paths.only(files):
            return self._opened()

    def _look(self, files: Sequence[Path]) -> None:
        stamps = {file: paths.stamp(file) for file in files if not file.name.startswith(".")}
        self._done = {file: then for file, then in self._done.items() if _is_same(then, stamps.get(file, ""))}
        earlier, self._waiting = self._waiting, {}
        for file, stamp in stamps.items():
            if file not in self._done and paths.real(file) not in self._results:
                is_unchanged = file in earlier and earlier[file].stamp == stamp
                self._waiting[file] = earlier[file] if is_unchanged else _Waiting(stamp, time.monotonic())

    def _finished(self) -> list[Path]:
        try:
            self._look(paths.files_under(self._path, self._recursive)[1])
        except (OpError, OSError):
            if not self._is_gone:
                warnings.warn(f"{time.strftime('%H:%M:%S')}: {self._path} is gone; waiting for it", stacklevel=1)
            self._is_gone = True
            return []
        self._is_gone = False
        now = time.monotonic()
        finished = []
        for file, waiting in self._waiting.items():
            if now >= waiting.since + _STILL and not waiting.is_cut and now < waiting.since + _PATIENCE:
                waiting.is_cut = not self._can_be_read(file)
                if waiting.is_cut:
                    warnings.warn(f"{file.name} seems half-written; waiting for the rest", stacklevel=1)
            if now >= waiting.since + (_PATIENCE if waiting.is_cut else _STILL):
                finished.append(file)
                self._done[file] = waiting.stamp
        return finished

    def _can_be_read(self, file: Path) -> bool:
        """By its last item. A video's is a refusal if it is cut short, and otherwise far too slow to reach."""
        try:
            source = self._source([file])
            if source.items and (not source.ordered or paths.is_refusal(source.items[-1])):
                source.items[-1].read()
        except (OpError, OSError):
            return False
        return True


def _is_same(first: str, second: str) -> bool:
    """A change of owner or of rights makes no new file."""
    return first.rpartition(" ")[0] == second.rpartition(" ")[0]
