"""The CPU family: few work-items, each running long loops that the compiler vectorises."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from clflow.ops.kernels.functions import register_type
from clflow.ops.kernels.task import Kernel, Task
from clflow.ops.kernels.writer import SMALL, Dimension, Writer

_ITEM_ELEMENTS = 1 << 14  # enough work to hide a work-item's start, little enough to share out
_TOTALS = 256  # running totals that a work-item keeps, in the first-level cache
_TILE_ROWS = 6  # × 2 vectors of sums, 2 of B and 1 of A: 15 of AVX2's 16 registers
_BLOCK_BYTES = 1 << 18  # of A, kept in the second-level cache while B's panels pass


@dataclass(frozen=True)
class CpuFamily:
    vector_width: int
    name = "cpu"

    @property
    def panel(self) -> int:
        return 2 * self.vector_width

    def kernel(self, task: Task) -> Kernel:
        return self._contraction(Writer(task)) if task.product else self._loops(Writer(task))

    def _loops(self, writer: Writer) -> Kernel:
        """Maps and reductions. The vectorised loop is the contiguous one, be it reduced or not."""
        task = writer.task
        outer, reduced, along_rows = writer.outer_and_reduced()
        channels = outer.pop() if len(outer) > 1 and not reduced and outer[-1].size <= SMALL else None
        lane = outer.pop() if outer and not along_rows else None
        writer.innermost = {dimension for dimension in (channels, lane) if dimension}
        depth = math.prod(dimension.size for dimension in reduced)
        span = min(lane.size, _TOTALS if reduced else _ITEM_ELEMENTS) if lane else 1
        rows, item_rows = (
            math.prod(dimension.size for dimension in outer),
            -(-_ITEM_ELEMENTS // (span * depth)),
        )

        @contextmanager
        def elements(loops: list[Dimension]) -> Iterator[None]:
            if lane is None:
                with writer.loops(loops, "VECTORISE"):
                    yield
            else:
                with writer.loops(loops), writer.block("VECTORISE for (int lane = 0; lane < lanes; lane++)"):
                    writer.position[lane] = "(first_lane + lane)"
                    yield

        if lane:
            writer.line(f"int first_lane = get_global_id(0) * {writer.number('span', span)};")
            writer.line(f"int lanes = LESSER(span, {writer.size(lane)} - first_lane);")
        writer.line(f"int first_row = get_global_id(1) * {writer.number('item_rows', item_rows)};")
        writer.line(
            f"int end_row = first_row + LESSER(item_rows, {writer.count('rows', outer)} - first_row);"
        )
        with writer.block("for (int row = first_row; row < end_row; row++)"):
            writer.unravel("row", outer)
            for number, fold in enumerate(task.folds):
                total = f"total{number}[lane]" if lane else f"total{number}"
                writer.line(f"{register_type(fold.dtype)} total{number}{f'[{_TOTALS}]' if lane else ''};")
                each = "for (int lane = 0; lane < lanes; lane++) " if lane else ""
                writer.line(f"{each}{total} = {writer.start_of(fold)};")
                with elements(reduced):
                    writer.combine(fold, total, writer.value(fold.operand))
                writer.results[fold] = total
            with elements(reduced if task.writes_rows else []):
                stores = []  # after all the channels' loads, so that shared ones are made once
                for channel in range(channels.size if channels else 1):
                    if channels:
                        writer.position[channels] = str(channel)
                    stores.append(writer.store())
                writer.line("\n".join(stores))
        return writer.finish(self.name, (-(-lane.size // span) if lane else 1, -(-rows // item_rows)), (1, 1))

    def _contraction(self, writer: Writer) -> Kernel:
        task, product = writer.task, writer.task.product
        assert product and product.left.memory and product.right.memory
        batch, rows = writer.dimensions("b", product.batch), writer.dimensions("m", product.rows)
        depth, (column,) = writer.dimensions("k", task.reduced), writer.dimensions("n", [product.column])
        batches, row_count, length = (math.prod(d.size for d in group) for group in (batch, rows, depth))
        tiles, panels = -(-row_count // _TILE_ROWS), -(-column.size // self.panel)
        # Equal blocks of tiles, no larger than the cache, and with several work-items for each core.
        blocks = max(-(-row_count * length * 4 // _BLOCK_BYTES), -(-32 // (panels * batches)))
        item_tiles = -(-tiles // blocks)

        writer.line("int batch = get_global_id(2);")
        writer.unravel("batch", batch)
        text = {
            "right": f"{writer.offset(product.right)} + panel * {writer.count('depth', depth)} * {self.panel}"
        }
        with writer.fragment(text, "start_of_row"):
            writer.unravel("row", rows)
            writer.line(f"left[r] = {writer.pointer(product.left.memory)} + ({writer.offset(product.left)});")
        with writer.fragment(text, "multiply"), writer.loops(depth, '_Pragma("unroll 2")'):
            half = [memory.dtype == np.float16 for memory in (product.left.memory, product.right.memory)]
            place = writer.assign("int", writer.offset(product.left, depth))
            for vector in range(2):
                halves = f"vload_half{self.vector_width}({vector}, right)"
                writer.line(
                    f"Vector right{vector} = {halves if half[1] else f'((global const Vector *)right)[{vector}]'};"
                )
            writer.line(f"right += {self.panel};")
            for row in range(_TILE_ROWS):
                left = writer.assign(
                    "float", f"vload_half({place}, left[{row}])" if half[0] else f"left[{row}][{place}]"
                )
                writer.line(f"sums[{row}][0] += {left} * right0;\nsums[{row}][1] += {left} * right1;")
        with writer.fragment(text, "store_row"):
            writer.unravel("row", rows)
            hint = f'_Pragma("clang loop vectorize(assume_safety) vectorize_width({self.vector_width}) interleave_count(1)")'
            with writer.block(f"{hint}\nfor (int lane = 0; lane < lanes; lane++)"):
                writer.position[column], writer.results[product] = "(first_column + lane)", "tile[r][lane]"
                writer.line(writer.store())
        writer.template(
            "contraction_cpu.cl",
            text
            | {
                "WIDTH": self.vector_width,
                "ROWS": _TILE_ROWS,
                "Left": "half" if half[0] else "float",
                "Right": "half" if half[1] else "float",
                "packed": writer.pointer(product.right.memory),
                "rows": writer.count("rows", rows),
                "columns": writer.size(column),
                "item_rows": writer.number("item_rows", item_tiles * _TILE_ROWS),
            },
        )
        return writer.finish(self.name, (panels, -(-tiles // item_tiles), batches), (1, 1, 1))
