"""Say how to get a working device, on the system that this is."""

import platform
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Cures:
    """Each is the end of a sentence. `cpu` is a runtime besides the one that pip brings."""

    gpu: str
    cpu: str
    linker: str = "install a linker"
    update: str = "update the driver"


_DEBIAN = Cures(
    gpu="install its OpenCL driver: apt install intel-opencl-icd for Intel's, rocm-opencl-icd for AMD's, "
    "or NVIDIA's own driver; then add yourself to the group render",
    cpu="run apt install pocl-opencl-icd gcc libc6-dev",
    linker="run apt install gcc libc6-dev",
)
_LINUX = Cures(
    gpu="install its OpenCL driver: your distribution's package of Intel's compute-runtime, of ROCm's OpenCL, "
    "or of NVIDIA's driver; then add yourself to the group render",
    cpu="install your distribution's packages of PoCL (pocl), gcc and the C library's development files",
    linker="install your distribution's packages of gcc and the C library's development files (glibc-devel)",
)
_WINDOWS = Cures(
    gpu="install the graphics driver from NVIDIA, AMD or Intel, which includes OpenCL",
    cpu='install "Intel CPU Runtime for OpenCL Applications", which serves AMD\'s processors too',
    update="install the latest driver from its vendor",
)
_MACOS = Cures(
    gpu="run clflow on macOS itself, which includes the driver: a virtual machine or a container has no GPU",
    cpu="install clflow in a conda environment that has conda-forge's pyopencl, pocl and ocl_icd_wrapper_apple",
    linker="run xcode-select --install",
    update="update macOS, which includes the driver",
)


def cures() -> Cures:
    system = platform.system()
    if system == "Windows":
        return _WINDOWS
    if system == "Darwin":
        return _MACOS
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        if {"debian", "ubuntu"} & {release["ID"], *release.get("ID_LIKE", "").split()}:
            return _DEBIAN
    return _LINUX


def how_to_get_a_device() -> str:
    return f"For a GPU, {cures().gpu}. For the CPU, {cures().cpu}."
