"""Build kernels once."""

from __future__ import annotations

import hashlib
import logging
import re
import threading
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from clflow.devices import kits
from clflow.devices.addresses import walker_text
from clflow.devices.binaries import Binaries
from clflow.devices.building import Builder
from clflow.devices.description import Description
from clflow.devices.driver import CACHE, POCL_CACHE, cl, is_pocl, translated_errors
from clflow.devices.functions import ALONE, FunctionCache
from clflow.devices.kernel_objects import kernel_of, kernels_in
from clflow.devices.program_index import ProgramIndex

_CACHED_SECONDS = 0.25  # a build that is quicker came from the driver's cache
_MOST_PROGRAMS_OF_KIT = 256  # for one plan; loading them all is quicker than building any
_KERNEL_NAME = re.compile(r"kernel void (k_[0-9a-f]+)\(")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KernelSource:
    """One kernel, written with the name KERNEL; or a user's program, whose kernel is `entry`.

    Equal texts share a build, whatever their titles.
    """

    text: str
    prelude: str
    title: str = field(compare=False)
    entry: str | None = None
    has_items: bool = False  # it defines KERNEL_items, by sequence.cl's ITEMS

    @cached_property
    def name(self) -> str:
        """By its content alone, so that renaming a node builds nothing."""
        return f"k_{hashlib.sha256((self.prelude + self.text).encode()).hexdigest()[:20]}"

    @property
    def code(self) -> str:
        return self.text if self.entry else self.text.replace("KERNEL", self.name)


@dataclass(frozen=True)
class Parameter:
    """`space` is global, constant, local, or for a value, private."""

    name: str
    type: str
    space: str
    read_only: bool


class KernelCache:
    """The kernels built for one context. While a `kit` is filled, it takes the place of the cache."""

    def __init__(self, device: Description, context: cl.Context, binaries: Binaries | None):
        self.builder = Builder(device, context, binaries)
        self._device = device
        self.kit = kits.to_fill(device)
        self._functions = FunctionCache(self.builder, self.kit or CACHE)
        self._programs: dict[str, cl.Program] = {}  # by their texts
        self._wanted: set[str] = set()
        self._loaded: dict[str, cl.Program] = {}  # by name, every kernel of their programs
        self._index = None
        if self.kit:
            self._index = _index_in(self.kit)
        elif binaries or is_pocl(device._native):
            self._index = ProgramIndex(repr((device.full_name, POCL_CACHE)))
        self._users: dict[str, cl.Program] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._wanted)

    def build(self, kernels: Sequence[KernelSource], functions: Sequence[KernelSource] = ()) -> None:
        """Build the new ones together: a program costs as much as four kernels. `functions` are for sequences."""
        kernels = [source for source in kernels if not source.entry]
        with self._lock, translated_errors(f"building kernels for {self._device}"):
            unbuilt = self._functions.unbuilt(_by_prelude(functions))
            missing = _missing(kernels, self._loaded)
            if unbuilt or missing:
                with self._announced(sum(len(codes.keys() - {ALONE}) for codes in unbuilt.values()) + len(missing)):
                    for prelude, codes in unbuilt.items():
                        self._functions.build(prelude, codes)
                    self._build_kernels(missing)
            self._wanted.update(source.name for source in (*kernels, *functions))

    def address(self, name: str) -> int:
        return self._functions.addresses[name]

    def walker(self) -> cl.Kernel:
        """The kernel that runs a sequence."""
        with self._lock, translated_errors(f"building kernels for {self._device}"):
            return kernel_of(self._program(walker_text()), "walker")

    def finish_kit(self) -> None:
        """Add the programs' binaries. PoCL links a kernel at its first launch, so they have to have run."""
        with self._lock, translated_errors(f"reading the kernels built for {self._device}"):
            for text, program in self._programs.items():
                if self.kit:
                    self.builder.add_to_kit(self.kit, text, program)

    @contextmanager
    def _announced(self, count: int) -> Iterator[None]:
        start = time.monotonic()
        _log.info("Building %d kernel%s for %s", count, "s" if count > 1 else "", self._device)
        yield
        if time.monotonic() < start + _CACHED_SECONDS:  # else they are new, and are yet to be linked
            _log.info("")

    def _build_kernels(self, sources: Sequence[KernelSource]) -> None:
        for index in filter(None, [*map(_index_in, kits.trusted_for(self._device)), self._index]):
            for text in index.covering([source.name for source in _missing(sources, self._loaded)]):
                self._load(text)
        for prelude, codes in _by_prelude(_missing(sources, self._loaded)).items():
            text = "\n".join([prelude, *codes.values()])
            self._load(text)
            if self._index:
                self._index.add(text, codes)

    def _program(self, text: str) -> cl.Program:
        if text not in self._programs:
            self._programs[text] = self.builder.own(text)
        return self._programs[text]

    def _load(self, text: str) -> None:
        program = self._program(text)
        for name in _KERNEL_NAME.findall(text):
            self._loaded.setdefault(name, program)

    def kernels_of(self, text: str) -> dict[str, list[Parameter]]:
        """Build a user's program, and return each kernel's parameters."""
        with self._lock, translated_errors(f"building the kernel for {self._device}"):
            if text not in self._users:
                self._users[text] = self.builder.program(text, "-cl-kernel-arg-info")
            return {
                kernel.function_name: [_parameter(kernel, place) for place in range(kernel.num_args)]
                for kernel in kernels_in(self._users[text])
            }

    def instance(self, source: KernelSource) -> cl.Kernel:
        program = self._users[source.text] if source.entry else self._loaded[source.name]
        with translated_errors(f"loading the kernel of {source.title} on {self._device}"):
            return kernel_of(program, source.entry or source.name)


def _index_in(kit: Path) -> ProgramIndex:
    return ProgramIndex("programs", kit, _MOST_PROGRAMS_OF_KIT)


def _missing(sources: Sequence[KernelSource], built: Container[str]) -> list[KernelSource]:
    return [source for source in dict.fromkeys(sources) if source.name not in built]


def _by_prelude(sources: Sequence[KernelSource]) -> dict[str, dict[str, str]]:
    """Each one's code, by its name."""
    batches: dict[str, dict[str, str]] = {}
    for source in sources:
        batches.setdefault(source.prelude, {})[source.name] = source.code
    return batches


def _parameter(kernel: cl.Kernel, place: int) -> Parameter:
    facts = cl.kernel_arg_info
    name, kind, space, qualifiers = (
        cast(Any, kernel.get_arg_info(place, fact))
        for fact in (facts.NAME, facts.TYPE_NAME, facts.ADDRESS_QUALIFIER, facts.TYPE_QUALIFIER)
    )
    spaces = ("global", "constant", "local", "private")
    space = next(each for each in spaces if getattr(cl.kernel_arg_address_qualifier, each.upper()) == space)
    return Parameter(name, kind, space, space == "constant" or bool(qualifiers & cl.kernel_arg_type_qualifier.CONST))
