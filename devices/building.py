"""Have a driver build a program."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, cast

from clflow.devices import kits, pocl_cache
from clflow.devices.binaries import Binaries
from clflow.devices.description import Description
from clflow.devices.driver import cl, is_pocl
from clflow.devices.event import interruptibly

# PoCL 3 parses the declarations of all built-in functions for each program, which is 90% of a small build.
_PARSES_ALL_BUILT_INS = re.compile(r"Portable Computing Language 3\.")
_SKIP_HEADER = "-D_OPENCL_H_"  # its include guard
_BUILT_INS = Path(__file__).with_name("pocl_builtins.cl")


class Builder:
    """`options` are added to those of each of our own programs, and those programs are kept in `binaries`.

    `before_compiling` may raise, and is not called for a program that is loaded from a binary.
    """

    def __init__(self, device: Description, context: cl.Context, binaries: Binaries | None = None):
        self.device, self.context = device, context
        self.options: tuple[str, ...] = ()
        self.before_compiling: Callable[[], None] = lambda: None
        self._binaries = binaries

    def own(self, text: str) -> cl.Program:
        for kit in kits.trusted_for(self.device):
            if binary := Binaries(kit).find(self._key_in_kit(text)):
                with suppress(cl.Error):
                    return self.from_binary(binary)
        if _PARSES_ALL_BUILT_INS.match(self.device.engine):
            return self.program(_BUILT_INS.read_text("utf-8") + text, _SKIP_HEADER, *self.options)
        if self._binaries is None:
            return self.program(text, *self.options)
        native = self.device._native
        key = repr((self.device.full_name, native.version, native.platform.version, self._flags(self.options), text))
        if binary := self._binaries.find(key):
            with suppress(cl.Error):  # a driver may have changed and kept its version
                return self.from_binary(binary)
        program = self.program(text, *self.options)
        self._binaries.keep(key, self.binary_of(program))
        return program

    def add_to_kit(self, kit: Path, text: str, program: cl.Program) -> None:
        Binaries(kit).keep(self._key_in_kit(text), self.binary_of(program))

    def _key_in_kit(self, text: str) -> str:
        """Without the flags, which name a folder of this machine."""
        return repr((self.options, text))

    def program(self, text: str, *options: str) -> cl.Program:
        """Always from its text: a program made from a binary does not know its parameters."""
        self.before_compiling()
        device = self.device
        with pocl_cache.building(text, device.full_name) if is_pocl(device._native) else nullcontext(text) as marked:
            return self._built(cl._cl._Program(self.context, marked), options)

    def binary_of(self, program: cl.Program) -> bytes:
        facts = cl.program_info
        devices, binaries = (cast(Any, program.get_info(fact)) for fact in (facts.DEVICES, facts.BINARIES))
        return bytes(binaries[devices.index(self.device._native)])

    def from_binary(self, binary: bytes) -> cl.Program:
        native = self.device._native
        with pocl_cache.loading(binary, self.device.full_name) if is_pocl(native) else nullcontext(binary) as marked:
            return self._built(cl._cl._Program(self.context, [native], [marked]), self.options)

    def _flags(self, options: Sequence[str]) -> bytes:
        device = self.device
        if device.type == "gpu" and device._native.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options = [*options, "-cl-fp32-correctly-rounded-divide-sqrt"]  # or 6 / 3 may round down to 1
        return cl.Program._process_build_options(self.context, ["-w", *options])[0]

    def _built(self, program: Any, options: Sequence[str]) -> cl.Program:
        """Not by pyopencl's `build`, which warns of any log, and Intel's and NVIDIA's drivers always write one."""
        native = self.device._native
        flags = self._flags(options)
        try:
            interruptibly(lambda: program._build(options=flags, devices=[native]))
        except cl.Error as error:
            log = program.get_build_info(native, cl.program_build_info.LOG)
            raise cl.RuntimeError(f"{error}\n\n{log}") from error
        return cl.Program(program)
