"""Remember which of the programs built so far holds each kernel.

A whole program is cached by its text, so one changed kernel would have all its neighbours compiled again. Loading
the earlier program instead finds them in the cache. One program for each kernel would triple a cold start.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from clflow.devices.driver import CACHE

# Each program takes time to load at every start. Past the first count, all but the second count are built anew as one.
_MOST_PROGRAMS, _KEPT_PROGRAMS = 6, 3
_MOST_HOLDERS = 4  # programs that are remembered for a kernel


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class ProgramIndex:
    """A program's file is named by its hash, and a kernel's lists such names. Damage only makes a miss."""

    def __init__(self, maker: str, cache: Path = CACHE, most_programs: int = _MOST_PROGRAMS):
        self._folder = cache / "kernels" / _digest(maker.encode())
        self._most_programs = most_programs

    def covering(self, kernels: Collection[str]) -> list[str]:
        """The texts of a few programs that hold most of these kernels."""
        held = defaultdict(set)
        for kernel in kernels:
            for program in self._holders(kernel):
                held[program].add(kernel)
        missing = set(kernels)
        texts = []
        while held:
            best = max(held, key=lambda program: len(held[program] & missing))
            found = held.pop(best) & missing
            if found and (text := self._text(best)):
                texts.append(text)
                missing -= found
        needed = len(texts) + 1 if missing else len(texts)
        return texts if needed <= self._most_programs else texts[:_KEPT_PROGRAMS]

    def add(self, text: str, kernels: Collection[str]) -> None:
        program = _digest(text.encode())
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / f"{program}.cl").write_bytes(text.encode())
            for kernel in kernels:
                holders = [*self._holders(kernel), program][-_MOST_HOLDERS:]
                (self._folder / kernel).write_text(" ".join(holders))

    def _holders(self, kernel: str) -> list[str]:
        with suppress(OSError, ValueError):
            return [name for name in (self._folder / kernel).read_text("ascii").split() if name.isalnum()]
        return []

    def _text(self, program: str) -> str | None:
        with suppress(OSError):
            data = (self._folder / f"{program}.cl").read_bytes()
            if _digest(data) == program:
                return data.decode()
        return None
