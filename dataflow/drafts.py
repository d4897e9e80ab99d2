"""Let a file appear whole or not at all: it is written as a neighbouring draft, which then takes its place."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from clflow.ops.io.paths import OWN_FILES


def draft_pattern(tag: str) -> str:
    return f"{OWN_FILES}{tag}-*.part"


def draft_of(path: Path, tag: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(draft_pattern(tag).replace("*", secrets.token_hex(6)))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """An error names the file that the user knows, not its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def flush_to_disk(path: Path) -> None:
    """So that a power cut after the rename leaves the new file, and not an empty one."""
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


def write_whole(path: Path, write: Callable[[Path], object], tag: str = "") -> None:
    """Have `write` fill the draft."""
    with naming(path):
        draft = draft_of(path, tag)
        try:
            write(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
