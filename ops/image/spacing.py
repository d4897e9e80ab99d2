"""Thin out peaks as a pass in reading order would: one that stays removes the later ones within its reach."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clflow.ops.image.relaxation import framed, relaxed, unframed
from clflow.ops.primitives.indexing import scatter, stack
from clflow.ops.primitives.kinds import TemplateLaunch
from clflow.ops.primitives.lazy import BOOL, INT32, Lazy, arange, full
from clflow.ops.primitives.raw import copying, raw
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.sizes.size import greater
from clflow.ops.primitives.tracer import Loop, Turn, tracer

_HERE = Path(__file__).parent
_TILE = 32
_SHORT_REACH = 40  # past this a tile, whose side is twice the reach, is too much for one work-item
_ROUNDS = 3  # between one look at whether all is decided and the next


def spaced(found: Lazy, reach: int) -> Lazy:
    """The pixels of a mask that stay."""
    if reach > _SHORT_REACH:
        return _by_cells(found, reach)
    (state,) = relaxed("relax_spacing.cl", [framed(found.cast(np.uint8))], [], max(_TILE, 2 * reach), [reach])
    return unframed(state) > 0


def _by_cells(found: Lazy, reach: int) -> Lazy:
    """In a square cell of `reach` + 1, one peak stays at most.

    `staying` has its y and x, or -1. For each row of each cell, `ends` has the first and last undecided peak's x.
    """
    height, width = found.shape
    side = reach + 1
    # With a spare cell if need be, so that small pictures share the plan.
    down, across = greater(2, -(-height // side)), greater(2, -(-width // side))
    forms = [(INT32, (height, across, 2)), (INT32, (down, across, 2))]
    trim = TemplateLaunch(_HERE / "spacing_trim.cl", height * across, (width, down, across, reach), buffers=(0, 1, 4))
    choose = TemplateLaunch(_HERE / "spacing_choose.cl", down * across, (height, across, reach), buffers=(0, 1))
    copies = [copying(place, 2 + place, form) for place, form in enumerate(forms)]

    def step(_turn: Lazy, state: Sequence[Any]) -> Turn:
        ends, staying = raw([*copies, *[trim, choose] * _ROUNDS], [*state, found], forms)
        return Turn([ends, staying], [], reduce(ends.at(2, 0) <= ends.at(2, 1), "maximum", keep=False))

    lefts = arange(across) * side
    whole_rows = stack([lefts, (lefts + reach).minimum(width - 1)], 1).expand(forms[0][1])
    _, staying = tracer().repeat(Loop(step, [whole_rows, full(forms[1][1], -1, INT32)], [found], None, 0)).state
    places = [staying.at(2, 0), staying.at(2, 1)]
    return scatter(full((down, across), True, BOOL), places, found.shape, full(found.shape, False, BOOL))
