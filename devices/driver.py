"""Load pyopencl, and name what its drivers offer."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from clflow.devices.errors import DeviceError


def _cache_folder() -> Path:
    folder = platformdirs.user_cache_path("clflow")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        # Without a writable cache PoCL lists no device, and pyopencl fails on import.
        folder = Path(tempfile.mkdtemp(prefix="clflow-"))
        os.environ.setdefault("POCL_CACHE_DIR", str(folder))
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    return folder


CACHE = _cache_folder()

import pyopencl as cl  # noqa: E402  (reads the variables set above)

__all__ = ["CACHE", "cl", "kind_of", "lacks_the_cpu", "native_devices", "translated_errors"]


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


def lacks_the_cpu(native: cl.Device) -> bool:
    """Whether it is a PoCL whose compiler is older than the CPU. Its builds fail."""
    return bool(native.version.endswith("-generic"))


@cache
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
