"""Which kernel family serves a device."""

from clflow.devices import Device
from clflow.ops.kernels.cpu import CpuFamily
from clflow.ops.kernels.gpu import GpuFamily

Family = CpuFamily | GpuFamily


def family_for(device: Device, forced: str | None = None) -> Family:
    """`forced`, "cpu" or "gpu", lets tests run either family on any device."""
    return CpuFamily(device._verdict.vector_width, device._cores) if (forced or device.type) == "cpu" else GpuFamily()
