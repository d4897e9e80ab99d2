"""Resize and Upsample. Where each output reads, and with what weights, follows from the sizes alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.reductions import wide
from clflow.ops.primitives.evaluate import require_small, value
from clflow.ops.primitives.indexing import gather, take
from clflow.ops.primitives.lazy import INT32, MOST_ELEMENTS, Lazy, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.taps import cubic_weights
from clflow.ops.primitives.types import limits
from clflow.ops.registry import onnx_op

Array = NDArray[Any]
Mode = Literal["nearest", "linear", "cubic", "bilinear"]
Transform = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    old: int
    new: int
    scale: float
    start: float = 0
    end: float = 1

    def centres(self, transform: Transform, kind: type[np.floating[Any]]) -> Any:
        """The place in the input of each output."""
        require_small(self.new)
        steps, scale, last = np.arange(self.new, dtype=kind), kind(self.scale), self.old - 1
        if transform == "asymmetric":
            return steps / scale
        if transform == "align_corners":
            return steps * last / max(1, self.new - 1)
        if transform == "tf_crop_and_resize":
            along = steps * last / (self.new - 1) if self.new > 1 else steps + last / 2
            return self.start * last + along * (self.end - self.start)
        if transform == "pytorch_half_pixel" and self.new == 1:
            return steps
        shift = (self.old - self.new / self.scale) / 2 if transform == "half_pixel_symmetric" else 0
        return (steps + 0.5) / scale + (0 if transform == "tf_half_pixel_for_nn" else shift - 0.5)


def _listed(given: Any, name: str, count: int) -> list[Any] | None:
    found = list(value(given).ravel().tolist() if isinstance(given, Lazy) else given or ())
    if len(found) not in (0, count):
        raise OpError(f"{name} needs {count} values, not {describe_shape(found)}", name)
    return found or None


def _resized_axes(x: Lazy, axes: list[int], roi: Any, scales: Any, sizes: Any, policy: str) -> dict[int, _Axis]:
    old, count = [x.shape[axis] for axis in axes], len(axes)
    factors, new = _listed(scales, "scales", count), _listed(sizes, "sizes", count)
    if (factors is None) == (new is None):
        raise OpError("give either scales or sizes")
    if not all(0 < each < MOST_ELEMENTS for each in factors or ()) or min(new or [0]) < 0:
        raise OpError(f"cannot resize {describe_shape(x.shape)} by {describe_shape(factors or new or ())}")
    if new is None:
        # In float32, as ONNX Runtime has it: there 10 × 0.7 is 7.
        new = [int(np.float32(size) * np.float32(factor)) for size, factor in zip(old, factors or (), strict=True)]
    else:
        factors = [after / before if before else 1 for before, after in zip(old, new, strict=True)]
        if policy != "stretch":
            factors = [(min if policy == "not_larger" else max)(factors)] * count
            new = [int(size * factors[0] + 0.5) for size in old]
    if math.prod(new) > MOST_ELEMENTS or any(after and not before for before, after in zip(old, new, strict=True)):
        raise OpError(f"cannot resize {describe_shape(x.shape)} to the sizes {describe_shape(new)}")
    ends = _listed(roi, "roi", 2 * count) or [0] * count + [1] * count
    found = zip(axes, map(_Axis, old, new, factors or (), ends, ends[count:]), strict=True)
    return {axis: each for axis, each in found if each != _Axis(each.old, each.old, 1)}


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
    transform, crops = coordinate_transformation_mode, coordinate_transformation_mode == "tf_crop_and_resize"
    chosen = list(map(x.axis, range(x.rank) if axes is None else axes))
    resized = _resized_axes(x, chosen, roi if crops else None, scales, sizes, keep_aspect_ratio_policy)
    if mode == "nearest":
        places: list[int | Lazy] = list(range(x.rank))
        for axis, each in resized.items():
            # Ties go the way that ONNX Runtime's float32 sends them. Opset 10 leaves the rounding open.
            rounded = _ROUNDINGS[nearest_mode or ("ceil" if each.scale < 1 else "floor")]
            places[axis] = constant(rounded(each.centres(transform, np.float32)), INT32).along(axis, x.rank)
        y = gather(x, places, [resized[axis].new if axis in resized else size for axis, size in enumerate(x.shape)])
    else:
        y = wide(x)
        for axis, each in sorted(resized.items(), key=lambda entry: entry[1].scale):
            stretch = max(1, 1 / each.scale) if antialias and each.new else 1
            reach, centres = math.ceil((1 + (mode == "cubic")) * stretch), each.centres(transform, np.float64)[:, None]
            taps = np.floor(centres) + np.arange(1 - reach, reach + 1)
            distance = np.abs(taps - centres) / stretch
            weights = np.maximum(0, 1 - distance)
            if mode == "cubic":
                weights = np.select([distance <= 1, distance < 2], cubic_weights(distance, cubic_coeff_a))
            if exclude_outside:
                weights *= (taps >= 0) & (taps < each.old)
            totals = weights.sum(axis=1, keepdims=True)
            shares = constant(weights / np.where(totals == 0, 1, totals), y.dtype).along(axis, x.rank + 1)
            y = reduce(take(y, axis, constant(taps.clip(-1, each.old), INT32)) * shares, "add", [axis + 1], keep=False)
        y = (y if x.is_float else y.apply("rint").clip(*limits(x.dtype))).cast(x.dtype)
    for axis, each in resized.items() if crops else ():
        centres = each.centres(transform, np.float64)
        y = constant((centres < 0) | (centres > each.old - 1)).along(axis, x.rank).where(extrapolation_value, y)
    return y


@onnx_op("Upsample")
def upsample(x: Lazy, scales: Lazy | list[float], *, mode: Mode) -> Lazy:
    return resize(x, scales, mode=mode, opset=10)
