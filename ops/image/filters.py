"""Linear filters. Borders reflect without repeating the edge."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.image import lines
from clflow.ops.image.pixels import floats, saturate
from clflow.ops.ports import Image, Range
from clflow.ops.primitives.indexing import bordered, pad
from clflow.ops.primitives.lazy import FLOAT32, DType, Lazy, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.registry import op


class Gradient(NamedTuple):
    magnitude: Lazy
    dx: Lazy
    dy: Lazy


@op("image.GaussianBlur")
def gaussian_blur(image: Image, sigma: Annotated[float, Range(0, 1000)] = 1.0) -> Image:
    """Blur with a Gaussian of the given width, in pixels, cut off at a radius of ⌈3σ⌉."""
    if sigma == 0:
        return image
    radius = math.ceil(3 * sigma)
    bell = np.exp(-0.5 * np.minimum(np.abs(np.arange(-radius, radius + 1)) / max(sigma, 1e-3), 100) ** 2)
    if lines.suits(image, bell.size):
        return lines.blurred(image, constant(bell / bell.sum(), FLOAT32))
    # Stored whatever the radius, so that a slider never changes the kernels.
    values = floats(pad(image, {0: (radius, radius), 1: (radius, radius)}, "reflect")).contiguous()
    taps = constant(bell / bell.sum(), values.dtype)
    for axis in (0, 1):
        values = reduce(values.windows(axis, taps.size) * taps, "add", [-1], keep=False)
    return saturate(values, image.dtype)


@op("image.Sobel")
def sobel(image: Image) -> Gradient:
    """Measure each channel's slope with 3×3 Sobel filters, as float32."""
    height, width, _ = image.shape
    padded = bordered(image, {0: (1, 1), 1: (1, 1)}, "reflect").cast(FLOAT32)
    (nw, north, ne), (west, _, east), (sw, south, se) = (
        [padded.slice(0, y, y + height).slice(1, x, x + width) for x in range(3)] for y in range(3)
    )
    dx = (ne - nw) + 2 * (east - west) + (se - sw)
    dy = (sw - nw) + 2 * (south - north) + (se - ne)
    return Gradient((dx * dx + dy * dy).apply("sqrt"), dx, dy)


@op("image.Filter")
def filter_(image: Image, kernel: Lazy, dtype: DType | None = None) -> Image:
    """Correlate each channel with a matrix, as OpenCV's filter2D does. The result has `dtype`, or the image's."""
    if kernel.rank != 2 or not kernel.size:
        raise OpError(f"the kernel is a matrix, such as [[1, 0, -1]], not {kernel}", "kernel")
    margins = {axis: (size // 2, (size - 1) // 2) for axis, size in enumerate(kernel.shape)}
    values = bordered(floats(image), margins, "reflect")
    products = values.windows(0, kernel.shape[0]).windows(1, kernel.shape[1]) * kernel.cast(values.dtype)
    return saturate(reduce(products, "add", [3, 4], keep=False), image.dtype if dtype is None else dtype)
