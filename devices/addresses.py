"""Find the functions of a program that PoCL has loaded into this process, so that a sequence can call them."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from clflow.devices.driver import cl
from clflow.devices.errors import DeviceError
from clflow.devices.event import interruptibly
from clflow.devices.kernel_objects import launch_once


class _Loaded(ctypes.Structure):
    """The C library's Dl_info."""

    _fields_ = (("path", ctypes.c_char_p), *((name, ctypes.c_void_p) for name in ("base", "symbol", "address")))


@cache
def sequence_text() -> str:
    return Path(__file__).with_name("sequence.cl").read_text("utf-8")


def walker_text() -> str:
    return f"#define WALKER\n{sequence_text()}"


@cache
def system_address(function: str) -> int:
    return ctypes.cast(getattr(ctypes.CDLL(None), function), ctypes.c_void_p).value or 0


def with_addresses(text: str, functions: Sequence[str]) -> str:
    """A program with one more kernel, which tells where these functions are. Launching it compiles them all at once."""
    # PoCL keeps only the functions that a kernel calls, so each has a call that never happens.
    lines = "".join(
        f"    if (found[{place}]) {name}(found, found[0], found[1]); else found[{place}] = (long){name};\n"
        for place, name in enumerate(functions)
    )
    return f"{sequence_text()}{text}\nkernel void addresses(global long *found) {{\n{lines}}}\n"


@dataclass(frozen=True)
class Library:
    """The file that PoCL linked for a program, and where its functions are in this process."""

    path: Path
    addresses: list[int]


def library_of(program: cl.Program, device: cl.Device, count: int) -> Library:
    found = np.zeros(count, np.int64)

    def launch() -> None:
        queue = cl.CommandQueue(program.context, device)
        buffer = cl.Buffer(program.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=found)
        launch_once(queue, program, "addresses", buffer)
        cl.enqueue_copy(queue, found, buffer)

    interruptibly(launch)
    loaded = _Loaded()
    if not ctypes.CDLL(None).dladdr(ctypes.c_void_p(int(found[0])), ctypes.byref(loaded)):
        raise DeviceError("the driver's kernels are in no library that can be kept loaded")
    path = Path(os.fsdecode(loaded.path))
    anchor_of(path)
    return Library(path, found.tolist())


def anchor_of(path: Path) -> int:
    """Load a library for good, though PoCL drops those that it has not launched lately. Gives a fixed place in it."""
    library = ctypes.CDLL(str(path), os.RTLD_NOW | os.RTLD_NODELETE)
    return ctypes.cast(library._pocl_kernel_addresses_workgroup, ctypes.c_void_p).value or 0
