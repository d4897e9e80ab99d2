"""Launch hand-written kernels."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clflow.ops.primitives.kinds import Other, Raw, TemplateLaunch, UserLaunch
from clflow.ops.primitives.lazy import DType, Lazy, full
from clflow.ops.primitives.types import c_type

Form = tuple[DType, Sequence[int]]

_FILL = Path(__file__).with_name("fill.cl")


def raw(
    launches: Sequence[TemplateLaunch | UserLaunch], sources: Sequence[Lazy], outputs: Sequence[Form], flops: int = 0
) -> list[Lazy]:
    others = tuple((dtype, tuple(shape)) for dtype, shape in outputs[1:])
    first = Lazy(Raw(tuple(launches), others, flops), sources, *outputs[0])
    return [first, *(Lazy(Other(place), [first], *form) for place, form in enumerate(others))]


def launch_all(launches: Sequence[TemplateLaunch], sources: Sequence[Lazy], outputs: Sequence[Form]) -> list[Lazy]:
    """`raw`, for kernels that work on each element of the first source. None runs if the first output is empty."""
    if 0 in outputs[0][1]:
        return [full(shape, 0, dtype) for dtype, shape in outputs]
    return raw(launches, sources, outputs, sources[0].size)


def launch(kernel: TemplateLaunch, sources: Sequence[Lazy], dtype: DType, shape: Sequence[int]) -> Lazy:
    """`launch_all` for one kernel and one output."""
    return launch_all([kernel], sources, [(dtype, shape)])[0]


def filling(target: int, form: Form, bits: int = 0) -> TemplateLaunch:
    """A launch that starts an output with one value. `target` is its place among the buffers."""
    return _starting(form, str(bits), target, target)


def copying(target: int, source: int, form: Form) -> TemplateLaunch:
    """One that starts it as a copy, for later launches to change in place."""
    return _starting(form, "source[i]", target, source)


def _starting(form: Form, value: str, target: int, source: int) -> TemplateLaunch:
    dtype, shape = form
    text = (("T", c_type(np.dtype(f"u{dtype.itemsize}"))), ("value", value))
    return TemplateLaunch(_FILL, math.prod(shape), grain="elements", text=text, buffers=(target, source))
