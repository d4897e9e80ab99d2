import time

import numpy as np
import pyopencl as cl
import pytest

from clflow.devices import DeviceError, Stream, Tensor, selftest
from tests.devices.stand_ins import as_gpu
from tests.support import stalled

VALUES = np.arange(1000, dtype=np.float32)


def test_an_event_is_done_only_once_its_stream_gets_there(fresh):
    stream, tensor = Stream(fresh), Tensor.empty("float32", [1000], fresh)
    before = time.perf_counter()
    with stalled(stream):
        event = tensor.upload(VALUES, stream)
        assert not event.done
    start, end = event.times
    assert event.done and before - 0.01 <= start <= end <= time.perf_counter() + 0.01
    assert isinstance(event.native, cl.Event) and isinstance(stream.native, cl.CommandQueue)


def test_the_host_times_a_device_whose_clock_is_wrong(cpu, monkeypatch):
    monkeypatch.setattr(cl.Event, "get_profiling_info", lambda *_: 3)
    own = as_gpu(cpu, has_clock=False)
    assert not selftest._keeps_time(own._context().native)
    stream, tensor = Stream(own), Tensor.empty("float32", [1000], own)
    with stalled(stream):
        first, second = tensor.upload(VALUES, stream), tensor.upload(VALUES + 1, stream)
        assert not first.done
        before = time.perf_counter()
    assert before < first.times[0] < first.times[1] < second.times[0] < second.times[1] < time.perf_counter()
    np.testing.assert_array_equal(tensor.numpy(), VALUES + 1)
    with pytest.raises(DeviceError, match=r"clock of gpu:\d is wrong"):
        _ = tensor.upload(VALUES).times


def test_a_true_clock_is_used(cpu):
    assert cpu._verdict.has_clock


@pytest.mark.parametrize("other", ["cpu", "twin", "foreign"])
def test_a_stream_waits_for_any_devices_event_without_blocking(cpu, other, request):
    first, second = Stream(cpu), Stream(request.getfixturevalue(other))
    with stalled(first):
        second.wait(first.record())
        later = second.record()
        Stream(second.device).synchronize()  # the device has had its turn
        assert not later.done
    second.synchronize()
    assert later.done


@pytest.mark.parametrize("other", ["cpu", "twin", "foreign"])
def test_upload_copy_and_download_are_asynchronous(cpu, other, request):
    target = request.getfixturevalue(other)
    first, second = Stream(cpu), Stream(target)
    here, there = (Tensor.empty("float32", [1000], each) for each in (cpu, target))
    result = np.zeros_like(VALUES)
    with stalled(first):
        here.upload(VALUES, first)
        there.copy_from(here, second)
        event = there.download(result, second)
        assert not event.done and not result.any()
    event.wait()
    np.testing.assert_array_equal(result, VALUES)


def test_a_failed_command_is_an_error_never_stale_data(cpu, twin):
    def refused(_queue, _wait_for):
        raise cl.LogicError("clEnqueueNDRangeKernel failed: OUT_OF_RESOURCES")

    first, second, tensor = Stream(cpu), Stream(twin), Tensor(VALUES, twin)
    with stalled(first):
        second.wait(first.record())
        second._submit(refused)
        tensor.upload(VALUES + 1, second)
    for read in (tensor.numpy, tensor.to(cpu).numpy, second.synchronize):
        with pytest.raises(DeviceError, match="OUT_OF_RESOURCES"):
            read()
    tensor.upload(VALUES + 2, second)
    np.testing.assert_array_equal(tensor.to(cpu).numpy(), VALUES + 2)


def test_a_stream_of_another_device_is_refused(cpu, twin):
    with pytest.raises(DeviceError, match="the stream on"):
        Tensor(VALUES, cpu).upload(VALUES, Stream(twin))
