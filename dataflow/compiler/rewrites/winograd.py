"""3×3 convolution by Winograd's method: a tile of 4 × 4 outputs takes 36 products for each channel, not 144.

Patches and filters are evaluated at a few points, multiplied there, and the outputs are interpolated.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.primitives import scope
from clflow.ops.primitives.lazy import FLOAT32, Lazy, constant
from clflow.ops.primitives.raw import own_kernel, raw
from clflow.ops.primitives.reduction import contract

_HERE = Path(__file__).parent
Matrix = NDArray[Any]

# By a tile's side. Infinity is a point too. Those for 4 round a third as much as the usual 0, ±1 and ±2 do.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_FEWEST_CHANNELS = 16  # one vector
# In the time of one multiply-add: fetching a weight from main memory, and transforming a value.
_WEIGHT_COST, _TRANSFORM_COST = 40, 28


def best_tile(pixels: Lazy, weights: Lazy, height: int, width: int) -> int | None:
    """The side that is quickest for outputs of this size, or None if direct convolution is."""
    filters, channels = weights.shape[:2]
    suits = pixels.dtype == weights.dtype == FLOAT32 and weights.is_invariant and pixels.size and not pixels.is_constant
    if not suits or min(filters, channels) < _FEWEST_CHANNELS or not scope.tracer().specialises():
        return None

    def cost(side: int | None) -> float:
        points, step = ((side + 2) ** 2, side) if side else (9, 1)
        tiles = pixels.shape[0] * -(-height // step) * -(-width // step)
        transforms = _TRANSFORM_COST * tiles * (channels + filters) if side else 0
        return points * (channels * filters * (tiles + _WEIGHT_COST) + transforms)

    return min((None, *_POINTS), key=cost)


def convolved(pixels: Lazy, weights: Lazy, side: int, top: int, left: int, height: int, width: int) -> Lazy:
    """Channels are last, in `pixels` and in the result. `top` and `left` are the padding, and the rest its size."""
    (batch, *size, channels), filters = pixels.shape, weights.shape[0]
    for_patches, for_filters, for_outputs = _matrices(side)
    grid, points = (-(-height // side), -(-width // side)), (side + 2) ** 2
    tiles = batch * grid[0] * grid[1]

    def transformed(file: Path, source: Lazy, matrix: Matrix, shape: tuple[int, ...], *scalars: int) -> Lazy:
        text = {"SIDE": str(side), "combine": _combinations(matrix)}
        kernel = own_kernel(file, [0, 1], tiles, *grid, *scalars, coarse=True, **text)
        return raw([kernel], [source], [(FLOAT32, shape)])[0]

    patches = transformed(
        _HERE / "winograd_in.cl", pixels, for_patches, (tiles, points, channels), channels, *size, top, left
    )
    taps = weights.reshape((filters, channels, 9)).permute([1, 2, 0])
    taps = contract(constant(np.kron(for_filters, for_filters), FLOAT32).expand((channels, points, 9)), taps, 1, 1)
    products = contract(patches.move_axis(1, 0), taps.move_axis(1, 0), batch=1, depth=1).move_axis(0, 1)
    return transformed(
        _HERE / "winograd_out.cl", products, for_outputs, (batch, height, width, filters), filters, height, width
    )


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
