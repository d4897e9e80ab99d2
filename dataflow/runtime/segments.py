"""Take a run through its segments, tracing only where none that is kept fits it."""

import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np

from clflow.dataflow.compiler.tracing.traced import Boundary, Called, Repeated, Traced
from clflow.dataflow.errors import failing_at
from clflow.dataflow.runtime import turns
from clflow.dataflow.runtime.cache import SegmentCache
from clflow.dataflow.runtime.cutter import Cutter
from clflow.dataflow.runtime.feeds import Feed, feeds_of, on_host
from clflow.dataflow.runtime.replay import BoundPlan
from clflow.dataflow.runtime.rows import RowStack
from clflow.dataflow.runtime.run import Run, verifier
from clflow.dataflow.runtime.segment import Call, Finish, Read, Repeat, Segment
from clflow.ops.declare.registry import plugin_ops
from clflow.ops.primitives.sizes.assumptions import LEAST_FREE, Assumptions, assuming
from clflow.ops.primitives.sizes.size import free_size, value_of
from clflow.ops.primitives.types import TEXT


def follow(
    cache: SegmentCache, run: Run, trace: Callable[[Boundary], Traced], outer: Assumptions | None = None
) -> Finish:
    """`outer` are the assumptions of the trace that a loop is in."""
    given = len(run.feeds)
    while not run.path or not isinstance(end := run.path[-1].end, Finish):
        if segment := cache.find(run) or _stored(cache, run):
            advance(run, segment, run.unlocked)
        else:
            cutter = Cutter(cache, run, given, advance)
            with assuming(outer.fork(run.sizes) if outer else Assumptions(run.sizes)):
                cutter.finish(trace(cutter))
    return end


def _stored(cache: SegmentCache, run: Run) -> Segment | None:
    """One from disk whose end is plain data, and so needs no trace."""
    kept = cache.store.find(run.key, run.sizes, whole=True) if cache.store else None
    if kept is None or kept[1] is None:
        return None
    segment = Segment(BoundPlan(kept[0], cache.resources, run.feeds), kept[1])
    if not segment.bound.fits(run.sizes):
        return None
    for note in segment.end.notes if isinstance(segment.end, Finish) else ():
        warnings.warn(str(note), stacklevel=1)
    cache.add(run, segment)
    return segment


def advance(run: Run, segment: Segment, unlocked: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
    tensors, reading = segment.bound.replay(run.feeds)
    run.feeds += map(Feed, tensors)
    run.reading += reading
    run.history.note(segment.bound.plan, run.sizes)
    run.path.append(segment)
    end = segment.end
    if isinstance(end, Read):
        with unlocked():
            _read(run, end)
    elif not isinstance(end, Finish):
        run.answers.append(_call(run, end, unlocked) if isinstance(end, Call) else _repeat(run, end))
        run.key += (repr(run.answers[-1]),)


def _read(run: Run, end: Read) -> None:
    values = np.array(0 if end.place is None else run.feeds[end.place.slot].value)
    if not end.as_sizes:
        run.answers.append(values)
        run.key += (tuple(values.flat) if values.dtype == TEXT else values.tobytes(),)
        return
    numbers = values.ravel().tolist()
    run.key += (tuple([min(number, LEAST_FREE) for number in numbers]),)
    run.answers.append([])
    for number in numbers:
        run.answers[-1].append(number if number < LEAST_FREE else free_size(len(run.sizes)))
        run.sizes += [] if number < LEAST_FREE else [number]


def _call(run: Run, call: Call, unlocked: Callable[[], AbstractContextManager[None]]) -> Called:
    """A plugin's function need not be safe on two threads."""
    is_own = call.origin.op.lower() not in plugin_ops()
    with failing_at(call.origin.file, call.origin.line, call.origin.name), unlocked() if is_own else nullcontext():
        inputs = on_host(run.found(call.inputs))
        start = time.perf_counter()
        results = call.function(*inputs)
    spent = run.history.on_host
    spent[call.origin.name] = spent.get(call.origin.name, 0) + time.perf_counter() - start
    return Called(run.entered(feeds_of(results)), len(run.feeds))


def _repeat(outer: Run, end: Repeat) -> Repeated:
    loop, cache = end.repetition, end.segments
    with assuming(Assumptions(outer.sizes)):
        most = None if loop.most_turns is None else value_of(loop.most_turns)
    state = outer.found(end.state)
    stacks: list[RowStack] = []
    done = 0
    going_on = True
    while going_on and done != most:
        run = outer.turn()
        given = run.entered([Feed(np.array(done, np.int64)), state])
        run.key = (repr(given),)
        segment = cache.find(run)
        batch = turns.at_once(segment, run, len(outer.feeds), done, most, cache.resources) if segment else None
        if batch:
            finish, count, rows = batch
        else:
            finish = follow(cache, run, partial(loop.trace, *given), end.assumptions)
            verifier(finish.requirements, run)()
            count, rows = 1, run.found(finish.rows)
        stacks = stacks or [RowStack(loop.origin) for _ in rows]
        for stack, row in zip(stacks, rows, strict=True):
            outer.reading += stack.add(row, several=bool(batch))
        state = run.found(finish.state)
        done += count
        going_on = done == most or finish.again is None or bool(np.asarray(run.found(finish.again).value).any())
    traced = run.path[-1].traced
    assert traced is not None
    outer.history.turns[loop.origin.name] = (traced, run.sizes)
    left = [state, [stack.stacked() for stack in stacks], run.found(finish.outputs), run.found(finish.exposed)]
    state, stacked, outputs, exposed = outer.entered(left)
    return Repeated(state, stacked, outputs, exposed, len(outer.feeds), traced)
