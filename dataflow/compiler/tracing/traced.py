"""What goes into a trace and what comes out, and the points at which it hands over to the runtime."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Protocol

from numpy.typing import NDArray

from clflow.dataflow.errors import Problem
from clflow.dataflow.workflow.graph import Graph
from clflow.ops.declare.ports import Sink, Table
from clflow.ops.primitives.kinds import Placeholder
from clflow.ops.primitives.lazy import INT64, DType, Lazy
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.sizes.assumptions import LEAST_FREE, Assumptions, assumed
from clflow.ops.primitives.sizes.size import free_size
from clflow.ops.primitives.tracer import Turn
from clflow.ops.primitives.types import TEXT

# Where the results of a model are given to a trace in place of the model, this entry of them has its metadata.
METADATA = "(metadata)"

_MOST_CHANNELS = 4
_SEQUENCES = (list, tuple)


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor that is given at run time. Each None in its shape is a free size, from the `first_free`."""

    number: int
    dtype: DType
    shape: tuple[int | None, ...]
    identity: str | None = None
    first_free: int = 0

    @property
    def sizes(self) -> tuple[int, ...]:
        numbers = itertools.count(self.first_free)
        return tuple(free_size(next(numbers)) if size is None else size for size in self.shape)

    @cached_property
    def _text(self) -> str:
        return f"Slot({self.number}, {self.dtype.name}, {self.shape}, {self.identity!r}, {self.first_free})"

    def __repr__(self) -> str:
        """Plans are looked up by it for each item, and a bundle of weights has hundreds."""
        return self._text


fixed_slot = lru_cache(4096)(Slot)  # so that each one's text is made once


def has_channels(shape: Sequence[int]) -> bool:
    return len(shape) > 2 and shape[-1] <= _MOST_CHANNELS


def free_slot(number: int, dtype: DType, shape: Sequence[int], sizes: list[int]) -> Slot:
    """With a free size for each that may vary, whose value is added to `sizes`. A few channels last are fixed."""
    first = len(sizes)
    channels = tuple(shape[-1:]) if has_channels(shape) else ()
    others = shape[:-1] if channels else shape
    sizes += [size for size in others if size >= LEAST_FREE]
    pattern = tuple([None if size >= LEAST_FREE else size for size in others])
    return fixed_slot(number, dtype, pattern + channels, None, first)


@dataclass(frozen=True)
class Given:
    """What a trace starts from, with Slots for tensors.

    `values` are the inputs and the source nodes' results. `substitutes`, by node and port, take the place of a
    node's results for the nodes that follow. `earlier` is what each node kept of the item before: a tensor or a
    table for flow.Previous, and a dict of tensors for any other.
    """

    values: Mapping[str, Any]
    run_number: Slot = field(default=Slot(-1, INT64, ()))
    substitutes: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    earlier: Mapping[str, Any] = field(default_factory=dict)


class Outputs(dict[str, Any]):
    """A node's results by name, as opposed to a bundle."""


@dataclass
class Traced:
    """What a trace found. A node whose outputs are None follows a size that depends on data.

    The trace of a loop's step has its `turn`. `looped` are the nodes in the bodies of loops that are replayed.
    """

    outputs: dict[str, Any] = field(default_factory=dict)
    sinks: list[tuple[Origin, Sink]] = field(default_factory=list)
    requirements: list[tuple[Problem, Lazy, tuple[int, ...]]] = field(default_factory=list)  # see Tracer.require
    nodes: dict[Origin, Outputs | None] = field(default_factory=dict)
    exposed: dict[tuple[str, str], Any] = field(default_factory=dict)  # by node and port
    checks: list[tuple[Problem, Lazy]] = field(default_factory=list)
    carried: dict[str, Any] = field(default_factory=dict)  # to the next item, by node; see Given
    turn: Turn | None = None
    looped: set[Origin] = field(default_factory=set)
    bodies: dict[tuple[str, str], Graph] = field(default_factory=dict)  # by node and port
    body_inputs: dict[str, Any] = field(default_factory=dict)  # by their whole names
    notes: list[Problem] = field(default_factory=list)
    read: set[tuple[str, str]] = field(default_factory=set)  # the outputs that something reads, by node and port
    assumptions: Assumptions = field(default_factory=assumed)

    def adopt(self, turn: Traced) -> None:
        """Take over what the trace of a loop's step found out."""
        self.nodes |= turn.nodes
        self.bodies |= turn.bodies
        self.body_inputs |= turn.body_inputs
        self.notes += turn.notes
        self.read |= turn.read

    def results(self) -> list[Lazy]:
        """Every tensor that the run must leave on a device."""
        written = [[sink.value, sink.when] for _, sink in self.sinks]
        turn = [self.turn.state, self.turn.rows, self.turn.again] if self.turn else []
        return list(
            tensors_in([self.outputs, self.exposed, written, self.requirements, self.checks, self.carried, turn])
        )


@dataclass(frozen=True)
class Repetition:
    """A loop for the runtime to drive. `trace` takes the turn's number and the state, as Slots."""

    origin: Origin
    state: Sequence[Any]
    most_turns: int | None
    trace: Callable[[Slot, Sequence[Any], Boundary], Traced]


@dataclass(frozen=True)
class Repeated:
    """What a loop left, as Slots, and the trace of its last turn."""

    state: Sequence[Any]
    rows: Sequence[Any]
    outputs: Mapping[str, Any]
    exposed: Mapping[tuple[str, str], Any]
    next_slot: int
    last: Traced = field(repr=False)


@dataclass(frozen=True)
class HostCall:
    origin: Origin
    function: Callable[..., Any]
    inputs: Sequence[Any]


@dataclass(frozen=True)
class Called:
    """A host function's results, as Slots."""

    results: Any
    next_slot: int


class Boundary(Protocol):
    """Each ends a segment, which leaves `live` for the next."""

    def read(self, live: Sequence[Lazy], asked: Lazy | None) -> NDArray[Any] | None: ...

    def read_sizes(self, live: Sequence[Lazy], asked: Lazy) -> list[int]: ...

    def repeat(self, live: Sequence[Lazy], repetition: Repetition) -> Repeated: ...

    def call(self, live: Sequence[Lazy], call: HostCall) -> Called: ...


def replaced(value: Any, kind: Any, replacement: Callable[[Any], Any]) -> Any:
    """Lists, sequences, mappings and tables rebuilt, with everything of one kind in them replaced."""
    if isinstance(value, kind):
        return replacement(value)
    if isinstance(value, dict):
        return type(value)({key: replaced(item, kind, replacement) for key, item in value.items()} if value else ())
    if isinstance(value, _SEQUENCES):
        return type(value)([replaced(item, kind, replacement) for item in value] if value else ())
    if isinstance(value, Table):
        return Table(*replaced([value.columns, value.kept], kind, replacement))
    return value


def tensors_in(value: Any) -> Iterator[Lazy]:
    """All but those of text, which stay on the host."""
    if isinstance(value, Lazy):
        if value.dtype != TEXT:
            yield value
    elif isinstance(value, Table):
        yield from tensors_in([value.columns, value.kept])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def lazy(value: Any) -> Any:
    """The same with a lazy tensor for each Slot."""
    return replaced(value, Slot, lambda slot: Lazy(Placeholder(slot.number, slot.identity), [], slot.dtype, slot.sizes))


def stand_ins_for(value: Any) -> Any:
    """The same with a Slot that no run fills for each tensor."""
    return replaced(value, Lazy, lambda tensor: Slot(-1, tensor.dtype, tensor.shape))
