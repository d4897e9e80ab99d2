"""Stack what each turn of a loop gives, on the device, as the turns go by."""

from typing import Any

import numpy as np

from clflow.dataflow.errors import Problem, RunError
from clflow.dataflow.runtime.feeds import Feed
from clflow.devices import Event, Stream, Tensor, transfer
from clflow.devices.memory import Buffer
from clflow.ops.errors import describe_shape
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.types import TEXT, dtype_name

_FIRST_BYTES = 1 << 16


class RowStack:
    """Its buffer doubles when it is full, since the count of turns may not be known."""

    def __init__(self, origin: Origin):
        self._origin = origin
        self._context = origin.device._context()
        self._first: Any = None
        self._count = self._room = 0
        self._buffer: Buffer | None = None
        self._texts: list[Any] = []

    def add(self, row: Feed) -> list[Event]:
        """Returns the events after which a caller's array has been read, if the row is one."""
        given = row.value if row.value.dtype == TEXT else row.on(self._origin.device)
        first = self._first = given if self._first is None else self._first
        if (given.dtype, given.shape) != (first.dtype, first.shape):
            forms = " and then ".join(f"{dtype_name(x.dtype)} {describe_shape(x.shape)}" for x in (first, given))
            origin = self._origin
            message = f"an output that is stacked must keep its shape, but one was {forms}"
            raise RunError(Problem(message, origin.file, origin.line, origin.name))
        if isinstance(given, np.ndarray):
            self._texts.append(given)
            reading = []
        else:
            reading = [self._place(given)]
        self._count += 1
        return reading if row.borrowed else []

    def _place(self, row: Tensor) -> Event:
        used = self._count * row.nbytes
        stream = Stream._default(self._context)
        if self._buffer is None or used + row.nbytes > self._room:
            self._room = max(_FIRST_BYTES, row.nbytes, 2 * used)
            full = self._buffer
            self._buffer = self._context.allocate(self._room)
            if full:
                transfer.place(stream, full, self._buffer, used, 0)
        self._buffer.written = transfer.place(stream, row._buffer, self._buffer, row.nbytes, used)
        return self._buffer.written

    def stacked(self) -> Feed:
        shape = (self._count, *self._first.shape)
        if self._buffer is None:
            return Feed(np.stack(self._texts))
        return Feed(Tensor._of(self._context, self._buffer, self._first.dtype, shape))
