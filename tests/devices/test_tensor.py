import ctypes

import ml_dtypes
import numpy as np
import pytest

from clflow.devices import DeviceError, Stream, Tensor
from clflow.devices.driver import is_pocl
from clflow.devices.memory import aligned_bytes

GRID = np.arange(12, dtype=np.int32).reshape(3, 4)


@pytest.mark.parametrize(
    "array",
    [
        GRID,
        GRID.T,
        GRID[::2, ::-1],
        GRID.astype(">f8"),
        GRID > 4,
        np.float16(3),
        np.zeros((0, 3)),
        np.broadcast_to(GRID, (2, 3, 4)),
    ],
    ids=["plain", "fortran", "strided", "big-endian", "bool", "scalar", "empty", "read-only"],
)
def test_any_array_comes_back_with_its_values(array, fresh):
    tensor = Tensor(array, fresh)
    assert (tensor.shape, tensor.dtype.name, tensor.device) == (array.shape, array.dtype.name, fresh)
    np.testing.assert_array_equal(np.asarray(tensor), array)


def test_the_callers_memory_is_wrapped_where_it_can_be(cpu):
    assert np.shares_memory(Tensor(GRID, cpu).numpy(), GRID) == is_pocl(cpu._native)


def test_aliases_and_earlier_reads_keep_their_values(fresh):
    original = GRID.copy()
    tensor = Tensor(original, fresh)
    alias, earlier = tensor.alias(), tensor.numpy()
    assert alias._buffer is tensor._buffer
    tensor.upload(GRID + 1)
    np.testing.assert_array_equal([tensor.numpy(), alias.numpy(), earlier, original], [GRID + 1, GRID, GRID, GRID])


def test_values_are_read_only_unless_they_are_a_copy(fresh):
    tensor = Tensor(GRID.copy(), fresh)
    values = tensor.numpy()
    if fresh._context().pool.shares_host_memory:
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 9
    else:
        values[0] = 9
    np.testing.assert_array_equal(tensor.numpy(), GRID)


@pytest.mark.parametrize("array", [GRID, GRID > 4, np.float16(3), np.zeros((0, 3))], ids=lambda x: str(x.dtype))
def test_dlpack_gives_a_copy_that_its_consumer_may_write(array, fresh):
    tensor = Tensor(array.copy(), fresh)
    taken = np.from_dlpack(tensor)
    np.testing.assert_array_equal(taken, array, strict=True)
    ctypes.memset(taken.ctypes.data, 1, taken.nbytes)  # as torch may, whatever the flags say
    np.testing.assert_array_equal(tensor.numpy(), array)
    assert tensor.__dlpack_device__() == taken.__dlpack_device__()


def test_dlpack_refuses_what_it_cannot_give(cpu):
    with pytest.raises(BufferError, match="only as a copy"):
        Tensor(GRID, cpu).__dlpack__(copy=False)
    with pytest.raises(BufferError, match="bfloat16 cannot be exported"):
        np.from_dlpack(Tensor(GRID.astype(ml_dtypes.bfloat16), cpu))


def test_a_buffer_is_reused_only_after_its_last_view_dies(fresh):
    def filled(value):
        tensor = Tensor.empty("int32", [3, 4], fresh)
        tensor.upload(GRID * 0 + value).wait()
        return tensor

    row = filled(1).numpy()[0]
    for value in range(50):
        filled(value).numpy()
    assert row.tolist() == [1] * 4
    assert fresh.memory_used <= 6 * 64


def test_reading_again_and_again_keeps_nothing(fresh):
    tensor = Tensor(GRID, fresh)
    for _ in range(500):
        tensor.numpy()
    assert len(fresh._context()._in_flight) < 10


def test_the_budget_is_kept_and_idle_buffers_make_way(fresh):
    fresh.memory_budget = 1 << 20
    held = Tensor.empty("uint8", [600_000], fresh)
    with pytest.raises(DeviceError, match=r"out of memory.*budget of 1.0 MiB"):
        Tensor.empty("uint8", [700_000], fresh)
    del held
    assert Tensor.empty("uint8", [700_000], fresh).nbytes == 700_000
    assert fresh.memory_used <= 1 << 20


def test_a_tensor_larger_than_the_device_is_refused(fresh):
    with pytest.raises(DeviceError, match=r"4\.0 TiB is larger than"):
        Tensor.empty("float32", [1 << 20, 1 << 20], fresh)


def test_pinned_memory_takes_transfers(fresh):
    pinned = fresh.pinned(GRID.nbytes).view(np.int32).reshape(3, 4)
    Tensor(GRID, fresh).download(pinned, Stream(fresh)).wait()
    np.testing.assert_array_equal(pinned, GRID)


def test_the_host_allocator_can_be_replaced(fresh):
    given = []
    fresh.host_allocator = lambda size: given.append(aligned_bytes(size)) or given[-1]
    tensor = Tensor.empty("int32", [3, 4], fresh)
    tensor.upload(GRID)
    result = tensor.numpy()
    assert any(np.shares_memory(result, memory) for memory in given)


def test_what_does_not_fit_a_tensor_is_refused(cpu):
    with pytest.raises(TypeError, match="not str"):
        Tensor(np.array(["a"]), cpu)
    with pytest.raises(ValueError, match=r"expected int32 \[3, 4\], not int32 \[4, 3\]"):
        Tensor(GRID, cpu).upload(GRID.T)


def test_staging_memory_is_lent_again_only_once_it_is_free(fresh):
    arrays = [Tensor(np.full(5000, number), fresh).numpy() for number in range(6)]
    assert [each[-1] for each in arrays] == list(range(6))
    del arrays
    addresses = {fresh._context().host_bytes(40_000).ctypes.data for _ in range(50)}
    assert fresh._context().pool.shares_host_memory or len(addresses) == 1
