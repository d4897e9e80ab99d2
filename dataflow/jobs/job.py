"""One run over all the items: take each through the stages, and write its results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from clflow.dataflow.errors import Problem, RunError, WorkflowError, WriteError
from clflow.dataflow.jobs import templates
from clflow.dataflow.jobs.destinations import Destinations, require_writable
from clflow.dataflow.jobs.items import InvariantCache, Label
from clflow.dataflow.jobs.journal import Journal
from clflow.dataflow.jobs.pipeline import outcomes_here
from clflow.dataflow.jobs.resuming import Record, earlier_results, job_tag
from clflow.dataflow.jobs.stages import Outcome, Stages
from clflow.dataflow.jobs.supply import Supply
from clflow.dataflow.runtime.engine import Engine

# Takes items through the stages somewhere, and yields them in order.
Spread = Callable[[Stages, Sequence[Label]], Generator[Outcome, None, None]]

_TRIES = 8  # items that the workflow may fail to fit, from the start, before it is the workflow that is wrong


@dataclass(frozen=True)
class Result:
    """One item's outcome: its outputs, the files written for it and the checks that rejected it; or its error."""

    name: str
    outputs: Mapping[str, Any] = field(default_factory=dict)
    error: RunError | None = None
    files: Sequence[Path] = ()
    rejections: Sequence[Problem] = ()
    _resumed: bool = False


class Job:
    """With a `journal`, a run of several items can be resumed, or is. With no `out`, nothing is written."""

    def __init__(
        self,
        engine: Engine,
        invariant: InvariantCache,
        inputs: Mapping[str, Any],
        out: Path | None,
        save: Sequence[str] = (),
        journal: Literal["new", "resume"] | None = None,
        *,
        watch: bool = False,
        supply: Supply | None = None,
    ):
        writes = out is not None
        out = out or Path()
        if writes and (save or engine.graph.with_role("sink")):
            require_writable(out)
        self._out = out
        self._tag = job_tag(engine.graph, inputs) if journal else ""
        self._journal = Journal(out, self._tag)
        with ExitStack() as if_refused:  # an open journal stops the next run, and on Windows cannot be deleted
            if_refused.callback(self._journal.close)
            if journal:
                self._journal.open()
            earlier = earlier_results(self._journal, out) if journal else ()
            self.stages = Stages(engine, invariant, inputs, save, earlier, writes=writes, watch=watch, supply=supply)
            self._record = None
            if self.stages.items.is_stream and journal == "resume":
                raise WorkflowError([Problem("--resume cannot go with a stream, whose earlier frames are gone")])
            if journal == "resume" or (journal and self.stages.several and not self.stages.items.is_stream):
                self._record = Record(self._journal, self.stages, out, resume=journal == "resume")
            if_refused.pop_all()
        self.holding = self._record.holding.keys() if self._record else set[int]()
        self._under_way: Label | None = None
        self.collected: list[Path] = []
        self.devices: dict[str, None] = {}
        self.dropped = 0
        self._has_fitted = False

    def results(self, spread: Spread | None = None, *, fail_fast: bool = False) -> Generator[Result, None, None]:
        stages, items = self.stages, self.stages.items
        destinations = Destinations(
            self._out, items, stages.engine.graph.file, stages.sinks, self._tag, self._on_collected
        )
        remaining = deque[Label]()
        with closing(self._journal), closing(items):
            try:
                with closing(items.batches()) as batches:
                    for labels in batches:
                        remaining.extend(labels)
                        with closing(self._batch(remaining, spread or outcomes_here, destinations)) as results:
                            for result in results:
                                yield result
                                if fail_fast and result.error:
                                    return
                if self._record:
                    self._record.name_leftovers()
            except WriteError:
                remaining.clear()
                destinations.discard()
                raise
            finally:
                self._finish(remaining, destinations)

    def _batch(
        self, remaining: deque[Label], spread: Spread, destinations: Destinations
    ) -> Generator[Result, None, None]:
        if self._record:
            self._record.expect(remaining)
        fresh = [label for label in remaining if label.index not in self.holding]
        with closing(spread(self.stages, fresh)) as outcomes:
            fitting = outcomes if self.holding or self.stages.items.is_live else _unless_none_fits(outcomes)
            while remaining:
                yield self._deliver(remaining, fitting, destinations)

    def _deliver(self, remaining: deque[Label], outcomes: Iterator[Outcome], destinations: Destinations) -> Result:
        """Write the first of the `remaining` items, and record it."""
        label = remaining[0]
        record = self._record
        resumed = label.index in self.holding
        outcome = record.recalled(label) if record and resumed else next(outcomes)
        if outcome.misfit and self.stages.items.is_live and not self._has_fitted and label.index + 1 >= _TRIES:
            raise outcome.misfit
        self._has_fitted = self._has_fitted or not outcome.error
        self.dropped += label.dropped
        if record:
            record.start(outcome)
        files = []
        remaining.popleft()
        self._under_way = label
        with outcome.catching():
            files = destinations.deliver(outcome)
        self._under_way = None
        if outcome.error and outcome.carries:
            self.stages.state = outcome.before
        if record:
            record.add(outcome)
        self.devices |= dict.fromkeys(outcome.devices)
        return Result(label.name, outcome.outputs, outcome.error, tuple(files), outcome.rejections, resumed)

    def _finish(self, remaining: Iterable[Label], destinations: Destinations) -> None:
        """A run that ends early replaces no file by a poorer one. If it was resumed, it has all the earlier rows."""
        record = self._record
        undone = [self._under_way] if self._under_way else []

        def may_replace(node: str, path: Path) -> bool:
            collector = self.stages.sinks[node].op.collector
            if record and record.has_all_rows and collector and collector.resumable:
                return True
            template = self.stages.templates[node]
            return all(self._out / templates.filled(template, label, collects=True) != path for label in undone)

        try:
            for label in remaining:
                if record and label.index in self.holding:
                    outcome = record.recalled(label)
                    with outcome.catching():
                        destinations.deliver(outcome)
                else:
                    undone.append(label)
            destinations.finish(may_replace)
        finally:
            destinations.discard()

    def _on_collected(self, path: Path) -> None:
        self.collected.append(path)
        if self._record:
            self._record.collected(path)


def _unless_none_fits(outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    """An item that the workflow does not fit fails alone, unless the first few all do."""
    held: list[Outcome] = []
    for outcome in outcomes:
        held.append(outcome)
        misfit = next((each.misfit for each in held if each.misfit), None)
        if misfit is None or outcome.error is None:
            yield from held
            held = []
            if outcome.error is None:
                yield from outcomes
        elif len(held) >= _TRIES:
            break
    if held:
        raise next(each.misfit for each in held if each.misfit)
