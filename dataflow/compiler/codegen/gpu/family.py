"""The GPU family: many work-items, neighbours reading neighbouring memory, sharing through local memory."""

from dataclasses import dataclass

from clflow.dataflow.compiler.codegen.functions import register_type
from clflow.dataflow.compiler.codegen.gpu.contraction import Tiles, contraction
from clflow.dataflow.compiler.codegen.task import Kernel, Task
from clflow.dataflow.compiler.codegen.writer import Dimension, Writer, extent
from clflow.ops.primitives.types import c_type

_ENOUGH_ITEMS = 4096
_SHORT_ROW = 32


@dataclass(frozen=True)
class GpuFamily:
    """Local sizes do not follow shapes, since some runtimes compile a kernel anew for each."""

    map_group: int
    row_group: int
    tiles: Tiles

    def panel(self, columns: int | None) -> int:
        return self.tiles.panel(columns)

    def kernel(self, task: Task) -> Kernel:
        writer = Writer(task)
        if task.product:
            return contraction(writer, task.product, self.tiles)
        outer, reduced, along_rows = writer.outer_and_reduced()
        outputs, length = extent(outer), extent(reduced)
        if length >= _SHORT_ROW and (along_rows or outputs < _ENOUGH_ITEMS):
            self._group_per_row(writer, outer, reduced)
            return writer.finish("gpu", (outputs * self.row_group,), (self.row_group,))
        self._item_per_output(writer, outer, reduced)
        return writer.finish("gpu", (-(-outputs // self.map_group) * self.map_group,), (self.map_group,))

    def _item_per_output(self, writer: Writer, outer: list[Dimension], reduced: list[Dimension]) -> None:
        writer.line(f"if (get_global_id(0) >= {writer.count('items', outer)}) return;")
        writer.line("int item = get_global_id(0);")
        writer.unravel("item", outer)
        for number, reduction in enumerate(writer.task.reductions):
            writer.line(f"{register_type(reduction.dtype)} total{number} = {writer.start_of(reduction)};")
            with writer.loops(reduced):
                writer.combine(reduction, f"total{number}", writer.value(reduction.operand))
            writer.results[reduction] = f"total{number}"
        with writer.loops(reduced if writer.task.writes_rows else []):
            writer.line(writer.store())

    def _group_per_row(self, writer: Writer, outer: list[Dimension], reduced: list[Dimension]) -> None:
        """Work-items stride along the row, then combine their totals in a tree."""
        group = self.row_group
        along_row = f"for (int place = member; place < {writer.count('length', reduced)}; place += {group})"
        writer.line("int row = get_group_id(0), member = get_local_id(0);")
        writer.unravel("row", outer)
        for number, reduction in enumerate(writer.task.reductions):
            kind = register_type(reduction.dtype)
            total = f"total{number}"
            shared = f"shared{number}"
            writer.line(f"local {c_type(reduction.dtype) if kind == 'bool' else kind} {shared}[{group}];")
            writer.line(f"{kind} {total} = {writer.start_of(reduction)};")
            with writer.block(along_row):
                writer.unravel("place", reduced)
                writer.combine(reduction, total, writer.value(reduction.operand))
            writer.line(f"{shared}[member] = {total};\nbarrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
            with writer.block(f"for (int reach = {group // 2}; reach > 0; reach /= 2)"):
                with writer.block("if (member < reach)"):
                    writer.combine(reduction, f"{shared}[member]", f"{shared}[member + reach]")
                writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
            writer.results[reduction] = writer.assign(kind, f"{shared}[0]")
        with writer.block(along_row if writer.task.writes_rows else "if (member == 0)"):
            if writer.task.writes_rows:
                writer.unravel("place", reduced)
            writer.line(writer.store())
