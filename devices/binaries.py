"""Keep built programs on disk for a driver that keeps none, with checksums: a damaged one can crash the driver."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from clflow.devices.driver import CACHE
from clflow.devices.replacing import replace_file

_MOST_BYTES = 512 << 20
_DIGEST_BYTES = 32


class Binaries:
    """A `key` is all that a binary follows from. Runs may share the folder, since no file is changed in place."""

    def __init__(self, cache: Path = CACHE, most_bytes: int = _MOST_BYTES):
        self._folder = cache / "binaries"
        self._most_bytes = most_bytes

    def find(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        binary = content[_DIGEST_BYTES:]
        if content[:_DIGEST_BYTES] != _checksum(path, binary):
            return None
        with suppress(OSError):
            os.utime(path)
        return binary

    def keep(self, key: str, binary: bytes) -> None:
        path = self._path(key)
        with suppress(OSError):
            replace_file(path, _checksum(path, binary) + binary)
            self._trim()

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _trim(self) -> None:
        """Delete those that were used longest ago, down to the limit."""
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):  # another run has deleted it
                files.append((path.stat(), path))
        excess = sum(found.st_size for found, _ in files) - self._most_bytes
        for found, path in sorted(files, key=lambda each: each[0].st_mtime):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= found.st_size


def _checksum(path: Path, binary: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + binary).digest()
