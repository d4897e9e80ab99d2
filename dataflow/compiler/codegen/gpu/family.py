"""The GPU family: many work-items, neighbours reading neighbouring memory, sharing through local memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from clflow.dataflow.compiler.codegen.functions import register_type
from clflow.dataflow.compiler.codegen.gpu.contraction import contraction
from clflow.dataflow.compiler.codegen.gpu.fours import Fours, lies_along, starts_at_fours
from clflow.dataflow.compiler.codegen.gpu.tiles import Tiles
from clflow.dataflow.compiler.codegen.task import Kernel, Memory, Task
from clflow.dataflow.compiler.codegen.writer import Dimension, Writer, extent
from clflow.ops.primitives.sizes.size import is_free
from clflow.ops.primitives.types import c_type

_ENOUGH_ITEMS = 4096
_SHORT_ROW = 32
_MOST_TAPS = 64  # of a reduction that can spare three work-items in four, as a depthwise convolution can


@dataclass(frozen=True)
class GpuFamily:
    """Local sizes do not follow shapes, since some runtimes compile a kernel anew for each.

    Loads count on it that buffers `are_aligned` only on a device with memory of its own. Elsewhere one may be a
    caller's array, and a vector that starts anywhere is loaded as quickly.
    """

    map_group: int
    row_group: int
    tiles: Tiles
    are_aligned: bool

    def panel(self, columns: int, *, of_weights: bool) -> int:
        return self.tiles.panel(None if is_free(columns) else int(columns))

    def kernel(self, task: Task, overwritable: Sequence[Memory]) -> Kernel:
        """The target may be given the buffer of one of `overwritable`."""
        writer = Writer(task, shared={task.target.memory, *overwritable} if overwritable else ())
        if task.product:
            return contraction(writer, task.product, self.tiles, are_aligned=self.are_aligned)
        outer, reduced, along_rows = writer.outer_and_reduced()
        outputs, length = extent(outer), extent(reduced)
        if length >= _SHORT_ROW and (along_rows or outputs < _ENOUGH_ITEMS):
            self._group_per_row(writer, outer, reduced)
            return writer.finish("gpu", (outputs * self.row_group,), (self.row_group,))
        if outer and not along_rows and self._suits_fours(task, outer[-1], [*outer[:-1], *reduced], length):
            items = self._item_per_four(writer, outer, reduced)
        else:
            items = self._item_per_output(writer, outer, reduced)
        return writer.finish("gpu", (-(-items // self.map_group) * self.map_group,), (self.map_group,))

    def _suits_fours(self, task: Task, lane: Dimension, others: list[Dimension], length: int) -> bool:
        if is_free(length) or length > _MOST_TAPS or task.target.indices or not lies_along(task.target, lane):
            return False
        # Four single loads by each work-item would touch four times as many lines of the cache as they need.
        vectors = (access for access in task.accesses if lies_along(access, lane))
        return not self.are_aligned or all(starts_at_fours(access, others) for access in vectors)

    def _item_per_four(self, writer: Writer, outer: list[Dimension], reduced: list[Dimension]) -> int:
        *rows, lane = outer
        count = -(-lane.size // 4)
        writer.line(f"if (get_global_id(0) >= {writer.number('items', count * extent(rows))}) return;")
        if rows:
            writer.line(f"int item = get_global_id(0), first = item % {writer.number('fours', count)} * 4;")
            writer.unravel(writer.assign("int", "item / fours"), rows)
        else:
            writer.line("int first = get_global_id(0) * 4;")
        fours = Fours(writer, lane, are_aligned=self.are_aligned)
        for number, reduction in enumerate(writer.task.reductions):
            starts = ", ".join([writer.start_of(reduction)] * 4)
            writer.line(f"{register_type(reduction.dtype)} totals{number}[4] = {{{starts}}};")
            with writer.loops(reduced), fours.each(reduction.operand):
                writer.combine(reduction, f"totals{number}[lane]", writer.value(reduction.operand))
            writer.results[reduction] = f"totals{number}[lane]"
        with writer.loops(reduced if writer.task.writes_rows else []):
            fours.store()
        return count * extent(rows)

    def _item_per_output(self, writer: Writer, outer: list[Dimension], reduced: list[Dimension]) -> int:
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
        return extent(outer)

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
