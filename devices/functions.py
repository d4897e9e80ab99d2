"""Keep kernels as the functions that a sequence calls, in the libraries that PoCL links for them.

A library is copied into the cache, so a later start loads it with no compiler. PoCL compiles one thing at a time in a
process, so many new kernels are shared out among other processes.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from clflow.devices import kits
from clflow.devices.addresses import Library, anchor_of, library_of, sequence_text, with_addresses
from clflow.devices.building import Builder
from clflow.devices.description import Description
from clflow.devices.driver import CACHE, cl
from clflow.devices.program_index import ProgramIndex
from clflow.devices.replacing import replace_file

ALONE = "alone"  # the function of sequence.cl that walks a table on the caller's thread

_LEAST_SHARE = 5  # kernels; fewer are not worth a process
_START_LENGTH = 12_000  # characters of code that are built in the time that one takes to start
_MOST_LIBRARIES = 64  # for one plan; each takes a millisecond to load


class FunctionCache:
    """`addresses` are by the kernel's name, and stay valid for as long as the process lives."""

    def __init__(self, builder: Builder, folder: Path = CACHE):
        self.addresses: dict[str, int] = {}
        self._builder, self._folder = builder, folder

    def _index(self, folder: Path) -> ProgramIndex:
        """Its texts describe libraries."""
        device = self._builder.device
        maker = (device.full_name, device._native.version, self._builder.options, sequence_text())
        return ProgramIndex(repr(maker), folder, _MOST_LIBRARIES)

    def unbuilt(self, batches: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, str]]:
        """Of kernels' codes by prelude and name, those that the cache lacks. The others are loaded."""
        wanted = {prelude: dict(codes) for prelude, codes in batches.items()}
        for codes in list(wanted.values())[:1]:
            codes[ALONE] = ""
        if names := [name for codes in wanted.values() for name in codes if name not in self.addresses]:
            self._load(names)
        return {prelude: missing for prelude, codes in wanted.items() if (missing := self._missing(codes))}

    def _missing(self, codes: Mapping[str, str]) -> dict[str, str]:
        return {name: code for name, code in codes.items() if name not in self.addresses}

    def _load(self, names: list[str]) -> None:
        for folder in (*kits.trusted_for(self._builder.device), self._folder):
            for text in self._index(folder).covering([name for name in names if name not in self.addresses]):
                digest, offsets = json.loads(text)
                path = _library_path(folder, digest)
                with suppress(OSError):
                    if _digest(path.read_bytes()) == digest:
                        anchor = anchor_of(path)
                        self.addresses = {name: anchor + offset for name, offset in offsets.items()} | self.addresses

    def build(self, prelude: str, codes: Mapping[str, str]) -> None:
        own, *others = _shares(codes, self._builder.device._cores)
        with ExitStack() as stack:
            helpers = [self._helper(prelude, share, stack) for share in others]
            self._compile(prelude, own)
            for helper in helpers:
                helper.wait()
        if others:
            self._load([name for share in others for name in share])
        # What a helper could not store is built here, where an error is seen too.
        if missing := self._missing(codes):
            self._compile(prelude, missing)

    def _helper(self, prelude: str, codes: Mapping[str, str], stack: ExitStack) -> subprocess.Popen[bytes]:
        device = self._builder.device
        command = [sys.executable, "-P", "-c", f"import {__name__} as functions; functions.serve()"]
        with tempfile.TemporaryFile("w+") as order:
            json.dump([device.name, device.engine, self._builder.options, str(self._folder), prelude, codes], order)
            order.seek(0)
            helper = subprocess.Popen(command, stdin=order, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        stack.enter_context(helper)
        stack.callback(helper.kill)
        return helper

    def _compile(self, prelude: str, codes: Mapping[str, str]) -> None:
        text = with_addresses("\n".join([prelude, *codes.values()]), [f"{name}_items" for name in codes])
        library = library_of(self._builder.own(text), self._builder.device._native, len(codes))
        self.addresses = dict(zip(codes, library.addresses, strict=True)) | self.addresses
        with suppress(OSError):
            self._store(library, list(codes))

    def _store(self, library: Library, names: list[str]) -> None:
        content = library.path.read_bytes()
        path = _library_path(self._folder, _digest(content))
        replace_file(path, content)
        anchor = anchor_of(library.path)
        offsets = {name: address - anchor for name, address in zip(names, library.addresses, strict=True)}
        self._index(self._folder).add(json.dumps([path.stem, offsets]), names)


def _library_path(folder: Path, digest: str) -> Path:
    return folder / "libraries" / f"{digest}.so"


def _shares(codes: Mapping[str, str], cores: int) -> list[dict[str, str]]:
    """Of about equal length, but for the first, which needs no process started."""
    count = max(1, min(cores, len(codes) // _LEAST_SHARE))
    shares: list[dict[str, str]] = [{} for _ in range(count)]
    lengths = [0] + [_START_LENGTH] * (count - 1)
    for name in sorted(codes, key=lambda name: -len(codes[name])):
        place = lengths.index(min(lengths))
        shares[place][name] = codes[name]
        lengths[place] += len(codes[name])
    return list(filter(None, shares))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def serve() -> None:
    """Run in a helper."""
    name, engine, options, folder, prelude, codes = json.load(sys.stdin)
    device = Description((name, engine))
    builder = Builder(device, cl.Context([device._native]))
    builder.options = tuple(options)
    FunctionCache(builder, Path(folder))._compile(prelude, codes)
