"""Convolution and pooling: a padded tensor, a window view of it, and a contraction or a reduction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx import winograd
from clflow.ops.onnx.elementwise import power
from clflow.ops.primitives.indexing import bordered, pad
from clflow.ops.primitives.lazy import INT64, Lazy, arange, full
from clflow.ops.primitives.reduction import contract, mean, neutral, reduce
from clflow.ops.registry import onnx_op

AutoPad = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]
Sizes = list[int] | None


@dataclass(frozen=True)
class Window:
    """A window along one axis. `overhang` is what ceil_mode adds past the padding."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int
    overhang: int

    def count(self, length: int) -> int:
        """How many fit along an axis."""
        reach = self.dilation * (self.size - 1) + 1
        return (self.before + length + self.after + self.overhang - reach) // self.stride + 1

    @staticmethod
    def checked(
        x: Lazy, kernel: Sequence[int], strides: Sizes, dilations: Sizes, pads: Sizes
    ) -> tuple[list[int], list[int], list[int]]:
        """The strides, dilations and pads, with their defaults."""
        count = len(kernel)
        strides, dilations, pads = strides or [1] * count, dilations or [1] * count, pads or [0] * 2 * count
        if not 0 < count == x.rank - 2 == len(strides) == len(dilations) or len(pads) != 2 * count:
            raise OpError(
                f"a window of {describe_shape(kernel)} with strides {strides}, dilations {dilations} and "
                f"pads {pads} does not suit an input of {describe_shape(x.shape)}"
            )
        if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
            raise OpError("a window's sizes, strides and dilations must be positive, and its pads not negative")
        return strides, dilations, pads

    @classmethod
    def along_each_axis(
        cls,
        x: Lazy,
        kernel: Sequence[int],
        strides: Sizes,
        dilations: Sizes,
        pads: Sizes,
        auto_pad: AutoPad,
        ceil: int = 0,
    ) -> list[Self]:
        count, (strides, dilations, pads) = len(kernel), cls.checked(x, kernel, strides, dilations, pads)
        windows = []
        for axis, length in enumerate(x.shape[2:]):
            stride, reach = strides[axis], dilations[axis] * (kernel[axis] - 1) + 1
            before, after = (0, 0) if auto_pad == "VALID" else pads[axis::count]
            if auto_pad.startswith("SAME"):
                total = max(0, (-(-length // stride) - 1) * stride + reach - length)
                before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
                after = total - before
            slack = before + length + after - reach
            overhang = -slack % stride if ceil else 0
            if slack + overhang >= before + length:  # the last window would start in the padding
                overhang = 0
            if slack + overhang < 0:
                raise OpError(f"a window of {describe_shape(kernel)} is larger than {describe_shape(x.shape)}")
            windows.append(cls(kernel[axis], stride, dilations[axis], before, after, overhang))
        return windows


def _padded(x: Lazy, windows: Sequence[Window], fill: float) -> Lazy:
    """Stored with its channels last, as a convolution leaves them."""
    amounts = {axis: (each.before, each.after + each.overhang) for axis, each in enumerate(windows, 1)}
    return bordered(x.move_axis(1, -1), amounts, fill=fill).move_axis(-1, 1) if any(map(any, amounts.values())) else x


def _viewed(x: Lazy, windows: Sequence[Window], first_axis: int) -> Lazy:
    for axis, each in enumerate(windows, first_axis):
        x = x.windows(axis, each.size, each.stride, each.dilation)
    return x


@onnx_op("Conv")
def conv(
    x: Lazy,
    weights: Lazy,
    bias: Lazy | None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    kernel = weights.shape[2:]
    fits = group > 0 and x.rank == weights.rank > 2 and tuple(kernel_shape or kernel) == kernel
    if not fits or x.shape[1] != weights.shape[1] * group or weights.shape[0] % group:
        shapes = f"{describe_shape(x.shape)} and weights of {describe_shape(weights.shape)}"
        raise OpError(f"an input of {shapes} do not fit, with group = {group}")
    windows, pixels = Window.along_each_axis(x, kernel, strides, dilations, pads, auto_pad), x.move_axis(1, -1)
    size = [each.count(length) for each, length in zip(windows, x.shape[2:], strict=True)]
    plain = kernel == (3, 3) and group == 1 and all(each.stride == each.dilation == 1 for each in windows)
    if side := plain and winograd.best_tile(pixels, weights, *size):
        y = winograd.convolved(pixels, weights, side, *(each.before for each in windows), *size)
    else:
        y = _convolved(pixels, weights, windows, group)
    return (y if bias is None else y + bias.expand(y.shape[-1:])).move_axis(-1, 1)


def _convolved(pixels: Lazy, weights: Lazy, windows: Sequence[Window], group: int) -> Lazy:
    """Channels are last: then a row of the window is one contiguous run, and the inner loop has no border to test."""
    (_, channels, *kernel), filters, count = weights.shape, weights.shape[0] // group, len(windows)
    if any(each.before or each.after for each in windows):
        pixels = bordered(pixels, {axis: (each.before, each.after) for axis, each in enumerate(windows, 1)})
    patches = _viewed(pixels.reshape((*pixels.shape[:-1], group, channels)), windows, 1)
    patches = patches.move_axis(count + 2, -1).move_axis(count + 1, 0)  # group, batch, place..., tap..., channel
    taps = weights.reshape((group, filters, channels, *kernel)).permute([*range(3, 3 + count), 2, 0, 1])
    if group > 1:  # a depthwise convolution is vectorised across its groups
        taps = taps.contiguous()
    y = contract(patches, taps.move_axis(-2, 0), batch=1, depth=count + 1).move_axis(0, -2)
    return y.reshape((*y.shape[:-2], group * filters))


def _pool(x: Lazy, windows: Sequence[Window], function: str) -> Lazy:
    return reduce(_viewed(x, windows, 2), function, range(x.rank, x.rank + len(windows)), keep=False)


@onnx_op("MaxPool")
def max_pool(
    x: Lazy,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    outputs: int,
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,
    strides: Sizes = None,
) -> tuple[Lazy, ...]:
    windows = Window.along_each_axis(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    padded = _padded(x, windows, neutral("maximum", x.dtype))
    y = _pool(padded, windows, "maximum")
    if outputs == 1:
        return (y,)
    order = [0, 1, *range(2, x.rank)[:: -1 if storage_order else 1]]
    places = arange(x.size).reshape([x.shape[axis] for axis in order]).permute(order)
    peaks = _viewed(padded, windows, 2).equal(y.along(0, x.rank + len(windows)))
    candidates = peaks.where(_viewed(_padded(places, windows, x.size), windows, 2), x.size)
    return y, reduce(candidates, "minimum", range(x.rank, peaks.rank), keep=False).cast(INT64)


@onnx_op("AveragePool")
def average_pool(
    x: Lazy,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    windows = Window.along_each_axis(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    total = _pool(_padded(x, windows, 0), windows, "add")
    if not any(each.overhang or (not count_include_pad and (each.before or each.after)) for each in windows):
        return total / math.prod(kernel_shape)
    margins = {axis: (each.before, each.after) for axis, each in enumerate(windows, 2)}
    counted = pad(full((1, 1, *x.shape[2:]), 1, x.dtype), margins, fill=int(bool(count_include_pad)))
    # ONNX counts the overhang as padding. PyTorch does not, and its exports, which are never dilated, rely on that.
    overhangs = {axis: (0, each.overhang) for axis, each in enumerate(windows, 2)}
    counted = pad(counted, overhangs, fill=int(bool(count_include_pad) and max(dilations or [1]) > 1))
    return total / _pool(counted, windows, "add")


@onnx_op("GlobalAveragePool")
def global_average_pool(x: Lazy) -> Lazy:
    return mean(x, range(2, x.rank))


@onnx_op("GlobalMaxPool")
def global_max_pool(x: Lazy) -> Lazy:
    return reduce(x, "maximum", range(2, x.rank))


def _norm(x: Lazy, p: float, total: Callable[[Lazy], Lazy]) -> Lazy:
    values = abs(x.widened())
    return total(power(values, values.like(p))).apply("power", 1 / p if p else math.inf).cast(x.dtype)


@onnx_op("LpPool")
def lp_pool(
    x: Lazy,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    p: float,
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    windows = Window.along_each_axis(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return _norm(x, p, lambda powers: _pool(_padded(powers, windows, 0), windows, "add"))


@onnx_op("GlobalLpPool")
def global_lp_pool(x: Lazy, *, p: float) -> Lazy:
    return _norm(x, p, lambda powers: reduce(powers, "add", range(2, x.rank)))
