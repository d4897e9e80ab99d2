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
        self._form: Any = None  # a row's dtype and shape
        self._count = self._used = self._room = 0
        self._buffer: Buffer | None = None
        self._texts: list[Any] = []

    def add(self, row: Feed, *, several: bool = False) -> list[Event]:
        """With `several`, the first axis counts rows. Returns the events after which a caller's array has been read."""
        given = row.value if row.value.dtype == TEXT else row.on(self._origin.device)
        form = (given.dtype, given.shape[several:])
        first = self._form = self._form or form
        if form != first:
            forms = " and then ".join(f"{dtype_name(dtype)} {describe_shape(shape)}" for dtype, shape in (first, form))
            origin = self._origin
            message = f"an output that is stacked must keep its shape, but one was {forms}"
            raise RunError(Problem(message, origin.file, origin.line, origin.name))
        self._count += given.shape[0] if several else 1
        if isinstance(given, np.ndarray):
            self._texts.append(given)
            return []
        if several and self._buffer is None:  # it is full, so nothing will be written into it
            self._buffer = given._buffer
            self._used = self._room = given.nbytes
            return []
        copied = self._place(given)
        return [copied] if row.borrowed else []

    def _place(self, row: Tensor) -> Event:
        used = self._used
        self._used += row.nbytes
        stream = Stream._default(self._context)
        if self._buffer is None or self._used > self._room:
            self._room = max(_FIRST_BYTES, self._used, 2 * used)
            full = self._buffer
            self._buffer = self._context.allocate(self._room)
            if full:
                transfer.place(stream, full, self._buffer, used, 0)
        self._buffer.written = transfer.place(stream, row._buffer, self._buffer, row.nbytes, used)
        return self._buffer.written

    def stacked(self) -> Feed:
        shape = (self._count, *self._form[1])
        if self._buffer is None:
            return Feed(np.stack(self._texts))
        return Feed(Tensor._of(self._context, self._buffer, self._form[0], shape))
