"""Have a driver build a program."""

import re
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

from clflow.devices import pocl_cache
from clflow.devices.description import Description
from clflow.devices.driver import cl, is_pocl
from clflow.devices.event import interruptibly

# PoCL 3 parses the declarations of all built-in functions for each program, which is 90% of a small build.
_PARSES_ALL_BUILT_INS = re.compile(r"Portable Computing Language 3\.")
_SKIP_HEADER = "-D_OPENCL_H_"  # its include guard
_BUILT_INS = Path(__file__).with_name("pocl_builtins.cl")


class Builder:
    """`options` are added to those of each of our own programs."""

    def __init__(self, device: Description, context: cl.Context):
        self.device, self.context = device, context
        self.options: tuple[str, ...] = ()

    def own(self, text: str) -> cl.Program:
        if _PARSES_ALL_BUILT_INS.match(self.device.engine):
            return self.program(_BUILT_INS.read_text("utf-8") + text, _SKIP_HEADER, *self.options)
        return self.program(text, *self.options)

    def program(self, text: str, *options: str) -> cl.Program:
        device, native = self.device, self.device._native
        if device.type == "gpu" and native.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options += ("-cl-fp32-correctly-rounded-divide-sqrt",)  # or 6 / 3 may round down to 1
        with pocl_cache.building(text, device.full_name) if is_pocl(native) else nullcontext(text) as marked:
            program: Any = cl.Program(self.context, marked)
            # Not through pyopencl's cache: a program made from a binary does not know its parameters.
            return interruptibly(lambda: cast(cl.Program, program.build(["-w", *options], [native], cache_dir=False)))
