import os
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest

from clflow.devices import Device, DeviceError, Stream, Tensor, list_devices
from clflow.devices.discovery import select_device
from tests.support import run_op


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_name_and_engine_identify_a_device(twin):
    devices = list_devices()
    assert len({(each.name, each.engine) for each in devices}) == len(set(map(str, devices))) == len(devices) > 1


def test_a_device_describes_itself(cpu):
    assert cpu.memory == cpu._native.global_mem_size
    assert cpu.name in cpu.full_name and cpu.engine in cpu.full_name
    assert (cpu.valid, cpu.reason, cpu.default_precision, cpu.precisions["float32"]) == (
        True,
        None,
        "float32",
        "native",
    )


def test_devices_are_chosen_by_type_index_name_or_preference(cpu, twin):
    assert select_device("CPU") is cpu
    assert select_device(str(twin)) is twin
    assert select_device(twin.full_name.upper()[1:]) is twin
    assert select_device(["gpu:99", str(twin), "cpu"]) is twin


def test_an_absent_device_is_an_error_that_lists_the_others(cpu):
    with pytest.raises(DeviceError, match=rf'"gpu:99"(.|\n)*{cpu}'):
        select_device("gpu:99")


def test_auto_never_picks_a_disabled_device_or_a_simulator(oclgrind, monkeypatch):
    for each in list_devices():
        monkeypatch.setattr(each, "disabled", each is not oclgrind)
    with pytest.raises(DeviceError, match="disabled"):
        select_device("auto")


def test_closing_frees_memory_and_ends_its_tensors(fresh):
    tensor = Tensor.empty("float32", [1000], fresh)
    fresh.close()
    assert (fresh.is_open, fresh.memory_used) == (False, 0)
    with pytest.raises(DeviceError, match="closed"):
        tensor.numpy()
    fresh.open()
    assert fresh.is_open and Tensor([1, 2], fresh).numpy().tolist() == [1, 2]


def test_a_callers_queue_is_used(cpu):
    context = cl.Context([cpu._native])  # Intel's runtime forgets one that only a queue refers to
    queue = cl.CommandQueue(context)
    own = Device.from_queue(queue)
    assert (own.name, own.engine) == (cpu.name, cpu.engine)
    assert Tensor.empty("int64", [2], own).upload([1, 2]).native.command_queue == queue
    assert Stream(own).native.context == queue.context
    assert run_op("Neg", {"device": own}, X=np.float32([1, 2])).tolist() == [-1, -2]


def test_an_out_of_order_queue_is_refused(cpu):
    properties = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(DeviceError, match="out-of-order"):
        Device.from_queue(cl.CommandQueue(cl.Context([cpu._native]), properties=properties))


def test_a_driver_that_cannot_link_makes_an_invalid_device_not_a_crash(tmp_path):
    if not any("3.0-rc2" in each.engine and each.valid for each in list_devices()):
        pytest.skip("needs the embedded PoCL, which finds its linker on PATH")
    (tmp_path / "ld").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "ld").chmod(0o755)
    code = "from clflow.devices import *; print([d.reason for d in list_devices() if '3.0-rc2' in d.engine][0])"
    ended = python(code, PATH=str(tmp_path), COMPILER_PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert ended.returncode == 0 and "libc6-dev" in ended.stdout


def test_devices_work_with_an_unwritable_home():
    code = "from clflow.devices import *; print(Tensor([7], 'cpu').numpy())"
    assert python(code, HOME="/proc/none", XDG_CACHE_HOME="/proc/none").stdout == "[7]\n"


def test_a_programs_own_use_of_pyopencl_is_as_it_was():
    code = """
import sys, threading
import numpy as np
from clflow.devices import Tensor, kernel_objects
import pyopencl as cl

context = Tensor([7], "cpu")._context
program = context.kernels.builder.own("kernel void twice(global int *x) { x[0] *= 2; }")
kernel_objects.kernel_of(program, "twice")
assert not cl._PYOPENCL_NO_CACHE and "pyopencl.invoker" not in sys.modules

def theirs():
    x = np.int32([21])
    buffer = cl.Buffer(context.native, cl.mem_flags.COPY_HOST_PTR, hostbuf=x)
    cl.Kernel(program, "twice")(context.queue, (1,), None, buffer)
    cl.enqueue_copy(context.queue, x, buffer)
    print(x[0], sys.modules["pyopencl.invoker"].generate_enqueue_and_set_args.__module__)

with kernel_objects._unwritten():
    thread = threading.Thread(target=theirs)
    thread.start()
thread.join()
kernel_objects.kernel_of(program, "twice")
theirs()
"""
    ended = python(code)
    assert ended.stdout == "42 pyopencl.invoker\n" * 2, ended.stderr
