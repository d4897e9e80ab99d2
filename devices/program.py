"""Build kernels once."""

from __future__ import annotations

import hashlib
import logging
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from clflow.devices import pocl_cache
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

    def __init__(self, device: Description, context: cl.Context):
        self._device, self._context = device, context
        self._built: dict[KernelSource, tuple[cl.Program, str]] = {}
        self._loaded: dict[str, cl.Program] = {}  # by name, every kernel of their programs
        self._index = ProgramIndex(device.full_name) if is_pocl(device._native) else None
        self.options: tuple[str, ...] = ()
        self._users: dict[str, cl.Program] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._built)

    def build(self, sources: Iterable[KernelSource]) -> None:
        """Build the new ones together: a program costs as much as four kernels."""
        with self._lock, translated_errors(f"building kernels for {self._device}"):
            new = [source for source in dict.fromkeys(sources) if source not in self._built and not source.entry]
            if missing := self._missing(new):
                with self._announced(len(missing)):
                    for text in self._index.covering([source.name for source in missing]) if self._index else ():
                        self._load(text)
                    self._compile(self._missing(missing))
            self._built |= {source: (self._loaded[source.name], source.name) for source in new}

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
        if _PARSES_ALL_BUILT_INS.match(self._device.engine):
            program = self._program(_BUILT_INS.read_text("utf-8") + text, _SKIP_HEADER, *self.options)
        else:
            program = self._program(text, *self.options)
        for name in _KERNEL_NAME.findall(text):
            self._loaded.setdefault(name, program)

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
