"""Take items through the stages on this machine, several at once."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import TypeVar

from clflow.dataflow.jobs.items import Label
from clflow.dataflow.jobs.stages import Outcome, Stages
from clflow.devices.workers import Workers
from clflow.ops.declare.registry import plugin_ops

T = TypeVar("T")

_AHEAD = 2  # items being read, and items being encoded
_COMPUTED_AT_ONCE = 2


def outcomes_here(stages: Stages, labels: Sequence[Label]) -> Generator[Outcome, None, None]:
    """In order. Only in pipeline mode is more than one under way."""
    if stages.engine.settings.mode != "pipeline" or len(labels) < 2:
        yield from map(stages.encode, map(stages.compute, map(stages.read, labels)))
        return
    with ExitStack() as stack:

        def pool(count: int, name: str) -> Workers:
            workers = Workers(count, f"clflow-{name}")
            stack.callback(workers.drop_waiting)  # what is under way writes nothing, so an early end need not wait
            return workers

        reads = _ahead(pool(1 if stages.items.ordered else _AHEAD, "read"), stages.read, iter(labels))
        encoders = pool(_AHEAD, "encode")
        yield from _in_turn(stages, encoders, itertools.islice(reads, 1))
        if stages.engine.is_stateless and not plugin_ops():
            # While one item waits for a count, or for work on the host, another keeps the device busy.
            yield from _ahead(
                encoders, stages.encode, _ahead(pool(_COMPUTED_AT_ONCE, "compute"), stages.compute, reads)
            )
        else:
            yield from _in_turn(stages, encoders, reads)


def _ahead(pool: Workers, stage: Callable[[T], Outcome], items: Iterator[T]) -> Iterator[Outcome]:
    """`map`, in order, with a few items under way in the pool."""
    under_way: deque[Future[Outcome]] = deque()
    for item in items:
        under_way.append(pool.submit(stage, item))
        if len(under_way) > _AHEAD:
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()


def _in_turn(stages: Stages, pool: Workers, reads: Iterator[Outcome]) -> Iterator[Outcome]:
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
