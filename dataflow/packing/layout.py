"""Give each file that goes into a bundle its name there."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from clflow.dataflow.bundles.archive import is_member_name
from clflow.ops.errors import OpError
from clflow.ops.io.paths import is_plainly_inside, real, require_file

_ELSEWHERE = PurePosixPath("packed")


def settled(path: Path) -> Path:
    """One spelling for one file. Its own name stays, since in the hub's cache that is a link to a hash."""
    return real(path.parent) / path.name


class Layout:
    """`files` has the original of each name. One in or below the workflow's folder keeps its place."""

    def __init__(self, workflow: Path):
        self.files: dict[str, Path] = {}
        self.root = real(workflow.parent)
        self._folded: dict[str, str] = {}
        self._folders: dict[Path, PurePosixPath] = {}
        self._workflows: dict[Path, str] = {}

    def folder(self, original: Path) -> PurePosixPath:
        original = real(original)
        if original.is_relative_to(self.root):
            return PurePosixPath(original.relative_to(self.root).as_posix())
        if original not in self._folders:
            # The hub's cache names a folder by its commit, which says less than the repository's name.
            name = (
                original.parents[1].name.rpartition("--")[2] if original.parent.name == "snapshots" else original.name
            )
            wishes = (_ELSEWHERE / f"{name or 'root'}{number}" for number in _numbers())
            free = (x for x in wishes if x not in self._folders.values() and not (self.root / x).exists())
            self._folders[original] = next(free)
        return self._folders[original]

    def add(self, file: Path, companions: Iterable[Path] = ()) -> str:
        """The `companions` are found from the file, so they keep their places beside or below it."""
        folder = self.folder(file.parent)
        self.add_under(file.parent, companions)
        return self._take(folder / file.name, file)

    def add_under(self, original: Path, files: Iterable[Path]) -> None:
        for file in files:
            inside = Path(os.path.relpath(file, original)).as_posix()
            self._take(self.folder(original) / inside, file)

    def add_workflow(self, file: Path) -> str:
        """All lie at the top, so that a path means one file, whichever of them it is passed to."""
        file = settled(file)
        if file not in self._workflows:
            wishes = (f"{file.stem}{number}{file.suffix}" for number in _numbers())
            free = (x for x in wishes if x.casefold() not in self._folded)
            name = next(x for x in free if self.root / x == file or not (self.root / x).exists())
            self._workflows[file] = self._take(PurePosixPath(name), file)
        return self._workflows[file]

    def _take(self, place: PurePosixPath, file: Path) -> str:
        name = str(place)
        if not (is_member_name(name) and is_plainly_inside(name)):
            raise OpError(f'"{name}" cannot be a name in a bundle; rename {file}')
        if self._folded.setdefault(name.casefold(), name) != name:
            other = self._folded[name.casefold()]
            raise OpError(f'"{name}" and "{other}" would be one file on Windows and macOS; rename one')
        self.files.setdefault(name, require_file(file))
        return name


def _numbers() -> Iterable[str]:
    """What makes a name differ from one that is taken."""
    return itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
