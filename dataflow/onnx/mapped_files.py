"""Map a file of weights, so that those that a plan packs are not held twice."""

import mmap
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError
from clflow.ops.io.mapping import map_file
from clflow.ops.io.paths import stamp


class MappedFile(mmap.mmap):
    path: Path
    stamp: str
    address: int

    @property
    def is_unchanged(self) -> bool:
        return stamp(self.path) == self.stamp

    def require_unchanged(self) -> None:
        """Reading past the end of a file that has shrunk would kill the process."""
        if not self.is_unchanged:
            raise OpError(f"{self.path} has changed since the model was loaded; load it again")

    def leave_memory(self) -> None:
        if hasattr(mmap, "MADV_DONTNEED"):
            self.madvise(mmap.MADV_DONTNEED)


_open: weakref.WeakValueDictionary[tuple[Path, str], MappedFile] = weakref.WeakValueDictionary()


def mapped(path: Path) -> MappedFile:
    if (file := _open.get((path, stamp(path)))) is None:
        file = map_file(path, MappedFile)
        file.path = path
        file.stamp = stamp(path)
        file.address = np.frombuffer(file, np.uint8).ctypes.data
        _open[path, file.stamp] = file
    return file


def file_behind(array: NDArray[Any] | None) -> MappedFile | None:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, MappedFile) else None
