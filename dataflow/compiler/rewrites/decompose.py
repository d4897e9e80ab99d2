"""Give whatever no other rule has taken its general form. This is the last rule, and cannot be switched off."""

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.kinds import Composite, Contract, View
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.reduction import summed_products


@rule(Composite, Contract, View)
def decompose(tensor: Lazy, context: Context) -> Lazy | None:
    match tensor.primitive:
        case Composite():
            return tensor.sources[0]
        case Contract(batch, depth, packed=False):
            left, right = tensor.sources
            return summed_products(left, right, batch, depth)
        case View(mapping, reshapes) if isinstance(tensor.sources[0].primitive, View):  # a composite stood between
            return tensor.sources[0].view(tensor.shape, mapping, reshapes=reshapes)
    return None
