"""Weights of 2, 4 or 8 bits stay so, and each tile decodes those that it multiplies."""

from clflow.dataflow.compiler.codegen.families import Family
from clflow.dataflow.compiler.rewrites.pack_panels import with_panels
from clflow.dataflow.compiler.rewrites.quantised import Quantised, behind, is_all, words
from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.indexing import concatenate, pad, take
from clflow.ops.primitives.kinds import Codes, Composite, Contract
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange
from clflow.ops.primitives.reduction import FEWEST_TILED_COLUMNS
from clflow.ops.primitives.types import bit_width, limits

_BLOCK = 32  # where the weights have none


@rule(Composite, Contract)
def packed_codes(tensor: Lazy, context: Context) -> Lazy | None:
    match tensor.primitive:
        case Composite("matmul_codes", {"bits": bits}) if tensor.shape[-1] >= FEWEST_TILED_COLUMNS:
            _, rows, packed, *factors = tensor.sources
            codes = words(packed.split(2, packed.shape[2] // 4, 4).cast(INT32), 3)
            return _product(rows, codes, factors, bits, context.family(tensor))
        case Contract(batch=0, depth=1, packed=False) if tensor.sources[1].is_invariant:
            weights = behind(tensor.sources[1])
            if weights and (
                weights.block % 16 == 0 if weights.block else weights.scale.shape[0] == weights.zero.shape[0] == 1
            ):
                return _of_levels(tensor.sources[0], weights, context.family(tensor))
    return None


def _of_levels(rows: Lazy, weights: Quantised, family: Family) -> Lazy:
    depth, columns = weights.levels.shape
    bits, lowest = bit_width(weights.levels.dtype), int(limits(weights.levels.dtype)[0])
    block = weights.block or _BLOCK
    blocks, each = -(-depth // block), 32 // bits

    def by_block(factor: Lazy) -> Lazy:
        return take(factor.expand((depth, columns)), 0, arange(blocks) * block).move_axis(0, 1).along(0, 3)

    levels = pad(weights.levels.cast(INT32) - lowest, {0: (0, blocks * block - depth)})
    codes = words(levels.move_axis(0, 1).split(1, blocks, block // each, each), 3)
    factors = [by_block(weights.scale)]
    if not is_all(weights.zero, lowest + (1 << bits - 1)):
        factors.append(by_block(weights.zero.cast(FLOAT32) - lowest))
    return _product(rows, codes, factors, bits, family)


def _product(rows: Lazy, packed: Lazy, factors: list[Lazy], bits: int, family: Family) -> Lazy:
    """`packed` is columns × blocks × words. `factors` are each block's scale, and perhaps its zero point."""
    columns, blocks, count = packed.shape
    codes = Codes(bits, count * 32 // bits, has_zeros=len(factors) > 1)
    right = concatenate([*(each.bitcast(INT32) for each in factors), packed], 2)
    right = right.reshape((columns, blocks * codes.rows)).move_axis(0, 1)
    left = pad(rows, {rows.rank - 1: (0, blocks * codes.block - rows.shape[-1])})
    return with_panels(left, right, Contract(0, 1, codes=codes), family)
