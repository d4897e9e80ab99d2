"""An array that lives on a device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clflow.devices import transfer
from clflow.devices.context import Context
from clflow.devices.device import Device
from clflow.devices.discovery import select_device
from clflow.devices.errors import DeviceError
from clflow.devices.event import Event
from clflow.devices.memory import Buffer
from clflow.devices.stream import Stream

_USUAL = frozenset(map(np.dtype, "?bBhHiIqQefd"))
_DLPACK_HOST = (1, 0)  # kDLCPU; neither NumPy nor torch takes an OpenCL buffer


def is_native(array: NDArray[Any]) -> bool:
    """Whether it is of one of NumPy's own dtypes, and a device can read it as it is."""
    return array.dtype in _USUAL and array.flags.c_contiguous and array.flags.aligned


def native_form(values: ArrayLike) -> NDArray[Any]:
    """The values as a device reads them: row-major, aligned, in this machine's byte order."""
    array = np.asarray(values)
    if is_native(array):
        return array
    _require_numbers(array.dtype)
    return np.require(array, _native(array.dtype), ["C", "A"])


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Python's buffer protocol does not know ml_dtypes' types."""
    return array.reshape(-1).view(np.uint8)


def _require_numbers(dtype: np.dtype[Any]) -> None:
    if (dtype.kind not in "biuf" and dtype.type.__module__ != "ml_dtypes") or dtype.itemsize > 8:
        raise TypeError(f"a tensor holds booleans, integers or floats, not {dtype.name}")


class Tensor:
    """A row-major array on a device.

    A tensor's buffer is written once. Giving the tensor new values gives it a new buffer, so its aliases,
    the arrays read from it and the kernels still reading it all keep the old values.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    _context: Context
    _buffer: Buffer
    # Each raises if the run that made the values turns out to have been invalid.
    _checks: Sequence[Callable[[], None]] = ()

    def __init__(self, array: ArrayLike, device: Device | str = "auto"):
        """Where the device shares host memory this wraps `array` or reads it later, so it must be left unchanged."""
        values = native_form(array)
        self.dtype = values.dtype
        self.shape = values.shape
        self._context = (device if isinstance(device, Device) and device._opened else select_device(device))._context()
        if self._context.pool.is_coherent and values.size:
            self._buffer = self._context.pool.borrow(_bytes(values))
            return
        if not self._context.pool.shares_host_memory:
            staged = self._context.host_bytes(self.nbytes)
            staged[:] = _bytes(values)
            values = staged.view(self.dtype).reshape(self.shape)
        self.upload(values)
        self._context.queue.flush()

    @classmethod
    def empty(cls, dtype: DTypeLike, shape: Sequence[int], device: Device | str = "auto") -> Self:
        """A tensor whose values are yet to be given."""
        dtype = _native(np.dtype(dtype))
        _require_numbers(dtype)
        if any(size < 0 for size in shape):
            raise ValueError(f"sizes cannot be negative: {list(shape)}")
        context = select_device(device)._context()
        return cls._of(context, context.allocate(math.prod(shape) * dtype.itemsize), dtype, tuple(shape))

    @classmethod
    def _of(cls, context: Context, buffer: Buffer, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Self:
        tensor = cls.__new__(cls)
        tensor._context = context
        tensor._buffer = buffer
        tensor.dtype = dtype
        tensor.shape = shape
        return tensor

    def __repr__(self) -> str:
        return f"<Tensor {self.dtype} {list(self.shape)} on {self.device}>"

    @property
    def device(self) -> Device:
        return cast(Device, self._context.device)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def alias(self) -> Self:
        """Another tensor on the same memory. Writing to either leaves the other as it was."""
        other = self._of(self._context, self._buffer, self.dtype, self.shape)
        other._checks = self._checks
        return other

    def numpy(self) -> NDArray[Any]:
        """Wait for the values and return them: a read-only view where the device shares host memory, else a copy."""
        self._context.require_open()
        if self._buffer.written:
            self._buffer.written.wait()
        self._verify()
        return transfer.read(self._context, self._buffer, self.nbytes).view(self.dtype).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """Always a copy in host memory: torch ignores DLPack's read-only flag, and the buffer may be a weight's."""
        if copy is False:
            raise BufferError("a Tensor is exported only as a copy; numpy() gives a read-only view where it can")
        if self.dtype not in _USUAL:
            raise BufferError(f"a Tensor of {self.dtype} cannot be exported; convert it with Cast")
        return np.require(self.numpy(), requirements="W").__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_HOST

    def upload(self, array: ArrayLike, stream: Stream | None = None) -> Event:
        """Start giving the tensor the values of `array`, which must stay unchanged until the event."""
        values = native_form(array)
        self._require_like(values)
        return self._rewrite(lambda buffer: transfer.upload(self._stream(stream), _bytes(values), buffer))

    def download(self, array: NDArray[Any], stream: Stream | None = None) -> Event:
        """Start copying the values into `array`, which holds them after the event."""
        self._require_like(array)
        if not (array.flags.c_contiguous and array.flags.writeable):
            raise ValueError("the array to download into must be row-major and writable")
        self._verify()
        return transfer.download(self._stream(stream), self._buffer, _bytes(array), self._pending)

    def copy_from(self, source: Tensor, stream: Stream | None = None) -> Event:
        """Start giving the tensor the values of `source`, which may be on any device."""
        self._require_like(source)
        home = source._context
        values = source._buffer
        after = source._pending
        checks = source._checks
        home.require_open()
        event = self._rewrite(
            lambda buffer: transfer.copy(self._stream(stream), home, values, buffer, self.nbytes, after)
        )
        self._checks = checks
        return event

    def to(self, device: Device | str) -> Tensor:
        """The same values on `device`, without waiting: an alias if they are there already."""
        target = select_device(device)
        if target._context() is self._context:
            return self.alias()
        moved = Tensor.empty(self.dtype, self.shape, target)
        moved.copy_from(self)
        return moved

    @property
    def _pending(self) -> list[Event]:
        return [self._buffer.written] if self._buffer.written else []

    def _verify(self) -> None:
        for check in self._checks:
            check()

    def _rewrite(self, write: Callable[[Buffer], Event]) -> Event:
        buffer = self._context.allocate(self.nbytes)
        buffer.written = write(buffer)
        self._buffer = buffer
        self._checks = ()
        return buffer.written

    def _stream(self, stream: Stream | None) -> Stream:
        if stream is not None and stream._context is not self._context:
            raise DeviceError(f"the tensor is on {self.device!r}, and the stream on {stream.device!r}")
        return stream or Stream._default(self._context)

    def _require_like(self, other: Tensor | NDArray[Any]) -> None:
        if (other.dtype, other.shape) != (self.dtype, self.shape):
            raise ValueError(f"expected {self.dtype} {list(self.shape)}, not {other.dtype} {list(other.shape)}")
