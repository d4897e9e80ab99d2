"""Matmul and convolution on a CPU: the shape of the register tile, and how the tiles are shared out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clflow.dataflow.compiler.codegen.cpu.lanes import lane_loop
from clflow.dataflow.compiler.codegen.task import Kernel, Product
from clflow.dataflow.compiler.codegen.templates import filled
from clflow.dataflow.compiler.codegen.writer import Writer, extent
from clflow.ops.primitives.lazy import INT32
from clflow.ops.primitives.sizes.size import greater, lesser
from clflow.ops.primitives.types import c_type

_HERE = Path(__file__).parent
# By the floats in a vector, a tile's rows for each count of vectors across, the best first. AVX-512 has 32 registers.
_TILES = {16: {4: 6, 3: 8, 2: 8, 1: 10}, 8: {2: 6, 3: 4, 1: 10}, 4: {2: 6, 3: 4, 1: 10}}
_WIDEST_BAND = 256  # columns
_FEWEST_BLOCK_ROWS = 72  # each block reads all of B again
_CACHE_LINE = 64


@dataclass(frozen=True)
class Blocks:
    """See tuning.OPTIONS."""

    vector_width: int
    has_vnni: bool
    band_bytes: int
    block_bytes: int
    items: int


def panel_width(vector_width: int, columns: int | None) -> int:
    """The one that wastes least. Where the `columns` may vary, it is one that suits any count."""
    if columns is None:
        return 2 * vector_width

    def cost(vectors: int) -> float:
        return -(-columns // (vectors * vector_width)) * vectors * {1: 1.4, 2: 1.03}.get(vectors, 1)

    return vector_width * min(_TILES[vector_width], key=cost)


def _parts(count: int, most: int) -> tuple[int, int]:
    """The fewest parts of at most `most`, and their size when they are even."""
    parts = -(-count // greater(1, most))
    return parts, -(-count // parts)


def contraction(writer: Writer, product: Product, sizes: Blocks) -> Kernel:
    assert product.left.memory and product.right.memory
    vector_width = sizes.vector_width
    batch, rows, depth, column = writer.contraction_dimensions(product)
    panel = product.panel
    length = extent(depth)
    element = product.right.memory.dtype.itemsize
    panel_rows = product.panel_rows(length)
    height = _TILES[vector_width][panel // vector_width] if rows else 1  # one row is a matrix by a vector
    bands, band_panels = _parts(
        -(-column.size // panel), lesser(_WIDEST_BAND, sizes.band_bytes // (4 * panel_rows)) // panel
    )
    blocks, block_tiles = _parts(
        -(-extent(rows) // height), greater(_FEWEST_BLOCK_ROWS, sizes.block_bytes // (4 * length)) // height
    )
    items, item_tiles = _parts(block_tiles, block_tiles * bands * blocks * extent(batch) // sizes.items)

    writer.line(f"int batch = (int)get_global_id(2) / {writer.number('blocks', blocks)};")
    writer.line("int block = get_global_id(2) - batch * blocks;")
    writer.unravel("batch", batch)
    loops = [(writer.size(each), writer.stride(product.left, each)) for each in depth] or [("1", "1")]
    text = {
        "ROWS": str(height),
        "FEW_ROWS": str(min(height, max(2, height // 3))),
        "Sum": "int" if product.dtype == INT32 else "float",
        "PANEL": str(panel),
        "WIDEST_BAND": str(_WIDEST_BAND),
        "Left": c_type(product.left.memory.dtype),
        "Right": c_type(product.right.memory.dtype),
        "packed": writer.pointer(product.right.memory),
        "right": f"{writer.offset(product.right)} + first_lane * {writer.number('depth', panel_rows)}",
        "depth": "depth",
        "rows": writer.count("rows", rows),
        "columns": writer.size(column),
        "band": writer.number("band", band_panels * panel),
        "block_tiles": writer.number("block_tiles", block_tiles),
        "item_tiles": writer.number("item_tiles", item_tiles),
        "ahead_step": writer.number("ahead_step", lesser(_CACHE_LINE, -(-panel * element // block_tiles))),
        "bounds": ", ".join(name for loop in loops for name in loop if not name.isdecimal()) or "0",
    }
    with writer.fragment(text, "start_of_row"):
        writer.unravel("row", rows)
        writer.line(f"left[r] = {writer.pointer(product.left.memory)} + ({writer.offset(product.left)});")
    with writer.fragment(text, "store_row"):
        writer.unravel("row", rows)
        with lane_loop(writer, column, writer.task.value, writer.task.target):
            writer.results[product] = "tile[r * band + lane]"
            writer.line(writer.store())
    writer.line(filled(_HERE / "contraction.cl", text))
    inner = text | _inner_loop(product, loops, sizes)
    steps = _HERE / f"steps_of_{'codes' if product.codes else 'bytes' if product.dtype == INT32 else 'floats'}.cl"
    helpers = ""
    for count in dict.fromkeys([text["ROWS"], text["FEW_ROWS"]]):
        inner["ROWS"] = count
        helpers += filled(_HERE / "tile.cl", inner | {"steps": filled(steps, inner).rstrip()})
    return writer.finish("cpu", (items, bands, blocks * extent(batch)), (1, 1, 1), helpers)


def _inner_loop(product: Product, loops: list[tuple[str, str]], sizes: Blocks) -> dict[str, str]:
    """The parts of tile.cl that depend on the depth's sizes and strides, and on how A and B are stored."""
    assert product.left.memory and product.right.memory
    vector_width = sizes.vector_width
    headers = []
    start = "0"
    for number, (size, stride) in enumerate(loops):
        step = f"step{number}"
        place = f"place{number}"
        headers.append(f"for (long {step} = {size}, {place} = {start}; {step} > 0; {step}--, {place} += {stride})")
        start = place
    halves = ", ".join(f"load_half(c * {vector_width} + {lane}, panel)" for lane in range(vector_width))
    target = "avx512f" if product.dtype != INT32 else "avx512vnni" if sizes.has_vnni else "avx512bw"
    coded = {}
    if codes := product.codes:
        ((length, stride),) = loops
        start = "place"
        coded = {
            "BITS": codes.bits,
            "BLOCK": codes.block,
            "has_zeros": int(codes.has_zeros),
            "length": length,
            "stride": stride,
        }
    return {name: str(value) for name, value in coded.items()} | {
        "target": target,
        "has_vnni": str(int(sizes.has_vnni)),
        "WIDTH": str(vector_width),
        "VECTORS": str(product.panel // vector_width),
        "bounds": ", ".join(f"int {name}" for loop in loops for name in loop if not name.isdecimal()) or "int unused",
        "depth_loops": "\n".join([*headers[:-1], "#pragma unroll 2", headers[-1]]),
        "value": f"load_half({start}, left[r])" if product.left.memory.dtype == np.float16 else f"left[r][{start}]",
        "load": f"(Vector){{{halves}}}"
        if product.right.memory.dtype == np.float16
        else "((global const Vector *)panel)[c]",
    }
