"""Store each contraction's right side as the panels that its kernel reads.

Always on. Needs nothing. Leaves a map before each contraction, which for weights runs once.
"""

import copy
from collections.abc import Sequence

from clflow.dataflow.compiler.codegen.families import family_for
from clflow.ops.primitives.graph import rewrite
from clflow.ops.primitives.indexing import take
from clflow.ops.primitives.kinds import Contract
from clflow.ops.primitives.lazy import Lazy, arange
from clflow.ops.primitives.scope import tracing


def pack_panels(roots: Sequence[Lazy], family: str | None) -> list[Lazy]:
    def packed(tensor: Lazy) -> Lazy | None:
        if not isinstance(tensor.primitive, Contract):
            return None
        left, right = tensor.sources
        width = family_for(tensor.origin.device, family).panel(right.shape[-1] if right.is_invariant else None)
        count, batch = -(-right.shape[-1] // width), tensor.primitive.batch
        with tracing(tensor.origin):
            # take clamps, so the last panel is filled out with copies of the last column.
            panels = take(right, right.rank - 1, arange(count * width).reshape((count, width)))
            result = copy.copy(tensor)
            result.sources = (left, panels.move_axis(-2, batch).contiguous())
        return result

    new = rewrite(roots, packed)
    return [new[root] for root in roots]
