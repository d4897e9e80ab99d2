"""A plan and what follows it. A value that tracing has to read back ends a segment, as does a loop or a host call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clflow.dataflow.compiler.tracing.traced import Repetition, Traced
from clflow.dataflow.errors import Problem
from clflow.dataflow.runtime.replay import BoundPlan
from clflow.ops.declare.ports import Sink
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.sizes.assumptions import Assumptions

_STEP_BYTES = 1 << 14  # roughly what a step, or a node of a trace, takes on the host
_LOOP_BYTES = 64 << 20


@dataclass(frozen=True)
class Place:
    """Stands for the tensor in one of a run's slots."""

    slot: int


@dataclass(frozen=True)
class Read:
    """The next segment is found by the values at a place; or `as_sizes`, takes them as free sizes."""

    place: Place | None
    as_sizes: bool = False


@dataclass(frozen=True)
class Call:
    origin: Origin
    function: Callable[..., Any]
    inputs: Sequence[Any]


@dataclass(frozen=True)
class Repeat:
    """`segments` are those of the loop's step, which is traced under the outer trace's `assumptions`."""

    repetition: Repetition
    state: Sequence[Any]
    segments: Any
    assumptions: Assumptions


@dataclass(frozen=True)
class Finish:
    """The results of a trace, as in Traced, with a Place for each tensor. The last three are a loop step's."""

    outputs: Mapping[str, Any]
    exposed: Mapping[tuple[str, str], Any]
    sinks: Sequence[tuple[Origin, Sink]]
    requirements: Sequence[tuple[Problem, Place, tuple[int, ...]]]
    checks: Sequence[tuple[Problem, Place]]
    carried: Mapping[str, Any]
    notes: Sequence[Problem]
    state: Sequence[Any] = ()
    rows: Sequence[Any] = ()
    again: Place | None = None


End = Read | Call | Repeat | Finish


@dataclass(frozen=True, eq=False)
class Segment:
    """The last one has the trace, unless it was kept on disk."""

    bound: BoundPlan
    end: End
    traced: Traced | None = field(default=None, repr=False)

    @property
    def nbytes(self) -> int:
        parts = 1 + len(self.bound.plan.steps) + (len(self.traced.nodes) if self.traced else 0)
        return self.bound.nbytes + parts * _STEP_BYTES + (_LOOP_BYTES if isinstance(self.end, Repeat) else 0)
