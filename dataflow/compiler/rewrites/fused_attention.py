"""Attention as one kernel. It goes through the keys in blocks, with a running maximum, and stores no scores."""

import math
from pathlib import Path

from clflow.dataflow.compiler.codegen.cpu.family import CpuFamily
from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives import affine
from clflow.ops.primitives.attending import shares
from clflow.ops.primitives.indexing import take, unexpanded
from clflow.ops.primitives.kinds import Composite, TemplateLaunch, View
from clflow.ops.primitives.lazy import FLOAT32, Lazy, arange
from clflow.ops.primitives.raw import raw
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.sizes.size import greater, is_free, same

_HERE = Path(__file__).parent
_FEATURES = range(16, 257)  # of a head; a kernel is built for each count, and keeps a few rows of it to itself
_FEW_QUERIES = 5  # more are worth a vector of their own
_MOST_STORED_SCORES = 1 << 26  # on a GPU, whose tiled products share their loads as this kernel does not
# By the floats in a vector, the vectors of queries and the rows that fill the registers.
_TILES = {16: (2, 8), 8: (2, 4), 4: (2, 4), 0: (0, 0)}
_GPU_KEYS = 32  # of a work-item, where few queries would leave a GPU idle
_MOST_GPU_KEYS = 4096  # of any work-item, so that its time has a bound


@rule(Composite)
def fused_attention(tensor: Lazy, context: Context) -> Lazy | None:
    if not isinstance(tensor.primitive, Composite) or tensor.primitive.name != "attention":
        return None
    _, q, k, v, scale, *reach = tensor.sources
    bias = reach.pop(0) if tensor.primitive.attributes["biased"] else None
    if any(is_free(size) or size not in _FEATURES for size in (q.shape[3], v.shape[3])):
        return None
    batch, heads, queries, features = q.shape
    keys, width = v.shape[2:]
    family = context.family(tensor)
    on_cpu = isinstance(family, CpuFamily)
    is_few = queries <= _FEW_QUERIES
    if not on_cpu and not is_few and batch * heads * queries * keys <= _MOST_STORED_SCORES:
        return None

    # A work-item takes `span` queries of one head through `run` keys.
    lanes = family.blocks.vector_width if isinstance(family, CpuFamily) and not is_few else 0
    vectors, rows = _TILES[lanes]
    span = vectors * lanes or 1
    run = keys if on_cpu else _GPU_KEYS if is_few else _MOST_GPU_KEYS
    spans, parts = -(-queries // span), 1 if on_cpu else -(-keys // run)
    in_parts = not same(parts, 1)
    if bias is not None:
        bias = unexpanded(bias.along(4 - bias.rank, 4))
        if lanes and not same(bias.shape[2], 1):
            key = (bias.base, bias.primitive, span)  # every layer has the same one
            if key not in context.memo:
                context.memo[key] = _queries_last(bias, greater(2, spans) * span)
            bias = context.memo[key]
        bias = bias.expand((batch, heads, bias.shape[2], keys))
    operands = [*(_strided(each, in_rows=not lanes) for each in (q, k, v)), _strided(q if bias is None else bias)]
    when_empty = tensor.primitive.attributes["when_empty"]
    text = {
        "FEATURES": str(features),
        "VALUES": str(width),
        "WIDTH": str(lanes),
        "VECTORS": str(vectors),
        "ROWS": str(rows),
        "biased": str(int(bias is not None)),
        "reaches": str(int(bool(reach))),
        "when_empty": "NAN" if math.isnan(when_empty) and not in_parts else "0.0f",
    }
    sizes = (heads, heads // k.shape[1], queries, keys, spans, parts, run)
    launch = TemplateLaunch(
        _HERE / ("attention_tiles.cl" if lanes else "attention_rows.cl"),
        items=batch * heads * spans * parts,
        scalars=(*sizes, *(number for _, layout in operands for number in layout)),
        grain="coarse",
        text=tuple(text.items()),
    )
    bounds = [each.expand((batch, queries)) for each in reach] or [operands[0][0]] * 2
    shape = (batch, queries, heads, parts)
    y, totals = raw(
        [launch],
        [*(base for base, _ in operands), scale, *bounds],
        [(FLOAT32, (*shape, width)), (FLOAT32, (*shape, 2))],
        flops=2 * batch * heads * queries * keys * (features + width),
    )
    if in_parts:
        weights = (shares(totals.at(4, 0)) * totals.at(4, 1)).along(0, 5)
        total = reduce(weights, "add", [3])
        y = total.equal(0).where(when_empty, reduce(y * weights, "add", [3]) / total)
    return y.at(3, 0).move_axis(2, 1)


def _queries_last(bias: Lazy, count: int) -> Lazy:
    """Stored so that the bias of `count` queries lies side by side, as their scores do."""
    return take(bias, 2, arange(count)).move_axis(2, 3).contiguous().move_axis(3, 2)


def _strided(tensor: Lazy, *, in_rows: bool = False) -> tuple[Lazy, tuple[int, ...]]:
    """A row-major tensor that it is a view of, and its offset and strides there. `in_rows` needs the last to be 1."""
    base, mapping = tensor, affine.identity(tensor.shape)
    while isinstance(base.primitive, View):
        mapping = affine.compose(base.primitive.mapping, mapping)
        base = base.sources[0]
    strides, offset = affine.addresses(mapping, affine.dense_strides(base.shape), tensor.rank)
    if in_rows and not same(strides[-1], 1):
        return tensor, (0, *affine.dense_strides(tensor.shape))
    return base, (offset, *strides)
