"""The attention of language models: rotated positions, heads that share keys, and a cache."""

from typing import Annotated, Literal

from clflow.ops.declare.ports import Floats, Indices, Range
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.microsoft.norms import simplified
from clflow.ops.primitives.attending import Heads, by_head, joined_heads
from clflow.ops.primitives.evaluate import integers
from clflow.ops.primitives.indexing import concatenate, require, scatter, take
from clflow.ops.primitives.kinds import Scatter
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange, constant, full
from clflow.ops.primitives.sizes.assumptions import assumed

Count = Annotated[int, Range(1)]


def _is_first(*key: object) -> bool:
    """Every layer would check the same positions, and each check is read back."""
    memo = assumed().memo
    is_first = key not in memo
    memo[key] = True
    return is_first


def _angles(cos: Lazy, sin: Lazy, positions: Lazy, given: Lazy) -> list[Lazy]:
    """The rows of both tables at positions of batch × tokens, which follow from `given`, with an axis for heads."""
    if cos.rank != 2 or sin.shape != cos.shape:
        raise OpError(f"cos_cache and sin_cache must be alike, with a row for each position, not {cos} and {sin}")
    rows = cos.shape[0]
    if _is_first("angles", given, rows):
        require((positions >= 0) & (positions < rows), "a position is past the {} that the model has angles for", rows)
    return [take(each, 0, positions.split(0, positions.shape[0], 1)).cast(FLOAT32) for each in (cos, sin)]


def _rotated(x: Lazy, cos: Lazy, sin: Lazy, interleaved: int) -> Lazy:
    """The first features of each head, turned in pairs."""
    pairs = cos.shape[-1]
    if 2 * pairs > x.shape[3]:
        raise OpError(f"{pairs} angles are too many for heads of {x.shape[3]} features")
    side = 4 if interleaved else 3
    paired = x.slice(3, 0, 2 * pairs).cast(FLOAT32).split(3, *((pairs, 2) if interleaved else (2, pairs)))
    cos, sin = (each.along(0, 5).move_axis(4, side).expand(paired.shape) for each in (cos, sin))
    signs = constant([-1, 1], FLOAT32).along(side, 5)
    turned = (paired * cos + paired.slice(side, None, None, -1) * sin * signs).cast(x.dtype)
    turned = turned.reshape(x.resized(3, 2 * pairs))
    return turned if 2 * pairs == x.shape[3] else concatenate([turned, x.slice(3, 2 * pairs)], 3)


def _positions(given: Lazy, batch: int, tokens: int) -> Lazy:
    """One value is where they start."""
    return (given.reshape(()) + arange(tokens).cast(given.dtype) if given.size == 1 else given).expand((batch, tokens))


@microsoft_op("RotaryEmbedding", "output", scale=1.0, is_packed_batching=0)
def rotary(
    input: Floats,
    position_ids: Indices,
    cos_cache: Floats,
    sin_cache: Floats,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: Annotated[int, Range(0)] = 0,
) -> Lazy:
    """Turn pairs of features by the angles of their positions."""
    width = 2 * cos_cache.shape[cos_cache.axis(1)]
    x = by_head(input, num_heads or input.shape[input.axis(2)] // max(1, width))
    if rotary_embedding_dim:
        cos_cache, sin_cache = (each.slice(1, 0, rotary_embedding_dim // 2) for each in (cos_cache, sin_cache))
    cos, sin = _angles(cos_cache, sin_cache, _positions(position_ids, x.shape[0], x.shape[2]), position_ids)
    y = _rotated(x, cos, sin, interleaved)
    return y if input.rank == 4 else joined_heads(y)


def _cached(past: Lazy | None, new: Lazy, places: Lazy, total: int) -> Lazy:
    """The past, with room for `total` positions, and each row's new ones at their `places`."""
    if past is None or past.size == 0:
        past = new.slice(2, 0, 0)
    if past.rank != 4 or past.resized(2, 0) != new.resized(2, 0):
        raise OpError(f"a cache of {describe_shape(past.shape)} does not fit heads of {describe_shape(new.shape)}")
    if past.shape[2] == 0 and total == new.shape[2]:
        return new
    roomy = concatenate([past, full(new.resized(2, max(0, total - past.shape[2])), 0, past.dtype)], 2)
    if not new.size or not roomy.size:
        return roomy
    written = scatter(past.like(new), [0, 1, places.reshape((new.shape[0], 1, new.shape[2], 1)), 3], roomy.shape)
    return Lazy(Scatter(), [*roomy.sources, *written.sources], roomy.dtype, roomy.shape)


@microsoft_op(
    "GroupQueryAttention",
    ("output", "present_key", "present_value"),
    qk_output=0,
    sliding_window_cache=0,
    k_quant_type="NONE",
    v_quant_type="NONE",
    kv_cache_bit_width=0,
)
def group_query(
    *,
    query: Floats,
    key: Floats | None = None,
    value: Floats | None = None,
    past_key: Floats | None = None,
    past_value: Floats | None = None,
    seqlens_k: Indices,
    total_sequence_length: Indices,
    cos_cache: Floats | None = None,
    sin_cache: Floats | None = None,
    position_ids: Indices | None = None,
    attention_bias: Floats | None = None,
    head_sink: Floats | None = None,
    k_scale: Floats | None = None,
    v_scale: Floats | None = None,
    q_norm_weight: Floats | None = None,
    k_norm_weight: Floats | None = None,
    num_heads: Count,
    kv_num_heads: Count,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: Literal[0, 1] = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_norm_epsilon: float = 1e-6,
) -> tuple[Lazy, Lazy, Lazy]:
    """Attend to a cache, in which each row's last token is at `seqlens_k`. With no `key`, `query` holds Q, K and V."""
    if k_scale is not None or v_scale is not None:
        raise OpError('"k_scale" and "v_scale", for a quantised cache, are not supported', "k_scale")
    if (key is None) != (value is None) or (past_key is None) != (past_value is None):
        raise OpError("give each key with its value, or neither")
    if key is not None and value is not None:
        q, k, v = by_head(query, num_heads), by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    else:
        packed = by_head(query, num_heads + 2 * kv_num_heads)
        q, k, v = (
            packed.slice(1, 0, num_heads),
            packed.slice(1, num_heads, -kv_num_heads),
            packed.slice(1, -kv_num_heads),
        )
    q = q if q_norm_weight is None else simplified(q, q_norm_weight, epsilon=qk_norm_epsilon)[0]
    k = k if k_norm_weight is None else simplified(k, k_norm_weight, epsilon=qk_norm_epsilon)[0]

    batch, _, tokens, _ = q.shape
    (total,) = integers(total_sequence_length.reshape([1]))
    if total < tokens or k.resized(1, 0)[:3] != (batch, 0, tokens) or v.shape[:3] != k.shape[:3]:
        raise OpError(f"queries of {q} do not fit keys of {k}, values of {v} and a total length of {total}")
    lengths = seqlens_k.reshape((batch, 1)).cast(INT32) + 1
    is_prompt = total == tokens  # whose shorter rows are padded at their ends
    if _is_first("lengths", seqlens_k, total_sequence_length):
        least = 1 if is_prompt else tokens
        require((lengths >= least) & (lengths <= total), "seqlens_k does not fit {} tokens", total)
    places = (arange(tokens) if is_prompt else lengths - tokens + arange(tokens)).expand((batch, tokens))
    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise OpError("do_rotary needs cos_cache and sin_cache", "do_rotary")
        positions = places if position_ids is None else _positions(position_ids, batch, tokens)
        cos, sin = _angles(cos_cache, sin_cache, positions, seqlens_k if position_ids is None else position_ids)
        q, k = _rotated(q, cos, sin, rotary_interleaved), _rotated(k, cos, sin, rotary_interleaved)

    keys, values = _cached(past_key, k, places, total), _cached(past_value, v, places, total)
    k, v = (each.slice(2, 0, total).cast(FLOAT32) for each in (keys, values))
    heads = Heads(q.cast(FLOAT32), k, v, scale or None)
    end = (places + 1).minimum(lengths) if causal else lengths
    first = places + 1 - min(local_window_size, total) if local_window_size >= 0 else full([], 0, INT32)
    sink = constant(0, FLOAT32) if smooth_softmax == 1 else None
    sink = sink if head_sink is None else head_sink.cast(FLOAT32).reshape((q.shape[1], 1, 1))
    bias = None if attention_bias is None else attention_bias.slice(3, 0, total).cast(FLOAT32)
    y, _ = heads.attended(bias, (first, end), softcap=softcap, sink=sink)
    return joined_heads(y).cast(query.dtype), keys, values
