"""Replace arithmetic on small constants by its result.

Leaves no kernel for shape arithmetic. Work on large constants stays, and runs once on the device.
"""

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.evaluate import evaluate, fits_its_dtype, known_items
from clflow.ops.primitives.kinds import Constant, Index, Map, SizeValue, View, Write
from clflow.ops.primitives.lazy import Lazy, constant
from clflow.ops.primitives.sizes.size import is_free, same

_SMALL = 64


@rule(object)
def fold_constants(tensor: Lazy, context: Context) -> Lazy | None:
    small = context.memo  # the tensors that follow from small constants alone
    if tensor.is_known and not tensor.is_constant:
        return _folded_size(tensor)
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


def _folded_size(tensor: Lazy) -> Lazy | None:
    """A scalar that follows from free sizes becomes an argument. Its floats and comparisons cost a kernel nothing."""
    left_to_kernels = isinstance(tensor.base.primitive, Map) and tensor.dtype.kind != "i"
    if left_to_kernels or isinstance(tensor.base.primitive, SizeValue | Write) or not same(tensor.size, 1):
        return None
    found = known_items(tensor)
    if found is None:
        return None
    scalar = Lazy(SizeValue(found[0]), [], tensor.dtype, ()) if is_free(found[0]) else constant(found[0], tensor.dtype)
    return scalar.reshape(tensor.shape)
