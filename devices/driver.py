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

import platformdirs

from clflow.devices.cures import how_to_get_a_device
from clflow.devices.errors import SMALLER_PARTS, DeviceError, OutOfMemoryError

try:
    import pyopencl as cl
except ImportError as error:
    if error.name != "_cl":
        raise
    # On Windows, the library that finds the drivers comes with the first of them.
    raise ImportError(f"OpenCL is not installed ({error}). {how_to_get_a_device()}", name="pyopencl") from error

__all__ = [
    "CACHE",
    "POCL_CACHE",
    "cl",
    "is_pocl",
    "kind_of",
    "lacks_the_cpu",
    "native_devices",
    "our_error",
    "translated_errors",
]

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


def our_error(error: cl.Error, failure: str) -> DeviceError:
    """A GPU's driver may report that its memory is full at any call, however long after the allocation."""
    if isinstance(error, cl.MemoryError):
        return OutOfMemoryError(f"{failure}: it is out of memory; {SMALLER_PARTS}")
    return DeviceError(f"{failure}: {error}")


@contextmanager
def translated_errors(action: str) -> Iterator[None]:
    """Raise the driver's errors as ours, saying what was being done."""
    try:
        yield
    except cl.Error as error:
        raise our_error(error, f"{action} failed") from error


def kind_of(native: cl.Device) -> str:
    """gpu, cpu, accelerator or simulator. Oclgrind claims every type, and llvmpipe may claim to be a GPU."""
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


def _name_of(native: cl.Device) -> str:
    """AMD's drivers name a card by its instruction set, such as gfx1030."""
    name = native.name.strip()
    if "cl_amd_device_attribute_query" in native.extensions.split() and native.type & cl.device_type.GPU:
        return f"{native.board_name_amd.strip() or 'AMD Radeon'} {name}"
    return name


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
                name = _name_of(native)
                twins[name] += 1
                numbered = name if twins[name] == 1 else f"{name} #{twins[name]}"
                # Two builds of one runtime share a platform name, and one build may be listed twice.
                engine = f"{platform.name.strip()} {native.driver_version.strip()}"
                found.setdefault((numbered, engine), native)
    return found
