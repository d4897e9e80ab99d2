"""Replace arithmetic on small constants by its result.

Needs nothing. Leaves no kernel for shape arithmetic. Work on large constants stays, and runs once on the device.
"""

import copy
from collections.abc import Sequence

from clflow.ops.primitives.evaluate import evaluate, fits_its_dtype
from clflow.ops.primitives.graph import ancestry, rewrite
from clflow.ops.primitives.kinds import Constant, Index, View, Write
from clflow.ops.primitives.lazy import Lazy

_SMALL = 64


def fold_constants(roots: Sequence[Lazy]) -> list[Lazy]:
    small: set[Lazy] = set()
    for tensor in ancestry(roots):
        # Not what comes of an Index: then a small picture would need other kernels than a large one.
        if (
            tensor.is_constant
            and tensor.size <= _SMALL
            and tensor.primitive != Index()
            and small.issuperset(tensor.sources)
        ):
            small.add(tensor)

    def folded(tensor: Lazy) -> Lazy | None:
        if tensor not in small or isinstance(tensor.primitive, Constant | View | Write):
            return None
        if not fits_its_dtype(tensor):  # a constant would round what a kernel passes on as it is
            return None
        result = copy.copy(tensor)
        result.array = evaluate(tensor)
        result.primitive, result.sources = Constant(result.array), ()
        return result

    new = rewrite(roots, folded)
    return [new[root] for root in roots]
