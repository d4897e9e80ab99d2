"""The tensors that pass into a run and between its segments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.trace import Slot
from clflow.devices import Device, Tensor


class Feed:
    """An array or Tensor, put on each device the first time that a plan there needs it.

    One with an `identity` outlives the run. One that is the caller's must be read before the run returns.
    """

    def __init__(self, value: NDArray[Any] | Tensor, identity: str | None = None, *, callers: bool = False):
        self.value, self.identity = value, identity
        self.borrowed = callers and isinstance(value, np.ndarray)
        self._placed: dict[Device, Tensor] = {}

    def slot(self, number: int) -> Slot:
        return Slot(number, self.value.dtype, self.value.shape, self.identity)

    def on(self, device: Device) -> Tensor:
        if device not in self._placed:
            value = self.value
            self._placed[device] = value.to(device) if isinstance(value, Tensor) else Tensor(value, device)
        return self._placed[device]


def feeds_of(value: Any, identity: str | None = None, *, callers: bool = False) -> Any:
    """An input's value, with a Feed in place of each tensor."""
    if isinstance(value, dict):
        return {
            name: feeds_of(each, identity and f"{identity} {name}", callers=callers) for name, each in value.items()
        }
    return Feed(value, identity, callers=callers) if isinstance(value, np.ndarray | Tensor) else value


def numbered(value: Any, feeds: list[Feed]) -> Any:
    """The same with a Slot in place of each Feed, which is added to `feeds`."""
    if isinstance(value, dict):
        return {name: numbered(each, feeds) for name, each in value.items()}
    if not isinstance(value, Feed):
        return value
    feeds.append(value)
    return value.slot(len(feeds) - 1)
