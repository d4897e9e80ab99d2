"""One way through the segments: its tensors, its free sizes, and what it has read so far."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.tracing.traced import Traced, replaced
from clflow.dataflow.errors import Problem, RunError
from clflow.dataflow.runtime.feeds import Feed, numbered
from clflow.dataflow.runtime.segment import Place, Segment
from clflow.devices import Event
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming
from clflow.ops.primitives.sizes.size import value_of


@dataclass
class History:
    """What a run and its loops did: each plan's replays and last sizes, and each loop's last turn with its sizes.

    `on_host` has the seconds that each node's own function took.
    """

    replays: Counter[Plan] = field(default_factory=Counter)
    sizes: dict[Plan, Sequence[int]] = field(default_factory=dict)
    turns: dict[str, tuple[Traced, Sequence[int]]] = field(default_factory=dict)
    on_host: dict[str, float] = field(default_factory=dict)

    def note(self, plan: Plan, sizes: Sequence[int], replays: int = 1) -> None:
        self.replays[plan] = self.replays.get(plan, 0) + replays
        self.sizes[plan] = sizes


@dataclass
class Run:
    """`key` finds the next segments, of which the one whose guards hold for the `sizes` is taken.

    After the events in `reading`, the caller's arrays are free. `check` is called before a segment is built whose trace
    has not reached its end. While it is `unlocked`, other threads may use the engine.
    """

    feeds: list[Feed] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    history: History = field(default_factory=History)
    reading: list[Event] = field(default_factory=list)
    key: tuple[Hashable, ...] = ()
    answers: list[Any] = field(default_factory=list)
    path: list[Segment] = field(default_factory=list)
    check: Callable[[], None] | None = None
    unlocked: Callable[[], AbstractContextManager[None]] = nullcontext

    def entered(self, value: Any) -> Any:
        """Add a value's Feeds and their sizes to the run's. Returns it with a Slot for each."""
        return numbered(value, self.feeds, self.sizes)

    def found(self, value: Any) -> Any:
        """With a Feed for each Place."""
        return replaced(value, Place, self._feed)

    def _feed(self, place: Place) -> Feed:
        return self.feeds[place.slot]

    def turn(self) -> "Run":
        """The start of a loop's turn, which sees all that this run has."""
        return Run(self.feeds.copy(), self.sizes.copy(), self.history, self.reading)


def failure(problem: Problem, sizes: Sequence[int], values: Sequence[int]) -> RunError:
    """That of a requirement, whose message takes `sizes`, in a run whose free sizes have these `values`."""
    with assuming(Assumptions(values)):
        message = problem.message.format(*map(value_of, sizes)) if sizes else problem.message
    return RunError(Problem(message, problem.file, problem.line, problem.node))


def verifier(requirements: Sequence[tuple[Problem, Place, tuple[int, ...]]], run: Run) -> Callable[[], None]:
    """It waits for the run, and raises if a requirement has failed."""
    unchecked = [(problem, run.feeds[place.slot], sizes) for problem, place, sizes in requirements]
    values = run.sizes

    def verify() -> None:
        for problem, failed, sizes in list(unchecked):
            if np.asarray(failed.value):
                raise failure(problem, sizes, values)
        unchecked.clear()

    return verify
