"""Find the files that a path to read names: a file, a folder, a glob, or a file on the Hugging Face hub."""

import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path, PurePath, PureWindowsPath

from clflow.ops.declare.ports import Item, Loaded
from clflow.ops.errors import OpError, describe, suggest
from clflow.ops.io import hub
from clflow.ops.io.extras import extra as extra

OWN_FILES = ".clflow-"  # how drafts and journals start
BUNDLE_SUFFIX = ".clflow"

Reader = tuple[int | None, Callable[[], Loaded]]  # an item's place in its file, if that holds several

bundles: dict[Path, Path] = {}  # the folder of each one that is open, with its file

_ADDRESS = re.compile(r"camera:[0-9]{1,4}$|(rtsps?|rtmps?|srt|udp|https?)://", re.IGNORECASE)
_only: ContextVar[Sequence[Path] | None] = ContextVar("only", default=None)


def is_address(text: str) -> bool:
    return bool(_ADDRESS.match(text))


def locate(text: str, folder: Path) -> Path:
    """The absolute path of `text`, which is relative to `folder`."""
    if not text.strip() or "\0" in text:
        raise OpError(f"{text!r} is not a path")
    if is_address(text):
        raise OpError("this is the address of a camera or a stream, which only io.ReadVideo opens")
    if bundle_folder(folder):
        require_inside_bundle(text)
    if text.startswith(hub.SCHEME):
        return hub.fetch(text)
    return (folder / (Path.home() / text[2:] if text.startswith(("~/", f"~{os.sep}")) else text)).absolute()


def bundle_folder(path: Path) -> Path | None:
    """That of the open bundle which holds the path, if one does."""
    return next(filter(path.is_relative_to, list(bundles)), None)


def as_known_to_user(text: str) -> str:
    """With a bundle's own name wherever the text has the folder that it is unpacked in."""
    for folder, file in list(bundles.items()):
        text = text.replace(str(folder), str(file))
    return text


def is_plainly_inside(text: str) -> bool:
    """Whether it leads only downwards from a folder, on any system, even as a glob."""
    windows = PureWindowsPath(text)
    if windows.anchor or ".." in windows.parts or text.startswith(("~/", "~\\", hub.SCHEME)):
        return False
    return stays_inside(Path("folder"), text)


def require_inside_bundle(text: str) -> None:
    if not is_plainly_inside(text):
        raise OpError(f'the path "{text}" leaves the bundle, which may read only what it holds or is given')


def real(path: Path) -> Path:
    """With its links followed. Unlike `resolve`, it does not raise at a loop of them."""
    return Path(os.path.realpath(path))


def nearest(path: Path, exists: Callable[[Path], bool] = Path.exists) -> Path:
    """The path if it `exists`, or else the first folder above it that does. On Windows there may be none."""
    absolute = path.absolute()
    found = next(filter(exists, (path, *absolute.parents)), None)
    if found is None:
        raise OpError(f"the drive or share {absolute.anchor} is not connected")
    return found


def stays_inside(folder: PurePath, name: str) -> bool:
    """Whether `name` is in or below `folder`, by its text. On Windows, a drive or a first backslash leaves it too."""
    path = folder / name
    if not path.is_relative_to(folder):
        return False
    depths = itertools.accumulate(-1 if part == ".." else 1 for part in path.relative_to(folder).parts)
    return min(depths, default=0) >= 0


def require_file(path: Path) -> Path:
    if not path.is_file():
        if path.is_dir():
            raise OpError(f"{path} is a folder, not a file")
        neighbours = itertools.islice(path.parent.iterdir(), 1000) if path.parent.is_dir() else ()
        hint = suggest(path.name, [each.name for each in neighbours])
        raise OpError(f"{path} does not exist{hint if 'did you mean' in hint else ''}")
    return path


def stamp(path: Path) -> str:
    """Text that changes when the file does, and is empty if there is none. A bundle's files never change."""
    with suppress(OSError):
        status = path.stat()
        if bundles and bundle_folder(path):
            return f"{status.st_size} bundled"
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return ""


def refuse(message: str) -> Loaded:
    """The reader of an item that is known to be bad."""
    raise OpError(message)


def is_refusal(item: Item) -> bool:
    return isinstance(item.read, partial) and item.read.func is refuse


@contextmanager
def only(files: Sequence[Path]) -> Iterator[None]:
    """In the block, a source has just these of its folder's files, and may have none."""
    token = _only.set(files)
    try:
        yield
    finally:
        _only.reset(token)


def source_items(
    path: Path, recursive: bool, takes: Callable[[Path], bool], what: str, readers: Callable[[Path], Sequence[Reader]]
) -> tuple[list[Item], int]:
    """The items of a file, folder or glob, and how many other files are there.

    Of a folder's files, those are read that the source `takes`. `readers` has one for each item of a file.
    """
    files = _only.get()
    if files is None:
        root, files = (path.parent, [path]) if path.is_file() else files_under(path, recursive)
    else:
        root = Path(os.path.commonpath([_root_of(path), *(file.parent for file in files)]))
    chosen = [file for file in files if file == path or _is_source(file, takes)]
    items = []
    folders: dict[tuple[str, ...], Path] = {}  # making a Path takes as long as looking into the file
    for file in chosen:
        inside = file.parts[len(root.parts) :]
        name = "/".join(inside)  # on Windows too, since tables hold it
        folder = folders.get(inside[:-1]) or folders.setdefault(inside[:-1], Path(*inside[:-1]))
        try:
            parts = readers(file)
        except Exception as error:  # foreseen or not, one file's trouble fails one item
            if file == path and isinstance(error, OpError):
                raise
            parts = [(None, partial(refuse, describe(error)))]
        for page, read in parts:
            items.append(Item(name if page is None else f"{name}#{page + 1}", file, read, folder, page))
    if not items and _only.get() is None:
        raise OpError(f"there are no {what} in {path}", "path")
    return items, sum(not file.name.startswith(OWN_FILES) for file in files) - len(chosen)


def _is_source(file: Path, takes: Callable[[Path], bool]) -> bool:
    """Reading a pipe would never end. A link to nothing is taken by its ending, and then fails."""
    is_special = not os.path.isfile(file) and os.path.exists(file)  # noqa: PTH110, PTH113  (these never raise)
    return not file.name.startswith(".") and not is_special and takes(file)


def files_under(path: Path, recursive: bool) -> tuple[Path, list[Path]]:
    """The files of a folder or glob in natural order, and the folder that they are named from."""
    root = _root_of(path)
    if root == path:
        found = path.rglob("*") if recursive else path.iterdir()
    else:
        if not glob.has_magic(str(path.relative_to(root))):
            require_file(path)
        found = root.glob(str(path.relative_to(root)))
    files = [each for each in found if not os.path.isdir(each)]  # noqa: PTH112
    if files and ".." in path.relative_to(root).parts:  # results are named after these, so none may lead upwards
        files = list({real(file.parent) / file.name for file in files})
        root = Path(os.path.commonpath([file.parent for file in files]))
    return root, sorted(files, key=_natural)


def _root_of(path: Path) -> Path:
    """What exists is a name, brackets or not. Only the rest can be a pattern."""
    return nearest(path, Path.is_dir)


def _natural(path: Path) -> tuple[list[str | int], Path]:
    pieces = re.split("([0-9]+)", path.as_posix().casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path
