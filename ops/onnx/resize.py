"""Resize and Upsample. Where each output reads, and with what weights, follows from the sizes alone."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cmp_to_key
from typing import Any, Literal

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.positions import Axis, Positions, Rounding, Transform, meant
from clflow.ops.onnx.reductions import wide
from clflow.ops.primitives.evaluate import items
from clflow.ops.primitives.indexing import gather, take
from clflow.ops.primitives.interpolation import cubic_weights
from clflow.ops.primitives.lazy import Lazy, arange, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scope import full_precision
from clflow.ops.primitives.shapes import MOST_ELEMENTS
from clflow.ops.primitives.sizes.size import derived, is_free, same
from clflow.ops.primitives.types import limits

Mode = Literal["nearest", "linear", "cubic", "bilinear"]

# Orders pairs of a numerator and a denominator.
_BY_VALUE = cmp_to_key(lambda a, b: a[0] * b[1] - b[0] * a[1])  # type: ignore[index]


@dataclass(frozen=True)
class _Filter:
    """A triangle, or with a `sharpness`, Keys' cubic."""

    sharpness: float | None
    exclude_outside: bool

    def applied(self, x: Lazy, axis: int, positions: Positions, stretch: float) -> Lazy:
        """Places and weights are stored, so a plan works them out once, and not for each element of each run."""
        reach = math.ceil(stretch if self.sharpness is None else 2 * stretch)
        steps = arange(2 * reach) + (1 - reach)
        with full_precision():
            places = positions.rounded("floor", margin=reach + 1).contiguous().along(0, 2) + steps
            fractions = positions.fractions(x.dtype).contiguous().along(0, 2)
            weights = self._weights(abs(steps.cast(x.dtype) - fractions) / stretch)
            if self.exclude_outside:
                weights = ((places >= 0) & (places < positions.length)).where(weights, 0)
            totals = reduce(weights, "add", [1])
            shares = (weights / totals.equal(0).where(1, totals)).contiguous()
        return reduce(take(x, axis, places) * shares.along(axis, x.rank + 1), "add", [axis + 1], keep=False)

    def _weights(self, distances: Lazy) -> Lazy:
        if self.sharpness is None:
            return (1 - distances).maximum(0)
        near, far = cubic_weights(distances, self.sharpness)
        return (distances <= 1).where(near, (distances < 2).where(far, 0))


def _listed(given: Any, name: str, count: int) -> list[Any] | None:
    found = list(items(given) if isinstance(given, Lazy) else given or ())
    if len(found) not in (0, count):
        raise OpError(f"{name} needs {count} values, not {describe_shape(found)}", name)
    return found or None


def _resized_axes(x: Lazy, axes: list[int], roi: Any, scales: Any, sizes: Any, policy: str) -> dict[int, Axis]:
    old = [x.shape[axis] for axis in axes]
    count = len(axes)
    factors, new = _listed(scales, "scales", count), _listed(sizes, "sizes", count)
    if (factors is None) == (new is None):
        raise OpError("give either scales or sizes")
    if not all(0 < each < MOST_ELEMENTS for each in factors or ()) or any(size < 0 for size in new or ()):
        raise OpError(f"cannot resize {describe_shape(x.shape)} by {describe_shape(factors or new or ())}")
    if new is None:
        factors = list(map(float, factors or ()))
        new = list(map(_scaled, old, factors))
        ratios = [meant(factor).as_integer_ratio() for factor in factors]
    else:
        ratios = [_ratio(after, before) for before, after in zip(old, new, strict=True)]
        if policy != "stretch":
            up, down = (min if policy == "not_larger" else max)(ratios, key=_BY_VALUE)
            ratios = [(up, down)] * count
            new = [(2 * size * up + down) // (2 * down) for size in old]
    if math.prod(new) > MOST_ELEMENTS or any(after and not before for before, after in zip(old, new, strict=True)):
        raise OpError(f"cannot resize {describe_shape(x.shape)} to the sizes {describe_shape(new)}")
    ends = _listed(roi, "roi", 2 * count) or [0] * count + [1] * count
    if not all(map(math.isfinite, ends)):
        raise OpError(f"the region of interest must be finite, not {ends}", "roi")
    bounds = [meant(float(end)) for end in ends]
    found = {axis: Axis(old[n], new[n], *ratios[n], bounds[n], bounds[count + n]) for n, axis in enumerate(axes)}
    return {axis: each for axis, each in found.items() if not each.is_unchanged}


def _scaled(size: int, factor: float) -> int:
    """In float32, as ONNX Runtime has it: there 10 × 0.7 is 7."""
    if factor.is_integer() and size * int(factor) <= 1 << 24:
        return size * int(factor)
    scaled: int = math.trunc(derived("elementwise", "multiply", "float32", "float32", size, factor))
    return scaled


def _ratio(after: int, before: int) -> tuple[int, int]:
    if not before or same(after, before):
        return 1, 1
    return (
        (after, before) if is_free(after) or is_free(before) else Fraction(int(after), int(before)).as_integer_ratio()
    )


@onnx_op("Resize")
def resize(
    x: Lazy,
    *given: Any,
    mode: Mode,
    opset: int,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: Transform = "asymmetric",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    nearest_mode: Rounding | None = None,
) -> Lazy:
    roi, scales, sizes = given if opset >= 11 else (None, *given, None)
    transform = coordinate_transformation_mode
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    chosen = list(map(x.axis, range(x.rank) if axes is None else axes))
    resized = _resized_axes(x, chosen, roi if crops else None, scales, sizes, keep_aspect_ratio_policy)
    shape = [resized[axis].new if axis in resized else size for axis, size in enumerate(x.shape)]
    if 0 in shape:
        return full(shape, 0, x.dtype)
    positions = {axis: each.positions(transform) for axis, each in resized.items()}
    if mode == "nearest":
        places: list[int | Lazy] = list(range(x.rank))
        for axis, each in resized.items():
            rounding = nearest_mode or ("ceil" if each.up < each.down else "floor")  # opset 10 leaves it open
            places[axis] = positions[axis].rounded(rounding).contiguous().along(axis, x.rank)
        y = gather(x, places, shape)
    else:
        y = wide(x)
        filter_ = _Filter(cubic_coeff_a if mode == "cubic" else None, bool(exclude_outside))
        for axis, each in sorted(resized.items(), key=lambda entry: _BY_VALUE((entry[1].up, entry[1].down))):
            stretch = each.down / each.up if antialias and each.up < each.down else 1
            y = filter_.applied(y, axis, positions[axis], stretch)
        y = (y if x.is_float else y.apply("rint").clip(*limits(x.dtype))).cast(x.dtype)
    if crops:
        for axis in resized:
            y = positions[axis].outside().contiguous().along(axis, x.rank).where(extrapolation_value, y)
    return y


@onnx_op("Upsample")
def upsample(x: Lazy, scales: Lazy | list[float], *, mode: Mode) -> Lazy:
    return resize(x, scales, mode=mode, opset=10)
