"""Store each contraction's right side as the panels that the tiled kernels read.

Leaves a map before each contraction, which for weights runs once. Without it, a contraction is a sum of products.
"""

from dataclasses import replace

from clflow.dataflow.compiler.codegen.families import Family
from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.kinds import Contract
from clflow.ops.primitives.lazy import Lazy, arange
from clflow.ops.primitives.sizes.size import greater, is_free


@rule(Contract)
def pack_panels(tensor: Lazy, context: Context) -> Lazy | None:
    contraction = tensor.primitive
    if not isinstance(contraction, Contract) or contraction.packed:
        return None
    left, right = tensor.sources
    return with_panels(left, right, contraction, context.family(tensor))


def with_panels(left: Lazy, right: Lazy, contraction: Contract, family: Family) -> Lazy:
    shape = (*left.shape[: left.rank - contraction.depth], right.shape[-1])
    return Lazy(replace(contraction, packed=True), [left, panels(right, contraction.batch, family)], left.dtype, shape)


def panels(right: Lazy, batch: int, family: Family) -> Lazy:
    columns = right.shape[-1]
    width = family.panel(columns, of_weights=right.is_invariant)
    count = -(-columns // width)
    count = greater(2, count) if is_free(count) else count  # a count of 1 would need a plan of its own
    # take clamps, so the last panel is filled out with copies of the last column.
    taken = take(right, right.rank - 1, arange(count * width).reshape((count, width)))
    return taken.move_axis(-2, batch).contiguous()
