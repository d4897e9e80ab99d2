"""The attention of encoders, as ONNX Runtime's optimiser fuses it."""

from clflow.ops.declare.ports import Bytes, Floats, Indices
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.microsoft.integers import matmul_to_float
from clflow.ops.onnx.linear import matmul
from clflow.ops.primitives.attending import Heads, by_head, joined_heads
from clflow.ops.primitives.indexing import concatenate, stack
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange, constant, full

_MASKED = -10000.0


def _masking(mask: Lazy, shape: tuple[int, ...], penalty: float) -> Lazy:
    """A bias from each row's length, from the ends and then the starts, or from ones and zeros."""
    batch, _, queries, keys = shape
    if mask.shape == (batch,):
        seen = arange(keys) < mask.cast(INT32).along(0, 4)
    elif mask.shape == (2 * batch,):
        end, start = (mask.cast(INT32).slice(0, first, first + batch).along(0, 4) for first in (0, batch))
        seen = (arange(keys) >= start) & (arange(keys) < end)
    elif mask.rank in (2, 3):
        seen = (mask > 0).split(0, mask.shape[0], *[1] * (4 - mask.rank))
    else:
        raise OpError(
            f"a mask of {describe_shape(mask.shape)} does not suit {batch} × {queries} queries of {keys} keys"
        )
    return seen.where(constant(0, FLOAT32), penalty)


def _attended(
    parts: list[Lazy], mask: Lazy | None, bias: Lazy | None, scale: float, penalty: float, unidirectional: int
) -> Lazy:
    q, k, v = (each.cast(FLOAT32) for each in parts)
    heads = Heads(q, k, v, scale or None)
    _, _, queries, keys = heads.shape
    bias = None if bias is None else bias.cast(FLOAT32)
    if mask is not None:
        masking = _masking(mask, heads.shape, penalty)
        bias = masking if bias is None else bias + masking
    reach = (full([], 0, INT32), arange(queries) + (keys - queries + 1)) if unidirectional else None
    return joined_heads(heads.attended(bias, reach)[0])


def _split(projected: Lazy, sizes: list[int] | None, heads: int, past: Lazy | None) -> list[Lazy]:
    """Q, K and V by head, the last two after those in `past`."""
    width = projected.shape[projected.axis(2)]
    sizes = sizes or [width // 3] * 3
    if len(sizes) != 3 or sum(sizes) != width or min(sizes) < 0:
        raise OpError(f"weights of {width} columns do not make Q, K and V of {sizes}")
    q, k, v = (by_head(projected.slice(2, sum(sizes[:place]), sum(sizes[: place + 1])), heads) for place in range(3))
    if past is not None:
        earlier = past.expand((2, *past.shape[1:]))
        k, v = concatenate([earlier.at(0, 0), k], 2), concatenate([earlier.at(0, 1), v], 2)
    return [q, k, v]


def _with_present(y: Lazy, k: Lazy, v: Lazy) -> tuple[Lazy, ...]:
    return (y, stack([k, v], 0)) if k.shape == v.shape else (y,)


@microsoft_op("Attention", ("output", "present"), do_rotary=0, rotary_embedding_dim=0, past_present_share_buffer=0)
def attention(
    input: Floats,
    weights: Floats,
    bias: Floats | None = None,
    mask_index: Indices | None = None,
    past: Floats | None = None,
    attention_bias: Floats | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    qkv_hidden_sizes: list[int] | None = None,
    scale: float = 0.0,
    mask_filter_value: float = _MASKED,
) -> tuple[Lazy, ...]:
    """Project to Q, K and V, and attend. A `scale` of 0 stands for the usual one."""
    projected = matmul(input, weights)
    parts = _split(projected if bias is None else projected + bias, qkv_hidden_sizes, num_heads, past)
    y = _attended(parts, mask_index, attention_bias, scale, mask_filter_value, unidirectional)
    return _with_present(y.cast(input.dtype), *parts[1:])


@microsoft_op("QAttention", ("output", "present"), do_rotary=0, past_present_share_buffer=0)
def attention_quantised(
    input: Bytes,
    weight: Bytes,
    bias: Floats,
    input_scale: Floats,
    weight_scale: Floats,
    mask_index: Indices | None = None,
    input_zero_point: Bytes | None = None,
    weight_zero_point: Bytes | None = None,
    past: Floats | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _MASKED,
) -> tuple[Lazy, ...]:
    """Attention, whose projection is a product of bytes."""
    projected = matmul_to_float(input, weight, input_scale, weight_scale, input_zero_point, weight_zero_point, bias)
    parts = _split(projected, None, num_heads, past)
    y = _attended(parts, mask_index, None, scale, mask_filter_value, unidirectional)
    return _with_present(y.cast(bias.dtype), *parts[1:])


@microsoft_op("MultiHeadAttention", ("output", "present_key", "present_value"))
def multi_head(
    query: Floats,
    key: Floats | None = None,
    value: Floats | None = None,
    bias: Floats | None = None,
    key_padding_mask: Indices | None = None,
    attention_bias: Floats | None = None,
    past_key: Floats | None = None,
    past_value: Floats | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _MASKED,
) -> tuple[Lazy, ...]:
    """Attend, with Q, K and V that have been projected. With five axes, `query` or `key` holds those after it too."""
    if key is None and query.rank == 5 and query.shape[3] == 3:
        parts = [query.at(3, place).move_axis(2, 1) for place in range(3)]
    elif key is not None and value is None and key.rank == 5 and key.shape[3] == 2:
        parts = [by_head(query, num_heads), *(key.at(3, place).move_axis(2, 1) for place in range(2))]
    elif key is not None and value is not None:
        parts = [by_head(each, num_heads) for each in (query, key, value)]
    else:
        raise OpError("give a query, a key and a value, or pack them along the fourth of five axes")
    if bias is not None:
        start = 0
        for place in range(1 if key is not None and key.rank == 4 else 3):  # keys that come by head have theirs
            _, heads, _, features = parts[place].shape
            parts[place] += bias.slice(0, start, start + heads * features).reshape((heads, 1, features))
            start += heads * features
    if past_key is not None and past_value is not None:
        parts[1:] = concatenate([past_key, parts[1]], 2), concatenate([past_value, parts[2]], 2)
    elif past_key is not None or past_value is not None:
        raise OpError("give both past_key and past_value, or neither")
    y = _attended(parts, key_padding_mask, attention_bias, scale, mask_filter_value, unidirectional)
    return y.cast(query.dtype), *parts[1:]
