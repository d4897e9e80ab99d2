"""Scaled dot-product attention."""

import math

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.reductions import wide
from clflow.ops.primitives.indexing import concatenate, pad, require
from clflow.ops.primitives.lazy import BOOL, INT32, DType, Lazy, arange
from clflow.ops.primitives.reduction import contract, reduce
from clflow.ops.primitives.sizes.size import derived


def _by_head(x: Lazy, heads: int | None) -> Lazy:
    """As batch, head, position, feature."""
    if x.rank == 4:
        return x
    if x.rank != 3 or not heads or heads < 0 or x.shape[2] % heads:
        raise OpError(f"{describe_shape(x.shape)} needs four axes, or three and a count of heads that divides the last")
    return x.split(2, heads, x.shape[2] // heads).move_axis(2, 1)


@onnx_op("Attention")
def attention(
    query: Lazy,
    key: Lazy,
    value: Lazy,
    mask: Lazy | None,
    past_key: Lazy | None,
    past_value: Lazy | None,
    lengths: Lazy | None = None,
    *,
    is_causal: int,
    qk_matmul_output_mode: int,
    softcap: float,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softmax_precision: DType | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Lazy, Lazy, Lazy, Lazy]:
    q, k, v = _by_head(query, q_num_heads), _by_head(key, kv_num_heads), _by_head(value, kv_num_heads)
    if past_key is not None and past_value is not None:
        k, v = concatenate([past_key, k], 2), concatenate([past_value, v], 2)
    elif past_key is not None or past_value is not None:
        raise OpError("give both past_key and past_value, or neither")
    (batch, heads, queries, features), (_, shared, keys, _) = q.shape, k.shape
    if k.shape != (batch, shared, keys, features) or v.shape[:3] != k.shape[:3] or not shared or heads % shared:
        raise OpError(f"the heads of Q, K and V do not fit: {', '.join(describe_shape(x.shape) for x in (q, k, v))}")
    if qk_matmul_output_mode not in range(4):
        raise OpError(f"the mode is 0 to 3, not {qk_matmul_output_mode}", "qk_matmul_output_mode")

    def grouped(x: Lazy) -> Lazy:  # the heads that share a key get an axis of their own
        return x.expand((batch, heads, queries, x.shape[-1])).split(1, shared, heads // shared)

    scores = contract(grouped(wide(q)), wide(k).move_axis(2, 3), batch=2, depth=1)
    stages = [scores * (1 / derived("sqrt", max(1, features)) if scale is None else scale)]
    stages.append(softcap * (stages[0] / softcap).apply("tanh") if softcap > 0 else stages[0])

    scores = stages[1]
    places = arange(keys)
    positions = arange(queries).along(0, 2)
    rules = []
    if mask is not None:
        mask = mask.along(max(0, 1 - mask.rank), max(1, mask.rank))
        missing = {mask.rank - 1: (0, max(0, keys - mask.shape[-1]))}
        if mask.dtype == BOOL:
            rules.append(grouped(pad(mask, missing)))
        else:
            scores = scores + grouped(pad(mask.cast(scores.dtype), missing, fill=-math.inf)).expand(scores.shape)
    if lengths is not None:
        require((lengths >= 0) & (lengths <= keys), "a length is outside the range 0 to {}, the count of keys", keys)
        filled = lengths.reshape([batch]).cast(INT32).along(0, 5)
        rules.append(places < filled)
    if past_key is not None:
        positions = positions + past_key.shape[2]
    elif lengths is not None:
        positions = positions + (filled - queries)
    if is_causal or right_window_size >= 0:
        rules.append(places <= positions + (0 if is_causal else min(right_window_size, keys + queries)))
    if left_window_size >= 0:
        rules.append(places >= positions - min(left_window_size, keys + queries))
    for allowed in rules:
        scores = allowed.expand(scores.shape).where(scores, -math.inf)
    stages += [
        scores,
        _weights(scores.cast(np.float64) if softmax_precision == np.float64 else scores).cast(scores.dtype),
    ]

    y = contract(stages[3], v.cast(scores.dtype), batch=2, depth=1).cast(query.dtype)
    width = v.shape[3]
    y = (
        y.reshape((batch, heads, queries, width))
        if query.rank == 4
        else y.move_axis(3, 1).reshape((batch, queries, heads * width))
    )
    return y, k, v, stages[qk_matmul_output_mode].cast(query.dtype).reshape((batch, heads, queries, keys))


def _weights(scores: Lazy) -> Lazy:
    """A softmax in which a row that may attend to nothing is zero."""
    peak = reduce(scores, "maximum", [-1])
    powers = (scores - peak.equal(-math.inf).where(0, peak)).apply("exp")
    total = reduce(powers, "add", [-1])
    return powers * total.equal(0).where(0, 1 / total)
