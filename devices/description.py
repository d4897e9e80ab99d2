"""What a device is, and the limits that its user has set on it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from clflow.devices.driver import is_pocl, kind_of, lacks_the_cpu, native_devices
from clflow.devices.lanes import lanes_of, registers_of

HostAllocator = Callable[[int], NDArray[np.uint8]]

PAGE = 4096


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """The default host allocator. Drivers use page-aligned memory in place."""
    spare = np.empty(size + PAGE, np.uint8)
    start = -spare.ctypes.data % PAGE
    return spare[start : start + size]


class Description:
    """The part of a Device that holds no resource. Its context, pool and kernels know only this."""

    def __init__(self, _identity: tuple[str, str]):
        self._native = native_devices()[_identity]
        self.name, self.engine = _identity
        self.full_name = f"{self.name} ({self.engine})"
        self.type = kind_of(self._native)
        self.index = _ranked(self.type).index(_identity)
        self.memory: int = self._native.global_mem_size
        self._cores: int = self._native.max_compute_units
        self._lanes: int = lanes_of(self._native)
        largest = min(self._native.max_work_group_size, self._native.max_work_item_sizes[0])
        self._largest_group: int = 1 << largest.bit_length() - 1  # a power of two
        self._local_bytes: int = self._native.local_mem_size
        self._registers: int = registers_of(self._native)
        self._has_own_memory = not self._native.host_unified_memory
        self.default_precision = "float32"
        self.disabled = False
        self.memory_budget = self.memory * 9 // 10  # the driver needs some too
        self.host_allocator: HostAllocator = aligned_bytes

    def __str__(self) -> str:
        return f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"<Device {self} {self.full_name}>"

    @property
    def precisions(self) -> dict[str, str]:
        """The float types it has: "native" where it computes in them, "storage" where it only holds them."""
        extensions = self._native.extensions.split()
        found = {"float32": "native", "float16": "native" if "cl_khr_fp16" in extensions else "storage"}
        return found | ({"float64": "native"} if "cl_khr_fp64" in extensions else {})


def _ranked(kind: str) -> list[tuple[str, str]]:
    """The devices of one type, best first, in an order that does not depend on the loader's."""

    def rank(identity: tuple[str, str]) -> tuple[bool, bool, bool, int, str, str]:
        native = native_devices()[identity]
        return (
            lacks_the_cpu(native),
            bool(native.host_unified_memory),
            kind == "cpu" and not is_pocl(native),  # our kernels are slower on Intel's runtime
            -lanes_of(native),
            identity[1],
            identity[0],
        )

    return sorted((key for key, native in native_devices().items() if kind_of(native) == kind), key=rank)
