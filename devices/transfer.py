"""Move bytes between the host and buffers, and between buffers of any two devices, without blocking."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.devices.context import Context
from clflow.devices.description import aligned_bytes
from clflow.devices.driver import cl, translated_errors
from clflow.devices.event import Event
from clflow.devices.memory import Buffer, map_bytes
from clflow.devices.stream import Stream


def _move(stream: Stream, target: Any, source: Any, after: Sequence[Event], **options: Any) -> Event:
    stream._context.release_finished()
    ends = [end.native if isinstance(end, Buffer) else end for end in (target, source)]
    event = stream._submit(
        lambda queue, wait_for: cl.enqueue_copy(queue, ends[0], ends[1], wait_for=wait_for, **options), after
    )
    # This also keeps the event: dropping an unfinished copy's blocks with the GIL held.
    stream._context.hold(event, (target, source))
    return event


def upload(stream: Stream, array: NDArray[Any], target: Buffer, after: Sequence[Event] = ()) -> Event:
    return _move(stream, target, array, after, is_blocking=False) if array.size else stream.record()


def download(stream: Stream, source: Buffer, array: NDArray[Any], after: Sequence[Event] = ()) -> Event:
    return _move(stream, array, source, after, is_blocking=False) if array.size else stream.record()


def copy(
    stream: Stream, home: Context, source: Buffer, target: Buffer, size: int, after: Sequence[Event] = ()
) -> Event:
    """Copy `source`, which lives in `home`, to `target` on the stream's device."""
    if size and home.native == stream._context.native:
        return _move(stream, target, source, after, byte_count=size)
    staging = home.host_bytes(size)
    return upload(stream, staging, target, [download(Stream._default(home), source, staging, after)])


def place(stream: Stream, source: Buffer, target: Buffer, size: int, offset: int) -> Event:
    """Copy `source`, once it is written, into `target` at `offset`. Both are on the stream's device."""
    after = [source.written] if source.written else []
    return _move(stream, target, source, after, byte_count=size, dst_offset=offset) if size else stream.record()


def read(context: Context, source: Buffer, size: int) -> NDArray[np.uint8]:
    """A finished buffer's bytes: mapped read-only where the device shares host memory, else copied."""
    is_mapped = context.pool.shares_host_memory and context.device.host_allocator is aligned_bytes
    if size == 0 or not (context.pool.is_coherent or is_mapped):
        array = context.host_bytes(size)
        download(Stream._default(context), source, array).wait()
        return array
    context.release_finished()
    if context.pool.is_coherent:
        return source.shown(0, size)
    with translated_errors(f"reading a tensor from {context.device}"):
        array = map_bytes(context.queue, source.native, size, cl.map_flags.READ)
    weakref.finalize(array, _unmap, context, array.base, source).atexit = False
    array.flags.writeable = False
    return array


def _unmap(context: Context, mapping: Any, source: Buffer) -> None:
    context.hold(Event(context, context.queue, mapping.release(context.queue)), source)
