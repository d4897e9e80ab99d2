"""Layer normalisations, with the sums that come before them."""

from typing import Literal

from clflow.ops.declare.ports import Bytes, Floats, Indices
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.normalisation import layer_normalization
from clflow.ops.onnx.quantised import dequantize
from clflow.ops.primitives.indexing import checked_indices, take
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, full
from clflow.ops.primitives.reduction import mean, reduce

_SKIP_OUTPUTS = ("output", "mean", "inv_std_var", "input_skip_bias_sum")


@microsoft_op("SimplifiedLayerNormalization", ("y", "inv_std_var"), stash_type=1)
def simplified(x: Floats, scale: Floats, axis: int = -1, epsilon: float = 1e-5) -> tuple[Lazy, Lazy]:
    """Divide by the root of the mean square."""
    values = x.cast(FLOAT32)
    inverse = 1 / (mean(values * values, range(x.axis(axis), x.rank)) + epsilon).apply("sqrt")
    return (values * inverse * scale.cast(FLOAT32).expand(x.shape)).cast(scale.dtype), inverse


def _sum(x: Lazy, skip: Lazy, bias: Lazy | None) -> Lazy:
    total = x + skip.expand(x.shape)
    return total if bias is None else total + bias.expand(x.shape)


@microsoft_op("SkipLayerNormalization", _SKIP_OUTPUTS)
def skip_layer(
    input: Floats,
    skip: Floats,
    gamma: Floats,
    beta: Floats | None = None,
    bias: Floats | None = None,
    epsilon: float = 1e-12,
) -> tuple[Lazy, ...]:
    """LayerNormalization of a sum."""
    total = _sum(input, skip, bias)
    return *layer_normalization(total, gamma, beta, axis=-1, epsilon=epsilon, stash_type=FLOAT32), total


@microsoft_op("SkipSimplifiedLayerNormalization", _SKIP_OUTPUTS)
def skip_simplified(
    input: Floats, skip: Floats, gamma: Floats, bias: Floats | None = None, epsilon: float = 1e-12
) -> tuple[Lazy, ...]:
    """SimplifiedLayerNormalization of a sum."""
    total = _sum(input, skip, bias)
    y, inverse = simplified(total, gamma, epsilon=epsilon)
    return y, full(inverse.shape, 0, FLOAT32), inverse, total


@microsoft_op("EmbedLayerNormalization", ("output", "mask_index", "embedding_sum"))
def embed_layer(
    *,
    input_ids: Indices,
    segment_ids: Indices | None = None,
    word_embedding: Floats,
    position_embedding: Floats,
    segment_embedding: Floats | None = None,
    gamma: Floats,
    beta: Floats,
    mask: Indices | None = None,
    position_ids: Indices | None = None,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,
) -> tuple[Lazy, ...]:
    """Look up and add a BERT's embeddings, and normalise them. `mask_index` counts each row's tokens."""
    if input_ids.rank != 2:
        raise OpError(f"expected batch × tokens, not {describe_shape(input_ids.shape)}", "input_ids")
    if (segment_ids is None) != (segment_embedding is None):
        raise OpError("give both segment_ids and segment_embedding, or neither")
    batch, length = input_ids.shape

    def rows(table: Lazy, places: Lazy) -> Lazy:
        if table.rank != 2:
            raise OpError(f"an embedding is a matrix, not {describe_shape(table.shape)}")
        return take(table, 0, checked_indices(places.expand(input_ids.shape), table.shape[0]))

    total = rows(word_embedding, input_ids)
    if position_ids is not None:
        total += rows(position_embedding, position_ids)
    elif position_embedding.rank == 2 and length <= position_embedding.shape[0]:
        total += position_embedding.slice(0, 0, length)
    else:
        raise OpError(f"{length} tokens do not fit position embeddings of {describe_shape(position_embedding.shape)}")
    if segment_ids is not None and segment_embedding is not None:
        total += rows(segment_embedding, segment_ids)
    counts = full([batch], 0, INT32)
    if mask is not None:
        counts = reduce(mask.expand(input_ids.shape).equal(1).cast(INT32), "add", [1], keep=False)
    return layer_normalization(total, gamma, beta, axis=-1, epsilon=epsilon, stash_type=FLOAT32)[0], counts, total


@microsoft_op("QEmbedLayerNormalization", ("output", "mask_index"))
def embed_quantised(
    *,
    input_ids: Indices,
    segment_ids: Indices | None = None,
    word_embedding: Bytes,
    position_embedding: Bytes,
    segment_embedding: Bytes | None = None,
    gamma: Bytes,
    beta: Bytes,
    mask: Indices | None = None,
    word_scale: Floats,
    position_scale: Floats,
    segment_scale: Floats | None = None,
    gamma_scale: Floats,
    beta_scale: Floats,
    word_zero_point: Bytes,
    position_zero_point: Bytes,
    segment_zero_point: Bytes | None = None,
    gamma_zero_point: Bytes,
    beta_zero_point: Bytes,
    epsilon: float = 1e-12,
) -> tuple[Lazy, ...]:
    """EmbedLayerNormalization with quantised weights."""
    segments = None
    if segment_embedding is not None and segment_scale is not None:
        segments = dequantize(segment_embedding, segment_scale, segment_zero_point)
    return embed_layer(
        input_ids=input_ids,
        segment_ids=segment_ids,
        word_embedding=dequantize(word_embedding, word_scale, word_zero_point),
        position_embedding=dequantize(position_embedding, position_scale, position_zero_point),
        segment_embedding=segments,
        gamma=dequantize(gamma, gamma_scale, gamma_zero_point),
        beta=dequantize(beta, beta_scale, beta_zero_point),
        mask=mask,
        epsilon=epsilon,
    )[:2]
