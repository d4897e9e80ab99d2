"""What file systems make of names: which two are one file, and which Windows refuses."""

import os
import re
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from clflow.ops.errors import OpError
from clflow.ops.io.paths import OWN_FILES, nearest

_HAS_DEVICE_NAMES = sys.platform == "win32"

_SIGNS = re.compile(r'[\x00-\x1f<>:"/\\|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³])(?= *(\.|$))", re.IGNORECASE)


def usable_name(text: str) -> str:
    """A file's name for any text, such as the name of a model's output, which may well be "aux"."""
    name = _SIGNS.sub("_", text)
    if _HAS_DEVICE_NAMES and (device := _DEVICE.match(name)):
        return f"{device[0]}_{name[device.end() :]}"
    return name


def require_allowed(path: PurePath) -> None:
    """Windows would write to a device, or into a hidden stream of another file, or under another name."""
    if not _HAS_DEVICE_NAMES:
        return
    for name in path.relative_to(path.anchor).parts:
        if sign := _SIGNS.search(name):
            raise OpError(f'Windows allows no {sign[0]!r} in a name, as in "{name}"')
        if device := _DEVICE.match(name):
            raise OpError(f'Windows keeps the name "{device[0]}" for a device, so no file can be called "{name}"')
        if name != ".." and name.endswith((".", " ")):
            raise OpError(f'Windows allows no name to end in a dot or a space, as "{name}" does')


class FileSet:
    """Real paths, in which two spellings are one file if its folder takes them so, as on Windows and macOS."""

    def __init__(self, paths: Iterable[Path] = ()):
        self._spellings: dict[str, tuple[Path, ...]] = {}
        self.update(paths)

    def find(self, path: Path) -> Path | None:
        """As it was spelled when it was added."""
        return next((each for each in self._spellings.get(_folded(path), ()) if _is_one_file(each, path)), None)

    def add(self, path: Path) -> None:
        key = _folded(path)
        if path not in (known := self._spellings.get(key, ())):
            self._spellings[key] = (*known, path)

    def discard(self, path: Path) -> None:
        key = _folded(path)
        if others := tuple(each for each in self._spellings.pop(key, ()) if each != path):
            self._spellings[key] = others

    def update(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.add(path)

    def __contains__(self, path: object) -> bool:
        return isinstance(path, Path) and self.find(path) is not None

    def __iter__(self) -> Iterator[Path]:
        return (path for spellings in self._spellings.values() for path in spellings)

    def __len__(self) -> int:
        return sum(map(len, self._spellings.values()))


def _folded(path: Path) -> str:
    """macOS also takes a letter with an accent for the letter followed by the accent."""
    return unicodedata.normalize("NFD", str(path)).casefold()


def _is_one_file(first: Path, second: Path) -> bool:
    """The folder is asked, since any system can have folders of either kind."""
    if first == second:
        return True
    existing = [os.path.exists(each) for each in (first, second)]  # noqa: PTH110  (this never raises)
    if any(existing):
        return all(existing) and first.samefile(second)
    if not _is_one_file(first.parent, second.parent):
        return False
    return first.name == second.name or _takes_for_one(nearest(first.parent), first.name, second.name)


def _takes_for_one(folder: Path, first: str, second: str) -> bool:
    with tempfile.TemporaryDirectory(prefix=OWN_FILES, dir=folder) as trial:
        Path(trial, first).touch()
        return Path(trial, second).exists()
