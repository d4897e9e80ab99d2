"""Replace arithmetic on small constants by its result.

Leaves no kernel for shape arithmetic. Work on large constants stays, and runs once on the device.
"""

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.evaluate import evaluate, fits_its_dtype
from clflow.ops.primitives.kinds import Constant, Index, View, Write
from clflow.ops.primitives.lazy import Lazy, constant

_SMALL = 64


@rule(object)
def fold_constants(tensor: Lazy, context: Context) -> Lazy | None:
    small = context.memo  # the tensors that follow from small constants alone
    # Not what comes of an Index: then a small picture would need other kernels than a large one.
    if not tensor.is_constant or tensor.size > _SMALL or isinstance(tensor.primitive, Index):
        return None
    if not all(source in small for source in tensor.sources):
        return None
    small[tensor] = True
    if isinstance(tensor.primitive, Constant | View | Write):
        return None
    if not fits_its_dtype(tensor):  # a constant would round what a kernel passes on as it is
        return None
    folded = constant(evaluate(tensor))
    small[folded] = True
    return folded
