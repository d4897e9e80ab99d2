"""Where results go: fill in path templates, keep results apart, and write each file whole or not at all."""

import os
import re
import secrets
import string
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.runtime.items import Label
from clflow.dataflow.workflow.inputs import Typed
from clflow.ops.errors import OpError, describe_shape, suggest
from clflow.ops.ports import Loaded

Save = Callable[[Loaded, Path], None]

_FIELDS = ("stem", "name", "index")


def placeholders(template: str) -> set[str]:
    """Check a path template, and return the fields in it."""
    try:
        fields = {(name, spec or "") for _, name, spec, _ in string.Formatter().parse(template) if name is not None}
    except ValueError as error:
        raise OpError(f'"{template}" has a stray brace; write {{{{ or }}}} for a real one') from error
    for name, spec in fields:
        if name not in _FIELDS:
            raise OpError(f'"{{{name}}}" is not a placeholder{suggest(name, _FIELDS)}')
        if spec and not (name == "index" and re.fullmatch("0?[0-9]d?", spec)):
            raise OpError(f'"{{{name}:{spec}}}" is not allowed; only a width is, as in {{index:04}}')
    if "\0" in template or not Path(template).name:
        raise OpError(f"{template!r} is not a file name")
    _require_inside(Path(template), template)
    return {name for name, _ in fields}


def _require_inside(path: Path, template: str) -> None:
    """Only whoever runs the workflow may send a result outside the output folder."""
    leaves = path.is_absolute() or Path(os.path.normpath(path)).parts[:1] == ("..",)
    if leaves and not isinstance(template, Typed):
        raise OpError(f'"{path}" leaves the output folder; choose the folder with --out')


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill a neighbouring file, which then takes the path's place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        write(draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


class Destinations:
    """The paths that one run has taken."""

    def __init__(self, folder: Path, sources: Collection[Path]):
        self._folder, self._sources = folder, sources
        self._taken: dict[Path, str] = {}

    def path(self, template: str, label: Label) -> Path:
        filled = Path(template.format(stem=label.stem, name=label.file_name, index=label.index))
        below = label.folder if placeholders(template) else Path()
        _require_inside(filled, template)  # a file can be named so that its stem is ".."
        return self._folder / filled.parent / below / filled.name

    def claim(self, path: Path, owner: str) -> None:
        real = path.resolve()
        if real in self._sources:
            raise OpError(f"{path} is one of the files being read; choose another --out or path")
        if self._taken.setdefault(real, owner) != owner:
            raise OpError(f"{path} is already the result of {self._taken[real]}")


class Collector:
    """Joins the tensors of many items along their first axis, on disk, and saves them as one."""

    def __init__(self, path: Path, save: Save):
        self.path, self._save = path, save
        path.parent.mkdir(parents=True, exist_ok=True)
        self._rows = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115  (closed by finish)
        self._empty: NDArray[Any] | None = None
        self._count = 0

    def add(self, array: NDArray[Any]) -> None:
        array = np.atleast_1d(array)
        if array.dtype.hasobject:
            raise OpError(f"text cannot be joined in {self.path.name}; put {{stem}} in the path for a file per item")
        if self._empty is None:
            self._empty = np.empty((0, *array.shape[1:]), array.dtype)
        if (array.dtype, array.shape[1:]) != (self._empty.dtype, self._empty.shape[1:]):
            earlier = f"{self._empty.dtype} {describe_shape(['...', *self._empty.shape[1:]])}"
            raise OpError(
                f"{array.dtype} {describe_shape(array.shape)} cannot join {earlier} in {self.path.name}; "
                "put {stem} in the path for a file per item"
            )
        self._rows.write(array.tobytes())
        self._count += len(array)

    def finish(self) -> None:
        assert self._empty is not None
        with self._rows:
            self._rows.flush()
            shape, dtype = (self._count, *self._empty.shape[1:]), self._empty.dtype
            rows = np.memmap(self._rows, dtype, "r", shape=shape) if self._rows.tell() else np.empty(shape, dtype)
            write_whole(self.path, lambda draft: self._save(Loaded(rows), draft))
