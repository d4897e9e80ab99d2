"""Let a file appear whole or not at all: it is written as a neighbouring draft, which then takes its place."""

import errno
import itertools
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from clflow.ops.io.paths import OWN_FILES


class InUseError(PermissionError):
    """A file cannot be replaced, renamed or deleted, though its folder can be written."""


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
    except InUseError:
        raise
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


@contextmanager
def displacing(path: Path) -> Iterator[None]:
    """The block replaces, renames or deletes it. Windows refuses while it is open, and says only "Access is denied"."""
    try:
        yield
    except PermissionError as error:
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(path)) from error
        reason = "it is open in another program, or protected, so it stays as it was"
        raise InUseError(error.errno, reason, str(path)) from error


def free_name(path: Path) -> Path:
    """As totals.1.csv is for totals.csv."""
    names = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
    return next(each for each in names if not os.path.lexists(each))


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
            with displacing(path):
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
