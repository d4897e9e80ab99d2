"""Files in the cache that carry a checksum, so that damage is only a miss, and the limit on their total size."""

import hashlib
import mmap
import os
import secrets
import shutil
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.devices.driver import CACHE
from clflow.ops.io.mapping import map_file
from clflow.ops.io.paths import bundle_folder, stamp

FOLDER = CACHE / "plans"
MOST_BYTES = 8 << 30
_LEAST_FREE_BYTES = 1 << 30  # of the disk, which the user's results need more
_DIGEST_BYTES = 32
_PAGE = 4096


def name_for(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def identity_of(path: Path) -> str:
    """That of a bundle's file is the same on every machine, since the folder above is named by its contents."""
    if folder := bundle_folder(path):
        return path.relative_to(folder.parent.parent).as_posix()
    return f"{path} {stamp(path)}"


def _source_files() -> list[Path]:
    packages = [find_spec(f"clflow.{name}") for name in ("dataflow", "devices", "ops")]
    folders = [Path(str(each.origin)).parent for each in packages if each]
    files = [Path(top, name) for each in folders for top, _, names in os.walk(each) for name in names]
    return [file for file in files if file.suffix in (".py", ".cl")]


@cache
def code_identity() -> str:
    """That of our own source, and of the onnx whose definitions it reads. A version does not show an edit."""
    others = [Path(str(each.origin)) for name in ("onnx", "numpy") if (each := find_spec(name))]
    return name_for(sorted(map(identity_of, _source_files() + others)))


@cache
def portable_code_identity() -> str:
    """The same by contents, which takes longer, and holds for another installation."""
    from importlib.metadata import version

    return name_for(sorted(hashlib.sha256(file.read_bytes()).digest() for file in _source_files()), version("onnx"))


def _digest(name: str, data: NDArray[np.uint8]) -> bytes:
    """Weights are checked at every start, so each page of them is first summed, at the speed of memory."""
    paged = data.size // _PAGE * _PAGE if name.endswith(".weights") else 0
    sums = data[:paged].view(np.uint64).reshape(-1, _PAGE // 8).sum(1)
    return hashlib.sha256(b"".join([name.encode(), sums.tobytes(), data[paged:].tobytes()])).digest()


def load(name: str, folder: Path | None = None) -> NDArray[np.uint8] | None:
    """Its bytes, mapped. A file is never changed in place, so they stay as they are."""
    path = (folder or FOLDER) / name
    with suppress(OSError, ValueError):
        whole = np.frombuffer(memoryview(map_file(path, mmap.mmap)).toreadonly(), np.uint8)
        data = whole[:-_DIGEST_BYTES]
        if _digest(name, data) == whole[-_DIGEST_BYTES:].tobytes():
            with suppress(OSError):
                os.utime(path)
            return data
    return None


def save(name: str, content: Any, folder: Path | None = None) -> bool:
    """Whether there was room for it."""
    data = np.frombuffer(content, np.uint8)
    folder = folder or FOLDER
    draft = folder / f"{secrets.token_hex(8)}.part"
    try:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < data.size + _LEAST_FREE_BYTES:
            return False
        with draft.open("wb") as file:
            file.write(data.data)
            file.write(_digest(name, data))
        draft.replace(folder / name)
    except OSError:
        return False
    finally:
        with suppress(OSError):
            draft.unlink(missing_ok=True)
    return True


def trim() -> None:
    """Delete the files that were used longest ago, down to the limit."""
    with suppress(OSError):
        files = [(Path(top, name).stat(), Path(top, name)) for top, _, names in os.walk(FOLDER) for name in names]
        excess = sum(max(_PAGE, found.st_size) for found, _ in files) - MOST_BYTES
        for found, path in sorted(files, key=lambda each: each[0].st_mtime):
            if excess <= 0:
                break
            with suppress(OSError):  # on Windows, another process may be reading it
                path.unlink()
                excess -= max(_PAGE, found.st_size)
                path.parent.rmdir()
