"""The parameters of each kernel family that a device can be tuned in, and those remembered for it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from clflow.devices import Device
from clflow.devices.driver import CACHE

# The first of each is the default.
OPTIONS: dict[str, dict[str, tuple[int, ...]]] = {
    "cpu": {
        "band_kib": (64, 32, 128),  # of B, that a tile of rows goes through at once
        "block_kib": (256, 128, 512),  # of A, kept in the second-level cache while B passes
        "items_per_core": (48, 16, 128),  # PoCL hands a core up to half of the work-items that are left
    },
    "gpu": {
        "rows": (8, 4),  # and columns, of a work-item's sums
        "columns": (4, 8),
        "slab": (16, 8, 32),
        "tile_group": (256, 128, 64),
        "map_group": (128, 64, 256),
        "row_group": (64, 32, 128, 256),
    },
}


def record_of(device: Device) -> Path:
    return CACHE / f"tuning-{hashlib.sha256(device.full_name.encode()).hexdigest()[:16]}.json"


@cache
def chosen(device: Device, family: str) -> dict[str, int]:
    """What is remembered, where it is still an option."""
    remembered = {}
    with suppress(OSError, ValueError, TypeError):
        remembered = dict(json.loads(record_of(device).read_bytes()))
    options = OPTIONS[family].items()
    return {name: next((x for x in values if x == remembered.get(name)), values[0]) for name, values in options}


@contextmanager
def trying(device: Device, family: str, parameters: Mapping[str, int]) -> Iterator[None]:
    """For the plans that are made in the block."""
    current = chosen(device, family)
    before = dict(current)
    largest_group = device._largest_group  # a tile that is only tried may lower it
    current.update(parameters)
    try:
        yield
    finally:
        current.update(before)
        device._largest_group = largest_group
