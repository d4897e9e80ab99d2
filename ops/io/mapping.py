"""Bring a large file into memory, and leave others free to replace or delete it."""

import mmap
import os
import sys
from pathlib import Path
from typing import TypeVar

Memory = TypeVar("Memory", bound=mmap.mmap)

# There, nobody could export a model again, or clear the cache, while an editor had it loaded.
_MAPPING_LOCKS = sys.platform == "win32"


def map_file(path: Path, kind: type[Memory]) -> Memory:
    """Its own pages, or on Windows a copy of them. An empty file is a ValueError."""
    with path.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        if not size:
            raise ValueError("the file is empty")
        if not _MAPPING_LOCKS:
            return kind(stream.fileno(), 0, access=mmap.ACCESS_READ)
        memory = kind(-1, size)
        if stream.readinto(memory) < size:
            raise ValueError("the file shrank while it was read")
        return memory
