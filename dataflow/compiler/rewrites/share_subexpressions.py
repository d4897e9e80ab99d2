"""Compute once what several nodes compute alike, by numbering values: equal numbers mean equal tensors."""

from collections.abc import Hashable

from clflow.dataflow.compiler.content import array_key
from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.kinds import Composite, Constant, Placeholder, View, Write
from clflow.ops.primitives.lazy import Lazy


@rule(object)
def share_subexpressions(tensor: Lazy, context: Context) -> Lazy | None:
    firsts = context.memo  # by a tensor, or by what defines it, the first tensor with its values
    first: Lazy = firsts.setdefault(_definition(tensor, firsts), tensor)
    firsts[tensor] = first
    # Views cost nothing, a Write belongs to one Scatter, and sharing a scalar would make a kernel depend on its value.
    if tensor.is_known or isinstance(tensor.primitive, View | Write):
        return None
    # Where an op repeats itself, it does so to keep a value out of memory.
    return None if first.origin is tensor.origin else first


def _definition(tensor: Lazy, firsts: dict[Lazy, Lazy]) -> Hashable:
    primitive = tensor.primitive
    if isinstance(primitive, Placeholder):
        return tensor
    if isinstance(primitive, Constant):
        return array_key(primitive.array), tensor.dtype, tensor.shape
    if isinstance(primitive, Composite):
        return primitive.name, primitive.exact, firsts[tensor.sources[0]]
    sources = tuple(firsts[source] for source in tensor.sources)
    return primitive, sources, tensor.dtype, tensor.shape, tensor.origin.device, tensor.origin.precision
