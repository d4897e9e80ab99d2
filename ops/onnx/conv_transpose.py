"""The reverses of sliding a window: transposed convolution, Col2Im and unpooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.conv import MOST_GROWTH, AutoPad, Sizes, Window, conv, laid_out
from clflow.ops.onnx.shapes import sizes_of
from clflow.ops.primitives.indexing import gather, pad, require, scatter
from clflow.ops.primitives.lazy import INT64, Lazy, arange, full
from clflow.ops.primitives.reduction import reduce


@dataclass(frozen=True)
class _Spread:
    """One axis of a transposed convolution of `size` inputs. `kept` outputs remain once `before` are cut off."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    kept: int

    @property
    def reach(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def length(self) -> int:
        """Of each phase's filter."""
        return -(-self.reach // self.stride)

    @property
    def wasteful(self) -> bool:
        """Whether the phases' filters would be nearly all zeros, or their results nearly all cut off."""
        sparse = self.length * self.stride > MOST_GROWTH * self.taps
        return sparse or self.size * self.stride > MOST_GROWTH * max(self.size, self.kept * self.taps)


@onnx_op("ConvTranspose")
def conv_transpose(
    x: Lazy,
    weights: Lazy,
    bias: Lazy | None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    kernel = weights.shape[2:]
    count = weights.rank - 2
    fits = group > 0 and x.rank == weights.rank > 2 and tuple(kernel_shape or kernel) == kernel
    if not fits or x.shape[1] != weights.shape[0] or x.shape[1] % group:
        shapes = f"{describe_shape(x.shape)} and weights of {describe_shape(weights.shape)}"
        raise OpError(f"an input of {shapes} do not fit, with group = {group}")
    strides, dilations, pads = Window.checked(x, kernel, strides, dilations, pads)
    extra = output_padding or [0] * count
    wanted = (output_shape or [])[-count:]
    if len(extra) != count or len(wanted) not in (0, count):
        raise OpError(f"output_padding and output_shape need a size for each of {count} axes")
    spreads = []
    for axis, (size, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        whole = stride * (size - 1) + dilations[axis] * (kernel[axis] - 1) + 1 + extra[axis]
        before, after = (0, 0) if auto_pad == "VALID" else pads[axis::count]
        if wanted or auto_pad.startswith("SAME"):
            cut = whole - wanted[axis] if wanted else max(0, whole - size * stride)
            before = max(0, cut // 2 if auto_pad == "SAME_UPPER" else cut - cut // 2)
            after = cut - before
        (kept,) = sizes_of([whole - before - after])
        spreads.append(_Spread(size, kernel[axis], stride, dilations[axis], before, kept))
    wasteful = any(each.wasteful for each in spreads) and all(each.kept for each in spreads)
    y = (_by_outputs if wasteful else _by_phases)(x, weights, spreads, group)
    return y if bias is None else y + bias.expand(y.shape[1:2]).along(1, y.rank)


def _by_outputs(x: Lazy, weights: Lazy, spreads: Sequence[_Spread], group: int) -> Lazy:
    """Each output that is kept gathers the input, if there is one, that each tap carries to it."""
    for axis, each in enumerate(spreads, 2):
        outputs = arange(each.kept).cast(INT64).along(0, 2)
        taps = arange(each.taps).cast(INT64)
        starts = outputs + each.before - taps * each.dilation
        x = laid_out(x, axis, starts.apply("fmod", each.stride).equal(0).where(starts / each.stride, -1))
    channels = x.shape[1] // group
    filters = weights.shape[1]
    kernel = weights.shape[2:]
    turned = weights.split(0, group, channels).move_axis(2, 1).reshape((group * filters, channels, *kernel))
    return conv(x, turned, None, auto_pad="NOTSET", group=group, strides=list(kernel))


def _by_phases(x: Lazy, weights: Lazy, spreads: Sequence[_Spread], group: int) -> Lazy:
    """Outputs at the same phase of the stride share their taps. So it is a convolution with a set of filters for
    each phase, whose results are interleaved, and no zeros are multiplied."""
    channels = x.shape[1] // group
    filters = weights.shape[1]
    count = len(spreads)
    strides = [each.stride for each in spreads]
    lengths = [each.length for each in spreads]

    # The taps as group, phase..., filter, channel, tap..., the last reversed.
    rank = 3 + 2 * count
    places = []
    exists = full((), 1, bool)
    for axis, each in enumerate(spreads):
        steps, phases = arange(each.length).along(3 + count + axis, rank), arange(each.stride).along(1 + axis, rank)
        place = (each.length - 1 - steps) * each.stride + phases
        places.append(place / each.dilation)
        exists = exists & place.apply("fmod", each.dilation).equal(0) & (place < each.reach)
    shape = (group, *strides, filters, channels, *lengths)
    taps = exists.where(gather(weights.split(0, group, channels), [0, 2 + count, 1 + count, *places], shape), 0)
    taps = taps.reshape((math.prod(shape[: 2 + count]), channels, *lengths))
    y = conv(x, taps, None, auto_pad="NOTSET", group=group, pads=[length - 1 for length in lengths] * 2)

    batch = x.shape[0]
    sizes = y.shape[2:]
    interleaved = [each for axis in range(count) for each in (3 + count + axis, 2 + axis)]
    y = y.split(1, group, *strides, filters).permute([0, *interleaved, 1, 2 + count])
    y = y.reshape((batch, *map(math.prod, zip(sizes, strides, strict=True)), group * filters)).move_axis(-1, 1)
    for axis, each in enumerate(spreads, 2):
        y = y.slice(axis, each.before, each.before + each.kept)
        y = pad(y, {axis: (0, each.kept - y.shape[axis])})
    return y


@onnx_op("Col2Im")
def columns_to_image(
    columns: Lazy, image: Lazy, block: Lazy, *, dilations: Sizes = None, pads: Sizes = None, strides: Sizes = None
) -> Lazy:
    """Each pixel gathers from the blocks that cover it, one for each tap at most."""
    sizes, kernel = sizes_of(image), sizes_of(block)
    windows = Window.along_each_axis(full((1, 1, *sizes), 0, bool), kernel, strides, dilations, pads, "NOTSET")
    counts = [each.count(size) for each, size in zip(windows, sizes, strict=True)]
    rank = 2 + 2 * len(sizes)
    if columns.rank != 3 or columns.shape[1] % math.prod(kernel) or columns.shape[2] != math.prod(counts):
        raise OpError(f"{describe_shape(columns.shape)} is not {math.prod(counts)} blocks of {describe_shape(kernel)}")
    leading = (columns.shape[0], columns.shape[1] // math.prod(kernel))
    places = []
    covers = full((), 1, bool)
    for axis, each in enumerate(windows):
        tap = arange(each.size).along(2 + len(sizes) + axis, rank)
        start = arange(sizes[axis]).along(2 + axis, rank) + each.before - tap * each.dilation
        places.append(start / each.stride)
        covers = covers & (start >= 0) & start.apply("fmod", each.stride).equal(0) & (places[-1] < counts[axis])
    taps = range(2 + len(sizes), rank)
    values = gather(columns.reshape((*leading, *kernel, *counts)), [0, 1, *taps, *places], (*leading, *sizes, *kernel))
    return reduce(covers.where(values, 0), "add", taps, keep=False)


@onnx_op("MaxUnpool")
def max_unpool(
    x: Lazy, indices: Lazy, wanted: Lazy | None, *, kernel_shape: list[int], pads: Sizes = None, strides: Sizes = None
) -> Lazy:
    strides, _, pads = Window.checked(x, kernel_shape, strides, None, pads)
    usual = [
        (size - 1) * strides[axis] + kernel_shape[axis] - sum(pads[axis :: len(strides)])
        for axis, size in enumerate(x.shape[2:])
    ]
    shape = sizes_of([*x.shape[:2], *usual] if wanted is None else wanted)
    size = math.prod(shape)
    if indices.shape != x.shape:
        raise OpError(f"indices of {describe_shape(indices.shape)} do not fit {describe_shape(x.shape)}", "I")
    require((indices >= 0) & (indices < size), "an index is outside the range 0 to {}", size - 1)
    return scatter(x, [indices], [size], onto=full([size], 0, x.dtype)).reshape(shape)
