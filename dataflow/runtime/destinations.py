"""Write the items' pieces: keep results apart, and let each file appear whole or not at all."""

import os
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from clflow.dataflow.errors import Problem, WorkflowError, failing_at
from clflow.dataflow.runtime.stages import Outcome, Piece
from clflow.dataflow.workflow.graph import Node
from clflow.ops.errors import OpError
from clflow.ops.io.paths import OWN_FILES
from clflow.ops.ports import Collector


def draft_pattern(tag: str) -> str:
    return f"{OWN_FILES}{tag}-*.part"


def require_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise WorkflowError([Problem(f"the output folder {folder} cannot be made: a file is in its way")])
    if not os.access(nearest, os.W_OK):
        raise WorkflowError([Problem(f"{nearest} is read-only; choose another output folder with --out")])


def _draft_of(path: Path, tag: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(draft_pattern(tag).replace("*", secrets.token_hex(6)))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error names the file that the user knows, not its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_whole(path: Path, write: Callable[[Path], object], tag: str = "") -> None:
    """Have `write` fill a neighbouring file, which then takes the path's place."""
    with _naming(path):
        draft = _draft_of(path, tag)
        try:
            write(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@dataclass
class _Collecting:
    path: Path
    draft: Path
    collector: Collector
    pieces: int = 0


class Destinations:
    """The paths that one run has taken, and the files that it is still adding to. Its drafts are named by `tag`.

    `on_collected` hears of each such file once it is in place.
    """

    def __init__(
        self,
        folder: Path,
        sources: Collection[Path],
        workflow: Path,
        sinks: Mapping[str, Node],
        tag: str,
        on_collected: Callable[[Path], None],
    ):
        self._folder, self._sources, self._workflow, self._sinks, self._tag = folder, sources, workflow, sinks, tag
        self._on_collected = on_collected
        self._taken: dict[str, str] = {}
        self._open: dict[str, _Collecting] = {}

    def deliver(self, outcome: Outcome) -> list[Path]:
        """Returns the files that are the item's alone. A piece with no content is in place already."""
        for piece in outcome.pieces:
            with self._blaming(piece.node):
                self._claim(piece, piece.node if piece.collected else f"{piece.node} for {outcome.label.name}")
                if (
                    piece.collected
                    and (adding := self._open.get(piece.node))
                    and adding.path == self._folder / piece.path
                ):
                    adding.collector.check(piece.content) if piece.content is not None else None
        # What is collected goes last, so that a table has no row for an item whose picture could not be written.
        for piece in sorted((x for x in outcome.pieces if x.content is not None), key=lambda x: x.collected):
            with self._blaming(piece.node):
                self._collect(piece) if piece.collected else self._write(piece)
        return [self._folder / piece.path for piece in outcome.pieces if not piece.collected]

    def finish(self) -> None:
        with ExitStack() as stack:  # so that one's failure loses no other
            for node in reversed(list(self._open)):
                stack.callback(self._finish, node)

    def _blaming(self, node: str) -> AbstractContextManager[None]:
        return failing_at(self._workflow, self._sinks[node].line if node in self._sinks else None, node)

    def _claim(self, piece: Piece, owner: str) -> None:
        path = self._folder / piece.path
        real = path.resolve()
        if real in self._sources:
            raise OpError(f"{path} is one of the files being read; choose another --out or path")
        if self._taken.setdefault(str(real), owner) != owner:
            raise OpError(f"{path} is already the result of {self._taken[str(real)]}")

    def _write(self, piece: Piece) -> None:
        write_whole(self._folder / piece.path, lambda draft: draft.write_bytes(piece.content), self._tag)

    def _collect(self, piece: Piece) -> None:
        path, kind = self._folder / piece.path, self._sinks[piece.node].op.collector
        assert kind is not None
        if piece.node in self._open and self._open[piece.node].path != path:
            self._finish(piece.node)
        with _naming(path):
            if piece.node not in self._open:
                draft = _draft_of(path, self._tag)
                self._open[piece.node] = _Collecting(path, draft, kind(draft, path.suffix.lower()))
            self._open[piece.node].collector.add(piece.content)
        self._open[piece.node].pieces += 1

    def _finish(self, node: str) -> None:
        done = self._open.pop(node)
        self._taken[str(done.path.resolve())] = f"{node} for other items"
        try:
            with self._blaming(node), _naming(done.path):
                done.collector.finish()
                if done.pieces:
                    done.draft.replace(done.path)
                    self._on_collected(done.path)
        finally:
            done.draft.unlink(missing_ok=True)
