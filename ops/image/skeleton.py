"""Thin a mask to lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clflow.ops.declare.ports import Image
from clflow.ops.declare.registry import op
from clflow.ops.image.pixels import one_channel
from clflow.ops.image.relaxation import framed
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.lazy import BOOL, INT32, Lazy, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.tracer import Loop, Turn, tracer

# A pixel's neighbours, clockwise from the top left, are the bits of a number from the lowest up.
_NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
# Zhang and Suen's two passes, as scikit-image defines them: each has a bit set for the numbers at which it removes.
_PASSES = (
    0x000B008A000080CE00000003800080CC110100000000000010000100D000DCC8,
    0x130300030000008B00010001000000845101110100000000D1000100D5008480,
)


def _thinned(plane: Lazy, removes: int) -> Lazy:
    height, width = plane.shape
    around = framed(plane).cast(INT32)
    number = plane.cast(INT32) * 0
    for bit, (y, x) in enumerate(_NEIGHBOURS):
        number = number + around.slice(0, y, y + height).slice(1, x, x + width) * (1 << bit)
    words = constant([removes >> 32 * word & 0xFFFFFFFF for word in range(8)], np.uint32)
    return plane & (take(words, 0, number >> 5) >> (number & 31).cast(np.uint32) & 1).equal(0)


@op("image.Skeleton", output="mask")
def skeleton(mask: Image) -> Lazy:
    """Thin a mask's regions to lines one pixel wide, which keep their connections."""
    plane = one_channel(mask, "mask").cast(BOOL)

    def step(_turn: Lazy, state: Sequence[Any]) -> Turn:
        thinner = before = state[0]
        for removes in _PASSES:
            thinner = _thinned(thinner, removes)
        return Turn([thinner], [], reduce(thinner ^ before, "maximum", keep=False))

    thin: Lazy = tracer().repeat(Loop(step, [plane], [], None, 0)).state[0]
    return thin.reshape(mask.shape)
