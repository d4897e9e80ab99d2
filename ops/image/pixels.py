"""Ops that treat each pixel alone, and the way image ops leave and return to an image's dtype."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.ports import Image
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, DType, Lazy, constant
from clflow.ops.registry import op

BT601 = (0.299, 0.587, 0.114)
_BT601_FIXED = (9798, 19235, 3735)  # in 32768ths, as OpenCV weighs integers


def floats(image: Lazy) -> Lazy:
    """The values in a float type that holds them all."""
    exact = image.dtype.itemsize <= 2 or image.dtype == FLOAT32
    return image.cast(FLOAT32 if exact else np.float64)


def saturate(values: Lazy, dtype: DType) -> Lazy:
    """Floats as `dtype`, rounded to the nearest and kept within its range."""
    if dtype == BOOL:
        return values >= 0.5
    if dtype.kind == "f":
        return values.cast(dtype)
    limits = np.iinfo(dtype)
    highest = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return values.apply("rint").clip(limits.min, highest).cast(dtype)


@op("image.Gray")
def gray(image: Image) -> Image:
    """Turn RGB into one channel of brightness (BT.601). Alpha is dropped."""
    if image.shape[2] < 3:
        return image.slice(2, 0, 1)
    fixed = image.dtype in (np.uint8, np.uint16)
    values, weights = (image.cast(INT32), _BT601_FIXED) if fixed else (floats(image), BT601)
    red, green, blue = (
        values.slice(2, channel, channel + 1) * weight for channel, weight in enumerate(weights)
    )
    if fixed:
        return (red + green + blue + (1 << 14)).apply("right_shift", 15).cast(image.dtype)
    return saturate(red + green + blue, image.dtype)


@op("image.ToTensor", output="tensor")
def to_tensor(
    image: Image,
    scale: float | None = None,
    mean: list[float] | None = None,
    std: list[float] | None = None,
    layout: Literal["NCHW", "NHWC", "CHW", "HWC"] = "NCHW",
) -> Lazy:
    """Make a model's float32 input: (image × scale − mean) / std.

    By default `scale` brings unsigned integers to between 0 and 1, and leaves other types as they are.
    """

    def per_channel(name: str, values: Sequence[float]) -> Lazy:
        if len(values) not in (1, image.shape[2]):
            raise OpError(f"{name} has {len(values)} values, and the image {image.shape[2]} channels", name)
        return constant(values, FLOAT32)

    if scale is None:
        scale = 1 / np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
    values = (image.cast(FLOAT32) * scale - per_channel("mean", mean or [0])) / per_channel("std", std or [1])
    values = values.move_axis(2, 0) if layout.endswith("CHW") else values
    return values.along(1, 4) if layout.startswith("N") else values
