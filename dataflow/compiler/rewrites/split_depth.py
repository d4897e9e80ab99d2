"""On a GPU, give the stages of a very deep product to groups of their own, and add up their results.

One group would run for as long as the data is deep, while other units idle. Lesser depths are shared inside a group.
"""

import math

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.kinds import Contract
from clflow.ops.primitives.lazy import FLOAT32, Lazy
from clflow.ops.primitives.reduction import LONGEST, contract, reduce
from clflow.ops.primitives.scope import full_precision

_STAGE = 1 << 13


@rule(Contract)
def split_depth(tensor: Lazy, context: Context) -> Lazy | None:
    contraction = tensor.primitive
    if not isinstance(contraction, Contract) or contraction.packed or context.on_cpu(tensor):
        return None
    left, right = tensor.sources
    if math.prod(left.shape[-contraction.depth :]) <= LONGEST:
        return None
    with full_precision():  # stages that cancel may each be past float16's range
        total = _in_stages(left, right, contraction.batch, contraction.depth)
    return total.cast(tensor.dtype)


def _in_stages(left: Lazy, right: Lazy, batch: int, depth: int) -> Lazy:
    sizes = left.shape[-depth:]
    if math.prod(sizes) <= LONGEST:
        return contract(left, right, batch, depth).cast(FLOAT32)
    longest = sizes.index(max(sizes))
    others = math.prod(sizes[:longest] + sizes[longest + 1 :])
    length = max(1, _STAGE // others)
    whole = sizes[longest] // length * length
    sides = [(left, left.rank - depth + longest), (right, batch + longest)]
    staged = [x.slice(axis, 0, whole).split(axis, whole // length, length).move_axis(axis, 0) for x, axis in sides]
    rests = [x.slice(axis, whole) for x, axis in sides]
    total = reduce(_in_stages(staged[0], staged[1], batch + 1, depth), "add", [0], keep=False)
    return total + _in_stages(rests[0], rests[1], batch, depth)
