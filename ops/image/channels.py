"""Take pictures apart by channel or by slice, put them together, and test or invert their levels."""

import functools
import operator
from typing import Annotated, Literal

import numpy as np

from clflow.ops.declare.ports import Image, Images, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.image.alpha import keeping_alpha
from clflow.ops.image.pixels import floats, require_same_size
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import concatenate
from clflow.ops.primitives.lazy import FLOAT32, Lazy
from clflow.ops.primitives.reduction import mean, reduce
from clflow.ops.primitives.types import TEXT


@op("image.Channel")
def channel(image: Lazy, index: Annotated[int, Range(0)] = 0) -> Image:
    """Take one channel, counted from 0, of a picture or a stack. These may have more than four."""
    if image.rank not in (2, 3, 4) or image.dtype == TEXT:
        raise OpError(f"expected a picture or a stack, not {image}", "image")
    image = image.along(0, 3) if image.rank == 2 else image
    if index >= image.shape[-1]:
        raise OpError(f"there is no channel {index}: they are 0 to {image.shape[-1] - 1}", "index")
    return image.slice(-1, index, index + 1)


@op("image.Merge")
def merge(images: Images) -> Image:
    """Join pictures of one size and dtype as the channels of one, such as red, green and blue."""
    for image in images[1:]:
        require_same_size(images[0], image, "images")
    if (count := sum(image.shape[2] for image in images)) > 4:
        raise OpError(f"these are {count} channels, and a picture has 4 at most; Concat joins any number", "images")
    return concatenate(images, 2)


@op("image.Project")
def project(stack: Lazy, method: Literal["max", "mean", "sum", "min"] = "max") -> Image:
    """Flatten a stack of depth × height × width × channels into one picture. A mean or a sum is float32, or float64."""
    if stack.rank not in (3, 4) or stack.dtype == TEXT or not stack.size:
        raise OpError(f"a stack is depth × height × width × channels, not {stack}", "stack")
    if stack.rank == 3 and stack.shape[2] <= 4:
        raise OpError(f"{stack} is a picture, not a stack; io.ReadStack reads one", "stack")
    stack = stack.along(0, 4)
    if method in ("max", "min"):
        return reduce(stack, f"{method}imum", [0], keep=False)
    values = stack if stack.dtype == np.float64 else stack.cast(FLOAT32)
    return mean(values, [0], keep=False) if method == "mean" else reduce(values, "add", [0], keep=False)


@op("image.Invert")
def invert(image: Image) -> Image:
    """Swap dark and bright, or a mask's inside and outside. The white of floats is 1. Alpha stays."""
    return keeping_alpha(image, 1 - image if image.is_float else ~image)


@op("image.InRange", output="mask")
def in_range(image: Image, low: Lazy | None = None, high: Lazy | None = None) -> Lazy:
    """Mark the pixels whose channels all lie from `low` to `high`. Each is one level, or one for each channel."""
    with scope.full_precision():
        values = floats(image)
        inside = values.equal(values)
        for port, bound, holds in (("low", low, operator.ge), ("high", high, operator.le)):
            if bound is not None:
                if bound.size not in (1, image.shape[2]):
                    raise OpError(f"{port} has {bound.size} values, and the image has {image.shape[2]} channels", port)
                inside = inside & holds(values, bound.reshape([bound.size]).cast(values.dtype))
        return functools.reduce(operator.and_, (inside.slice(2, n, n + 1) for n in range(image.shape[2])))
