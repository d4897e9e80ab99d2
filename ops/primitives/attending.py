"""Scaled dot-product attention, which every operator for it comes down to."""

import math
from typing import Any

import numpy as np

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.lazy import FLOAT32, Lazy, arange
from clflow.ops.primitives.reduction import contract, reduce
from clflow.ops.primitives.sizes.size import derived

# The first key that each query sees, and the one after its last. Both are int32, and broadcast to batch × queries.
Reach = tuple[Lazy, Lazy]


def by_head(x: Lazy, heads: int | None) -> Lazy:
    """As batch, head, position, feature."""
    if x.rank == 4:
        return x
    if x.rank != 3 or not heads or heads < 0 or x.shape[2] % heads:
        raise OpError(f"{describe_shape(x.shape)} needs four axes, or three and a count of heads that divides the last")
    return x.split(2, heads, x.shape[2] // heads).move_axis(2, 1)


def joined_heads(x: Lazy) -> Lazy:
    batch, heads, positions, features = x.shape
    return x.move_axis(1, 2).reshape((batch, positions, heads * features))


def shares(scores: Lazy, sink: Lazy | None = None, when_empty: float = 0) -> Lazy:
    """A softmax. A row that may attend to nothing is `when_empty`, 0 or NaN.

    `sink` is one more score, whose share is dropped.
    """
    peak = reduce(scores, "maximum", [-1])
    peak = peak if sink is None else peak.maximum(sink)
    peak = peak.equal(-math.inf).where(0, peak)
    powers = (scores - peak).apply("exp")
    total = reduce(powers, "add", [-1])
    total = total if sink is None else total + (sink - peak).apply("exp")
    return powers * total.equal(0).where(when_empty, 1 / total)


class Heads:
    """Queries, keys and values by head, in float32 or float64. Several heads of queries may share one of keys."""

    def __init__(self, q: Lazy, k: Lazy, v: Lazy, scale: Any = None):
        (batch, heads, queries, features), (_, shared, keys, _) = q.shape, k.shape
        if k.shape != (batch, shared, keys, features) or v.shape[:3] != k.shape[:3] or not shared or heads % shared:
            listed = ", ".join(describe_shape(x.shape) for x in (q, k, v))
            raise OpError(f"the heads of Q, K and V do not fit: {listed}")
        self.q, self.k, self.v = q, k, v
        self.scale = q.like(1 / derived("sqrt", max(1, features)) if scale is None else scale)
        self.shape = (batch, heads, queries, keys)  # of the scores

    def scores(self) -> Lazy:
        return (self._products(self.q, self.k.move_axis(2, 3)) * self.scale).reshape(self.shape)

    def mixed(self, weights: Lazy) -> Lazy:
        """The values, summed with these weights."""
        return self._products(weights, self.v).reshape((*self.shape[:3], self.v.shape[3]))

    def _products(self, left: Lazy, right: Lazy) -> Lazy:
        shared = right.shape[1]
        if shared != left.shape[1]:  # the heads that share a key get an axis of their own
            left = left.split(1, shared, left.shape[1] // shared)
        return contract(left, right, batch=2, depth=1)

    def attended(
        self,
        bias: Lazy | None = None,
        reach: Reach | None = None,
        *,
        softcap: float = 0,
        sink: Lazy | None = None,
        in_float64: bool = False,
        when_empty: float = 0,
    ) -> tuple[Lazy, list[Lazy]]:
        """The result by head; and the scores when they are scaled, capped, masked, and made shares."""
        batch, _, queries, keys = self.shape
        scaled = self.scores()
        capped = softcap * (scaled / softcap).apply("tanh") if softcap > 0 else scaled
        masked = capped if bias is None else capped + bias.expand(self.shape)
        if reach:
            first, end = (each.expand((batch, queries)).reshape((batch, 1, queries, 1)) for each in reach)
            masked = ((arange(keys) >= first) & (arange(keys) < end)).where(masked, -math.inf)
        weights = shares(masked.cast(np.float64) if in_float64 else masked, sink, when_empty).cast(masked.dtype)
        y = self.mixed(weights)
        if softcap <= 0 and sink is None and not in_float64 and y.dtype == FLOAT32:
            inputs = [self.q, self.k, self.v, self.scale, *([] if bias is None else [bias]), *(reach or ())]
            y = composite("attention", y, inputs, biased=bias is not None, when_empty=when_empty)
        return y, [scaled, capped, masked, weights]
