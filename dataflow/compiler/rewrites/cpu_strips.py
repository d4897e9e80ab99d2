"""On a CPU, give labelling, counting and the like a few long work-items. The general forms have a GPU's many."""

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.image.contrast import counted_by_rows
from clflow.ops.image.distance import nearest_rows
from clflow.ops.image.levels import counted_in_parts
from clflow.ops.image.regions import parents_by_tiles
from clflow.ops.onnx.linear import eliminated_whole
from clflow.ops.primitives.kinds import Composite
from clflow.ops.primitives.lazy import Lazy

_ROWS = 64
_COLUMNS = 1024
_VALUES = 1 << 16


@rule(Composite)
def cpu_strips(tensor: Lazy, context: Context) -> Lazy | None:
    match tensor.primitive:
        case Composite("region_parents", attributes) if context.on_cpu(tensor):
            mask = tensor.sources[1]
            return parents_by_tiles(mask, attributes["connectivity"], (_ROWS, mask.shape[1]))
        case Composite("histogram") if context.on_cpu(tensor):
            return counted_in_parts(tensor.sources[1], _VALUES)
        case Composite("tile_histograms", attributes) if context.on_cpu(tensor):
            return counted_by_rows(tensor.sources[1], tensor.shape[0], attributes["tall"], attributes["wide"])
        case Composite("nearest_rows") if context.on_cpu(tensor):
            return nearest_rows(tensor.sources[1], _COLUMNS)
        case Composite("determinant") if context.on_cpu(tensor):
            return eliminated_whole(tensor.sources[1])
    return None
