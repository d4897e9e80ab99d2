"""The node that new lazy tensors belong to, and who is tracing it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from clflow.devices import Device


@dataclass(frozen=True, eq=False)
class Origin:
    """A user's node. Its name is a path, such as model/conv1, when it is inside another."""

    name: str
    op: str
    device: Device
    precision: str
    file: str = ""
    line: int | None = None
    metadata: Mapping[str, str] | None = None  # of the model that it is part of


@dataclass(frozen=True)
class Scope:
    origin: Origin
    tracer: object
    exact: bool = False


current: ContextVar[Scope] = ContextVar("scope")


@contextmanager
def tracing(origin: Origin, tracer: object = None, *, exact: bool = False) -> Iterator[None]:
    """Whatever makes tensors but calls no op gives no tracer."""
    token = current.set(Scope(origin, tracer, exact))
    try:
        yield
    finally:
        current.reset(token)


@contextmanager
def rewriting() -> Iterator[Callable[[Origin], None]]:
    """A quicker `tracing` for a walk over a graph: the block calls what it is given with each tensor's origin."""
    token = None
    latest = None

    def enter(origin: Origin) -> None:
        nonlocal token, latest
        if origin is not latest:
            latest = origin
            undo = current.set(Scope(origin, None))
            token = token or undo

    try:
        yield enter
    finally:
        if token:
            current.reset(token)


def full_precision() -> AbstractContextManager[None]:
    """For float32 data that neither float16 nor a quicker method may round, such as coordinates and whole numbers."""
    return tracing(replace(current.get().origin, precision="float32"), current.get().tracer, exact=True)
