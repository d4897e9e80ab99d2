"""What an op may ask of whoever traces it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, cast

from numpy.typing import NDArray

from clflow.ops.primitives import scope
from clflow.ops.primitives.lazy import Lazy

if TYPE_CHECKING:
    import onnx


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

    def read_sizes(self, tensor: Lazy) -> list[int]:
        """`read` for a few integers, as free sizes, so that one plan serves whatever they are."""

    def require(self, failed: Lazy, message: str, sizes: Sequence[int] = ()) -> None:
        """Make the run's results raise `message` if the scalar `failed` turns out true. Each {} in it takes a size."""

    def gives_nothing(self, reason: str) -> None:
        """Note that the node's result is empty because it failed. It is blamed if a later node cannot take that."""

    def capacity(self, count: Lazy, kept: Sequence[Lazy] = ()) -> int:
        """Room for a count that depends on data: a power of two, so that few plans serve all counts.

        This ends a segment. Of the op's own tensors, all but the `kept` ones are computed again if they are needed.
        """

    def on_host(self, function: Callable[..., Any], inputs: Sequence[Any], foreseen: Any = None) -> Any:
        """Tensors for the arrays that `function` makes, in each run, of the inputs' arrays. This ends a segment.

        When nothing is run, the results are like `foreseen`, or unknown.
        """

    def check(self, passed: Lazy, message: str) -> None:
        """Reject the item with `message` if the scalar `passed` turns out false."""

    def earlier(self) -> dict[str, Lazy] | None:
        """What the node gave to `carry` for the item before. None for a video's first, or a folder's."""

    def carry(self, state: dict[str, Lazy]) -> None: ...

    def maker_of(self, tensor: Lazy) -> tuple[Mapping[str, str], list[Lazy]]:
        """The metadata of the model that gave a tensor, if one did, and all the results of that node."""

    def repeat(self, loop: Loop) -> Turn:
        """The last state, and each output's rows stacked along a new first axis."""

    def expand(self, function: onnx.FunctionProto, call: onnx.NodeProto, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of an operator's function body, traced as part of the current node."""

    def clocks(self) -> list[Lazy]:
        """Integer scalars that tell one draw from the next: the run's number, then each enclosing loop's turn."""


def tracer() -> Tracer:
    found = scope.current.get().tracer
    assert found is not None
    return cast(Tracer, found)
