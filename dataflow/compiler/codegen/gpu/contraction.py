"""Matmul and convolution on a GPU: the shape of a group's tile, within the device's limits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clflow.dataflow.compiler.codegen.task import Kernel, Product
from clflow.dataflow.compiler.codegen.templates import filled
from clflow.dataflow.compiler.codegen.writer import Writer, extent
from clflow.ops.primitives.lazy import INT32
from clflow.ops.primitives.sizes.size import lesser

_HERE = Path(__file__).parent
_ACROSS = 16  # members of a group that lie side by side
_VECTOR_ACROSS = 4  # the same for one row, where more groups keep more of the memory's channels busy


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
    left = product.left.memory
    assert left
    batch, rows, depth, column = writer.contraction_dimensions(product)
    panels = -(-column.size // product.panel)
    if not rows:
        return _matrix_vector(writer, product, tiles.group)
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
    shared, helpers = _operands(writer, product, extent(depth))
    load_four = "vload_half4" if left.dtype == np.float16 else "vload4"
    in_a_row = bool(depth) and product.left.strides[depth[-1].axis] == 1
    in_fours = 1 - lesser(1, depth[-1].size % 4) if in_a_row else 0
    text = shared | {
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
            f"first + {j} < {length} ? {writer.read(left, f'starts[n] + steps[{j}]')} : 0" for j in range(4)
        ),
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
    return writer.finish("gpu", (strips * panels * extent(batch) * tiles.group,), (tiles.group,), helpers)


def _matrix_vector(writer: Writer, product: Product, group: int) -> Kernel:
    assert product.left.memory
    batch, _, depth, column = writer.contraction_dimensions(product)
    panels = -(-column.size // product.panel)
    across = min(_VECTOR_ACROSS, product.panel // 4)
    strips = product.panel // 4 // across
    writer.line(f"int panel = get_group_id(0) % {writer.number('panels', panels)}, strip = get_group_id(0) / panels;")
    writer.line(f"int batch = strip / {strips};")
    writer.unravel("batch", batch)
    text, helpers = _operands(writer, product, extent(depth))
    text |= {
        "ACROSS": str(across),
        "DOWN": str(group // across),
        "WIDTH": str(product.panel // 4),
        "columns": writer.size(column),
        "depth": writer.count("depth", depth),
    }
    with writer.fragment(text, "multiply"):
        writer.unravel("k", depth)
        value = writer.read(product.left.memory, writer.offset(product.left))
        writer.line(f"sum += {text['times']}({value}, {text['four_rights']});")
    with writer.fragment(text, "store"):
        writer.position[column] = "column"
        writer.results[product] = f"((local {text['Sum']} *)sums)[member * 4 + c]"
        writer.line(writer.store())
    writer.line(filled(_HERE / "matrix_vector.cl", text))
    return writer.finish("gpu", (strips * panels * extent(batch) * group,), (group,), helpers)


def _operands(writer: Writer, product: Product, depth: int) -> tuple[dict[str, str], str]:
    """The parts of a template that depend on how B is stored, and the functions that those call."""
    right, codes = product.right.memory, product.codes
    assert right
    rows = writer.number("panel_rows", product.panel_rows(depth))
    panel = f"{writer.pointer(right)} + ({writer.offset(product.right)} + panel * {rows} * {product.panel})"
    kind = "int" if product.dtype == INT32 else "float"
    text = {"Sum": kind, "times": "bytes_times" if product.dtype == INT32 else "TIMES"}
    if not codes:
        whole = f"((global const {kind}4 *)({panel}))[place]"
        return text | {"four_rights": f"vload_half4(place, {panel})" if right.dtype == np.float16 else whole}, ""
    sizes = {
        "BITS": codes.bits,
        "BLOCK": codes.block,
        "BLOCK_ROWS": codes.rows,
        "WIDTH": product.panel // 4,
        "has_zeros": int(codes.has_zeros),
    }
    decoded = filled(_HERE / "decoded.cl", {name: str(size) for name, size in sizes.items()})
    return text | {"four_rights": f"KERNEL_decoded((global const int4 *)({panel}), place)"}, decoded
