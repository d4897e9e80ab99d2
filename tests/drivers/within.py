"""Run any of the tests on another driver: `python -m tests.drivers.within intel tests/ops/test_image.py`.

Intel's runtime is then the only device. rusticl's is `gpu:0`, beside PoCL as the CPU.
"""

import contextlib
import dataclasses
import os
import sys
from pathlib import Path

from tests.drivers.install import library


def environment(driver):
    """For a process that sees this driver. The suite's own must not, or `auto` and `foreign` would change."""
    found = library(driver)
    own = {"OCL_ICD_VENDORS": str(found), "LD_LIBRARY_PATH": str(found.parent)}
    if driver == "rusticl":
        vendors = found.with_name("vendors")
        for entry in Path("/etc/OpenCL/vendors").glob("pocl*.icd"):  # for a CPU that pip's PoCL does not know
            with contextlib.suppress(FileExistsError):
                (vendors / entry.name).symlink_to(entry)
        own |= {"OCL_ICD_VENDORS": str(vendors), "RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}
        # Its clang looks for its header where the package would have put it.
        if header := next(found.parents[1].rglob("opencl-c-base.h"), None):
            own["PYOPENCL_BUILD_OPTIONS"] = f"-I {header.parent}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "POCL_DEVICES"))}
    return inherited | own | {"CLFLOW_TEST_DRIVERS": driver}


def runner(*arguments):
    return [sys.executable, "-m", "pytest", "-p", "tests.drivers.within", "-p", "no:cacheprovider", *arguments]


def pytest_sessionstart():
    """llvmpipe is refused for cutting long loops short. The tests would see a wrong result, so they may use it."""
    from clflow.devices import discovery

    for device in discovery.list_devices():
        if "llvmpipe" in device.name:
            device._verdict = dataclasses.replace(device._verdict, reason=None)
            device.type, device.index = "gpu", 0
    discovery._devices().sort(key=lambda device: device.type != "gpu")


if __name__ == "__main__":
    os.execve(sys.executable, runner(*sys.argv[2:]), environment(sys.argv[1]))
