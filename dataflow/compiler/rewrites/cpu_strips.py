"""On a CPU, label regions and count levels in a few long strips. Their general forms have a GPU's many small parts."""

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.image.levels import counted_in_parts
from clflow.ops.image.regions import parents_by_tiles
from clflow.ops.primitives.kinds import Composite
from clflow.ops.primitives.lazy import Lazy

_ROWS = 64
_VALUES = 1 << 16


@rule(Composite)
def cpu_strips(tensor: Lazy, context: Context) -> Lazy | None:
    match tensor.primitive:
        case Composite("region_parents", attributes) if context.on_cpu(tensor):
            mask = tensor.sources[1]
            return parents_by_tiles(mask, attributes["connectivity"], (_ROWS, mask.shape[1]))
        case Composite("histogram") if context.on_cpu(tensor):
            return counted_in_parts(tensor.sources[1], _VALUES)
    return None
