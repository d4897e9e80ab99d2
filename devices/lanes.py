"""Estimate how many float32 operations a device does at once, in a way that compares between vendors.

OpenCL's compute unit is whatever the vendor says: one of NVIDIA's holds sixteen times the arithmetic of one of Intel's.
"""

import re

from clflow.devices.driver import cl, kind_of

_USUAL = 64
# By compute capability. The others since Maxwell have 128.
_NVIDIA = {
    (3, 0): 192,
    (3, 2): 192,
    (3, 5): 192,
    (3, 7): 192,
    (6, 0): 64,
    (7, 0): 64,
    (7, 2): 64,
    (7, 5): 64,
    (8, 0): 64,
}
# The first pattern that a GPU's name has.
_BY_NAME = {
    r"^gfx1\w{3}": 128,  # AMD's drivers count RDNA's work-group processors, of two units each. Mesa counts the units
    r"^Mesa Intel": 128,  # Mesa counts subslices, of sixteen execution units
    r"^Apple [AM]\d": 128,
    r"Adreno": 256,
    r"Immortalis": 128,
    r"Mali-G\d{3}": 64,
    r"Mali": 32,
}


def lanes_of(native: cl.Device) -> int:
    return native.max_compute_units * _lanes_of_a_unit(native)


def _lanes_of_a_unit(native: cl.Device) -> int:
    if kind_of(native) != "gpu":
        return max(native.native_vector_width_float, 1)
    extensions = native.extensions.split()
    if "cl_nv_device_attribute_query" in extensions:
        return _NVIDIA.get((native.compute_capability_major_nv, native.compute_capability_minor_nv), 128)
    for pattern, lanes in _BY_NAME.items():
        if re.search(pattern, native.name):
            return lanes
    if "Intel" in native.vendor:
        # A unit is an execution unit. Those of Xe2 and of the Max series are twice as wide, and alone have these loads.
        return 16 if "cl_intel_subgroup_2d_block_io" in extensions else 8
    return _USUAL
