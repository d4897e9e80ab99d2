"""Who is tracing: the node that new lazy tensors belong to, and what an op may ask of the tracer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from clflow.devices import Device

if TYPE_CHECKING:
    import onnx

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
    metadata: Mapping[str, str] | None = None  # of the model that it is part of


@dataclass(frozen=True)
class Turn:
    """What a loop's step leaves: the next state, a row for each stacked output, and whether to go on."""

    state: Sequence[Any]
    rows: Sequence[Lazy]
    again: Lazy | None = None


@dataclass(frozen=True)
class Loop:
    """`step` takes the turn's number, an int64 scalar, and the state. `uses` is what else it reads."""

    step: Callable[[Lazy, Sequence[Any]], Turn]
    state: Sequence[Any]
    uses: Any
    most_turns: int | None
    rows: int


class TracersError(Exception):
    """What a tracer raises through an op for its own callers. An op lets it pass."""


class Tracer(Protocol):
    def read(self, tensor: Lazy) -> NDArray[Any]:
        """The values of a tensor that depends on the run's data. This ends a plan segment."""

    def guard(self, failed: Lazy, message: str) -> None:
        """Make the run's results raise `message` if the scalar `failed` turns out true."""

    def gives_nothing(self, reason: str) -> None:
        """Note that the node's result is empty because it failed. It is blamed if a later node cannot take that."""

    def capacity(self, count: Lazy) -> int:
        """Room for a count that depends on data: a power of two, so that few plans serve all counts."""

    def on_host(self, function: Callable[..., Any], inputs: Sequence[Any], foreseen: Any = None) -> Any:
        """Tensors for the arrays that `function` makes, in each run, of the inputs' arrays. This ends a segment.

        When nothing is run, the results are like `foreseen`, or unknown.
        """

    def check(self, passed: Lazy, message: str) -> None:
        """Reject the item with `message` if the scalar `passed` turns out false."""

    def on_cpu(self) -> bool:
        """Whether the current node gets the CPU family's kernels."""

    def specialises(self) -> bool:
        """Whether an op may use a kernel that is written for it and for a CPU, in place of primitives."""

    def repeat(self, loop: Loop) -> Turn:
        """The last state, and each output's rows stacked along a new first axis."""

    def expand(self, function: onnx.FunctionProto, call: onnx.NodeProto, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of an operator's function body, traced as part of the current node."""

    def clocks(self) -> list[Lazy]:
        """Integer scalars that tell one draw from the next: the run's number, then each enclosing loop's turn."""


@dataclass(frozen=True)
class Scope:
    origin: Origin
    tracer: Tracer | None
    exact: bool = False


current: ContextVar[Scope] = ContextVar("scope")


@contextmanager
def tracing(origin: Origin, tracer: Tracer | None = None, *, exact: bool = False) -> Iterator[None]:
    """A pass, which makes tensors but calls no op, gives no tracer."""
    token = current.set(Scope(origin, tracer, exact))
    try:
        yield
    finally:
        current.reset(token)


def tracer() -> Tracer:
    found = current.get().tracer
    assert found is not None
    return found


def full_precision() -> AbstractContextManager[None]:
    """For float32 data that neither float16 nor a quicker method may round, such as coordinates and whole numbers."""
    return tracing(replace(current.get().origin, precision="float32"), current.get().tracer, exact=True)
