"""Take items through the stages on this machine. One thread submits to the devices, and others read and encode."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future

from clflow.dataflow.jobs.items import Label
from clflow.dataflow.jobs.stages import Outcome, Stages
from clflow.devices.workers import Workers

_AHEAD = 2  # items being read, and items being encoded


def outcomes_here(stages: Stages, labels: Sequence[Label]) -> Generator[Outcome, None, None]:
    """In order. Only in pipeline mode is more than one under way."""
    if stages.engine.settings.mode != "pipeline" or len(labels) < 2:
        yield from map(stages.encode, map(stages.compute, map(stages.read, labels)))
        return
    readers = Workers(1 if stages.items.ordered else _AHEAD, "clflow-read")
    encoders = Workers(_AHEAD, "clflow-encode")
    try:
        yield from _encoded_behind(stages, encoders, _read_ahead(stages, readers, labels))
    finally:
        for pool in (readers, encoders):  # what is under way writes nothing, so an early end need not wait for it
            pool.drop_waiting()


def _read_ahead(stages: Stages, pool: Workers, labels: Sequence[Label]) -> Iterator[Outcome]:
    under_way: deque[Future[Outcome]] = deque()
    for label in labels:
        under_way.append(pool.submit(stages.read, label))
        if len(under_way) > _AHEAD:
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()


def _encoded_behind(stages: Stages, pool: Workers, reads: Iterator[Outcome]) -> Iterator[Outcome]:
    """An item starts from the state of the one before at once. If that one then fails, it is computed again."""
    under_way: deque[tuple[Outcome, Future[Outcome]]] = deque()

    def start(read: Outcome) -> None:
        computed = stages.compute(Outcome(read.label, read.read, error=read.error, misfit=read.misfit))
        under_way.append((read, pool.submit(stages.encode, computed)))

    while True:
        while len(under_way) <= _AHEAD and (read := next(reads, None)):
            start(read)
        if not under_way:
            return
        outcome = under_way.popleft()[1].result()
        yield outcome
        if outcome.error and outcome.carries:
            stages.state = outcome.before
            for _ in range(len(under_way)):
                start(under_way.popleft()[0])
