"""Kits: what was built for one kind of device, in a folder that can go to another machine.

A kit has the device's verdict, its programs and its libraries, laid out as in the cache. It is machine code, so none is
read until `trust` names it. Nothing is copied from it into the cache.
"""

import hashlib
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from clflow.devices.description import Description

_INSTRUCTION_SET = re.compile(r"(sss?e|avx|amx|fma|f16c|bmi|gfni|movbe|popcnt|abm|asimd|sve|i8mm|bf16|fphp).*")

_trusted: dict[Path, None] = {}
_filling: list[Path] = []


def name_of(device: Description) -> str:
    """Equal for devices that can run each other's binaries. Many kinds of CPU share one name."""
    native = device._native
    facts = (device.full_name, native.version, native.platform.version, sys.platform, platform.machine())
    return hashlib.sha256(repr((facts, device.type == "cpu" and _instruction_sets())).encode()).hexdigest()[:16]


@cache
def _instruction_sets() -> list[str]:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
        return sorted(filter(_INSTRUCTION_SET.fullmatch, flags.split()))
    return [platform.processor()]


def trust(kit: Path) -> None:
    """Use it from now on. The folder's name is `name_of` its device."""
    _trusted[kit] = None


def trusted_for(device: Description) -> list[Path]:
    """None while kits are filled, since those must be complete."""
    return [] if _filling else [kit for kit in _trusted if kit.name == name_of(device)]


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """The devices that are opened in the block keep what they build in kits under `folder`."""
    _filling.append(folder)
    try:
        yield
    finally:
        _filling.pop()


def to_fill(device: Description) -> Path | None:
    return _filling[-1] / name_of(device) if _filling else None
