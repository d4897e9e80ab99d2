"""One run over all the items: take each through the stages, and write its results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from clflow.dataflow.errors import Problem, RunError
from clflow.dataflow.runtime.destinations import Destinations, require_writable
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.runtime.items import Label, SteadyCache
from clflow.dataflow.runtime.journal import Journal
from clflow.dataflow.runtime.resuming import Record, earlier_results, job_tag
from clflow.dataflow.runtime.stages import Outcome, Stages

T = TypeVar("T")
# Takes items through the stages somewhere, and yields them in order.
Spread = Callable[[Stages, Sequence[Label]], Generator[Outcome, None, None]]

_AHEAD = 2  # items being read, and items being encoded, in pipeline mode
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
    """With a `journal`, a run of several items can be resumed, or is."""

    def __init__(
        self,
        engine: Engine,
        steady: SteadyCache,
        inputs: Mapping[str, Any],
        out: Path,
        save: Sequence[str] = (),
        journal: Literal["new", "resume"] | None = None,
    ):
        if save or engine.graph.with_role("sink"):
            require_writable(out)
        self._out, self._tag = out, job_tag(engine.graph, inputs) if journal else ""
        self._journal = Journal(out, self._tag)
        if journal:
            self._journal.open()
        self.stages = Stages(engine, steady, inputs, save, earlier_results(self._journal, out) if journal else ())
        recorded = journal == "resume" or (journal and self.stages.several)
        self._record = Record(self._journal, self.stages, out, resume=journal == "resume") if recorded else None
        self.holding = self._record.holding.keys() if self._record else set[int]()
        self.collected: list[Path] = []
        self.devices: dict[str, None] = {}

    def results(self, spread: Spread | None = None, *, fail_fast: bool = False) -> Generator[Result, None, None]:
        stages, record = self.stages, self._record
        labels, file = stages.items.labels, stages.engine.graph.file
        destinations = Destinations(self._out, stages.items.files, file, stages.sinks, self._tag, self._on_collected)
        with ExitStack() as stack:
            stack.callback(self._journal.close)
            stack.callback(destinations.finish)
            fresh, remaining = [label for label in labels if label.index not in self.holding], iter(labels)
            stack.callback(self._deliver_holding, remaining, destinations)
            outcomes = stack.enter_context(closing((spread or _here)(stages, fresh)))
            fitting = outcomes if self.holding else _unless_none_fits(outcomes)
            for label in remaining:
                resumed = label.index in self.holding
                outcome, files = record.recalled(label) if record and resumed else next(fitting), []
                if record:
                    record.start()
                with outcome.catching():
                    files = destinations.deliver(outcome)
                if record:
                    record.add(outcome)
                self.devices |= dict.fromkeys(outcome.devices)
                yield Result(label.name, outcome.outputs, outcome.error, tuple(files), outcome.rejections, resumed)
                if fail_fast and outcome.error:
                    return
            if record:
                record.name_leftovers()

    def _deliver_holding(self, labels: Iterable[Label], destinations: Destinations) -> None:
        """A resumed run that stops early still has the rows of all that is done."""
        for label in labels if self._record and self.holding else ():
            if self._record and label.index in self.holding:
                with suppress(RunError):
                    destinations.deliver(self._record.recalled(label))

    def _on_collected(self, path: Path) -> None:
        self.collected.append(path)
        if self._record:
            self._record.collected(path)


def _here(stages: Stages, labels: Sequence[Label]) -> Generator[Outcome, None, None]:
    """One thread submits to the devices. In pipeline mode, others read the items ahead and encode those behind."""
    if stages.engine.settings.mode != "pipeline" or len(labels) < 2:
        yield from map(stages.encode, map(stages.compute, map(stages.read, labels)))
        return
    readers = ThreadPoolExecutor(1 if stages.items.ordered else _AHEAD, "clflow-read")
    encoders = ThreadPoolExecutor(_AHEAD, "clflow-encode")
    try:
        yield from _overlapped(encoders, stages.encode, map(stages.compute, _overlapped(readers, stages.read, labels)))
    finally:
        for pool in (readers, encoders):  # what is under way writes nothing, so an early end need not wait for it
            pool.shutdown(wait=False, cancel_futures=True)


def _overlapped(pool: ThreadPoolExecutor, stage: Callable[[T], Outcome], items: Iterable[T]) -> Iterator[Outcome]:
    """`map`, in order, with a few items under way in the pool."""
    under_way: deque[Future[Outcome]] = deque()
    for item in items:
        under_way.append(pool.submit(stage, item))
        # What an item carries to the next counts only once it is written.
        while len(under_way) > (0 if isinstance(item, Outcome) and item.carries else _AHEAD):
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()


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
