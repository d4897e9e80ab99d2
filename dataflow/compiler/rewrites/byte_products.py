"""Multiply bytes as integers, four to a word, and take their zero points off the sums.

That serves the integer operators, and float products whose two sides have only just been dequantised.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from clflow.dataflow.compiler.codegen.cpu.family import CpuFamily
from clflow.dataflow.compiler.codegen.families import Family
from clflow.dataflow.compiler.rewrites.pack_panels import with_panels
from clflow.dataflow.compiler.rewrites.quantised import Quantised, behind, is_all, words
from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.onnx.conv import Window, viewed
from clflow.ops.primitives.indexing import bordered, pad
from clflow.ops.primitives.kinds import Composite, Contract
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy
from clflow.ops.primitives.reduction import FEWEST_TILED_COLUMNS, reduce
from clflow.ops.primitives.shapes import broadcast_shapes
from clflow.ops.primitives.sizes.size import same

_EACH_BYTE = 0x01010101
_MOST_TERMS = 2**31 // 255**2  # whose sum an int32 holds; a float product must not wrap


@dataclass(frozen=True)
class _Side:
    """Processors multiply unsigned bytes by signed ones, so either may be moved by 128, with its zero point."""

    levels: Lazy
    zero: Lazy
    is_centred: bool

    @classmethod
    def of(cls, levels: Lazy, zero: Lazy, kind: str) -> Self:
        shift = 0 if levels.dtype.kind == kind else 128 if kind == "u" else -128
        moved = [each.cast(INT32) + shift if shift else each.cast(INT32) for each in (levels, zero)]
        return cls(moved[0], moved[1], is_all(zero, -shift))


@rule(Composite, Contract)
def byte_products(tensor: Lazy, context: Context) -> Lazy | None:
    family = context.family(tensor)
    match tensor.primitive:
        case Composite("matmul_integer"):
            return _matmul(tensor.sources[1:], family, context.memo)
        case Composite("conv_integer", attributes):
            return _conv(tensor.sources[1:], attributes, family)
        case Contract(batch=0, depth=1, packed=False) if sides := _dequantised(tensor.sources, column_axis=1):
            total = _matmul(_operands(*sides), family, context.memo)
        # Without VNNI, floats are quicker, since they can go by Winograd's method.
        case Composite("conv", attributes) if isinstance(family, CpuFamily) and family.blocks.has_vnni:
            sides = _dequantised(tensor.sources[1:], column_axis=0)
            total = _conv(_operands(*sides), attributes, family) if sides else None
        case _:
            return None
    if total is None or sides is None:
        return None
    scale = sides[0].scale.reshape(()) * sides[1].scale.reshape([sides[1].scale.size])
    return total.cast(FLOAT32) * scale


def _dequantised(factors: tuple[Lazy, ...], column_axis: int) -> tuple[Quantised, Quantised] | None:
    """If the left has one scale, and the right one for each column at most."""
    left, right = factors
    a, b = behind(left), behind(right)
    if a is None or b is None or not same(a.scale.size * a.zero.size, 1) or b.block:
        return None
    is_by_column = all(same(each.size, each.shape[column_axis]) for each in (b.scale, b.zero))
    are_bytes = all(each.levels.dtype.name in ("int8", "uint8") for each in (a, b))
    return (a, b) if is_by_column and are_bytes and right.size <= _MOST_TERMS * right.shape[column_axis] else None


def _operands(a: Quantised, b: Quantised) -> tuple[Lazy, ...]:
    return a.levels, b.levels, a.zero.reshape(()), b.zero


def _matmul(operands: tuple[Lazy, ...], family: Family, memo: dict[Any, Lazy]) -> Lazy | None:
    x, y, x_zero, y_zero = operands
    if min(x.rank, y.rank) < 2 or y.shape[-1] < FEWEST_TILED_COLUMNS:
        return None
    a, b = _Side.of(x, x_zero, "u"), _Side.of(y, y_zero, "i")
    if (x, family) not in memo:  # several products may read it
        memo[x, family] = _words_along(a.levels, x.rank - 1)
    left, right = memo[x, family], _words_along(b.levels & 255, y.rank - 2)
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2]) if y.rank > 2 else ()
    if batch:
        left, right = left.expand((*batch, *left.shape[-2:])), right.expand((*batch, *right.shape[-2:]))
    total = with_panels(left, right, Contract(len(batch), 1), family)
    if not a.is_centred:  # the sums are stored, so that weights are summed only once
        total -= a.zero * reduce(b.levels - b.zero, "add", [-2]).contiguous()
    return total if b.is_centred else total - b.zero * reduce(a.levels, "add", [-1])


def _conv(operands: tuple[Lazy, ...], attributes: Mapping[str, Any], family: Family) -> Lazy | None:
    """The pixels' channels are last. Their padding holds the zero point."""
    pixels, weights, pixels_zero, weights_zero = operands
    filters, channels, *kernel = weights.shape
    count, pads = len(kernel), attributes["pads"]
    settings = zip(kernel, attributes["strides"], attributes["dilations"], pads[:count], pads[count:], strict=True)
    windows = [Window(*each, overhang=0) for each in settings]
    is_padded_far = any(max(each.before, each.after) > each.size for each in windows)
    if attributes["group"] != 1 or filters < FEWEST_TILED_COLUMNS or is_padded_far:
        return None
    amounts = {axis: (each.before, each.after) for axis, each in enumerate(windows, 1)}

    def patches(x: Lazy, fill: Lazy) -> Lazy:
        """Batch, place..., tap..., channel."""
        return viewed(bordered(x, amounts, fill=fill), windows, 1).move_axis(count + 1, -1)

    a, b = _Side.of(pixels, pixels_zero, "u"), _Side.of(weights, weights_zero, "i")
    left = patches(_words_along(a.levels, count + 1), a.zero * _EACH_BYTE)
    right = _words_along(b.levels & 255, 1).permute([*range(2, 2 + count), 1, 0])
    total = with_panels(left, right, Contract(0, count + 1), family)
    if not a.is_centred:
        total -= a.zero * reduce(b.levels - b.zero, "add", range(1, weights.rank), keep=False).contiguous()
    if not b.is_centred:
        sums = patches(reduce(a.levels, "add", [-1]), a.zero * channels)
        sums = reduce(sums, "add", range(count + 1, sums.rank), keep=False)
        total -= b.zero.reshape([b.zero.size]) * sums.along(0, total.rank)
    return total


def _words_along(x: Lazy, axis: int) -> Lazy:
    """A sum may go in any order. So a word takes a byte from each quarter of the axis, and neighbours stay together."""
    count = -(-x.shape[axis] // 4)
    return words(pad(x, {axis: (0, 4 * count - x.shape[axis])}).split(axis, 4, count), axis)
