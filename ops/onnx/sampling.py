"""Operators that read a picture at places that are data: grids, regions and deformed windows."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.conv import Sizes, conv
from clflow.ops.onnx.reductions import wide
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.indexing import gather, require
from clflow.ops.primitives.interpolation import cubic_taps, linear_taps, reflected, total, weighted, whole, zero_outside
from clflow.ops.primitives.lazy import Lazy, arange
from clflow.ops.primitives.reduction import contract, reduce
from clflow.ops.primitives.scope import full_precision
from clflow.ops.primitives.shapes import broadcast_shapes

Padding = Literal["zeros", "border", "reflection"]


@onnx_op("GridSample")
def grid_sample(
    x: Lazy,
    grid: Lazy,
    *,
    align_corners: int,
    mode: Literal["linear", "nearest", "cubic", "bilinear", "bicubic"],
    padding_mode: Padding,
) -> Lazy:
    count = x.rank - 2
    if count < 1 or grid.rank != x.rank or (grid.shape[0], grid.shape[-1]) != (x.shape[0], count):
        raise OpError(f"a grid of {describe_shape(grid.shape)} does not fit {describe_shape(x.shape)}")
    with full_precision():
        values = wide(x)
        taps = []
        margin = 0 if align_corners else 0.5
        for axis, size in enumerate(x.shape[2:]):
            unit = grid.at(-1, count - 1 - axis).cast(values.dtype).split(0, x.shape[0], 1)
            place = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2

            def inside(place: Lazy, size: int = size) -> Lazy:
                place = reflected(place, -margin, size - 1 + margin) if padding_mode == "reflection" else place
                return place if padding_mode == "zeros" else place.clip(0, size - 1)

            if mode == "nearest":
                own = [(inside(place).apply("rint"), place.like(1))]
            elif mode.endswith("linear"):
                own = linear_taps(inside(place))
            else:
                own = [(inside(at), weight) for at, weight in cubic_taps(place)]
            taps.append(zero_outside(own, size) if padding_mode == "zeros" else own)
        return total(weighted(values, [0, 1], taps, (*x.shape[:2], *grid.shape[1:-1]))).cast(x.dtype)


def _require_regions(x: Lazy, regions: Lazy, columns: int, sizes: Sequence[int]) -> None:
    if x.rank != 4 or regions.shape[1:] != (columns,) or len(sizes) != 2 or min(sizes) < 1:
        shapes = f"{describe_shape(regions.shape)} of {describe_shape(x.shape)} cannot be pooled to {sizes}"
        raise OpError(f"regions {shapes}; a picture has four axes, and a region {columns} columns")


def _picture_numbers(numbers: Lazy, x: Lazy) -> Lazy:
    require((numbers >= 0) & (numbers < x.shape[0]), "a batch index is outside the range 0 to {}", x.shape[0] - 1)
    return numbers


@onnx_op("RoiAlign")
def roi_align(
    x: Lazy,
    regions: Lazy,
    pictures: Lazy,
    *,
    mode: Literal["avg", "max"],
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "output_half_pixel",
) -> Lazy:
    """The axes are region, channel, row, column, and then a bin's samples down and across."""
    _require_regions(x, regions, 4, [output_height, output_width])
    centred = coordinate_transformation_mode == "half_pixel"
    taps = []
    counts = []
    with full_precision():
        corners = wide(regions) * spatial_scale - 0.5 * centred
        for axis, (bins, size) in enumerate(zip((output_height, output_width), x.shape[2:], strict=True)):
            start, end = (corners.at(1, column - axis).along(0, 6) for column in (1, 3))
            step = (end - start if centred else (end - start).maximum(1)) / bins
            samples = step.like(sampling_ratio) if sampling_ratio > 0 else step.apply("ceil")
            most = sampling_ratio if sampling_ratio > 0 else max(1, number(reduce(whole(samples), "maximum")))
            within = arange(most).cast(step.dtype).along(4 + axis, 6)
            place = start + arange(bins).cast(step.dtype).along(2 + axis, 6) * step + (within + 0.5) * step / samples
            seen = (place >= -1) & (place <= size)
            taken = within < samples
            taps.append([(at, (seen & taken).where(weight, 0)) for at, weight in linear_taps(place.clip(0, size - 1))])
            counts.append((samples.maximum(1), taken | within.equal(0)))
        shape = broadcast_shapes((1, x.shape[1], 1, 1, 1, 1), *(own[0][1].shape for own in taps))
        numbers = _picture_numbers(pictures.reshape(regions.shape[:1]), x).along(0, 6)
        terms = weighted(wide(x), [numbers, 1], taps, shape)
        (down, rows), (across, columns) = counts
        if mode == "avg":
            y = reduce(total(terms), "add", [4, 5]) / (down * across)
        else:  # of the weighted corners, as ONNX defines it
            y = reduce((rows & columns).where(functools.reduce(Lazy.maximum, terms), -math.inf), "maximum", [4, 5])
        return y.reshape(shape[:4]).cast(x.dtype)


@onnx_op("MaxRoiPool")
def max_roi_pool(x: Lazy, regions: Lazy, *, pooled_shape: list[int], spatial_scale: float) -> Lazy:
    _require_regions(x, regions, 5, pooled_shape)
    with full_precision():
        scaled = wide(regions) * spatial_scale
        corners = (abs(scaled) + 0.5).apply("floor").apply("copysign", scaled)
        numbers = _picture_numbers(whole(wide(regions).at(1, 0)), x).along(0, 6)
        taps = []
        inside = []
        for axis, (bins, size) in enumerate(zip(pooled_shape, x.shape[2:], strict=True)):
            start, end = (corners.at(1, column - axis).along(0, 6) for column in (2, 4))
            step = (end - start + 1).maximum(1) / bins
            place = arange(bins).cast(start.dtype).along(2 + axis, 6)
            low = whole((start + (place * step).apply("floor")).clip(0, size))
            high = whole((start + ((place + 1) * step).apply("ceil")).clip(0, size))
            taps.append(low + arange(max(1, number(reduce(high - low, "maximum")))).along(4 + axis, 6))
            inside.append(taps[-1] < high)
        values = gather(x, [numbers, 1, *taps], broadcast_shapes((1, x.shape[1], 1, 1, 1, 1), *(t.shape for t in taps)))
        peaks = reduce((inside[0] & inside[1]).where(values, -math.inf), "maximum", [4, 5], keep=False)
        return reduce(inside[0] & inside[1], "maximum", [4, 5], keep=False).where(peaks, 0)


@onnx_op("DeformConv")
def deformed_conv(
    x: Lazy,
    weights: Lazy,
    offset: Lazy,
    bias: Lazy | None,
    mask: Lazy | None,
    *,
    group: int,
    offset_group: int,
    dilations: Sizes = None,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Lazy:
    """Samples are gathered as batch, offset group, channel, tap..., place..., and then multiplied."""
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    batch, filters, *places = conv(x, weights, bias, auto_pad="NOTSET", group=group, **window).shape
    kernel = weights.shape[2:]
    count = len(places)
    channels = x.shape[1]
    if offset_group < 1 or channels % offset_group:
        raise OpError(f"{channels} channels do not make {offset_group} groups", "offset_group")
    shape = (batch, offset_group, channels // offset_group, *kernel, *places)
    rank = 3 + 2 * count
    taps = []
    expected = (batch, offset_group * math.prod(kernel) * count, *places)
    if offset.shape != expected:
        raise OpError(f"the offsets should be {describe_shape(expected)}, not {describe_shape(offset.shape)}", "offset")
    with full_precision():
        offsets = wide(offset).split(1, offset_group, 1, *kernel, count)
        for axis, size in enumerate(x.shape[2:]):
            tap = arange(kernel[axis]).along(3 + axis, rank) * (dilations[axis] if dilations else 1)
            place = arange(places[axis]).along(3 + count + axis, rank) * (strides[axis] if strides else 1)
            regular = (tap + place - (pads[axis] if pads else 0)).cast(offsets.dtype)
            taps.append(zero_outside(linear_taps(regular + offsets.at(3 + count, axis)), size))
        samples = total(weighted(wide(x).split(1, *shape[1:3]), [0, 1, 2], taps, shape))
    if mask is not None:
        samples = samples * wide(mask).reshape((batch, offset_group, 1, *shape[3:]))
    depth = math.prod(weights.shape[1:])
    columns = samples.reshape((batch, group, depth, math.prod(places))).permute([1, 0, 3, 2])
    y = contract(columns, wide(weights).reshape((group, filters // group, depth)).move_axis(1, 2), batch=1, depth=1)
    y = y.permute([1, 0, 3, 2]).reshape((batch, filters, *places))
    return (y if bias is None else y + wide(bias).along(1, y.rank)).cast(x.dtype)
