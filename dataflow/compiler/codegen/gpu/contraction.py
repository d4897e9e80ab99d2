"""Matmul and convolution on a GPU: the shape of a group's tile, within the device's limits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clflow.dataflow.compiler.codegen.task import Kernel, Product
from clflow.dataflow.compiler.codegen.templates import filled
from clflow.dataflow.compiler.codegen.writer import Writer, extent
from clflow.ops.primitives.sizes.size import lesser

_HERE = Path(__file__).parent
_ACROSS = 16  # members of a group that lie side by side


@dataclass(frozen=True)
class Tiles:
    """A `group` of members, each with `rows` × `columns` sums, goes through `slab` of the depth at a time."""

    group: int
    rows: int
    columns: int
    slab: int
    local_bytes: int
    cores: int

    @property
    def across(self) -> int:
        return min(_ACROSS, self.group)

    def panel(self, columns: int | None) -> int:
        return self.across * (self.columns if columns and columns % (self.across * self.columns) == 0 else 4)


def contraction(writer: Writer, product: Product, tiles: Tiles) -> Kernel:
    left, right = product.left.memory, product.right.memory
    assert left and right
    batch, rows, depth, column = writer.contraction_dimensions(product)
    panels = -(-column.size // product.panel)
    down = tiles.group // tiles.across
    each = tiles.rows
    slab = tiles.slab
    if -(-extent(rows) // (down * each)) * panels * extent(batch) < tiles.cores:
        each = 4  # more and smaller tiles, so that fewer cores are idle
    while slab > 4 and 4 * slab * (down * each + 4 + product.panel) > tiles.local_bytes:
        slab //= 2
    slab = min(slab, 4 * tiles.group)  # so that a member's loads of A share their place along the depth

    # One dimension, since only the first may have over 65,535 groups with every driver.
    strips = -(-extent(rows) // (down * each))
    writer.line(f"int panel = get_group_id(0) % {writer.number('panels', panels)}, strip = get_group_id(0) / panels;")
    writer.line(f"int batch = strip / {writer.number('strips', strips)};")
    writer.unravel("batch", batch)
    length = writer.count("depth", depth)
    packed = f"{writer.pointer(right)} + ({writer.offset(product.right)} + panel * {length} * {product.panel})"
    load_four = "vload_half4" if left.dtype == np.float16 else "vload4"
    in_a_row = bool(depth) and product.left.strides[depth[-1].axis] == 1
    in_fours = 1 - lesser(1, depth[-1].size % 4) if in_a_row else 0
    text = {
        "ACROSS": str(tiles.across),
        "DOWN": str(down),
        "ROWS": str(each),
        "VECTORS": str(product.panel // tiles.across // 4),
        "SLAB": str(slab),
        "rows": writer.count("rows", rows),
        "columns": writer.size(column),
        "depth": length,
        "in_fours": writer.number("in_fours", in_fours),
        "four_lefts": f"{load_four}(0, {writer.pointer(left)} + (starts[n] + steps[0]))",
        "lefts": ",\n    ".join(
            f"first + {j} < {length} ? {writer.read(left, f'starts[n] + steps[{j}]')} : 0.0f" for j in range(4)
        ),
        "four_rights": f"vload_half4(place, {packed})"
        if right.dtype == np.float16
        else f"((global const float4 *)({packed}))[place]",
    }
    with writer.fragment(text, "start_of_row"):
        writer.unravel("row", rows)
        writer.line(f"starts[n] = {writer.offset(product.left)};")
    with writer.fragment(text, "step_along_row"):
        writer.unravel("k", depth)
        writer.line(f"steps[j] = {writer.offset(product.left, depth)};")
    with writer.fragment(text, "store"):
        writer.unravel("row", rows)
        writer.position[column], writer.results[product] = "column", "results[r * VECTORS * 4 + c]"
        writer.line(writer.store())
    writer.line(filled(_HERE / "contraction.cl", text))
    return writer.finish("gpu", (strips * panels * extent(batch) * tiles.group,), (tiles.group,))
