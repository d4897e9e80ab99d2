"""The CPU family: few work-items, each running long loops that the compiler vectorises."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from clflow.ops.kernels.functions import register_type
from clflow.ops.kernels.task import Kernel, Task
from clflow.ops.kernels.templates import filled
from clflow.ops.kernels.writer import SMALL, Dimension, Writer, extent
from clflow.ops.primitives.lazy import DType
from clflow.ops.primitives.types import c_type

_ITEM_ELEMENTS = 1 << 12  # enough work to hide a work-item's start, little enough to share out
_TOTALS = 256  # running totals that a work-item keeps, in the first-level cache
_TILE_ROWS = 6  # as tile_cpu.cl is written
_BLOCK_BYTES = 1 << 18  # of A, kept in the second-level cache while B's panels pass
_FEWEST_BLOCK_TILES = 12  # each block reads all of B again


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
        depth = extent(reduced)
        span = min(lane.size, _TOTALS if reduced else _ITEM_ELEMENTS) if lane else 1
        rows, item_rows = extent(outer), -(-_ITEM_ELEMENTS // (span * depth))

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
        writer.line(f"int end_row = first_row + LESSER(item_rows, {writer.count('rows', outer)} - first_row);")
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
        product = writer.task.product
        assert product and product.left.memory and product.right.memory
        batch, rows, depth, column = writer.contraction_dimensions(product)
        tiles, panels = -(-extent(rows) // _TILE_ROWS), -(-column.size // self.panel)
        blocks = -(-tiles // max(_FEWEST_BLOCK_TILES, _BLOCK_BYTES // (4 * _TILE_ROWS * extent(depth))))
        block_tiles = -(-tiles // blocks)

        writer.line(f"int batch = (int)get_global_id(2) / {writer.number('blocks', blocks)};")
        writer.line("int block = get_global_id(2) - batch * blocks;")
        writer.unravel("batch", batch)
        text = self._operand_types(product.left.memory.dtype, product.right.memory.dtype) | {
            "packed": writer.pointer(product.right.memory),
            "right": f"{writer.offset(product.right)} + panel * {writer.count('depth', depth)} * {self.panel}",
            "rows": writer.count("rows", rows),
            "columns": writer.size(column),
            "block_tiles": writer.number("block_tiles", block_tiles),
        }
        with writer.fragment(text, "start_of_row"):
            writer.unravel("row", rows)
            writer.line(f"left[r] = {writer.pointer(product.left.memory)} + ({writer.offset(product.left)});")
        with writer.fragment(text, "multiply"), writer.loops(depth[:-2]):
            inner = [f"{writer.size(each)}, {writer.stride(product.left, each)}" for each in depth[-2:]]
            bounds = ", ".join(["1, 0", "1, 0", *inner][-2:])
            writer.line(f"KERNEL_multiply(tile, left, {writer.offset(product.left, depth[:-2])}, right, {bounds});")
            if depth[:-2]:
                writer.line(f"right += {writer.count('inner_depth', depth[-2:])} * {self.panel};")
        with writer.fragment(text, "store_row"):
            writer.unravel("row", rows)
            width = f"vectorize_width({self.vector_width}) interleave_count(1)"
            writer.line(f"#pragma clang loop vectorize(assume_safety) {width}")
            with writer.block("for (int lane = 0; lane < lanes; lane++)"):
                writer.position[column] = "(first_column + lane)"
                writer.results[product] = f"tile[r * {self.panel} + lane]"
                writer.line(writer.store())
        writer.line(filled("contraction_cpu.cl", text))
        sizes = (block_tiles, panels, blocks * extent(batch))
        return writer.finish(self.name, sizes, (1, 1, 1), filled("tile_cpu.cl", text))

    def _operand_types(self, left: DType, right: DType) -> dict[str, str]:
        """The parts of the templates that depend on how A and B are stored."""
        whole = "Vector first = ((global const Vector *)panel)[0], second = ((global const Vector *)panel)[1];"
        halves = ", ".join(
            f"{name} = {{{', '.join(f'load_half({start + lane}, panel)' for lane in range(self.vector_width))}}}"
            for name, start in (("first", 0), ("second", self.vector_width))
        )
        return {
            "WIDTH": str(self.vector_width),
            "PANEL": str(self.panel),
            "Left": c_type(left),
            "Right": c_type(right),
            "value": "load_half(place, left[r])" if left == np.float16 else "left[r][place]",
            "load": f"Vector {halves};" if right == np.float16 else whole,
        }
