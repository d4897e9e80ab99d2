"""Build kernels once."""

from __future__ import annotations

import hashlib
import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from clflow.devices import pocl_cache
from clflow.devices.addresses import addresses_in, sequence_text, with_addresses
from clflow.devices.description import Description
from clflow.devices.driver import cl, is_pocl, translated_errors
from clflow.devices.event import interruptibly
from clflow.devices.program_index import ProgramIndex

_CACHED_SECONDS = 0.25  # a build that is quicker came from the driver's cache
# PoCL 3 parses the declarations of all built-in functions for each program, which is 90% of a small build.
_PARSES_ALL_BUILT_INS = re.compile(r"Portable Computing Language 3\.")
_SKIP_HEADER = "-D_OPENCL_H_"  # its include guard
_BUILT_INS = Path(__file__).with_name("pocl_builtins.cl")
_KERNEL_NAME = re.compile(r"kernel void (k_[0-9a-f]+)\(")

_FUNCTIONS = re.compile(r"^ITEMS\((k_[0-9a-f]+)_items,", re.MULTILINE)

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
    """The kernels built for one context. `options` are added to those of each of our own programs."""

    def __init__(self, device: Description, context: cl.Context, *, sequences: bool):
        self._device, self._context, self._sequences = device, context, sequences
        self._functions: dict[cl.Program, list[str]] = {}  # of the programs whose addresses are yet to be found
        self._addresses: dict[str, int] = {}
        self._walker: cl.Program | None = None
        self._built: dict[KernelSource, tuple[cl.Program, str]] = {}
        self._loaded: dict[str, cl.Program] = {}  # by name, every kernel of their programs
        self._index = ProgramIndex(device.full_name) if is_pocl(device._native) else None
        self.options: tuple[str, ...] = ()
        self._users: dict[str, cl.Program] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._built)

    def build(self, sources: Sequence[KernelSource], as_functions: bool = False) -> None:
        """Build the new ones together: a program costs as much as four kernels. A sequence needs them `as_functions`."""
        with self._lock, translated_errors(f"building kernels for {self._device}"):
            new = [source for source in dict.fromkeys(sources) if source not in self._built and not source.entry]
            if missing := self._missing(new):
                with self._announced(len(missing)):
                    for text in self._index.covering([source.name for source in missing]) if self._index else ():
                        self._load(text)
                    self._compile(self._missing(missing))
            self._built |= {source: (self._loaded[source.name], source.name) for source in new}
            for source in sources if as_functions else ():
                if source.has_items and source.name not in self._addresses:
                    self._find_addresses(self._loaded[source.name])

    def _find_addresses(self, program: cl.Program) -> None:
        names = self._functions[program]
        found = addresses_in(program, cl.CommandQueue(self._context, self._device._native), len(names))
        self._addresses = dict(zip(names, found, strict=True)) | self._addresses

    def address(self, source: KernelSource) -> int:
        return self._addresses[source.name]

    def walker(self) -> cl.Kernel:
        """The kernel that runs a sequence."""
        with self._lock, translated_errors(f"building kernels for {self._device}"):
            self._walker = self._walker or self._own_program(f"#define WALKER\n{sequence_text()}", ())
            return cl.Kernel(self._walker, "walker")

    def _missing(self, sources: Sequence[KernelSource]) -> list[KernelSource]:
        return [source for source in sources if source.name not in self._loaded]

    @contextmanager
    def _announced(self, count: int) -> Iterator[None]:
        start = time.monotonic()
        _log.info("Building %d kernel%s for %s", count, "s" if count > 1 else "", self._device)
        yield
        if time.monotonic() < start + _CACHED_SECONDS:  # else they are new, and are yet to be linked
            _log.info("")

    def _compile(self, sources: Sequence[KernelSource]) -> None:
        for prelude in dict.fromkeys(source.prelude for source in sources):
            batch = [source for source in sources if source.prelude == prelude]
            text = "\n".join([prelude, *(source.code for source in batch)])
            self._load(text)
            if self._index:
                self._index.add(text, [source.name for source in batch])

    def _load(self, text: str) -> None:
        functions = _FUNCTIONS.findall(text) if self._sequences else []
        whole = with_addresses(text, [f"{name}_items" for name in functions]) if functions else text
        program = self._own_program(whole, self.options)
        self._functions[program] = functions
        for name in _KERNEL_NAME.findall(text):
            self._loaded.setdefault(name, program)

    def _own_program(self, text: str, options: Sequence[str]) -> cl.Program:
        if _PARSES_ALL_BUILT_INS.match(self._device.engine):
            return self._program(_BUILT_INS.read_text("utf-8") + text, _SKIP_HEADER, *options)
        return self._program(text, *options)

    def kernels_of(self, text: str) -> dict[str, list[Parameter]]:
        """Build a user's program, and return each kernel's parameters."""
        with self._lock, translated_errors(f"building the kernel for {self._device}"):
            if text not in self._users:
                self._users[text] = self._program(text, "-cl-kernel-arg-info")
            return {
                kernel.function_name: [_parameter(kernel, place) for place in range(kernel.num_args)]
                for kernel in self._users[text].all_kernels()
            }

    def _program(self, text: str, *options: str) -> cl.Program:
        device, native = self._device, self._device._native
        if device.type == "gpu" and native.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options += ("-cl-fp32-correctly-rounded-divide-sqrt",)  # or 6 / 3 may round down to 1
        with pocl_cache.building(text, device.full_name) if is_pocl(native) else nullcontext(text) as marked:
            program: Any = cl.Program(self._context, marked)
            # Not through pyopencl's cache: a program made from a binary does not know its parameters.
            return interruptibly(lambda: cast(cl.Program, program.build(["-w", *options], [native], cache_dir=False)))

    def instance(self, source: KernelSource) -> cl.Kernel:
        with translated_errors(f"loading the kernel of {source.title} on {self._device}"):
            return cl.Kernel(*((self._users[source.text], source.entry) if source.entry else self._built[source]))


def _parameter(kernel: cl.Kernel, place: int) -> Parameter:
    facts = cl.kernel_arg_info
    name, kind, space, qualifiers = (
        cast(Any, kernel.get_arg_info(place, fact))
        for fact in (facts.NAME, facts.TYPE_NAME, facts.ADDRESS_QUALIFIER, facts.TYPE_QUALIFIER)
    )
    spaces = ("global", "constant", "local", "private")
    space = next(each for each in spaces if getattr(cl.kernel_arg_address_qualifier, each.upper()) == space)
    return Parameter(name, kind, space, space == "constant" or bool(qualifiers & cl.kernel_arg_type_qualifier.CONST))
