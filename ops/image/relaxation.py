"""Repeat a local rule over a picture until nothing changes, as flooding and hysteresis need.

A work-item settles one tile in place, and a tile is visited again only if a neighbour has changed. Tiles take turns in
four colours, so that none is written while a neighbour reads it. The rules have one fixed point, whatever the order.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clflow.ops.primitives.indexing import bordered
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import Lazy, arange
from clflow.ops.primitives.raw import copying, raw
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.sizes.size import greater
from clflow.ops.primitives.tracer import Loop, Turn, tracer
from clflow.ops.primitives.types import c_type

_HERE = Path(__file__).parent
_ROUNDS = 4  # between one look at whether all is settled and the next, which also costs a copy of the state
_UNSETTLED = 2  # as in relax_tile.cl
_REACHED = 2  # as in relax_spread.cl


def framed(plane: Lazy, fill: float = 0) -> Lazy:
    """With a frame of one pixel, so that every pixel of the picture has eight neighbours to read."""
    return bordered(plane, {0: (1, 1), 1: (1, 1)}, fill=fill)


def unframed(plane: Lazy) -> Lazy:
    return plane.slice(0, 1, -1).slice(1, 1, -1)


def relaxed(
    file: str, states: Sequence[Lazy], fixed: Sequence[Lazy], side: int, settings: Sequence[int] = (), **text: str
) -> list[Lazy]:
    """The `states` once the kernel in `file` changes them no more. All planes are framed.

    Its arguments are the tiles' flags, the states, the `fixed` planes, the count of work-items, the framed height and
    width, the tiles' `side`, the colour, and the `settings`. See relax_tile.cl.
    """
    height, width = states[0].shape
    down, across = -(-(height - 2) // side), -(-(width - 2) // side)
    flags = (arange(greater(2, down * across)) < down * across).cast(np.uint8) * _UNSETTLED
    count = 1 + len(states)
    planes = (*range(count), *range(2 * count, 2 * count + len(fixed)))
    items = -(-down // 2) * -(-across // 2)
    colours = [
        TemplateLaunch(
            _HERE / file, items, (height, width, side, colour, *settings), "coarse", "add", tuple(text.items()), planes
        )
        for colour in range(4)
    ]

    def step(_turn: Lazy, state: Sequence[Any]) -> Turn:
        forms = [(each.dtype, each.shape) for each in state]
        copies = [copying(place, count + place, form) for place, form in enumerate(forms)]
        after = raw([*copies, *colours * _ROUNDS], [*state, *fixed], forms)
        return Turn(after, [], reduce(after[0], "maximum", keep=False) > 0)

    start = [flags, *(each.reshape([each.size]) for each in states)]
    _, *settled = tracer().repeat(Loop(step, start, list(fixed), None, 0)).state
    return [each.reshape((height, width)) for each in settled]


def spread(state: Lazy, values: Lazy | None = None) -> Lazy:
    """What a flood reaches, in eight directions. In the uint8 `state`, it starts at each 2, and can enter each 1.

    With `values`, it passes only between equal ones.
    """
    fixed = [] if values is None else [framed(values)]
    text = {"values": "", "alike": "true"}
    if values is not None:
        text = {"values": f"global const {c_type(values.dtype)} *values,", "alike": "values[a] == values[b]"}
    (reached,) = relaxed("relax_spread.cl", [framed(state)], fixed, 64, (), **text)
    return unframed(reached) >= _REACHED
