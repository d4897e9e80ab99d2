"""Count what a run did, and say it."""

import traceback
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console

from clflow.app.cli.terminal import counted, say
from clflow.dataflow.jobs.job import Result

_MOST_FILES_SHOWN = 10
_LATEST = 1000  # of each list, in a live run


class Summary:
    """`skipped` counts the other files of a folder, and the `resumed` items, which an earlier run had finished."""

    def __init__(self, skipped: int, *, is_live: bool):
        length = _LATEST if is_live else None
        self.done = self.resumed = self.dropped = 0
        self.skipped = skipped
        self.failed: deque[dict[str, str | None]] = deque(maxlen=length)
        self.rejected: deque[dict[str, str | None]] = deque(maxlen=length)
        self.devices: list[str] = []
        self.seconds = 0.0
        self._files: deque[str] = deque(maxlen=length)
        self._failed_count = self._rejected_count = self._file_count = 0

    def count(self, result: Result, terminal: Console, *, debug: bool) -> None:
        self._rejected_count += bool(result.rejections)
        for each in result.rejections:
            self.rejected.append({"item": result.name, "node": each.node, "message": each.message})
            say(f"{result.name} rejected: {each.node}: {each.message}", "yellow", terminal)
        if result.error:
            self._failed_count += 1
            self.failed.append({"item": result.name, "node": result.error.node, "error": result.error.message})
            if debug:
                say("".join(traceback.format_exception(result.error)), on=terminal)
            say(f"{result.name} failed: {result.error}", "red", terminal)
        elif result._resumed:
            self.resumed += 1
            self.skipped += 1
        else:
            self.done += 1
            self.wrote(result.files)

    def wrote(self, files: Iterable[Path]) -> None:
        for file in files:
            self._files.append(str(file))
            self._file_count += 1

    def as_json(self) -> dict[str, Any]:
        return {
            "done": self.done,
            "failed": list(self.failed),
            "rejected": list(self.rejected),
            "skipped": self.skipped,
            "resumed": self.resumed,
            "devices": self.devices,
            "files": list(self._files),
            "seconds": self.seconds,
            "dropped": self.dropped,
        }

    def show(self, out: Path) -> None:
        numbers = {"failed": self._failed_count, "done before": self.resumed, "rejected": self._rejected_count}
        numbers["dropped"] = self.dropped
        counts = [f"{counted(self.done, 'item')} done", *(f"{n:,} {what}" for what, n in numbers.items() if n)]
        if others := self.skipped - self.resumed:
            counts.append(f"{counted(others, 'other file')} skipped")
        devices = f" on {' and '.join(self.devices)}" if self.devices else ""
        say(f"{', '.join(counts)} in {self.seconds:.1f} s{devices}", "bold")
        if self._file_count > _MOST_FILES_SHOWN:
            say(f"Wrote {self._file_count:,} files under {out}")
        else:
            for file in self._files:
                say(f"Wrote {file}")
