"""The devices that the tests run on: two CPU devices of one platform, and any others, Oclgrind included."""

import atexit
import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

OCLGRIND = next(Path("/usr/lib").glob("**/oclgrind/liboclgrind-rt-icd.so"), None)

if "CLFLOW_TEST_DRIVERS" not in os.environ:  # workers inherit them
    drivers = Path(tempfile.mkdtemp(prefix="clflow-drivers-"))
    atexit.register(shutil.rmtree, drivers)
    for entry in Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")).glob("*.icd"):
        shutil.copy(entry, drivers)
    if OCLGRIND:
        (drivers / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    if quick_linker := shutil.which("ld.gold"):  # PoCL links every kernel, and this one takes half the time
        (drivers / "ld").symlink_to(quick_linker)
        os.environ["COMPILER_PATH"] = str(drivers)
    os.environ |= {
        "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin
        "CLFLOW_TEST_DRIVERS": "1",
        "OCL_ICD_VENDORS": str(drivers),
        "POCL_DEVICES": "pthread pthread",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
    }

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Or the garbage collector would walk all the cases, again and again."""
    gc.collect()
    gc.freeze()


def _first(wanted, what):
    from clflow.devices import list_devices

    return next((each for each in list_devices() if wanted(each) and each.valid), None) or pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def device():
    """The best device there is; a GPU if there is one."""
    from clflow.devices.discovery import select_device

    return select_device("auto")


@pytest.fixture(scope="session")
def cpu():
    return _first(lambda each: each.type == "cpu", "a CPU device")


@pytest.fixture(scope="session")
def twin(cpu):
    return _first(lambda each: each.engine == cpu.engine and each is not cpu, "two devices of one platform")


@pytest.fixture(scope="session")
def oclgrind():
    return _first(lambda each: "Oclgrind" in each.name, "Oclgrind")


@pytest.fixture(scope="session")
def foreign(cpu):
    """A device of another platform."""
    return _first(lambda each: each.engine != cpu.engine, "two platforms")


def _unoptimised(device):
    """The same CPU device, whose compiler takes a third of the time."""
    from clflow.devices import Device
    from clflow.devices.driver import cl, is_pocl

    if device.type != "cpu" or not is_pocl(device._native):
        return device
    own = Device.from_context(cl.Context([device._native]))
    own._context().kernels.builder.options = ("-cl-opt-disable",)
    return own


@pytest.fixture(scope="session")
def quick_cpu(cpu):
    """For tests of plans, or of graphs whose operators have had their kernels optimised in other tests."""
    return _unoptimised(cpu)


@pytest.fixture
def gpu(request, device, cpu, quick_cpu):
    """For the GPU family's kernels. PoCL, as a stand-in, optimises them only in tests that are marked `optimised`."""
    return device if device is not cpu or request.node.get_closest_marker("optimised") else quick_cpu


@pytest.fixture(params=["cpu", "gpu"])
def family(request, cpu, gpu):
    """Arguments of `compile` for each kernel family."""
    return {"device": cpu if request.param == "cpu" else gpu, "_family": request.param}


@pytest.fixture(scope="session", autouse=True)
def _own_plans(tmp_path_factory):
    from clflow.dataflow import cache_files

    cache_files.FOLDER = tmp_path_factory.mktemp("plans")


@pytest.fixture(scope="session", autouse=True)
def _no_helpers():
    """Other tests keep the cores busy, so processes that help with a build would only cost their start."""
    from clflow.devices import functions

    functions._LEAST_SHARE = 10**6


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
