"""PoCL, made to refuse what GPUs' drivers refuse."""

import numpy as np
import onnx
import pyopencl as cl
import pytest
from onnx import helper

from clflow.dataflow import RunError, Workflow
from clflow.devices import Event, Stream, Tensor
from clflow.devices.errors import OutOfMemoryError
from tests.devices.stand_ins import as_gpu
from tests.support import arrays, assert_same, model_of, onnxruntime_outputs, workflow_of

VALUES = np.arange(4096, dtype=np.float32)
FULL = "MEM_OBJECT_ALLOCATION_FAILURE"


@pytest.fixture
def integrated(cpu, monkeypatch):
    """As Intel's driver, it takes no read-only or pinned memory as a buffer's own; nor the same bytes twice."""
    own = as_gpu(cpu)
    real_buffer, real_pinned = cl.Buffer, own.pinned
    taken = []

    def buffer(context, flags, size=0, hostbuf=None):
        if flags & cl.mem_flags.USE_HOST_PTR:
            if not hostbuf.flags.writeable or any(np.shares_memory(hostbuf, each) for each in taken):
                raise cl.LogicError("INVALID_HOST_PTR")
            taken.append(hostbuf)
        return real_buffer(context, flags, size, hostbuf=hostbuf)

    def pinned(size):
        taken.append(real_pinned(size))
        return taken[-1]

    monkeypatch.setattr(cl, "Buffer", buffer)
    monkeypatch.setattr(own, "pinned", pinned)
    assert own._context().pool.shares_host_memory
    return own


@pytest.fixture
def discrete(cpu):
    own = as_gpu(cpu)
    own._context().pool.shares_host_memory = False
    return own


def negated(tensor):
    model = model_of([helper.make_node("Neg", ["x"], ["y"])], {"x": VALUES}, ["y"])
    return workflow_of(model).compile(tensor.device).run({"x": tensor})["y"].numpy()


def test_weights_in_a_file_of_their_own_load(integrated):
    x = {"x": VALUES.reshape(64, 64)}
    weights = {"w": np.random.default_rng(0).random((64, 64), np.float32)}
    model = model_of([helper.make_node("MatMul", ["x", "w"], ["y"])], x, ["y"], weights)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")
    outputs = Workflow.load("model.onnx").compile(integrated).run(x)
    assert_same(arrays(outputs), onnxruntime_outputs("model.onnx", x))


def test_pinned_memory_serves_as_an_input_and_as_the_allocator(integrated):
    given = integrated.pinned(VALUES.nbytes).view(np.float32)
    given[:] = VALUES
    integrated.host_allocator = integrated.pinned
    np.testing.assert_array_equal(negated(Tensor(given, integrated)), -VALUES)


def test_tensors_may_come_from_the_same_bytes(integrated):
    whole, part = Tensor(VALUES, integrated), Tensor(VALUES[8:], integrated)
    again = Tensor(negated(whole), integrated)
    np.testing.assert_array_equal(negated(part), -VALUES[8:])
    np.testing.assert_array_equal(negated(again), VALUES)


def refuse_past(capacity, device, monkeypatch, *calls):
    """Another program has the rest of the memory, which only these calls report."""
    pool = device._context().pool

    def refusing(real):
        def call(queue, subject, *arguments, **options):
            arriving = sum(each.size for each in subject) if isinstance(subject, list) else 0
            if pool.held + arriving > capacity:
                raise cl.MemoryError(FULL)
            return real(queue, subject, *arguments, **options)

        return call

    for name in calls:
        monkeypatch.setattr(cl, name, refusing(getattr(cl, name)))


def test_idle_buffers_make_way_though_the_driver_allocates_at_first_use(discrete, monkeypatch):
    refuse_past(1 << 20, discrete, monkeypatch, "enqueue_migrate_mem_objects", "enqueue_copy")
    for size in (600_000, 700_000, 800_000):
        assert Tensor(np.full(size, 7, np.uint8), discrete).numpy()[-1] == 7
    with pytest.raises(OutOfMemoryError, match=r"cannot allocate 2\.0 MiB"):
        Tensor.empty("uint8", [2 << 20], discrete)


def test_a_run_whose_launch_finds_no_memory_frees_some_and_tries_again(discrete, monkeypatch):
    Tensor.empty("uint8", [2 << 20], discrete)
    refuse_past(1 << 20, discrete, monkeypatch, "enqueue_nd_range_kernel")
    np.testing.assert_array_equal(negated(Tensor(VALUES, discrete)), -VALUES)
    with pytest.raises(RunError, match="out of memory; work on smaller parts"):
        negated(Tensor(np.zeros(1 << 20, np.float32), discrete))


def test_the_kernels_before_a_refused_one_end_before_their_buffers_are_free(discrete):
    started = []

    def half_accepted(queue, _):
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1 << 24)
        started.extend(cl.enqueue_fill_buffer(queue, buffer, np.uint8(x), 0, 1 << 24) for x in range(8))
        raise cl.MemoryError(FULL)

    with pytest.raises(OutOfMemoryError):
        Stream(discrete)._submit(half_accepted)
    statuses = [each.command_execution_status for each in started]
    assert statuses == [cl.command_execution_status.COMPLETE] * 8


def test_a_command_that_ends_for_lack_of_memory_says_so(discrete):
    context = discrete._context()
    failed = cl.UserEvent(context.native)
    failed.set_status(cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE)
    with pytest.raises(OutOfMemoryError, match="out of memory"):
        Event(context, context.queue, failed).wait()
