"""3×3 convolution by Winograd's method: a tile of 4 × 4 outputs takes 36 products for each channel, not 144.

Patches and filters are evaluated at a few points, multiplied there, and the outputs are interpolated.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.affine import Shape
from clflow.ops.primitives.kinds import Composite, TemplateLaunch
from clflow.ops.primitives.lazy import FLOAT32, Lazy, constant
from clflow.ops.primitives.raw import raw
from clflow.ops.primitives.reduction import contract
from clflow.ops.primitives.sizes.size import is_free

_HERE = Path(__file__).parent
Matrix = NDArray[Any]

# By a tile's side. Infinity is a point too. Those for 4 round a third as much as the usual 0, ±1 and ±2 do.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_FEWEST_CHANNELS = 16  # one vector
# In the time of one multiply-add: fetching a weight from main memory, and transforming a value.
_WEIGHT_COST = 40
_TRANSFORM_COST = 28


@rule(Composite)
def winograd(tensor: Lazy, context: Context) -> Lazy | None:
    conv = tensor.primitive
    if not isinstance(conv, Composite) or conv.name != "conv" or not context.on_cpu(tensor):
        return None
    _, pixels, weights = tensor.sources
    attributes = conv.attributes
    plain = attributes["group"] == 1 and attributes["strides"] == attributes["dilations"] == [1, 1]
    in_float32 = tensor.dtype == FLOAT32 and tensor.origin.precision == "float32" and not conv.exact
    if not plain or not in_float32 or weights.shape[2:] != (3, 3) or min(weights.shape[:2]) < _FEWEST_CHANNELS:
        return None
    if not weights.is_invariant:  # transforming them would be a part of every run
        return None
    side = _best_side(tensor.shape, pixels.shape[-1])
    return _convolved(pixels, weights, side, attributes["pads"][:2], tensor.shape) if side else None


def _best_side(shape: Shape, channels: int) -> int | None:
    """The tile that is quickest for an output of this shape, or None if direct convolution is."""
    batch, height, width, filters = shape

    def covered(length: int, step: int) -> int:
        """Eight times the tiles along an axis. For a free length it is smooth, so that a choice holds for a range."""
        return (8 * length + 4 * (step - 1)) // step if is_free(length) else 8 * -(-length // step)

    def cost(side: int | None) -> int:
        points, step = ((side + 2) ** 2, side) if side else (9, 1)
        tiles = batch * covered(height, step) * covered(width, step)
        transforms = _TRANSFORM_COST * tiles * (channels + filters) if side else 0
        return points * (channels * filters * (tiles + 64 * _WEIGHT_COST) + transforms)

    return min((None, *_POINTS), key=cost)


def _convolved(pixels: Lazy, weights: Lazy, side: int, before: list[int], shape: Shape) -> Lazy:
    """Channels are last, in `pixels` and in the result. `before` is the padding at the top and the left."""
    batch, height, width, filters = shape
    channels = pixels.shape[-1]
    for_patches, for_filters, for_outputs = _matrices(side)
    grid = (-(-height // side), -(-width // side))
    points = (side + 2) ** 2
    tiles = batch * grid[0] * grid[1]

    def transform(file: str, matrix: Matrix, scalars: tuple[int, ...]) -> TemplateLaunch:
        text = (("SIDE", str(side)), ("combine", _combinations(matrix)))
        return TemplateLaunch(_HERE / file, tiles, (*grid, *scalars), grain="coarse", text=text)

    inward = transform("winograd_in.cl", for_patches, (channels, *pixels.shape[1:3], *before))
    (patches,) = raw([inward], [pixels], [(FLOAT32, (tiles, points, channels))])
    taps = weights.reshape((filters, channels, 9)).permute([1, 2, 0])
    taps = contract(constant(np.kron(for_filters, for_filters), FLOAT32).expand((channels, points, 9)), taps, 1, 1)
    products = contract(patches.move_axis(1, 0), taps.move_axis(1, 0), batch=1, depth=1).move_axis(0, 1)
    outward = transform("winograd_out.cl", for_outputs, (filters, height, width))
    return raw([outward], [products], [(FLOAT32, shape)])[0]


@cache
def _matrices(side: int) -> tuple[Matrix, Matrix, Matrix]:
    """Bᵀ, G and Aᵀ of Toom and Cook's method: outputs = Aᵀ((G filter) × (Bᵀ patch))."""

    def powers(count: int) -> Matrix:
        return np.vstack([np.vander(_POINTS[side], count, increasing=True), np.eye(count)[-1]])

    interpolation = np.linalg.inv(powers(side + 2)).T
    scales = np.abs(interpolation).max(axis=1, keepdims=True)
    return (interpolation / scales).round(12), powers(3) * scales, powers(side).T


def _combinations(matrix: Matrix) -> str:
    """C that multiplies the vector `from` by the matrix, with its zeros left out."""
    sums = (" + ".join(f"{x:.9e}f * from[{place}]" for place, x in enumerate(row) if x) for row in matrix)
    return "\n".join(f"to[{place} * step] = {each};" for place, each in enumerate(sums))
