"""Find the files that a path to read names: a file, a folder, a glob, or a file on the Hugging Face hub."""

import glob
import importlib
import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from clflow.ops.errors import OpError, suggest
from clflow.ops.ports import Item, Loaded

HUB = "hf://"
OWN_FILES = ".clflow-"  # how drafts and journals start

Reader = tuple[int | None, Callable[[], Loaded]]  # an item's place in its file, if that holds several


def extra(module: str, name: str) -> Any:
    """A module of the optional dependencies called `name`."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise OpError(f'this needs {module.partition(".")[0]}; install clflow with its "{name}" extra') from None


def locate(text: str, folder: Path) -> Path:
    """The absolute path of `text`, which is relative to `folder`."""
    if not text.strip() or "\0" in text:
        raise OpError(f"{text!r} is not a path")
    if not text.startswith(HUB):
        return (folder / (Path.home() / text[2:] if text.startswith("~/") else text)).absolute()
    pieces = text.removeprefix(HUB).split("/", 2)
    if len(pieces) < 3:
        raise OpError(f'"{text}" should read {HUB}OWNER/REPO/PATH')
    hub = extra("huggingface_hub", "models")
    try:
        return Path(hub.hf_hub_download("/".join(pieces[:2]), pieces[2]))
    except Exception as error:  # its own errors share no base with those of its HTTP client
        raise OpError(f"cannot fetch {text}: {str(error).strip().splitlines()[-1]}") from error


def require_file(path: Path) -> Path:
    if path.is_dir():
        raise OpError(f"{path} is a folder, not a file")
    if not path.is_file():
        neighbours = itertools.islice(path.parent.iterdir(), 1000) if path.parent.is_dir() else ()
        hint = suggest(path.name, [each.name for each in neighbours])
        raise OpError(f"{path} does not exist{hint if 'did you mean' in hint else ''}")
    return path


def stamp(path: Path) -> str:
    """Text that changes when the file does, and is empty if there is none."""
    with suppress(OSError):
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return ""


def refuse(message: str) -> Loaded:
    """The reader of an item that is known to be bad."""
    raise OpError(message)


def source_items(
    path: Path, recursive: bool, takes: Callable[[Path], bool], what: str, readers: Callable[[Path], Sequence[Reader]]
) -> tuple[list[Item], int]:
    """The items of a file, folder or glob, and how many other files are there.

    Of a folder's files, those are read that the source `takes`. `readers` has one for each item of a file.
    """
    root, files = (path.parent, [path]) if path.is_file() else _files_under(path, recursive)
    chosen = [x for x in files if x == path or (not x.name.startswith(".") and takes(x))]
    items = []
    for file in chosen:
        try:
            name, parts = file.relative_to(root), readers(file)
        except OpError as error:
            if file == path:
                raise
            name, parts = file.relative_to(root), [(None, partial(refuse, str(error)))]
        for page, read in parts:
            items.append(Item(str(name) if page is None else f"{name}#{page + 1}", file, read, name.parent, page))
    if not items:
        raise OpError(f"there are no {what} in {path}", "path")
    return items, sum(not file.name.startswith(OWN_FILES) for file in files) - len(chosen)


def _files_under(path: Path, recursive: bool) -> tuple[Path, list[Path]]:
    """The files of a folder or glob in natural order, and the folder that they are named from."""
    if path.is_dir():
        root, found = path, path.rglob("*") if recursive else path.iterdir()
    else:
        # What exists is a name, brackets or not. Only the rest can be a pattern.
        root = next(parent for parent in path.parents if parent.is_dir())
        if not glob.has_magic(str(path.relative_to(root))):
            require_file(path)
        found = root.glob(str(path.relative_to(root)))
    return root, sorted((each for each in found if not each.is_dir()), key=_natural)


def _natural(path: Path) -> tuple[list[str | int], Path]:
    pieces = re.split("([0-9]+)", str(path).casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path
