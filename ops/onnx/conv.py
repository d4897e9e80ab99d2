"""Sliding windows, and convolution: a padded tensor, a window view of it, and a contraction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.composite import composite
from clflow.ops.primitives.indexing import Amounts, bordered, take
from clflow.ops.primitives.lazy import FLOAT16, FLOAT32, INT32, INT64, Lazy, arange
from clflow.ops.primitives.reduction import contract

AutoPad = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]
Sizes = list[int] | None

MOST_GROWTH = 4  # of an axis by padding, before it is better to read around the padding than to store it
_MOST_PLACES = 1 << 62  # along a padded axis, which is counted in int64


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
        return (self.padded(length) - reach) // self.stride + 1

    def padded(self, length: int) -> int:
        return self.before + length + self.after + self.overhang

    def starts(self, length: int) -> Lazy:
        """The int64 place of each one's first tap, which is negative in the padding before the axis."""
        return arange(self.count(length)).cast(INT64) * self.stride - self.before

    @staticmethod
    def checked(
        x: Lazy, kernel: Sequence[int], strides: Sizes, dilations: Sizes, pads: Sizes
    ) -> tuple[list[int], list[int], list[int]]:
        """The strides, dilations and pads, with their defaults."""
        count = len(kernel)
        strides = strides or [1] * count
        dilations = dilations or [1] * count
        pads = pads or [0] * 2 * count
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
        count = len(kernel)
        strides, dilations, pads = cls.checked(x, kernel, strides, dilations, pads)
        windows = []
        for axis, length in enumerate(x.shape[2:]):
            stride = strides[axis]
            reach = dilations[axis] * (kernel[axis] - 1) + 1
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
            if before + length + after + overhang > _MOST_PLACES:
                raise OpError(f"a padded axis is over the limit of {_MOST_PLACES:,} places")
            windows.append(cls(kernel[axis], stride, dilations[axis], before, after, overhang))
        return windows


def viewed(x: Lazy, windows: Sequence[Window], first_axis: int) -> Lazy:
    for axis, each in enumerate(windows, first_axis):
        x = x.windows(axis, each.size, each.stride, each.dilation)
    return x


def border(x: Lazy, amounts: Amounts, fill: float = 0) -> Lazy:
    """`bordered`, for windows whose every tap is read only once. A device may then leave the padding unstored."""
    before = [amounts.get(axis, (0,))[0] for axis in range(x.rank)]
    return composite("border", bordered(x, amounts, fill=fill), [x], before=before, fill=fill)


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
    windows = Window.along_each_axis(x, kernel, strides, dilations, pads, auto_pad)
    pixels = x.move_axis(1, -1)
    y = composite(
        "conv", _convolved(pixels, weights, windows, group), [pixels, weights], **conv_attributes(windows, group)
    )
    return (y if bias is None else y + bias.expand(y.shape[-1:])).move_axis(-1, 1)


def conv_attributes(windows: Sequence[Window], group: int) -> dict[str, Any]:
    """Of a convolution's composite, whose pixels and result have their channels last."""
    return {
        "group": group,
        "strides": [each.stride for each in windows],
        "dilations": [each.dilation for each in windows],
        "pads": [each.before for each in windows] + [each.after for each in windows],
    }


def _convolved(pixels: Lazy, weights: Lazy, windows: Sequence[Window], group: int) -> Lazy:
    """Channels are last: then a row of the window is one contiguous run, and the inner loop has no border to test."""
    _, channels, *kernel = weights.shape
    filters = weights.shape[0] // group
    count = len(windows)
    pixels, windows = _without_far_padding(pixels, windows)
    if any(each.before or each.after for each in windows):
        amounts = {axis: (each.before, each.after) for axis, each in enumerate(windows, 1)}
        pixels = border(pixels, amounts) if pixels.dtype in (FLOAT16, FLOAT32) else bordered(pixels, amounts)
    patches = viewed(pixels.reshape((*pixels.shape[:-1], group, channels)), windows, 1)
    patches = patches.move_axis(count + 2, -1).move_axis(count + 1, 0)  # group, batch, place..., tap..., channel
    taps = weights.reshape((group, filters, channels, *kernel)).permute([*range(3, 3 + count), 2, 0, 1])
    if group > 1:  # a depthwise convolution is vectorised across its groups
        taps = taps.contiguous()
    y = contract(patches, taps.move_axis(-2, 0), batch=1, depth=count + 1).move_axis(0, -2)
    return y.reshape((*y.shape[:-2], group * filters))


def _without_far_padding(pixels: Lazy, windows: Sequence[Window]) -> tuple[Lazy, list[Window]]:
    """Along an axis whose padding is mostly never read, lay what each window reads side by side instead."""
    nearer = list(windows)
    for axis, each in enumerate(windows, 1):
        length = pixels.shape[axis]
        if each.padded(length) > MOST_GROWTH * max(length, each.count(length) * each.size):
            places = each.starts(length).along(0, 2) + arange(each.size).cast(INT64) * each.dilation
            pixels = laid_out(pixels, axis, places)
            nearer[axis - 1] = Window(each.size, stride=each.size, dilation=1, before=0, after=0, overhang=0)
    return pixels, nearer


def laid_out(x: Lazy, axis: int, places: Lazy) -> Lazy:
    """With what is at a matrix of int64 places, row after row, along `axis`. A place outside the axis holds 0."""
    length = x.shape[axis]
    flat = places.clip(-1, length).cast(INT32).reshape([places.size])
    return ((flat >= 0) & (flat < length)).along(axis, x.rank).where(take(x, axis, flat), 0)
