"""Keep PoCL from loading a damaged file of its kernel cache, which aborts the process.

PoCL names a program's folder by a hash of its text. So each program carries a random word, and a record says which
folders that led to and what they held. If one has changed, or the record is lost, a new word leads to a new folder.
Nothing is deleted, since another process may be using it.
"""

import atexit
import hashlib
import json
import re
import secrets
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clflow.devices.driver import CACHE, POCL_CACHE
from clflow.devices.replacing import replace_file

_CLOCK_SLACK = 0.05  # seconds; files are stamped by a coarser clock
_HEADER_BYTES = 128
_FOLDER = re.compile(rb"[A-P]{2}/[A-P]{37}")


@contextmanager
def building(text: str, device: str) -> Iterator[str]:
    """The text to build in the block."""
    with _watched(text, device) as word:
        yield f"{text}\nconstant int clflow_{word} = 0;\n"


@contextmanager
def loading(binary: bytes, device: str) -> Iterator[bytes]:
    """The binary to load in the block. Its header names the folder that PoCL unpacks it in, and then believes."""
    digest = hashlib.sha256(binary).hexdigest()
    with _watched(digest, device) as word:
        letters = bytes(ord("A") + byte % 16 for byte in hashlib.sha512(f"{digest}{word}".encode()).digest())
        header = _FOLDER.sub(letters[:2] + b"/" + letters[2:39], binary[:_HEADER_BYTES], count=1)
        yield header + binary[_HEADER_BYTES:]


@contextmanager
def _watched(program: str, device: str) -> Iterator[str]:
    """The program's word. The folders that change in the block are taken for its own."""
    record = CACHE / "programs" / hashlib.sha256(repr((program, device, POCL_CACHE)).encode()).hexdigest()[:32]
    word, folders, sums = _sound(record) or (secrets.token_hex(8), [], None)
    start = time.time() - _CLOCK_SLACK
    yield word
    with suppress(OSError):
        folders = folders or [str(x) for group in _changed(POCL_CACHE, start) for x in _changed(group, start)]
    # A kernel is linked only at its first launch.
    atexit.register(_update, record, word, folders, _update(record, word, folders, sums))


def _update(record: Path, word: str, folders: list[str], sums: dict[str, int] | None) -> dict[str, int] | None:
    with suppress(OSError):
        if (found := (sums or {}) | _sums(folders, sums or {})) != sums:
            replace_file(record, json.dumps([word, folders, found]).encode())
        return found
    return None


def _sound(record: Path) -> tuple[str, list[str], dict[str, int]] | None:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        word, folders, sums = json.loads(record.read_bytes())
        found = _sums(folders, {})
        if word.isalnum() and found.items() >= sums.items() and all(map(_is_whole, found.keys() - sums.keys())):
            return word, folders, sums
    return None


def _changed(folder: Path, since: float) -> list[Path]:
    return [x for x in folder.glob("[A-Z]*") if x.is_dir() and x.stat().st_mtime >= since]


def _sums(folders: Iterable[str], known: dict[str, int]) -> dict[str, int]:
    files = (str(x) for folder in folders for name in ("program.bc", "*/*/*.so") for x in Path(folder).glob(name))
    return {file: known.get(file) or zlib.crc32(Path(file).read_bytes()) for file in files}


def _is_whole(file: str) -> bool:
    """For a kernel that a killed process left unrecorded. Its table of sections comes last."""
    data = Path(file).read_bytes()
    if len(data) < 64 or not data.startswith(b"\x7fELF"):
        return False
    start, size, count = struct.unpack_from("=Q10xHH", data, 0x28)
    return bool(start + size * count == len(data))
