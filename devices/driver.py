"""Load pyopencl, and name what its drivers offer."""

import atexit
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from clflow.devices.errors import DeviceError

_LEAST_ROOM = 32 << 20


def _cache_folder() -> Path:
    """Without room to write, PoCL lists no device, or aborts when it links a kernel."""
    folder = platformdirs.user_cache_path("clflow")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free >= _LEAST_ROOM:
            return folder
    folder = Path(tempfile.mkdtemp(prefix="clflow-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


CACHE = _cache_folder()
POCL_CACHE = Path(os.environ.get("POCL_CACHE_DIR") or CACHE / "pocl")


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    """Not for good, since a child process may have another cache folder."""
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name)
        else:
            os.environ.update({name: before})


# pyopencl's own caches fail, or crash, once they are damaged. Drivers keep theirs.
with _environment("PYOPENCL_NO_CACHE", "1"):
    import pyopencl as cl
    from pyopencl import invoker

_generate_invoker: Any = invoker.generate_enqueue_and_set_args
_invokers: dict[str, Any] = {}


def _invoker(*arguments: Any, **named: Any) -> Any:
    """Every Kernel object would compile some Python for itself, and a plan has one for each step."""
    if (key := repr((arguments, named))) not in _invokers:
        _invokers[key] = _generate_invoker(*arguments, **named)
    return _invokers[key]


invoker.generate_enqueue_and_set_args = _invoker

__all__ = ["CACHE", "POCL_CACHE", "cl", "is_pocl", "kind_of", "lacks_the_cpu", "native_devices", "translated_errors"]


@contextmanager
def translated_errors(action: str) -> Iterator[None]:
    """Raise the driver's errors as ours, saying what was being done."""
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"{action} failed: {error}") from error


def kind_of(native: cl.Device) -> str:
    """gpu, cpu, accelerator or simulator. Oclgrind claims every type, and llvmpipe cuts long loops short."""
    if "Oclgrind" in native.name or "llvmpipe" in native.name:
        return "simulator"
    if native.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if native.type & cl.device_type.CPU else "accelerator"


def is_pocl(native: cl.Device) -> bool:
    return "Portable Computing Language" in native.platform.name


def lacks_the_cpu(native: cl.Device) -> bool:
    """Whether it is a PoCL whose compiler is older than the CPU. Its builds fail."""
    return bool(native.version.endswith("-generic"))


@cache
@_environment("POCL_CACHE_DIR", str(POCL_CACHE))
def native_devices() -> dict[tuple[str, str], cl.Device]:
    """Every device of every platform by name and engine. Twins in one engine are numbered."""
    found: dict[tuple[str, str], cl.Device] = {}
    platforms: list[cl.Platform] = []
    with suppress(cl.Error):  # the loader raises when it finds no driver
        platforms = cl.get_platforms()
    for platform in platforms:
        twins: Counter[str] = Counter()
        with suppress(cl.Error):  # and a driver may raise when it finds no hardware
            for native in platform.get_devices():
                name = native.name.strip()
                twins[name] += 1
                numbered = name if twins[name] == 1 else f"{name} #{twins[name]}"
                # Two builds of one runtime share a platform name, and one build may be listed twice.
                engine = f"{platform.name.strip()} {native.driver_version.strip()}"
                found.setdefault((numbered, engine), native)
    return found
