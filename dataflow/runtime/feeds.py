"""The tensors that pass into a run and between its segments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clflow.dataflow.compiler.tracing.traced import Slot, fixed_slot, free_slot, replaced
from clflow.devices import Device, Tensor
from clflow.devices.memory import Buffer
from clflow.ops.primitives.types import TEXT

_ARRAYS = (np.ndarray, Tensor)
_COPIED_BYTES = 1 << 20  # copying a caller's array this small is quicker than waiting until it has been read


@dataclass(frozen=True)
class Strings:
    """An output of text. It stays on the host, and reads as a Tensor does."""

    items: tuple[str, ...]
    shape: tuple[int, ...]
    dtype = TEXT

    def numpy(self) -> NDArray[Any]:
        return np.array(self.items, TEXT).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)


def on_host(value: Any) -> Any:
    """The same with an array for each tensor. This waits for them."""
    return replaced(value, Feed | Tensor | Strings, lambda x: np.asarray(x.value if isinstance(x, Feed) else x))


class Feed:
    """An array or Tensor, put on each device the first time that a plan there needs it. Text never is.

    One with an `identity` outlives the run. One that is the caller's must be read before the run returns.
    """

    def __init__(self, value: NDArray[Any] | Tensor, identity: str | None = None, *, callers: bool = False):
        self.borrowed = callers and isinstance(value, np.ndarray)
        if self.borrowed and value.nbytes <= _COPIED_BYTES:
            value = np.array(value, order="C")
            self.borrowed = False
        self.value, self.identity = value, identity
        self._placed: dict[Device, Tensor] = {}

    def on(self, device: Device) -> Tensor:
        if device not in self._placed:
            value = self.value
            self._placed[device] = value.to(device) if isinstance(value, Tensor) else Tensor(value, device)
        return self._placed[device]

    def buffer_on(self, device: Device) -> Buffer:
        value = self.value
        if isinstance(value, Tensor) and value._context is device._opened:
            return value._buffer
        return self.on(device)._buffer


def feeds_of(value: Any, identity: str | None = None, *, callers: bool = False) -> Any:
    """An input's value, with a Feed in place of each tensor."""
    if isinstance(value, _ARRAYS):
        return Feed(value, identity, callers=callers)
    if isinstance(value, dict):
        return {
            name: feeds_of(each, identity and f"{identity} {name}", callers=callers) for name, each in value.items()
        }
    return replaced(value, _ARRAYS, lambda tensor: Feed(tensor, identity, callers=callers))


def numbered(value: Any, feeds: list[Feed], sizes: list[int]) -> Any:
    """The same with a Slot in place of each Feed, which is added to `feeds`, as its free sizes are to `sizes`."""

    def slot(feed: Feed) -> Slot:
        feeds.append(feed)
        if feed.identity:
            return fixed_slot(len(feeds) - 1, feed.value.dtype, feed.value.shape, feed.identity)
        return free_slot(len(feeds) - 1, feed.value.dtype, feed.value.shape, sizes)

    return replaced(value, Feed, slot)
