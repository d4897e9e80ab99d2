"""Who is tracing: the node that new lazy tensors belong to, and what an op may ask of the tracer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from clflow.devices import Device

if TYPE_CHECKING:
    from clflow.ops.primitives.lazy import Lazy


@dataclass(frozen=True, eq=False)
class Origin:
    """A user's node. Its name is a path, such as model/conv1, when it is inside another."""

    name: str
    op: str
    device: Device
    precision: str
    file: str = ""
    line: int | None = None


class Tracer(Protocol):
    def read(self, tensor: Lazy) -> NDArray[Any]:
        """The values of a tensor that depends on the run's data. This ends a plan segment."""

    def guard(self, failed: Lazy, message: str) -> None:
        """Make the run's results raise `message` if the scalar `failed` turns out true."""


@dataclass(frozen=True)
class Scope:
    origin: Origin
    given: Tracer | None

    @property
    def tracer(self) -> Tracer:
        assert self.given is not None
        return self.given


current: ContextVar[Scope] = ContextVar("scope")


@contextmanager
def tracing(origin: Origin, tracer: Tracer | None = None) -> Iterator[None]:
    """A pass, which makes tensors but calls no op, gives no tracer."""
    token = current.set(Scope(origin, tracer))
    try:
        yield
    finally:
        current.reset(token)
