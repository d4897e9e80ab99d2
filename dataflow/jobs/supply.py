"""Take what a caller gives a read node in place of a path: an array, a file's bytes, or an iterable of those."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, sep
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.errors import Problems
from clflow.dataflow.workflow.graph import Graph, Node, Reference, references
from clflow.dataflow.workflow.inputs import Typed, locate
from clflow.ops.declare.literals import usable
from clflow.ops.declare.ports import Item, ItemSource, Loaded
from clflow.ops.errors import OpError, describe
from clflow.ops.io import arrays
from clflow.ops.io.endings import ending_of
from clflow.ops.io.file_names import usable_name
from clflow.ops.io.paths import is_address
from clflow.ops.io.tensors import Arrays

_BYTES = (bytes, bytearray, memoryview)
_NOWHERE = Path("(memory)")  # the folder of the file that an array stands for


@dataclass(frozen=True)
class Held:
    """A file to read, or `arrays` that stand for one. Either is ours, so the caller may change what it gave."""

    file: Path
    arrays: Arrays | None = None


def input_of(node: Node) -> str | None:
    """The input that is a read node's path."""
    path = node.ports.get("path")
    return path.name if isinstance(path, Reference) and node.op.role == "source" else None


def is_iterable(value: object) -> bool:
    """Whether it is several things to read, rather than one."""
    return isinstance(value, Iterable) and not (_is_array(value) or _is_content(value))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") or isinstance(value, Mapping)


def _is_content(value: object) -> bool:
    return isinstance(value, _BYTES) or hasattr(value, "read")


class Supply:
    """What one run was `given` in memory, by input. In `inputs`, a stand-in for a path has the place of each.

    Bytes are put in a temporary file, so that the one reader of each format gives them a file's results and errors.
    An input's `numbers` name the things given to it.
    """

    def __init__(self, graph: Graph, inputs: Mapping[str, Any], numbers: Mapping[str, Iterator[int]]):
        self._graph = graph
        self._numbers = numbers
        self._folder: Path | None = None
        self._remove_folder: Callable[[], object] | None = None
        read = {input_of(node) for node in graph.with_role("source")}
        self.given = {
            name: value
            for name, value in inputs.items()
            if name in read and graph.inputs[name].type == "path"
            if not isinstance(value, str | int | PathLike | None)
        }
        self.inputs = {**inputs, **{name: name for name in self.given}}
        if self.given:
            self._refuse_other_uses()

    def _refuse_other_uses(self) -> None:
        graph = self._graph
        problems = Problems()
        for name in self.given:
            users = [node.name for node in graph.nodes if node.needs.count(name) > (input_of(node) == name)]
            users += ["an output" for each in references(dict(graph.outputs)) if each.name == name]
            with problems.at(graph.file, graph.inputs[name].line, name):
                if users:
                    raise OpError(f"this must be one path, since {users[0]} uses it too, and is no read node")
        problems.refuse()

    def hold(self, value: Any, reader: Node, settings: Mapping[str, Any], file: Path | None = None) -> Held:
        """One thing given to the input of `reader`. Arrays may be told the `file` that they stand for."""
        if isinstance(value, str | PathLike):
            if is_address(path := Typed.here(value)):
                raise OpError("the address of a camera or a stream must be given alone, not in an iterable")
            return Held(locate(path, self._graph.file))
        if _is_content(value):
            return Held(self._stored(value, reader, settings))
        if not _is_array(value):
            raise OpError(f"expected a path, an array or a file's bytes, not {type(value).__name__}")
        own = {name: _copy(each) for name, each in value.items()} if isinstance(value, Mapping) else _copy(value)
        return Held(file or _NOWHERE / (self._new_stem(reader) + arrays.ending_for(own, reader.op.name)), own)

    def open(self, held: Held, node: Node, settings: Mapping[str, Any]) -> ItemSource:
        """Never an invariant source: each thing that is given would get plans of its own."""
        if held.arrays is not None:
            stem = held.file.stem
            items = [
                Item(stem if page is None else f"{stem}#{page + 1}", held.file, read, page=page)
                for page, read in arrays.readers_of(held.arrays, node.op.name, settings)
            ]
            return ItemSource(items, ordered=bool(settings.get("seconds")))
        with _hiding(self._folder):
            source: ItemSource = node.op.call({**settings, "path": held.file}, (), None)
        items = [replace(item, read=partial(_read_hiding, self._folder, item.read)) for item in source.items]
        return replace(source, items=items, invariant=False)

    def release(self, held: Held) -> None:
        if held.file.parent == self._folder:
            with suppress(OSError):  # on Windows, a video that is being written may still take its sound from it
                held.file.unlink()

    def close(self) -> None:
        if self._remove_folder:
            self._remove_folder()

    def _new_stem(self, reader: Node) -> str:
        name = str(input_of(reader))
        return f"{usable_name(name)}-{next(self._numbers[name])}"

    def _stored(self, content: Any, reader: Node, settings: Mapping[str, Any]) -> Path:
        """An open file's own name has the last word on its ending."""
        data = bytes(content) if isinstance(content, _BYTES) else content.read()
        if not isinstance(data, bytes):
            raise OpError(f"expected a file that is open in binary mode, not {type(content).__name__}")
        stated = re.search(r"\.\w{1,12}$", str(getattr(content, "name", "")))
        name = self._new_stem(reader) + (stated[0] if stated else ending_of(data, reader.op.name, settings))
        try:
            if self._folder is None:
                self._folder = Path(tempfile.mkdtemp(prefix="clflow-")).resolve()
                self._remove_folder = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            (self._folder / name).write_bytes(data)
        except OSError as error:
            if self._folder:
                self.release(Held(self._folder / name))
            raise OpError(f"bytes need room in the temporary folder, which TMPDIR names: {error.strerror}") from None
        return self._folder / name


def _copy(values: Any) -> NDArray[Any]:
    try:
        return np.array(usable(values))
    except (TypeError, ValueError, RuntimeError) as error:  # the last is torch's
        raise OpError(str(error)) from error


@contextmanager
def _hiding(folder: Path | None) -> Iterator[None]:
    """The caller has never heard of the temporary folder."""
    try:
        yield
    except Exception as error:
        if folder is None or str(folder) not in describe(error):
            raise
        raise OpError(describe(error).replace(f"{folder}{sep}", "").replace(str(folder), "")) from None


def _read_hiding(folder: Path | None, read: Callable[[], Loaded]) -> Loaded:
    with _hiding(folder):
        return read()
