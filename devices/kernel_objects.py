"""Make pyopencl's Kernel objects without the Python that it writes and compiles for calling each of them.

We set arguments one by one, and a plan has a Kernel for each step. That Python also goes through a cache on disk, which
raises once it is damaged or read-only. A Kernel looks its writer up in `sys.modules` as it is made, so another
stands there for that moment. The program's own use of pyopencl is not changed, even on another thread.
"""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from clflow.devices.driver import cl

_WRITER = "pyopencl.invoker"
_lock = threading.RLock()


class _NoWriter(ModuleType):
    def __init__(self) -> None:
        super().__init__(_WRITER)
        self._thread = threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        if threading.get_ident() != self._thread:
            with _lock:
                return getattr(importlib.import_module(_WRITER), name)
        if name != "generate_enqueue_and_set_args":
            raise AttributeError(name)
        return lambda *arguments, **named: (None, None)


@contextmanager
def _unwritten() -> Iterator[None]:
    with _lock:
        writer = sys.modules.get(_WRITER)
        sys.modules[_WRITER] = _NoWriter()
        try:
            yield
        finally:
            if writer is None:
                del sys.modules[_WRITER]
            else:
                sys.modules[_WRITER] = writer


def kernel_of(program: cl.Program, name: str) -> cl.Kernel:
    with _unwritten():
        return cl.Kernel(program, name)


def kernels_in(program: cl.Program) -> list[cl.Kernel]:
    with _unwritten():
        return list(program.all_kernels())


def launch_once(queue: cl.CommandQueue, program: cl.Program, name: str, argument: Any, items: int = 1) -> cl.Event:
    """Start a kernel that has one parameter, with a group for each work-item."""
    kernel = kernel_of(program, name)
    kernel.set_arg(0, argument)
    return cl.enqueue_nd_range_kernel(queue, kernel, (items,), (1,))
