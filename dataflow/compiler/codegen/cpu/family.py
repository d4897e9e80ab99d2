"""The CPU family: few work-items, each running long loops that the compiler vectorises."""

from collections.abc import Sequence
from dataclasses import dataclass

from clflow.dataflow.compiler.codegen.cpu import reductions
from clflow.dataflow.compiler.codegen.cpu.contraction import Blocks, contraction, panel_width
from clflow.dataflow.compiler.codegen.cpu.depthwise import depthwise, sliding
from clflow.dataflow.compiler.codegen.cpu.lanes import lane_loop
from clflow.dataflow.compiler.codegen.task import Kernel, Memory, Task
from clflow.dataflow.compiler.codegen.writer import SMALL, Writer, extent
from clflow.ops.primitives.sizes.size import lesser

_ITEM_ELEMENTS = 1 << 12  # enough work to hide a work-item's start, little enough to share out


@dataclass(frozen=True)
class CpuFamily:
    blocks: Blocks

    def panel(self, columns: int, *, of_weights: bool) -> int:
        return panel_width(self.blocks.vector_width, columns if of_weights else None)

    def kernel(self, task: Task, overwritable: Sequence[Memory]) -> Kernel:
        if task.product:
            return contraction(Writer(task), task.product, self.blocks)
        return _loops(Writer(task))


def _loops(writer: Writer) -> Kernel:
    """Maps and reductions. The vectorised loop is the contiguous one, be it reduced or not."""
    task = writer.task
    outer, reduced, along_rows = writer.outer_and_reduced()
    channels = outer.pop() if len(outer) > 1 and not reduced and outer[-1].size <= SMALL else None
    lane = outer.pop() if outer and not along_rows else None
    writer.innermost = {dimension for dimension in (channels, lane) if dimension}
    if lane and outer and reduced and (found := sliding(task, outer[-1], reduced[-1], lane)):
        return depthwise(writer, found, outer, reduced, lane)
    span = lesser(lane.size, reductions.TOTALS if reduced else _ITEM_ELEMENTS) if lane else 1
    spans = -(-lane.size // span) if lane else 1
    rows = extent(outer)
    item_rows = -(-_ITEM_ELEMENTS // (span * lesser(extent(reduced), 4 if lane else _ITEM_ELEMENTS)))

    if lane:
        writer.line(f"int first_lane = get_global_id(0) * {writer.number('span', span)};")
        writer.line(f"int lanes = LESSER(span, {writer.size(lane)} - first_lane);")
    writer.line(f"int first_row = get_global_id(1) * {writer.number('item_rows', item_rows)};")
    writer.line(f"int end_row = first_row + LESSER(item_rows, {writer.count('rows', outer)} - first_row);")
    with writer.block("for (int row = first_row; row < end_row; row++)"):
        writer.unravel("row", outer)
        for number, reduction in enumerate(task.reductions):
            if lane:
                reductions.across_lanes(writer, reduction, f"total{number}", reduced, lane)
            else:
                reductions.along_row(writer, reduction, f"total{number}", reduced)
        loops = reduced if task.writes_rows else []
        with writer.loops(loops, "" if lane else "ALONG_ROW"), lane_loop(writer, lane, task.value, task.target):
            stores = []  # after all the channels' loads, so that shared ones are made once
            for channel in range(channels.size if channels else 1):
                if channels:
                    writer.position[channels] = str(channel)
                stores.append(writer.store())
            writer.line("\n".join(stores))
    return writer.finish("cpu", (spans, -(-rows // item_rows)), (1, 1))
