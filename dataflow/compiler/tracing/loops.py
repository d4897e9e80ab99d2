"""The loops that tracing handles by itself: short ones, those with no turn, and any when nothing is run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clflow.dataflow.compiler.tracing.environment import UnknownError
from clflow.dataflow.compiler.tracing.traced import Slot, lazy, stand_ins_for
from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import evaluate, number
from clflow.ops.primitives.indexing import stack
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, full
from clflow.ops.primitives.tracer import Loop, Turn, tracer
from clflow.ops.primitives.types import TEXT

_MOST_UNROLLED = 4  # turns, which then fuse with their neighbours and need no plan of their own


def checked(turn: Turn) -> Turn:
    """Without its condition if that always holds, so that no turn waits to read it."""
    for row in turn.rows:
        if not isinstance(row, Lazy):
            raise OpError("only tensors can be stacked from a body's outputs; carry a sequence as state")
    always = turn.again is not None and turn.again.is_constant and evaluate(turn.again).all()
    return Turn(turn.state, turn.rows) if always else turn


def unrolls(loop: Loop) -> bool:
    return loop.most_turns is not None and 0 < loop.most_turns <= _MOST_UNROLLED


def unrolled(loop: Loop, step: Callable[[int, Sequence[Any]], Turn]) -> Turn:
    turns = [step(0, loop.state)]
    while len(turns) != loop.most_turns and (turns[-1].again is None or number(turns[-1].again)):
        turns.append(step(len(turns), turns[-1].state))
    return Turn(turns[-1].state, [_stacked(rows) for rows in zip(*(turn.rows for turn in turns), strict=True)])


def _stacked(rows: Sequence[Lazy]) -> Lazy:
    if rows[0].dtype != TEXT:
        return stack(rows, 0)
    stacked: Lazy = tracer().on_host(np.stack, [list(rows)], stack(rows, 0))
    return stacked


def stand_ins(loop: Loop) -> tuple[Slot, Sequence[Any]]:
    """A turn's number and state, for a trace that is never run."""
    return Slot(-1, INT64, ()), stand_ins_for(loop.state)


def never_run(loop: Loop, sample: Turn | None) -> Turn:
    if sample is None:
        return Turn(loop.state, [full([0], 0, FLOAT32)] * loop.rows)
    return Turn(loop.state, [full((0, *row.shape), 0, row.dtype) for row in sample.rows])


def foreseen(loop: Loop, sample: Turn | None) -> Turn:
    """Stand-ins for its results, if one turn tells their shapes."""
    if sample is None or list(stand_ins_for(sample.state)) != list(stand_ins_for(loop.state)):
        raise UnknownError
    if sample.rows and not (sample.again is None and loop.most_turns):
        raise UnknownError
    rows = [Slot(-1, row.dtype, (loop.most_turns or 0, *row.shape)) for row in sample.rows]
    return Turn(lazy(stand_ins_for(sample.state)), lazy(rows))
