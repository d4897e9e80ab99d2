"""The items that the editor steps through: those of files, or the latest frames of a stream."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np

from clflow.app.editor.core import Items, Label, Read, stamp

_MOST_KEPT_BYTES = 512 << 20  # of a stream's frames
_MOST_KEPT_FRAMES = 10_000
_PATIENCE = 0.05  # seconds, between two looks at whether a frame is still wanted
_CLOSING = 2.0  # seconds


class FileReel:
    """The item after the one that is played is read meanwhile."""

    first = 0
    has_ended = True

    def __init__(self, items: Items):
        self.items = items
        self._reader = ThreadPoolExecutor(1, "clflow-reel")
        self._reads: dict[object, Future[Read]] = {}

    def __len__(self) -> int:
        return len(self.items.labels)

    def label(self, index: int) -> Label:
        return self.items.labels[min(index, len(self) - 1)]

    def marks(self, label: Label) -> dict[str, object]:
        """For each source, what changes when its part of the item does."""
        return {name: (str(x.path), x.page, stamp(x.path)) for name, x in self.items.parts(label).items()}

    def read(self, label: Label, *, ahead: bool = False) -> Read:
        wanted = [label, self.label(label.index + 1)] if ahead else [label]
        keys = [repr(self.marks(each)) for each in wanted]
        self._reads = {
            key: self._reads.get(key) or self._reader.submit(self.items.read, each)
            for key, each in dict(zip(keys, wanted, strict=True)).items()
        }
        return self._reads[keys[0]].result()

    def close(self) -> None:
        self._reader.shutdown(wait=False)


class StreamReel:
    """It takes a frame only when asked, and keeps those that it took, so that they can be shown again."""

    def __init__(self, items: Items):
        self.items = items
        self.first = 0
        self.has_ended = False
        self._batches = items.batches()
        self._reader = ThreadPoolExecutor(1, "clflow-reel")
        self._coming: Future[tuple[Label, Read] | None] | None = None
        self._frames: dict[int, tuple[Label, Read]] = {}

    def __len__(self) -> int:
        return self.first + len(self._frames)

    def label(self, index: int) -> Label:
        return self._frames[max(self.first, min(index, len(self) - 1))][0]

    def marks(self, label: Label) -> dict[str, object]:
        return {name: (id(self), label.index) for name in self.items.sources}

    def read(self, label: Label, *, ahead: bool = False) -> Read:
        return self._frames[label.index][1]

    def advance(self, is_superseded: Callable[[], bool]) -> None:
        """Wait for one more frame, for as long as it is wanted."""
        self._coming = self._coming or self._reader.submit(self._take)
        while not wait([self._coming], _PATIENCE).done:
            if is_superseded():
                return
        coming, self._coming = self._coming, None
        self.has_ended = True
        if (frame := coming.result()) is None:
            return
        self.has_ended = False
        self._frames[frame[0].index] = frame
        size = np.asarray(frame[1].values[next(iter(self.items.sources))].value).nbytes
        while len(self._frames) > min(_MOST_KEPT_FRAMES, 2 + _MOST_KEPT_BYTES // max(1, size)):
            del self._frames[self.first]
            self.first += 1

    def _take(self) -> tuple[Label, Read] | None:
        labels = next(self._batches, None)
        return (labels[0], self.items.read(labels[0])) if labels else None

    def close(self) -> None:
        """A camera serves one reader at a time, so this waits a little for it to be free."""
        wait([self._reader.submit(self._batches.close)], _CLOSING)
        self._reader.shutdown(wait=False)


Reel = FileReel | StreamReel


def folders_of(path: Path, items: Items, *, recursive: bool) -> set[Path]:
    """Those in which a new file may be a new item of the source at `path`."""
    root = next((each for each in (path, *path.parents) if each.exists()), path)  # a drive may be absent
    if root.is_file():
        return {root}
    if recursive or "**" in path.parts:
        return {Path(folder) for folder, _, _ in os.walk(root)}
    return {root} if root == path else {root, *(label.file.parent for label in items.labels)}
