"""Linear filters. Borders reflect without repeating the edge."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Image, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.alpha import has_alpha, premultiplied, straightened
from clflow.ops.image.pixels import floats, saturate
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.exporting import replaceable
from clflow.ops.primitives.indexing import Border, bordered, pad
from clflow.ops.primitives.lazy import FLOAT32, DType, Lazy, constant
from clflow.ops.primitives.reduction import reduce


class Gradient(NamedTuple):
    magnitude: Lazy
    dx: Lazy
    dy: Lazy


@op("image.GaussianBlur")
def gaussian_blur(image: Image, sigma: Annotated[float, Range(0, 1000)] = 1.0, premultiply: bool = False) -> Image:
    """Blur with a Gaussian of the given width, in pixels, cut off at a radius of ⌈3σ⌉.

    `premultiply` weighs colour by alpha.
    """
    if sigma == 0:
        return image
    if premultiply and has_alpha(image):
        return straightened(gaussian_blur(premultiplied(image), sigma), image.dtype, image.dtype)
    radius = math.ceil(3 * sigma)
    bell = np.exp(-0.5 * np.minimum(np.abs(np.arange(-radius, radius + 1)) / max(sigma, 1e-3), 100) ** 2)
    return blurred(image, bell / bell.sum())


@replaceable
def blurred(image: Lazy, bell: NDArray[Any]) -> Lazy:
    weights = [_shortened(bell, size) for size in image.shape[:2]]
    margins = {axis: (each.size // 2, each.size // 2) for axis, each in enumerate(weights)}
    # Stored whatever the radius, so that a slider never changes the kernels.
    values = floats(pad(image, margins, "reflect")).contiguous()
    for axis, each in enumerate(weights):
        values = reduce(values.windows(axis, each.size) * constant(each, values.dtype), "add", [-1], keep=False)
    return composite("blur", saturate(values, image.dtype), [image, constant(bell, FLOAT32)])


def _shortened(weights: NDArray[Any], size: int) -> NDArray[Any]:
    """The same filter, reaching no further than an axis of `size` is long. Reflections repeat, so taps coincide."""
    radius = weights.size // 2
    if radius <= size:
        return weights
    places = np.arange(-radius, radius + 1) + size
    return np.bincount(places % max(1, 2 * size - 2), weights, 2 * size + 1)


@op("image.Sobel")
def sobel(image: Image) -> Gradient:
    """Measure each channel's slope with 3×3 Sobel filters, as float32."""
    dx, dy = slopes(image, "reflect", FLOAT32)
    return Gradient((dx * dx + dy * dy).apply("sqrt"), dx, dy)


def slopes(image: Lazy, border: Border, dtype: DType) -> tuple[Lazy, Lazy]:
    """Sobel's, across and down."""
    height, width, _ = image.shape
    padded = bordered(image, {0: (1, 1), 1: (1, 1)}, border).cast(dtype)
    (nw, north, ne), (west, _, east), (sw, south, se) = (
        [padded.slice(0, y, y + height).slice(1, x, x + width) for x in range(3)] for y in range(3)
    )
    return (ne - nw) + 2 * (east - west) + (se - sw), (sw - nw) + 2 * (south - north) + (se - ne)


@op("image.Filter")
def filter_(image: Image, kernel: Lazy, dtype: DType | None = None, premultiply: bool = False) -> Image:
    """Correlate each channel with a matrix, as OpenCV's filter2D does. The result has `dtype`, or the image's.

    `premultiply` weighs colour by alpha.
    """
    if kernel.rank != 2 or not kernel.size:
        raise OpError(f"the kernel is a matrix, such as [[1, 0, -1]], not {kernel}", "kernel")
    dtype = image.dtype if dtype is None else dtype
    if premultiply and has_alpha(image):
        return straightened(filter_(premultiplied(image), kernel), image.dtype, dtype)
    margins = {axis: (size // 2, (size - 1) // 2) for axis, size in enumerate(kernel.shape)}
    values = bordered(floats(image), margins, "reflect")
    products = values.windows(0, kernel.shape[0]).windows(1, kernel.shape[1]) * kernel.cast(values.dtype)
    return saturate(reduce(products, "add", [3, 4], keep=False), dtype)
