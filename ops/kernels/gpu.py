"""The GPU family: many work-items, neighbours reading neighbouring memory, sharing through local memory."""

from dataclasses import dataclass

from clflow.ops.kernels.functions import register_type
from clflow.ops.kernels.task import Kernel, Task
from clflow.ops.kernels.templates import filled
from clflow.ops.kernels.writer import Dimension, Writer, extent
from clflow.ops.primitives.types import c_type

# Local sizes are fixed, since some runtimes compile a kernel anew for each.
_MAP_GROUP = 128
_ROW_GROUP = 64
_TILE, _TILE_SIDE = 64, 16
_ENOUGH_ITEMS = 4096


@dataclass(frozen=True)
class GpuFamily:
    name = "gpu"

    def panel(self, columns: int | None) -> int:
        return _TILE

    def kernel(self, task: Task) -> Kernel:
        writer = Writer(task)
        if task.product:
            return self._contraction(writer)
        outer, reduced, along_rows = writer.outer_and_reduced()
        outputs, length = extent(outer), extent(reduced)
        if length >= _ROW_GROUP // 2 and (along_rows or outputs < _ENOUGH_ITEMS):
            self._group_per_row(writer, outer, reduced)
            return writer.finish(self.name, (outputs * _ROW_GROUP,), (_ROW_GROUP,))
        self._item_per_output(writer, outer, reduced)
        return writer.finish(self.name, (-(-outputs // _MAP_GROUP) * _MAP_GROUP,), (_MAP_GROUP,))

    def _item_per_output(self, writer: Writer, outer: list[Dimension], reduced: list[Dimension]) -> None:
        writer.line(f"if (get_global_id(0) >= {writer.count('items', outer)}) return;")
        writer.line("int item = get_global_id(0);")
        writer.unravel("item", outer)
        for number, fold in enumerate(writer.task.folds):
            writer.line(f"{register_type(fold.dtype)} total{number} = {writer.start_of(fold)};")
            with writer.loops(reduced):
                writer.combine(fold, f"total{number}", writer.value(fold.operand))
            writer.results[fold] = f"total{number}"
        with writer.loops(reduced if writer.task.writes_rows else []):
            writer.line(writer.store())

    def _group_per_row(self, writer: Writer, outer: list[Dimension], reduced: list[Dimension]) -> None:
        """Work-items stride along the row, then combine their totals in a tree."""
        along_row = f"for (int place = member; place < {writer.count('length', reduced)}; place += {_ROW_GROUP})"
        writer.line("int row = get_group_id(0), member = get_local_id(0);")
        writer.unravel("row", outer)
        for number, fold in enumerate(writer.task.folds):
            kind, total, shared = register_type(fold.dtype), f"total{number}", f"shared{number}"
            writer.line(f"local {c_type(fold.dtype) if kind == 'bool' else kind} {shared}[{_ROW_GROUP}];")
            writer.line(f"{kind} {total} = {writer.start_of(fold)};")
            with writer.block(along_row):
                writer.unravel("place", reduced)
                writer.combine(fold, total, writer.value(fold.operand))
            writer.line(f"{shared}[member] = {total};\nbarrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
            with writer.block(f"for (int reach = {_ROW_GROUP // 2}; reach > 0; reach /= 2)"):
                with writer.block("if (member < reach)"):
                    writer.combine(fold, f"{shared}[member]", f"{shared}[member + reach]")
                writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
            writer.results[fold] = writer.assign(kind, f"{shared}[0]")
        with writer.block(along_row if writer.task.writes_rows else "if (member == 0)"):
            if writer.task.writes_rows:
                writer.unravel("place", reduced)
            writer.line(writer.store())

    def _contraction(self, writer: Writer) -> Kernel:
        product = writer.task.product
        assert product and product.left.memory and product.right.memory
        batch, rows, depth, column = writer.contraction_dimensions(product)
        writer.line("int batch = get_group_id(2);")
        writer.unravel("batch", batch)
        length = writer.count("depth", depth)
        packed = f"{writer.offset(product.right)} + (panel * {length} + k) * {_TILE} + lane"
        text = {
            "rows": writer.count("rows", rows),
            "columns": writer.size(column),
            "depth": length,
            "left": writer.read(product.left.memory, "starts[r] + step"),
            "right": writer.read(product.right.memory, packed),
        }
        with writer.fragment(text, "start_of_row"):
            writer.unravel("row", rows)
            writer.line(f"starts[r] = {writer.offset(product.left)};")
        with writer.fragment(text, "step_along_row"):
            writer.unravel("k", depth)
            writer.line(f"step = {writer.offset(product.left, depth)};")
        with writer.fragment(text, "store"):
            writer.unravel("row", rows)
            writer.position[column], writer.results[product] = "column", "sums[r][c]"
            writer.line(writer.store())
        writer.line(filled("contraction_gpu.cl", text))
        # Rows take the first dimension, the only one that every driver lets grow past 65,535 groups.
        sides = [-(-size // _TILE) * _TILE_SIDE for size in (extent(rows), column.size)]
        return writer.finish(self.name, (*sides, extent(batch)), (_TILE_SIDE, _TILE_SIDE, 1))
