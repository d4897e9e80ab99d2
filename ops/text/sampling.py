"""Choose a token from its scores, on the device."""

import math
from collections.abc import Sequence

from clflow.ops.onnx.random import multinomial
from clflow.ops.onnx.reductions import arg_max
from clflow.ops.primitives.indexing import scatter
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, Lazy, arange, constant, full
from clflow.ops.primitives.reduction import reduce

_BITS = 30  # of a float from 0 to 1, as an integer
_BITS_AT_ONCE = 3


def without(scores: Lazy, tokens: Sequence[int]) -> Lazy:
    """So that these are never chosen."""
    count = scores.shape[1]
    places = sorted({token for token in tokens if 0 <= token < count})
    if not places:
        return scores
    penalties = full([len(places)], -math.inf, FLOAT32)
    return scores + scatter(penalties, [constant(places, INT64)], [count], full([count], 0, FLOAT32))


def chosen(scores: Lazy, temperature: float, top_p: float, seed: int | None) -> Lazy:
    """An int64 column, from batch × vocabulary."""
    if temperature == 0:
        return arg_max(scores, axis=1, keepdims=1)
    scores = (scores - reduce(scores, "maximum", [1])) / temperature
    if top_p < 1:
        scores = _in_nucleus(scores.apply("exp"), top_p).where(scores, -math.inf)
    return multinomial(scores, dtype=INT64, sample_size=1, seed=seed)


def _in_nucleus(weights: Lazy, top_p: float) -> Lazy:
    """The fewest of the heaviest that hold `top_p` of the whole. The largest weight is 1.

    Sorting a vocabulary would take as long as a small model does, so the lightest to keep is found by its bits.
    """
    needed = reduce(weights, "add", [1]) * top_p
    bits = weights.bitcast(INT32)
    lightest = full((weights.shape[0], 1), 0, INT32)
    for shift in reversed(range(0, _BITS, _BITS_AT_ONCE)):
        tried = lightest + (arange((1 << _BITS_AT_ONCE) - 1) + 1) * (1 << shift)
        is_kept = bits.split(1, 1, bits.shape[1]) >= tried.along(0, 3)
        held = reduce(is_kept.where(weights.split(1, 1, bits.shape[1]), 0), "add", [2], keep=False)
        lightest = reduce(((held >= needed) & (held > 0)).where(tried, lightest), "maximum", [1])
    return bits >= lightest
