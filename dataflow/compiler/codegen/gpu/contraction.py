"""Matmul and convolution on a GPU: fill in the templates of a tile, and of one row."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from clflow.dataflow.compiler.codegen.gpu.fours import Fours, lies_along, loaded_four, starts_at_fours
from clflow.dataflow.compiler.codegen.gpu.tiles import Tiles
from clflow.dataflow.compiler.codegen.task import Access, Kernel, Product
from clflow.dataflow.compiler.codegen.templates import filled
from clflow.dataflow.compiler.codegen.writer import Dimension, Writer, extent
from clflow.ops.primitives.lazy import INT32
from clflow.ops.primitives.sizes.size import is_free, same

_HERE = Path(__file__).parent
_HALF_REGISTERS = 4  # what sums in half take, less what its factors save
_RUN = 8  # of the depth, for a member of one row's group: as many 4-bit codes as a word holds


def contraction(writer: Writer, product: Product, tiles: Tiles, *, are_aligned: bool) -> Kernel:
    batch, rows, depth, column = writer.contraction_dimensions(product)
    if not rows:
        return _matrix_vector(writer, product, tiles, are_aligned)
    if product.in_half:
        tiles = replace(tiles, registers=tiles.registers - _HALF_REGISTERS)
    tile = tiles.chosen(extent(batch), extent(rows), column.size, extent(depth), product.panel)
    across, strips = -(-column.size // tile.width), -(-extent(rows) // tile.height)
    # One dimension, since only the first may have over 65,535 groups with every driver. GPUs divide 64 bits slowly.
    writer.line(f"int group = get_group_id(0), tile = group % {writer.number('tiles', across)}, strip = group / tiles;")
    writer.line(f"int batch = strip / {writer.number('strips', strips)}, panel = tile / {product.panel // tile.width};")
    writer.unravel("batch", batch)
    text, helpers = _operands(writer, product, depth, column)
    sizes = {
        "ACROSS": tile.across,
        "DOWN": tile.down,
        "SLICES": tile.slices,
        "ROWS": tile.rows,
        "VECTORS": tile.vectors,
        "SLAB": tile.slab,
        "PLACES": 1 + len(product.left.indices),
    }
    text |= {name: str(size) for name, size in sizes.items()}
    text |= _multiplying(product, text, is_tight=tiles.is_tight)
    text["rows"] = writer.count("rows", rows)
    with writer.fragment(text, "start_of_row"):
        writer.unravel("row", rows)
        for number, place in enumerate(_places(writer, product.left)):
            writer.line(f"starts[n][{number}] = {place};")
    with writer.fragment(text, "load_lefts"):
        is_aligned = are_aligned and starts_at_fours(product.left, [*batch, *rows, *depth[:-1]])
        _load_lefts(writer, product.left, depth, text, is_aligned)
    with writer.fragment(text, "store"):
        writer.unravel("row", rows)
        _store(writer, product, column, are_aligned)
    writer.line(filled(_HERE / "contraction.cl", text))
    if tiles.is_tight:
        helpers += "SIXTEEN_A_THREAD\n"
    return writer.finish("gpu", (across * strips * extent(batch) * tile.group,), (tile.group,), helpers)


def _multiplying(product: Product, text: dict[str, str], *, is_tight: bool) -> dict[str, str]:
    """The type of the slabs, and their product, which comes before or after the next slab's loads."""
    if product.in_half:
        own = {"Factor": "half", "to_factors": "convert_half4", "to_sums": "convert_float4", "into": "partial"}
        own["in_float"] = filled(_HERE / "slab_by_one.cl", text | own).rstrip()
        file = "slab_in_half.cl"
    else:
        own = {"Factor": text["Sum"], "to_factors": "", "to_sums": "", "into": "sums"}
        file = "slab_by_one.cl" if is_tight and product.dtype == INT32 else "slab.cl"
    lines = f"if (slab) {{\n{textwrap.indent(filled(_HERE / file, text | own), '    ')}}}"
    return own | {"multiply_early": lines if is_tight else "", "multiply_late": "" if is_tight else lines}


def _places(writer: Writer, left: Access, dimensions: Sequence[Dimension] | None = None) -> list[str]:
    """The address, and then the place along each padded axis: all of them, or only the terms of some dimensions."""
    address = writer.offset(left, dimensions)
    places = []
    for index, (_, stride) in zip(left.indices, writer.bounds(left), strict=True):
        assert isinstance(index.value, Access)
        places.append(writer.assign("int", writer.offset(index.value, dimensions)))
        address += f" + {places[-1]} * {stride}"
    return [address, *places]


def _inside(writer: Writer, left: Access, places: Sequence[str]) -> list[str]:
    return [f"(uint)({place}) <= (uint){last}" for place, (last, _) in zip(places, writer.bounds(left), strict=True)]


def _load_lefts(writer: Writer, left: Access, depth: Sequence[Dimension], text: dict[str, str], aligned: bool) -> None:
    """Each of a member's rows gives four values of the next slab. Padding, and what is past the depth, is 0."""
    assert left.memory
    in_fours = bool(depth) and lies_along(left, depth[-1]) and same(depth[-1].size % 4, 0)
    writer.line("UNROLL for (int n = 0; n < LEFT_LOADS; n++) lefts[n] = 0;")
    with writer.block(f"UNROLL for (int j = 0; j < {1 if in_fours else 4}; j++)"):
        writer.line("int k = slab + member % DEEP * 4 + j;")
        with writer.block(f"if (k < {text['depth']})"):
            writer.unravel("k", depth)
            steps = [writer.assign("int", step) for step in _places(writer, left, depth)]
            address, *places = (f"starts[n][{number}] + {step}" for number, step in enumerate(steps))
            needed = " && ".join(["member + n * GROUP < LEFTS", *_inside(writer, left, places)])
            with writer.block(f"UNROLL for (int n = 0; n < LEFT_LOADS; n++) if ({needed})"):
                if in_fours:
                    four = loaded_four(left.memory, f"{writer.pointer(left.memory)} + ({address})", is_aligned=aligned)
                    writer.line(f"lefts[n] = {text['to_factors']}({four});")
                else:
                    writer.line(f"SET_LANE(lefts[n], j, {writer.read(left.memory, address)});")


def _matrix_vector(writer: Writer, product: Product, tiles: Tiles, are_aligned: bool) -> Kernel:
    assert product.left.memory
    batch, _, depth, column = writer.contraction_dimensions(product)
    # Sixteen columns read whole lines of the cache. Eight still read whole sectors, and leave fewer units idle.
    all_columns = column.size * extent(batch)
    is_small = not is_free(all_columns) and all_columns < 16 * tiles.units
    across = min(2 if is_small else 4, product.panel // 4, tiles.group)
    count = -(-column.size // (4 * across))
    writer.line(f"int group = get_group_id(0), tile = group % {writer.number('tiles', count)}, batch = group / tiles;")
    writer.line(f"int panel = tile / {product.panel // 4 // across};")
    writer.unravel("batch", batch)
    text, helpers = _operands(writer, product, depth, column)
    # Codes are read a word at a time. Otherwise neighbours take neighbouring rows, and a short depth reaches them all.
    text |= {"ACROSS": str(across), "DOWN": str(tiles.group // across), "RUN": str(_RUN if product.codes else 1)}
    with writer.fragment(text, "multiply"):
        writer.unravel("k", depth)
        address, *places = _places(writer, product.left)
        value = writer.read(product.left.memory, address)
        if places:
            value = f"{' && '.join(_inside(writer, product.left, places))} ? {value} : 0"
        writer.line(f"sum += {text['times']}({value}, {text['four_rights']});")
    with writer.fragment(text, "store"):
        _store(writer, product, column, are_aligned)
    writer.line(filled(_HERE / "matrix_vector.cl", text))
    return writer.finish("gpu", (count * extent(batch) * tiles.group,), (tiles.group,), helpers)


def _store(writer: Writer, product: Product, column: Dimension, are_aligned: bool) -> None:
    writer.results[product] = "LANE(sum, lane)"
    Fours(writer, column, are_aligned=are_aligned).store()


def _operands(
    writer: Writer, product: Product, depth: Sequence[Dimension], column: Dimension
) -> tuple[dict[str, str], str]:
    """The parts that both templates have, most of which depend on how B is stored, and the functions they call."""
    right, codes = product.right.memory, product.codes
    assert right
    rows = writer.number("panel_rows", product.panel_rows(extent(depth)))
    panel = f"{writer.pointer(right)} + ({writer.offset(product.right)} + panel * {rows} * {product.panel})"
    kind = "int" if product.dtype == INT32 else "float"
    text = {
        "Sum": kind,
        "times": "bytes_times" if product.dtype == INT32 else "TIMES",
        "PANEL": str(product.panel // 4),
        "columns": writer.size(column),
        "depth": writer.count("depth", depth),
    }
    if not codes:
        whole = f"((global const {kind}4 *)({panel}))[place]"
        return text | {"four_rights": f"vloada_half4(place, {panel})" if right.dtype == np.float16 else whole}, ""
    sizes = {
        "BITS": codes.bits,
        "BLOCK": codes.block,
        "BLOCK_ROWS": codes.rows,
        "WIDTH": product.panel // 4,
        "has_zeros": int(codes.has_zeros),
    }
    decoded = filled(_HERE / "decoded.cl", {name: str(size) for name, size in sizes.items()})
    return text | {"four_rights": f"KERNEL_decoded((global const int4 *)({panel}), place)"}, decoded
