"""Write the items' pieces: keep results apart and inside the output folder, and publish only what was written whole."""

import errno
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from clflow.dataflow.drafts import InUseError, displacing, draft_of, flush_to_disk, free_name, naming, write_whole
from clflow.dataflow.errors import Problem, RunError, WorkflowError, WriteError, failing_at
from clflow.dataflow.jobs.items import Items
from clflow.dataflow.jobs.stages import Outcome, Piece
from clflow.dataflow.workflow.graph import Node
from clflow.ops.declare.ports import Collector
from clflow.ops.errors import OpError
from clflow.ops.io.file_names import FileSet, require_allowed
from clflow.ops.io.paths import nearest, real

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_MAKING_WAY = threading.RLock()  # so that no other thread's result takes a place between its clearing and its filling


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C in the block takes effect after it. Only the main thread gets one."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


def require_writable(folder: Path) -> None:
    try:
        require_allowed(folder)
        existing = nearest(folder)
    except OpError as error:
        raise WorkflowError([Problem(f"the output folder {folder} cannot be made: {error}")]) from None
    if not existing.is_dir():
        raise WorkflowError([Problem(f"the output folder {folder} cannot be made: a file is in its way")])
    if not os.access(existing, os.W_OK):
        raise WorkflowError([Problem(f"{existing} is read-only; choose another output folder with --out")])


@dataclass(frozen=True)
class _Collecting:
    path: Path
    draft: Path
    collector: Collector

    def publish(self, making_way: AbstractContextManager[None]) -> None:
        """It may hold hours of work, so if its place is in use, it is kept beside that."""
        self.collector.finish()
        flush_to_disk(self.draft)
        if self.draft == self.path:
            return
        try:
            with making_way, displacing(self.path):
                self.draft.replace(self.path)
        except InUseError as error:
            kept = self.draft.rename(free_name(self.path))
            raise InUseError(error.errno, f"{error.strerror}; the new one is {kept}", error.filename) from error

    def discard(self) -> None:
        self.collector.discard()
        if self.draft != self.path:
            self.draft.unlink(missing_ok=True)


class Destinations:
    """The paths that one run has taken, and the files that it is still adding to. Its drafts are named by `tag`.

    `on_collected` hears of each such file once it is in place. In a live run, those that can grow have no draft.
    """

    def __init__(
        self,
        folder: Path,
        items: Items,
        workflow: Path,
        sinks: Mapping[str, Node],
        tag: str,
        on_collected: Callable[[Path], None],
    ):
        self._folder = folder
        self._real_folder = real(folder)
        self._items = items
        self._sources = FileSet()  # besides the items' files
        self._workflow = workflow
        self._sinks = sinks
        self._tag = tag
        self._on_collected = on_collected
        self._has_made_way = False
        self._noted: set[Path] = set()
        self._taken = FileSet()
        self._owners: dict[Path, str] = {}  # of those
        self._open: dict[str, _Collecting] = {}
        self._abandoned: dict[Path, str] = {}  # with the reason

    def deliver(self, outcome: Outcome) -> list[Path]:
        """Returns the files that are the item's alone. A piece with no content is in place already.

        A RunError fails the item, and a WriteError ends the run.
        """
        self._sources.update(map(real, outcome.stamps.keys() - self._noted))
        self._noted.update(outcome.stamps)
        # Such a run has no end, and `_making_way` keeps one result from replacing another.
        if self._items.is_live and not self._items.is_repeatable:
            self._taken = FileSet()
            self._owners.clear()
        for piece in outcome.pieces:
            with self._blaming(piece.node):
                self._claim(piece, piece.node if piece.collected else f"{piece.node} for {outcome.label.name}")
                if piece.collected and piece.content is not None:
                    self._require_fit(piece)
        # What is collected goes last, so that a table has no row for an item whose picture could not be written.
        for piece in outcome.pieces:
            if not piece.collected and piece.content is not None:
                self._write(piece)
        # Of those, a video goes first, since an encoder may still refuse its frame.
        collected = [piece for piece in outcome.pieces if piece.collected and piece.content is not None]
        with _uninterrupted() if collected else nullcontext():  # or one table would have a row that another lacks
            for piece in sorted(collected, key=lambda piece: isinstance(piece.content, bytes)):
                self._collect(piece)
        return [self._folder / piece.path for piece in outcome.pieces if not piece.collected]

    def finish(self, may_replace: Callable[[str, Path], bool]) -> None:
        """Publish what was collected, but over an earlier file only where a node's result `may_replace` it."""
        with ExitStack() as stack:  # so that one's failure loses no other
            for node, collecting in reversed(list(self._open.items())):
                if (
                    collecting.draft == collecting.path
                    or not self._items.is_repeatable
                    or not collecting.path.exists()
                    or may_replace(node, collecting.path)
                ):
                    stack.callback(self._publish, node)
                else:
                    self._open.pop(node).discard()
                    warnings.warn(f"the run ended early, so {collecting.path} stays as it was", stacklevel=1)

    def discard(self) -> None:
        """Leave the files that were being added to as they were before the run."""
        while self._open:
            self._open.popitem()[1].discard()

    @contextmanager
    def _blaming(self, node: str, *, fatal: type[OSError] | tuple[()] = ()) -> Iterator[None]:
        """A full disk ends the run, and so does an error of the `fatal` kind."""
        try:
            with failing_at(self._workflow, self._sinks[node].line if node in self._sinks else None, node):
                yield
        except RunError as error:
            cause = error.__cause__
            if isinstance(cause, OSError) and (isinstance(cause, fatal) or cause.errno in _DISK_FULL):
                raise WriteError(*error.args) from cause
            raise

    def _claim(self, piece: Piece, owner: str) -> None:
        """Every result passes here, with its links and its `..` resolved as the file system will."""
        require_allowed(piece.path)
        path = self._folder / piece.path
        # A link in the result's own place is replaced, not followed.
        if piece.confined and not real(path.parent).is_relative_to(self._real_folder):
            raise OpError(f'"{piece.path}" leaves the output folder; choose the folder with --out')
        target = real(path)
        if target in self._sources or target in self._items.files:
            raise OpError(f"{path} is one of the files being read; choose another --out or path")
        taken = self._taken.find(target) or target
        self._taken.add(taken)
        if self._owners.setdefault(taken, owner) != owner:
            why = "" if str(taken) == str(target) else f", since this folder does not tell it from {taken.name}"
            raise OpError(f"{path} is already the result of {self._owners[taken]}{why}")
        if self._items.is_live and self._items.is_repeatable:
            self._items.results.add(target)

    def _require_fit(self, piece: Piece) -> None:
        path = self._folder / piece.path
        if path in self._abandoned:
            raise OpError(f"{path} is not written, since an earlier item failed in it: {self._abandoned[path]}")
        if piece.node in self._open and self._open[piece.node].path == path:
            self._open[piece.node].collector.check(piece.content)

    @contextmanager
    def _making_way(self, path: Path) -> Iterator[None]:
        """What a stream or an array gave cannot be made again, so an earlier result is kept under another name."""
        if self._items.is_repeatable:
            yield
            return
        with _MAKING_WAY:
            if path.is_file():
                with displacing(path):
                    aside = path.rename(free_name(path))
                if not self._has_made_way:
                    warnings.warn(f"earlier results are kept under new names, such as {aside}", stacklevel=1)
                self._has_made_way = True
            yield

    def _write(self, piece: Piece) -> None:
        with self._blaming(piece.node), self._making_way(self._folder / piece.path):
            write_whole(self._folder / piece.path, lambda draft: draft.write_bytes(piece.content), self._tag)

    def _collect(self, piece: Piece) -> None:
        path = self._folder / piece.path
        node = piece.node
        if node in self._open and self._open[node].path != path:
            self._publish(node)
        is_first = node not in self._open
        if is_first:
            kind = self._sinks[node].op.collector
            assert kind is not None
            with self._blaming(node, fatal=InUseError), naming(path):  # or a live run would fail item after item
                draft = draft_of(path, self._tag)
                if grows := self._items.files_grow and kind.can_grow:
                    with self._making_way(path), displacing(path):
                        path.unlink(missing_ok=True)  # a link is replaced, not followed
                    draft = path
                self._open[node] = _Collecting(path, draft, kind(draft, path.suffix.lower(), live=grows))
        try:
            with self._blaming(node, fatal=OSError), naming(path):
                self._open[node].collector.add(piece.content)
        except Exception as error:  # whatever it was, the draft may now end in half a piece
            self._open.pop(node).discard()
            if not is_first:
                self._abandoned[path] = getattr(error, "message", str(error))
            raise

    def _publish(self, node: str) -> None:
        done = self._open.pop(node)
        target = real(done.path)
        self._owners[self._taken.find(target) or target] = f"{node} for other items"
        try:
            with self._blaming(node, fatal=OSError), naming(done.path):
                done.publish(self._making_way(done.path))
        finally:
            done.discard()
        self._on_collected(done.path)
