"""The operators of ONNX's own domains for attention."""

import math

import numpy as np

from clflow.ops.declare.ports import Arguments, Body
from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.reductions import wide
from clflow.ops.primitives.attending import Heads, by_head, joined_heads, shares
from clflow.ops.primitives.indexing import concatenate, pad, require
from clflow.ops.primitives.lazy import BOOL, INT32, DType, Lazy, arange, full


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
    q, k, v = by_head(query, q_num_heads), by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    if past_key is not None and past_value is not None:
        k, v = concatenate([past_key, k], 2), concatenate([past_value, v], 2)
    elif past_key is not None or past_value is not None:
        raise OpError("give both past_key and past_value, or neither")
    heads = Heads(wide(q), wide(k), v.cast(wide(q).dtype), scale)
    if qk_matmul_output_mode not in range(4):
        raise OpError(f"the mode is 0 to 3, not {qk_matmul_output_mode}", "qk_matmul_output_mode")
    batch, _, queries, keys = heads.shape

    bias = None
    if mask is not None:
        mask = mask.along(max(0, 1 - mask.rank), max(1, mask.rank))
        bias = mask.where(heads.q.like(0), -math.inf) if mask.dtype == BOOL else mask.cast(heads.q.dtype)
        bias = pad(bias, {mask.rank - 1: (0, max(0, keys - mask.shape[-1]))}, fill=-math.inf)

    positions = arange(queries)
    first, end = full([], 0, INT32), full([], keys, INT32)
    if lengths is not None:
        require((lengths >= 0) & (lengths <= keys), "a length is outside the range 0 to {}, the count of keys", keys)
        end = lengths.reshape([batch, 1]).cast(INT32)
    if past_key is not None:
        positions = positions + past_key.shape[2]
    elif lengths is not None:
        positions = positions + (end - queries)
    if is_causal or right_window_size >= 0:
        end = end.minimum(positions + (1 if is_causal else 1 + min(right_window_size, keys + queries)))
    if left_window_size >= 0:
        first = positions - min(left_window_size, keys + queries)
    reach = (first, end) if first.rank or end.rank else None

    y, stages = heads.attended(bias, reach, softcap=softcap, in_float64=softmax_precision == np.float64)
    y = y.cast(query.dtype)
    return y if query.rank == 4 else joined_heads(y), k, v, stages[qk_matmul_output_mode].cast(query.dtype)


@onnx_op("ai.onnx.preview.FlexAttention")
def flex_attention(
    query: Lazy,
    key: Lazy,
    value: Lazy,
    *,
    args: Arguments,
    scale: float | None = None,
    softmax_precision: DType | None = None,
    score_mod: Body | None = None,
    prob_mod: Body | None = None,
) -> Lazy:
    q, k, v = (by_head(wide(each), None) for each in (query, key, value))
    heads = Heads(q, k, v, scale)
    precision = heads.q.dtype if softmax_precision is None else softmax_precision

    def modified(body: Body | None, x: Lazy) -> Lazy:
        results = [x] if body is None else list(body(args, x.rounded(precision)).values())
        if len(results) != 1 or not isinstance(results[0], Lazy) or results[0].shape != x.shape:
            raise OpError(f"a modifier must give one tensor of {describe_shape(x.shape)}, as it is given")
        return wide(results[0])

    weights = modified(prob_mod, shares(modified(score_mod, heads.scores())))
    return heads.mixed(weights.cast(heads.q.dtype)).cast(query.dtype)
