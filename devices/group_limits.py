"""Lower a device's limit on work-groups to what its kernels can have.

On Mali and Adreno, a kernel that needs many registers has a lower limit than the device. Only building it shows that.
"""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clflow.devices.description import Description
from clflow.devices.driver import CACHE, cl
from clflow.devices.errors import DeviceError

# A device for each time that its limit fell. A run that failed while this grew is worth planning again.
lowered: list[Description] = []


def require_fit(device: Description, kernel: cl.Kernel, local_size: Sequence[int], title: str) -> None:
    group = math.prod(local_size)
    limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device._native)
    if group <= max(limit, 1):
        return
    power_of_two = 1 << max(limit, 1).bit_length() - 1
    if power_of_two < device._largest_group:
        device._largest_group = power_of_two
        lowered.append(device)
    raise DeviceError(f"the kernel of {title} has groups of {group} work-items, and {device} allows it {limit}")


def remember(device: Description) -> None:
    """So that a later start plans once, and finds the plans that were stored."""
    with suppress(OSError):
        _record(device).write_text(f"{device._largest_group}\n")


def recall(device: Description) -> None:
    with suppress(OSError, ValueError):
        text = _record(device).read_text()
        if text.endswith("\n") and 0 < int(text) < device._largest_group and int(text).bit_count() == 1:
            device._largest_group = int(text)


def _record(device: Description) -> Path:
    return CACHE / f"group-limit-{hashlib.sha256(device.full_name.encode()).hexdigest()[:16]}"
