"""Ops that treat each pixel alone, and the way image ops leave and return to an image's dtype."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from clflow.ops.declare.ports import Image
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, DType, Lazy, constant

Layout = Literal["NCHW", "NHWC", "CHW", "HWC"]

UINT8 = np.dtype(np.uint8)
BT601 = (0.299, 0.587, 0.114)
_BT601_FIXED = (9798, 19235, 3735)  # in 32768ths, as OpenCV weighs integers


def floats(image: Lazy) -> Lazy:
    """The values in a float type that holds them all. The compiler makes up for a device's lack of float64."""
    exact = image.dtype.itemsize <= 2 or image.dtype == FLOAT32
    return image.cast(FLOAT32 if exact else np.float64)


def saturate(values: Lazy, dtype: DType) -> Lazy:
    """Floats as `dtype`, rounded to the nearest and kept within its range."""
    if dtype == BOOL:
        return values >= 0.5
    if dtype.kind == "f":
        return values.cast(dtype)
    limits = np.iinfo(dtype)
    highest = values.dtype.type(limits.max)
    if int(highest) > limits.max:  # the float rounded up
        highest = np.nextafter(highest, values.dtype.type(0))
    return values.apply("rint").clip(limits.min, highest).cast(dtype)


def white(dtype: DType) -> float:
    """The brightest level: 1 for floats and masks."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def one_channel(image: Lazy, port: str) -> Lazy:
    """As height × width."""
    if image.shape[2] != 1:
        raise OpError(f"expected one channel, not {image.shape[2]}; image.Gray makes one", port)
    return image.at(2, 0)


def require_same_size(image: Lazy, other: Lazy, port: str) -> None:
    if image.shape[:2] != other.shape[:2]:
        sizes = [f"{each.shape[1]} × {each.shape[0]}" for each in (other, image)]
        raise OpError(f"{port}: this is {sizes[0]}, and the picture that it goes with is {sizes[1]}", port)


@op("image.Gray")
def gray(image: Image) -> Image:
    """Turn RGB into one channel of brightness (BT.601). Alpha is dropped."""
    if image.shape[2] < 3:
        return image.slice(2, 0, 1)
    fixed = image.dtype in (np.uint8, np.uint16)
    values, weights = (image.cast(INT32), _BT601_FIXED) if fixed else (floats(image), BT601)
    red, green, blue = (values.slice(2, channel, channel + 1) * weight for channel, weight in enumerate(weights))
    if fixed:
        return (red + green + blue + (1 << 14)).apply("right_shift", 15).cast(image.dtype)
    return saturate(red + green + blue, image.dtype)


@op("image.ToTensor", output="tensor")
def to_tensor(
    image: Image,
    scale: float | None = None,
    mean: list[float] | None = None,
    std: list[float] | None = None,
    layout: Layout = "NCHW",
    peak: float | None = None,
) -> Lazy:
    """Make a model's float32 input: (image × scale − mean) / std.

    By default `scale` brings unsigned integers to between 0 and 1, and leaves other types as they are. `peak`, in
    its place, is the level that white gets, whatever the dtype; the white of floats is 1.
    """
    if peak is not None:
        if scale is not None:
            raise OpError('give either "scale" or "peak"', "peak")
        scale = peak / white(image.dtype)
    scale, offset, spread = _normalisation(image.dtype, image.shape[2], scale, mean, std)
    values = image.cast(FLOAT32) * scale
    if mean or std:
        values = (values - offset) / spread
    values = values.move_axis(2, 0) if layout.endswith("CHW") else values
    return values.along(1, 4) if layout.startswith("N") else values


@op("image.FromTensor")
def from_tensor(
    tensor: Lazy,
    scale: float | None = None,
    mean: list[float] | None = None,
    std: list[float] | None = None,
    layout: Layout = "NCHW",
    dtype: DType = UINT8,
) -> Image:
    """Undo ToTensor: (tensor × std + mean) / scale, rounded to `dtype` and kept within its range."""
    if tensor.rank != len(layout) or math.prod(tensor.shape[:-3]) != 1 or not 1 <= tensor.shape[layout.index("C")] <= 4:
        raise OpError(f"{describe_shape(tensor.shape)} is not one picture of 1 to 4 channels in {layout}", "tensor")
    values = tensor.reshape(tensor.shape[-3:]).cast(FLOAT32)
    values = values.move_axis(0, 2) if layout.endswith("CHW") else values
    scale, offset, spread = _normalisation(dtype, values.shape[2], scale, mean, std)
    return saturate((values * spread + offset) / scale, dtype)


def _normalisation(
    dtype: DType, channels: int, scale: float | None, mean: Sequence[float] | None, std: Sequence[float] | None
) -> tuple[float, Lazy, Lazy]:
    for name, values in (("mean", mean), ("std", std)):
        if values and len(values) not in (1, channels):
            raise OpError(f"{name} has {len(values)} values, and the image has {channels} channels", name)
    if scale is None:
        scale = 1 / np.iinfo(dtype).max if dtype.kind == "u" else 1
    return scale, constant(mean or [0], FLOAT32), constant(std or [1], FLOAT32)
